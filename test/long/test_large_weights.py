"""2.5 GB of weights. It needs 8 GB of disk."""

import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import TENSORC, Net, tensorc

LAYERS, WIDTH = 10, 7936


def most_anonymous_bytes(command):
    child, most = subprocess.Popen(command), 0
    while child.poll() is None:
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                most = max(most, int(line.split()[1]) << 10)
        time.sleep(0.005)
    assert child.returncode == 0
    return most


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    net = Net()
    y = net.input(1, WIDTH)
    expected = net.feeds[y]
    with (folder / "weights").open("wb") as file:
        for layer in range(LAYERS):
            weights = (net.random.random((WIDTH, WIDTH), "f4") - 0.5) * np.float32(3.5 / WIDTH**0.5)
            tensor = onnx.TensorProto(
                name=f"layer{layer}", data_type=1, dims=weights.shape, data_location=1
            )
            tensor.external_data.add(key="location", value="weights")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            net.weights.append(tensor)
            weights.tofile(file)
            y, expected = net.MatMul(y, tensor.name), expected @ weights
        assert file.tell() > 2.5e9
    (folder / "model.onnx").write_bytes(net.model(y).SerializeToString())
    yield folder / "model.onnx", net.feeds, expected
    (folder / "weights").unlink()


@pytest.mark.parametrize("is_separate", [False, True])
def test_it_links_and_runs(work, large, is_separate):
    model, feeds, expected = large
    weights = work / "weights.bin" if is_separate else None
    flags = ["--weights", weights] if is_separate else []
    most = most_anonymous_bytes([TENSORC, model, "-o", work / "liblarge.so", *flags])
    print(f"the compiler's anonymous memory peaked at {most >> 20} MB")
    assert most < 1e9
    (got,) = tensorc.load(work / "liblarge.so", weights=weights).run(**feeds)
    assert np.linalg.norm(got - expected) < 1e-4 * np.linalg.norm(expected)
    (weights or work / "liblarge.so").unlink()


def test_an_object_asks_for_separate_weights(work, large):
    assert "give --weights FILE" in work.tensorc(large[0], "-o", "large.o", status=1).stderr
