"""Verification of a separate weights file's contents."""

import subprocess

import numpy as np
import pytest
from outside_support import call
from support import EXAMPLES, Net, tensorc

DIGITS = EXAMPLES / "digits/digits.onnx"


def flip(path, position):
    contents = bytearray(path.read_bytes())
    contents[position] ^= 1
    path.write_bytes(contents)


# The hash works in blocks of 64 bytes, in chunks of 1,024, and in a tree of chunks.
@pytest.mark.parametrize("size", [65, 1024, 1025, 4096, 7 * 1024 + 3])
def test_any_damage_is_found(work, size):
    net = Net()
    x, weights = net.random.integers(0, 100, (2, size), "u1")
    model = net.model(net.Add(net.input(data=x), weights))
    library, file = work.compile(model, "-O0", "--weights=m.bin"), work / "m.bin"
    assert file.stat().st_size == 64 + size
    (y,) = tensorc.load(library, weights=file, verify_weights=True).run(x)
    np.testing.assert_array_equal(y, x + weights)
    for position in [64, 64 + size // 2, -1]:
        flip(file, position)
        tensorc.load(library, weights=file).close()
        with pytest.raises(tensorc.Error, match=r"m\.bin is damaged"):
            tensorc.load(library, weights=file, verify_weights=True)
        flip(file, position)


def test_the_runners_and_the_timer_verify(work):
    (work / "nothing.py").touch()
    work.tensorc(DIGITS, "--dim=batch=1", "--weights=m.bin", "-o", "m.o")
    work.tensorc("m.o", "-o", "m.exe")
    run = "run", "m.o", "--weights=m.bin", "--verify-weights"
    timer = [work / "m.exe", "--weights", work / "m.bin", "--verify-weights"]
    for status in (0, 1):
        for done in [
            call(work, *run, "--profile", status=status),
            call(work, *run, "--python=nothing.py", status=status),
            subprocess.run(timer, capture_output=True, text=True),
        ]:
            assert done.returncode == status == ("m.bin is damaged" in done.stderr)
        flip(work / "m.bin", 1000)


def test_embedded_weights_cannot_be_verified(work):
    with pytest.raises(tensorc.Error, match="only separate weights can be verified"):
        tensorc.load(work.compile(EXAMPLES / "subtract.graph"), verify_weights=True)
