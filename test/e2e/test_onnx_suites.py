"""The onnx package's own tests. Each passes, or is refused as onnx_refusals.txt says."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorc
from onnx import numpy_helper
from support import ROOT, assert_close, reference

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
CASES = {path.name: path for suite in SUITES for path in sorted((DATA / suite).iterdir())}
TOLERANCES = ["--rtol=1e-3", "--atol=1e-7"]

# These expect NumPy's random stream.
BERNOULLI = [name for name in CASES if name.startswith("test_bernoulli")]
DROPOUT = [
    name for name in CASES if name.startswith("test_training_dropout") and "zero" not in name
]
# These expect 1.9e-7, the rounding error of a transform in f32, where the answer is zero.
INEXACT = ["test_dft_inverse", "test_dft_inverse_opset19"]
# ONNX Runtime disagrees with these, and tensorc follows it.
DISPUTED = [
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
]


def read_refusals():
    reasons, reason = {}, None
    for line in (Path(__file__).parent / "onnx_refusals.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons[line.strip()] = reason
        else:
            reason = line
    return reasons


REFUSED = read_refusals()
PASSING = sorted(CASES.keys() - {*REFUSED, *BERNOULLI, *DROPOUT, *INEXACT, *DISPUTED})


def read_tensors(name, kind):
    files = (CASES[name] / "test_data_set_0").glob(f"{kind}_*.pb")
    in_order = sorted(files, key=lambda path: (len(path.name), path))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in in_order]


def load_case(work, name, *flags):
    return work.load(CASES[name] / "model.onnx", *flags), read_tensors(name, "input")


@pytest.mark.parametrize("name", PASSING)
def test_passes(work, name):
    data = CASES[name] / "test_data_set_0"
    work.tensorc("run", CASES[name] / "model.onnx", "--inputs", data, "--expect", data, *TOLERANCES)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(work, name):
    done = work.tensorc(CASES[name] / "model.onnx", "-o", "libmodel.so", status=1)
    assert REFUSED[name] in done.stderr


@pytest.mark.parametrize("path", sorted((DATA / "light").glob("*.onnx")), ids=lambda p: p.stem)
def test_light_model(work, path):
    # DenseNet's subnormal weights draw a warning.
    work.tensorc(path, "-o", "libm.so")
    model = tensorc.load(work / "libm.so")
    shape = model.inputs[0]["shape"]
    ramp = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype("f4")
    wanted = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    np.testing.assert_allclose(model.run(ramp)[0], wanted, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("name", INEXACT)
def test_matches_a_transform_in_f64(work, name):
    model, inputs = load_case(work, name)
    exact = np.fft.ifft(inputs[0].astype("f8").view("c16"), axis=1).view("f8")
    np.testing.assert_allclose(model.run(*inputs)[0], exact, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", DISPUTED)
def test_matches_onnx_runtime(work, name):
    model, inputs = load_case(work, name)
    feeds = {port["name"]: value for port, value in zip(model.inputs, inputs, strict=True)}
    assert_close(model.run(*inputs), reference(onnx.load(CASES[name] / "model.onnx"), feeds))


def assert_frequency(events, chance):
    """Within five standard deviations."""
    spread = np.sqrt(chance * (1 - chance) / len(events))
    assert np.all(np.abs(np.mean(events, axis=0) - chance) <= 5 * spread)


@pytest.mark.parametrize("name", BERNOULLI)
def test_bernoulli_distribution(work, name):
    model, (chance,) = load_case(work, name)
    draws = np.array([model.run(chance)[0] for _ in range(4000)])
    assert set(np.unique(draws)) == {0, 1}
    # ONNX's expansion tests `uniform > chance`, the opposite of the operator.
    assert_frequency(draws, 1 - chance if name.endswith("expanded") else chance)


@pytest.mark.parametrize("name", DROPOUT)
def test_dropout_distribution(work, name):
    model, (x, ratio, training) = load_case(work, name)
    runs = [model.run(x, ratio, training) for _ in range(4000)]
    for y, *mask in runs[:20]:
        np.testing.assert_allclose(y, (mask[0] if mask else y != 0) * x / (1 - ratio), rtol=1e-6)
    assert_frequency([y == 0 for y, *_ in runs], ratio)


def test_the_manual_lists_the_operators(work):
    table = work.tensorc("operators").stdout.decode()
    assert f"\n\n{table}\n" in (ROOT / "docs/operators.md").read_text()
