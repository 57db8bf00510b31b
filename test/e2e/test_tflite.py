"""TFLite's operators, against TFLite Micro where it has them, and else TFLite's interpreter."""

import numpy as np
import pytest
import tflite_models as models
from support import assert_close
from tflite_support import RELU, Graph, check, litert, litert_as_shipped, micro, schema


@pytest.mark.parametrize("dtype", ["i1", "i2", "u1", "f4"])
@pytest.mark.parametrize("family", [models.layers, models.arithmetic])
def test_operators(work, family, dtype):
    check(work, family(dtype), micro if dtype[0] == "i" else litert)


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_moving_elements(work, dtype):
    """TFLite Micro leaves the padding of SPACE_TO_BATCH_ND undefined."""
    check(work, models.movement(dtype), litert, flags=["-O2"])


def test_the_last_bits_of_each_factor(work):
    """Whether scales are divided in f32 or in f64 shows in one result of thousands."""
    g, outputs = Graph(), []
    for first, second, last in [(0.0198816, 0.0131, 0.0118746), (0.00713, 0.0291, 0.0173)]:
        x, y = g.input((60000,), "i2", (first, 0)), g.input((60000,), "i2", (second, 0))
        q = (last, 0)
        outputs += [
            g.RELU(x, q=q),
            g.ABS(x, q=q),
            g.LEAKY_RELU(x, q=q, alpha=0.3),
            g.QUANTIZE(x, q=q),
        ]
        outputs += [op(x, y, q=q, potScaleInt16=False) for op in (g.ADD, g.SUB)]
        outputs += [g.MUL(x, y, q=(last * 300, 0)), g.SQUARED_DIFFERENCE(x, y, q=(last * 900, 0))]
        rows = g.input((8000, 4), "i2", (first, 0))
        weights = g.constant(g.data((8, 4), "i1"), (second / 3, 0))
        bias = g.constant(g.data(8, "i4"), (first * second / 3, 0))
        outputs.append(g.FULLY_CONNECTED(rows, weights, bias, shape=(8000, 8), q=q))
        outputs.append(g.RSQRT(g.ABS(x), q=(last / 300, 0)))
        rows, kept = g.input((4000, 4), "i1", (first, 3)), (first * second * 0.9, 0)
        weights = g.constant(g.data((8, 4), "i1"), (second, 0))
        times = g.constant(g.data((8, 1), "i1").astype("i2"), (last, 0))
        bias = g.constant(np.zeros(8, "i4"), (kept[0] * last, 0))
        operands = weights, times, bias, g.variable((4000, 8), "i2", kept)
        outputs.append(g.SVDF(rows, *operands, rank=1, shape=(4000, 8), q=(kept[0] * 30, 0)))
    check(work, g.returns(*outputs), micro, calls=1, flags=["-O2"])


def test_conversions(work):
    check(work, models.conversions(), micro)


def test_quantised_operators_that_micro_lacks_or_gets_wrong(work):
    """Their real numbers are right to half a step."""
    g = Graph()
    x, y = g.input((500,), "i1", (0.1, 3)), g.input((500,), "i2", (1e-3, 0))
    z = g.input((500,), "i2", (3e-3, 0))
    g.returns(g.RELU6(x, q=(6 / 255, -128)), g.SIN(x, q=(1 / 100, 0)), g.LESS(y, z, dtype="?"))
    ((a, b, c),) = g.feeds(1)
    clipped, sines, less = work.load(g.save(work)).run(a, b, c)
    real = (a - 3.0) * 0.1
    np.testing.assert_allclose(clipped + 128.0, np.clip(real, 0, 6) * 255 / 6, atol=0.501)
    np.testing.assert_allclose(sines, np.sin(real) * 100, atol=0.501)
    np.testing.assert_array_equal(less, b < 3.0 * c)


def test_the_operators_that_micro_lacks(work):
    """The reference kernel of LOCAL_RESPONSE_NORMALIZATION leaves out a neighbour."""
    check(work, models.beyond_micro(), litert_as_shipped, flags=["-O2"])


@pytest.mark.parametrize("family", [models.rarely_used, models.detection, models.bidirectional])
def test_more_operators_that_micro_lacks(work, family):
    check(work, family(), litert, flags=["-O2"])


def test_the_old_converters_kernels(work):
    """In fixed point, the last pixels of this row would be taken from well beside their place."""
    g = Graph()
    x, row = (g.input(shape, "u1", (0.02, 119)) for shape in [(400, 16), (1, 1, 5, 1)])
    wide = g.RESIZE_BILINEAR(row, [1, 2048], shape=(1, 1, 2048, 1))
    check(work, g.returns(g.L2_NORMALIZATION(x, q=(1 / 128, 128)), wide), litert, flags=["-O2"])


def test_what_tflite_overlooks_in_a_file(work):
    """A scale on floats, the rank of a bias, and a shape that only the result has."""
    g = Graph()
    x, whole = g.input((1, 2, 2, 3), "f4", (0.1, 7)), g.input((1, 2, 2, 3), "i1", (0.1, 7))
    outputs = [g.SPACE_TO_BATCH_ND(x, [2, 2], [[1, 1], [1, 1]], shape=(4, 2, 2, 3))]
    for given in [g.input(x.shape), whole]:
        outputs += [g.conv(given, 4, (2, 2)), g.dense(given, 4), g.RESHAPE(given, shape=(3, 4))]
    for tensor in g.graph.tensors:
        if tensor.shape == [4] and not (tensor.quantization and len(tensor.quantization.scale) > 1):
            tensor.shape = [1, 1, 4]
    check(work, g.returns(*outputs), micro, flags=["-O2"])


