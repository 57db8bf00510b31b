"""Faster ways to compute must not show in an answer, and f16 statistics must not overflow."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from support import Net, assert_close, reference


def product(net, x):
    return net.MatMul(x, net.normal(768, 2304, scale=0.03))


def sequence_first(net, x):
    return net.Transpose(product(net, net.Transpose(x, perm=[1, 0, 2])), perm=[1, 0, 2])


def recurrent(operator, gates):
    def build(net, x):
        weights = (net.normal(1, gates * 256, depth, scale=0.03) for depth in (768, 256))
        y = getattr(net, operator)(net.Transpose(x, perm=[1, 0, 2]), *weights, hidden_size=256)
        return net.Transpose(y, perm=[2, 0, 1, 3])

    return build


def convolution(net, x):
    return net.Conv(net.Reshape(x, [4, 64, 24, 32]), net.normal(64, 64, 3, 3), pads=[1] * 4)


@pytest.mark.parametrize(
    "build",
    [product, sequence_first, recurrent("LSTM", 4), recurrent("GRU", 3), convolution],
    ids=["product", "sequence first", "LSTM", "GRU", "convolution"],
)
def test_one_sample_never_touches_another(work, build):
    net = Net()
    model = work.load(net.model(build(net, net.input(4, 64, 768))))
    (clean,) = model.run(**net.feeds)
    net.feeds["x0"][0, -1], net.feeds["x0"][2, 0] = np.nan, np.inf
    (result,) = model.run(**net.feeds)
    assert np.isnan(result[0]).any()
    np.testing.assert_array_equal(result[1::2], clean[1::2])


def test_strict_math_keeps_a_nan_in_its_window(work):
    net = Net()
    y = net.Conv(net.input(1, 64, 28, 28), net.normal(64, 64, 3, 3), pads=[1, 1, 1, 1])
    net.feeds["x0"][0, 5, 10, 10] = np.nan
    (result,) = work.load(net.model(y), "--math=strict").run(**net.feeds)
    window = np.zeros(result.shape, bool)
    window[:, :, 9:12, 9:12] = True
    np.testing.assert_array_equal(np.isnan(result), window)


def mask(net):
    """Ones, with a hole in which every sum is exactly zero."""
    ones = np.ones((1, 32, 48, 48), "f4")
    ones[:, :, 9:30, 13:35] = 0
    return net.input(data=ones)


def uses_winograd(work, model):
    return "Winograd" in work.tensorc(work.save(model), "-o", "m.loops", "--print-stats").stderr


SHOWS_EXACTNESS = {
    "compared": lambda net, y: net.Equal(y, 0.0),
    "compared later": lambda net, y: net.Greater(net.Mul(net.Abs(net.Flatten(y)), 2.0), 0.0),
    "clipped": lambda net, y: net.Clip(net.Mul(y, 1e9), 0.0, 1.0),
    "divided by": lambda net, y: net.Div(1.0, net.Add(net.Mul(net.Abs(y), 1e12), 1.0)),
    "cast": lambda net, y: net.Cast(y, to=TensorProto.BOOL),
    "its sign": lambda net, y: net.Sign(y),
}


@pytest.mark.parametrize("name", SHOWS_EXACTNESS)
def test_a_mask_stays_exact(work, name):
    net = Net()
    y = net.Conv(mask(net), net.normal(32, 32, 3, 3), pads=[1] * 4)
    assert uses_winograd(work, net.model(y))
    model = net.model(SHOWS_EXACTNESS[name](net, y))
    assert not uses_winograd(work, model)
    assert_close(work.load(model).run(**net.feeds), reference(model, net.feeds))


@pytest.mark.parametrize("taps", [[[1] * 3] * 3, [[1, 0, -1], [2, 0, -2], [1, 0, -1]]])
def test_a_designed_filter_is_exact_for_the_caller(work, taps):
    net = Net()
    model = net.model(net.Conv(mask(net), net.Expand(np.float32(taps), [32, 32, 3, 3])))
    (result,) = work.load(model).run(**net.feeds)
    np.testing.assert_array_equal(result, reference(model, net.feeds)[0])


def half(value):
    return np.float16(value)


def rms_norm(net, x):
    mean = net.ReduceMean(net.Pow(x, half(2)), [-1])
    return net.Div(x, net.Sqrt(net.Add(mean, half(1e-5))))


def rms_norm_by_products(net, x):
    mean = net.Div(net.ReduceSum(net.Mul(x, x), [-1]), half(96))
    return net.Mul(x, net.Reciprocal(net.Sqrt(net.Add(mean, half(1e-5)))))


def layer_norm(net, x):
    return rms_norm(net, net.Sub(x, net.ReduceMean(x, [-1])))


def group_norm(net, x):
    centred = net.Sub(x, net.ReduceMean(x, [1, 2]))
    variance = net.ReduceMean(net.Mul(centred, centred), [1, 2])
    return net.Mul(centred, net.Pow(net.Add(variance, half(1e-5)), half(-0.5)))


def unit_length(net, x):
    return net.Div(x, net.Sqrt(net.ReduceSumSquare(x, [-1])))


def by_root_of(mean):
    return lambda net, x: net.Div(x, net.Sqrt(mean(net, net.Mul(x, x))))


def masked(net, squares):
    return net.ReduceMean(net.Where(np.arange(96) < 90, squares, half(0)), [-1])


def joined(net, squares):
    return net.ReduceMean(net.Concat(squares, np.ones((2, 3, 1), "f2"), axis=2), [-1])


NORMALISATIONS = {
    "RMS": rms_norm,
    "by products": rms_norm_by_products,
    "layer": layer_norm,
    "group": group_norm,
    "unit length": unit_length,
    "epsilon first": by_root_of(lambda net, s: net.ReduceMean(net.Add(s, half(1e-3)), [-1])),
    "two means": by_root_of(lambda net, s: net.ReduceMean(net.ReduceMean(s, [-1]), [1])),
    "expanded": by_root_of(lambda net, s: net.Expand(net.ReduceMean(s, [-1]), [2, 3, 96])),
    "masked": by_root_of(masked),
    "joined": by_root_of(joined),
}


@pytest.mark.parametrize("name", NORMALISATIONS)
def test_a_spelled_out_f16_normalisation(work, name):
    """The expected values are those of the same graph in f32."""
    net = Net()
    data = net.normal(2, 3, 96, scale=30, dtype="f2")
    data[0, 1, 7], data[1, 2, 40] = 9000, -40000
    y = NORMALISATIONS[name](net, net.input(data=data))
    model, wide = (net.model(y) for _ in range(2))
    wide.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    for weight in wide.graph.initializer:
        if weight.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(weight).astype("f4")
            weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    expected = [reference(wide, {"x0": data.astype("f4")})[0].astype("f2")]
    for level in ["-O0", "-O1", "-O2", "-Os"]:
        assert_close(work.load(model, level).run(data), expected)
