"""Shared libraries as the real apache-tvm-ffi package loads them."""

import numpy as np
import pytest
import tvm_ffi
from support import Net, assert_close, reference


def load(work, source, *flags):
    return tvm_ffi.load_module(str(work.compile(source, *flags)))


def test_outputs_are_returned_or_written(work):
    net = Net()
    y = net.Relu(net.MatMul(net.input(5, 8, names={0: "batch"}), net.normal(8, 3)))
    model, x = net.model(y), net.feeds["x0"]
    module = load(work, model)
    first = module.main(x)
    into = np.zeros((2, 3), "f4")
    module.main(x[:2], into)
    assert_close([np.from_dlpack(first)], reference(model, {"x0": x}))
    assert_close([into], reference(model, {"x0": x[:2]}))


def test_errors_are_exceptions(work):
    module = load(
        work, "input %x: f32[4] input %at: i64[N] %y = Gather(%x, %at) %z = Neg(%x) output %y, %z"
    )
    x = np.arange(4, dtype="f4")
    with pytest.raises(ValueError, match=r"'x'.*f32\[4\]"):
        module.main(x[:3], np.array([0]))
    with pytest.raises(ValueError, match="out of range"):
        module.main(x, np.array([9]))
    with pytest.raises(TypeError, match="each of the model's inputs"):
        module.main(x)
    with pytest.raises(TypeError, match="must be a tensor"):
        module.main(x, 1)
    assert_close(map(np.from_dlpack, module.main(x, np.array([3, 1]))), [x[[3, 1]], -x])


def test_separate_weights(work):
    net = Net()
    model = net.model(net.MatMul(net.input(2, 40), net.normal(40, 30)))
    module = load(work, model, "--weights=m.weights")
    with pytest.raises(RuntimeError, match="weights"):
        module.main(net.feeds["x0"])
    module.set_weights(str(work / "m.weights"))
    assert_close([np.from_dlpack(module.main(net.feeds["x0"]))], reference(model, net.feeds))


def test_global_functions_serve_as_packed_functions(work):
    module = load(
        work,
        'input %x: f32[3] %y = extern "packed:test.scale"(%x) {by = 2.5} -> (f32[3]) output %y',
    )
    x = np.arange(3, dtype="f4")
    with pytest.raises(ValueError, match=r"'test\.scale', which is not registered"):
        module.main(x)

    @tvm_ffi.register_global_func("test.scale")
    def scale(source, result, by):
        if np.from_dlpack(source)[0] < 0:
            raise KeyError("negative")
        np.from_dlpack(result)[...] = np.from_dlpack(source) * by

    assert_close([np.from_dlpack(module.main(x))], [x * np.float32(2.5)])
    with pytest.raises(KeyError, match="negative"):
        module.main(x - 1)