def test_scales_that_no_interpreter_honours(work):
    """The real numbers are right to half a step."""
    g = Graph()
    x, y = g.input((9, 16), "i1", (0.01, 3)), g.input((4, 9), "i2", (1e-3, 0))
    weights, scales, q = g.data((16, 2), "i1"), np.float32([0.001, 0.004]), (0.05, 0)
    g.returns(
        g.BATCH_MATMUL(x, g.constant(weights, (scales, 0), 1), shape=(9, 2), q=q),
        g.CONCATENATION(x, x, shape=(18, 16), q=q),
        g.CUMSUM(y, 0, q=q),
        g.ADD_N(y, y, q=q),
    )
    (given,) = g.feeds(1)
    a, b = (given[0] - 3.0) * 0.01, given[1] * 1e-3
    reals = a @ (weights * scales), np.concatenate([a, a]), b.cumsum(0), 2 * b
    for got, real in zip(work.load(g.save(work)).run(*given), reals, strict=True):
        np.testing.assert_allclose(got, real / q[0], atol=0.501)


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4"])
def test_recurrent_layers_keep_their_state(work, dtype):
    check(work, models.recurrent(dtype), micro, calls=6, flags=["-O2"])


def test_the_optional_parts_of_recurrent_layers(work):
    check(work, models.recurrent_variants(), litert, flags=["-O2"])


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_a_variable_is_state(work, dtype):
    check(work, models.streaming(dtype), micro, calls=8)


def test_control_flow(work):
    check(work, models.control_flow(), litert, calls=12)


def test_an_integer_model_has_no_floating_point(work):
    for g in [models.layers("i1"), models.arithmetic("i1"), models.recurrent("i1")]:
        loops = work.tensorc(
            g.save(work), "--target=cortex-m4f", "--emit=loops", "-o-"
        ).stdout.decode()
        assert "f32" not in loops and "f64" not in loops


def sparse_form(dense, block):
    """Rows of blocks, of which only those that are not all zeros are listed."""
    rows, columns = dense.shape[0] // block[0], dense.shape[1] // block[1]
    blocks = dense.reshape(rows, block[0], columns, block[1]).swapaxes(1, 2)
    filled = blocks.any((2, 3))
    segments = schema.Int32VectorT(np.cumsum([0, *filled.sum(1)], dtype="i4"))
    places = schema.Uint8VectorT(filled.nonzero()[1].astype("u1"))
    levels = [schema.DimensionMetadataT(0, size) for size in (rows, columns, *block)]
    levels[1] = schema.DimensionMetadataT(1, 0, 1, segments, 3, places)
    return blocks[filled], schema.SparsityParametersT([0, 1, 2, 3], [0, 1], levels)


def test_half_and_sparse_weights(work):
    g = Graph()
    x = g.input((3, 16))
    dense = g.data((6, 16), "f4") * np.kron(g.data((3, 4), "?"), np.ones((2, 4), "f4"))
    values, sparsity = sparse_form(dense, (2, 4))
    sparse = g.DENSIFY(g.constant(values, shape=dense.shape, sparsity=sparsity))
    half = g.DEQUANTIZE(g.constant(dense.astype("f2")), dtype="f4")
    g.returns(*[g.FULLY_CONNECTED(x, weights, None, shape=(3, 6)) for weights in (sparse, half)])
    check(work, g, litert)


@pytest.mark.parametrize("declared", ["i1", "u1"])
def test_dynamic_range_weights_are_dequantised(work, declared):
    """TFLite also rounds the activations, so the exact answer comes from NumPy.

    The first files of this kind declared their signed weights as u8.
    """
    g = Graph()
    x = g.input((3, 64))
    weights, scales = g.data((5, 64), "i1") | 1, np.float32([0.01, 0.02, 0.03, 0.004, 0.05])
    scales = scales if declared == "i1" else scales[:1]
    stored = g.constant(weights.view(declared), (scales, 0))
    g.returns(g.FULLY_CONNECTED(x, stored, None, shape=(3, 5)))
    (given,) = feeds = g.feeds(1)
    (got,) = work.load(g.save(work)).run(*given)
    assert_close([got], [given[0] @ (weights * scales[:, None]).T])
    ((rounded,),) = litert(g.encode(), feeds)
    assert np.abs(got - rounded).max() < 0.02 * np.abs(got).max()


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_an_input_takes_other_shapes(work, dtype):
    g = Graph()
    x = g.input((1, 6, 6, 3), dtype, models.FIRST[dtype])
    y = g.conv(x, 8, (3, 3), 2, fusedActivationFunction=RELU)
    g.returns(g.dense(g.MEAN(y, [1, 2], shape=(1, 8)), 4))
    feeds = [[g.data(shape, dtype)] for shape in [(1, 6, 6, 3), (3, 9, 4, 3)]]

    def reference(contents, feeds):
        """TFLite Micro cannot resize, so it gets a model for each shape."""
        for given in feeds:
            batch, height, width, _ = shape = given[0].shape
            shapes = {x.number: shape, y.number: (batch, -(-height // 2), -(-width // 2), 8)}
            for number, tensor in enumerate(g.graph.tensors):
                if number in shapes or tensor.name.startswith(("MEAN", "FULLY")):
                    tensor.shape = list(shapes.get(number, (batch, tensor.shape[1])))
            yield from micro(g.encode(), [given])

    check(work, g, reference, flags=["--input-shapes=x_0:[N,H,W,3]"], feeds=feeds)
