"""TFLite models that between them use every builtin operator that tensorc reads."""

import numpy as np
from tflite_support import RELU, RELU6, RELU_N1_TO_1, SAME, TANH, VALID, Graph

# How the inputs and the results are quantised, by their type.
FIRST = {"f4": None, "i1": (0.031, -7), "u1": (0.031, 121), "i2": (1.3e-4, 0)}
SECOND = {"f4": None, "i1": (0.019, 11), "u1": (0.019, 139), "i2": (0.9e-4, 0)}
RESULT = {"f4": None, "i1": (0.043, 5), "u1": (0.043, 133), "i2": (1.9e-4, 0)}
PROBABILITY = {"f4": None, "i1": (1 / 256, -128), "u1": (1 / 256, 0), "i2": (2**-15, 0)}
WITHIN_ONE = {"f4": None, "i1": (1 / 128, 0), "u1": (1 / 128, 128), "i2": (2**-15, 0)}


def layers(dtype):
    g, q = Graph(), RESULT[dtype]
    x = g.input((2, 9, 8, 4), dtype, FIRST[dtype])
    outputs = [
        g.conv(x, 5, (3, 3), q=q, fusedActivationFunction=RELU),
        g.conv(x, 3, (4, 2), (2, 1), q=q, fusedActivationFunction=RELU6),
        g.conv(x, 8, (2, 3), 1, VALID, dilation=2, q=q),
        g.conv(x, 4, (3, 3), 2, groups=None, q=q, fusedActivationFunction=RELU_N1_TO_1),
        g.conv(x, 12, (5, 2), dilation=2, groups=None, q=q),
        g.dense(x, 7, q=q, fusedActivationFunction=RELU),
        g.pool("AVERAGE_POOL_2D", x, (3, 4), 2, SAME),
        g.pool("AVERAGE_POOL_2D", x, (9, 8), 1, VALID),
        g.pool("MAX_POOL_2D", x, (3, 2), 2, SAME, fusedActivationFunction=RELU6),
    ]
    for kernel, padding, size in [(3, SAME, (18, 16)), (4, VALID, (20, 18)), (1, SAME, (17, 16))]:
        weights, bias = g.weights((3, kernel, kernel, 4), x)
        shape = (2, *size, 3)
        more = {"strideH": 2, "strideW": 2, "padding": padding, "like": x, "shape": shape}
        outputs.append(g.TRANSPOSE_CONV(shape, weights, x, bias, q=q, **more))
    if dtype != "u1":
        y = g.input((1, 9, 6, 4), dtype, SECOND[dtype])
        wide = q and (q[0] * 4, q[1])
        outputs.append(g.BATCH_MATMUL(x, y, adjY=True, shape=(2, 9, 8, 6), q=wide))
        outputs.append(g.conv(x, 6, (3, 1), groups=2, q=q))
        outputs.append(g.dense(x, 3, per_channel=True, q=q))
    return g.returns(*outputs)


def arithmetic(dtype):
    g, q = Graph(), RESULT[dtype]
    x, y = g.input((2, 5, 9, 12), dtype, FIRST[dtype]), g.input((5, 1, 12), dtype, SECOND[dtype])
    alike = g.input((12,), dtype, FIRST[dtype])
    outputs = [
        g.ADD(x, y, q=q, potScaleInt16=False),
        g.ADD(y, x, q=q, shape=x.shape, fusedActivationFunction=RELU, potScaleInt16=False),
        g.SUB(x, y, q=q, potScaleInt16=False),
        g.MUL(x, y, q=q, fusedActivationFunction=RELU6),
        g.MAXIMUM(x, alike),
        g.MINIMUM(x, alike),
        g.RELU(x, q=q),
        g.RELU6(x),
        g.MEAN(x, [1, 2], shape=(2, 12), q=SECOND[dtype]),
        g.MEAN(x, [-1], shape=(2, 5, 9, 1), keepDims=True),
    ]
    if dtype == "u1":
        return g.returns(*outputs[:-2])
    outputs += [
        g.SQUARED_DIFFERENCE(x, y, q=q and (q[0] * 8, q[1])),
        g.LEAKY_RELU(x, q=q, alpha=0.2),
        g.ABS(x, q=q),
        g.LOGISTIC(x, q=PROBABILITY[dtype]),
        g.TANH(x, q=WITHIN_ONE[dtype]),
        g.SOFTMAX(x, q=PROBABILITY[dtype], beta=1.0),
        g.SOFTMAX(x, q=PROBABILITY[dtype], beta=4.5),
        g.SUM(x, [0, 2], shape=(5, 12), q=q and (q[0] * 4, q[1])),
        g.RSQRT(g.ABS(x), q=q),
    ]
    if dtype != "i2":
        outputs += [
            g.PRELU(x, y, q=q),
            g.HARD_SWISH(x, q=q),
            g.ELU(x, q=q),
            g.L2_NORMALIZATION(x, q=WITHIN_ONE[dtype]),
            g.LOG_SOFTMAX(x, q=q and (1 / 16, 127)),
            g.REDUCE_MAX(x, [1], shape=(2, 9, 12)),
            g.ARG_MAX(x, 3, shape=(2, 5, 9), dtype="i4", outputType=2),
            g.ARG_MIN(x, 1, shape=(2, 9, 12), dtype="i4", outputType=2),
            g.ADD_N(x, x, g.RELU(x), q=q),
            g.CUMSUM(x, 1, q=q, exclusive=True, reverse=True),
            g.DIV(x, g.constant(np.array([-90, -3, 12, 77] * 3, dtype), SECOND[dtype]), q=q),
        ]
        for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
            outputs.append(getattr(g, name)(x, y, dtype="?"))
    return g.returns(*outputs)


def conversions():
    g = Graph()
    real, small = g.input((300,)), g.input((300,), "i1", FIRST["i1"])
    short = g.input((300,), "i2", FIRST["i2"])
    # Some of these lie on ties.
    ties = g.DEQUANTIZE(g.input((300,), "i1", (0.125, 0)), dtype="f4")
    return g.returns(
        g.QUANTIZE(real, dtype="i1", q=(0.013, 9)),
        g.QUANTIZE(real, dtype="i2", q=(1e-4, 0)),
        g.QUANTIZE(ties, dtype="i1", q=(0.25, 1)),
        g.QUANTIZE(small, q=RESULT["i1"]),
        g.QUANTIZE(small, dtype="u1", q=FIRST["u1"]),
        g.QUANTIZE(small, dtype="i2", q=SECOND["i2"]),
        g.QUANTIZE(short, dtype="i1", q=SECOND["i1"]),
        g.QUANTIZE(short, dtype="i4", q=(1e-6, 0)),
        g.DEQUANTIZE(short, dtype="f4"),
        g.SOFTMAX(small, dtype="i2", q=(2**-16, -32768), beta=1.0),
        g.TANH(g.QUANTIZE(short, q=(2**-11, 0)), q=WITHIN_ONE["i2"]),
        g.LOGISTIC(g.input((4000,), "i2", (2**-12, 0)), q=WITHIN_ONE["i2"]),
        g.LOGISTIC(g.input((4000,), "i2", (4e-4, 0)), q=WITHIN_ONE["i2"]),
    )


def movement(dtype):
    g = Graph()
    x = g.input((2, 4, 6, 8), dtype, FIRST[dtype])
    margins = [[0, 0], [1, 2], [2, 0], [0, 1]]
    filler = g.constant(np.array(3, dtype), x.q)
    blocks = g.SPACE_TO_BATCH_ND(x, [2, 3], [[1, 1], [2, 1]], shape=(12, 3, 3, 8))
    outputs = [
        g.RESHAPE(x, [-1, 16], shape=(24, 16)),
        g.SQUEEZE(g.EXPAND_DIMS(x, -2, shape=(2, 4, 6, 1, 8)), shape=x.shape, squeezeDims=[3]),
        g.TRANSPOSE(x, [3, 0, 2, 1], shape=(8, 2, 6, 4)),
        g.CONCATENATION(x, x, axis=-2, shape=(2, 4, 12, 8)),
        g.PACK(x, x, valuesCount=2, axis=1, shape=(2, 2, 4, 6, 8)),
        *g.UNPACK(x, num=2, axis=0, shape=[(4, 6, 8)] * 2),
        *g.SPLIT(2, x, numSplits=3, shape=[(2, 4, 2, 8)] * 3),
        *g.SPLIT_V(x, [3, -1], 3, numSplits=2, shape=[(2, 4, 6, 3), (2, 4, 6, 5)]),
        g.SLICE(x, [1, 0, 2, 1], [1, -1, 3, 4], shape=(1, 4, 3, 4)),
        g.STRIDED_SLICE(
            x,
            [0, -1, 1, 7],
            [0, 0, 6, 0],
            [1, 1, 2, -3],
            shape=(2, 3, 3),
            beginMask=1,
            endMask=9,
            shrinkAxisMask=2,
        ),
        g.PAD(x, margins, shape=(2, 7, 8, 9)),
        g.PADV2(x, margins, filler, shape=(2, 7, 8, 9)),
        g.MIRROR_PAD(x, margins, mode=0, shape=(2, 7, 8, 9)),
        g.MIRROR_PAD(x, margins, mode=1, shape=(2, 7, 8, 9)),
        g.GATHER(x, [[5, 0], [1, 1]], axis=2, shape=(2, 4, 2, 2, 8)),
        g.GATHER(x, [[5, 0, 2], [1, 1, 3]], axis=2, batchDims=1, shape=(2, 4, 3, 8)),
        g.GATHER_ND(x, [[1, 3], [0, 2]], shape=(2, 6, 8)),
        g.SPACE_TO_DEPTH(x, blockSize=2, shape=(2, 2, 3, 32)),
        g.DEPTH_TO_SPACE(x, blockSize=2, shape=(2, 8, 12, 2)),
        blocks,
        g.BATCH_TO_SPACE_ND(blocks, [2, 3], [[0, 1], [1, 1]], shape=(2, 5, 7, 8)),
        g.BROADCAST_TO(x, [3, 2, 4, 6, 8], shape=(3, 2, 4, 6, 8)),
        g.REVERSE_V2(x, [2], shape=x.shape),
        g.FILL([2, 3], filler, shape=(2, 3)),
        g.SHAPE(x, shape=(4,), dtype="i4", outType=2),
    ]
    for name in ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]:
        for size, options in [
            ((8, 12), {}),
            ((7, 4), {"alignCorners": True}),
            ((11, 41), {"halfPixelCenters": dtype == "f4" or name == "RESIZE_BILINEAR"}),
        ]:
            outputs.append(getattr(g, name)(x, size, shape=(2, *size, 8), **options))
    return g.returns(*outputs)


def beyond_micro():
    """Float operators, and forms of them, that only TFLite's full interpreter has."""
    g = Graph()
    x, y, whole = g.input((2, 4, 6, 8)), g.input((6, 8)), g.input((6, 8), "i4")
    size, mask = g.ABS(x), g.LESS(x, y, dtype="?")
    start = g.FLOOR_MOD(g.input((4,), "i4"), 3)
    volume = g.RESHAPE(x, [1, 2, 4, 6, 8], shape=(1, 2, 4, 6, 8))
    spectrum = g.RFFT2D(x, [4, 16], shape=(2, 4, 4, 9), dtype="c8")
    spectrum = g.RESHAPE(spectrum, [32, 9], shape=(32, 9))
    plain = "CEIL COS EXP FLOOR GELU NEG RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE ZEROS_LIKE"
    return g.returns(
        *[getattr(g, name)(x) for name in plain.split()],
        *[getattr(g, name)(size) for name in ["LOG", "SQRT"]],
        *[getattr(g, name)(spectrum, dtype="f4") for name in ["REAL", "IMAG", "COMPLEX_ABS"]],
        *[getattr(g, name)(whole, -7) for name in ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "DIV"]],
        g.GELU(x, approximate=True),
        g.POW(size, y),
        g.ATAN2(x, g.COS(g.MUL(x, 3.0))),
        g.FLOOR_DIV(x, 0.7),
        g.FLOOR_MOD(x, -0.75),
        g.RIGHT_SHIFT(whole, 3),
        g.CAST(g.MUL(x, 9.0), dtype="i4"),
        g.LOGICAL_OR(g.LOGICAL_NOT(mask), g.LOGICAL_AND(mask, g.LESS(y, 0.5, dtype="?"))),
        g.SELECT(g.input((2,), "?"), x, size, like=x),
        g.SELECT_V2(mask, x, y, like=x),
        g.WHERE(mask, shape=(1, 4), dtype="i8"),
        g.REDUCE_MIN(x, [0, -4, 2], shape=(4, 8)),
        g.REDUCE_PROD(x, [1], shape=(2, 6, 8)),
        g.REDUCE_ANY(mask, [0], shape=(4, 6, 8)),
        g.REDUCE_ALL(mask, [0], shape=(4, 6, 8)),
        *g.TOPK_V2(y, 3, shape=[(6, 3)] * 2, dtype=["f4", "i4"]),
        g.LOCAL_RESPONSE_NORMALIZATION(x, radius=2, bias=1.5, alpha=0.3, beta=0.75),
        g.pool("L2_POOL_2D", x, (3, 3), 2, SAME),
        g.CONV_3D(
            volume,
            g.data((2, 3, 2, 8, 3), "f4"),
            shape=(1, 2, 2, 6, 3),
            strideD=1,
            strideH=2,
            strideW=1,
        ),
        g.FULLY_CONNECTED(x, g.data((3, 8), "f4"), None, shape=(2, 4, 6, 3), keepNumDims=True),
        g.RESHAPE(x, shape=(8, 48), newShape=[8, -1]),
        g.RESIZE_NEAREST_NEIGHBOR(x, (9, 5), shape=(2, 9, 5, 8), halfPixelCenters=True),
        g.STRIDED_SLICE(
            x,
            [1, 0, 0, 2],
            [2, 0, 0, 5],
            [1] * 4,
            shape=(1, 4, 6, 1, 3),
            ellipsisMask=2,
            newAxisMask=4,
        ),
        g.SLICE(x, g.FLOOR_MOD(start, 2), [1, 2, 4, 3], shape=(1, 2, 4, 3)),
        g.DYNAMIC_UPDATE_SLICE(x, g.data((1, 3, 2, 2), "f4"), start),
        g.TILE(y, [2, 3], shape=(12, 24)),
        g.RANK(x, shape=(), dtype="i4"),
        g.RANGE(2, 11, 3, shape=(3,), dtype="i4"),
        g.ONE_HOT(start, 2, 5.0, -1.0, axis=0, shape=(2, 4), dtype="f4"),
        g.EMBEDDING_LOOKUP(start, y, shape=(4, 8), dtype="f4"),
        g.SCATTER_ND([[1], [4], [1], [0], [2], [7]], y, [9, 8], shape=(9, 8)),
        g.BROADCAST_ARGS([2, 1, 3], [4, 1], shape=(3,), dtype="i4"),
    )


def rarely_used():
    """More of what only TFLite's full interpreter has."""
    g = Graph()
    x, whole = g.input((4, 3, 5)), g.input((4, 3), "i4")
    small = g.FLOOR_MOD(whole, 4)
    numbers, lengths = g.SUB(small, 1), g.FLOOR_MOD(g.input((4,), "i4"), 6)
    spectrum = g.RFFT2D(x, [2, 4], shape=(4, 2, 3), dtype="c8")
    outputs = [
        g.IMAG(g.MUL(spectrum, g.SLICE(spectrum, [0] * 3, [1, 2, 3], shape=(1, 2, 3))), dtype="f4"),
        g.ARG_MAX(g.LESS(x, 0.0, dtype="?"), 2, shape=(4, 3), dtype="i4", outputType=2),
        g.STRIDED_SLICE(x, [1, 2], [2, 3], [1, 1], shape=(1, 5), beginMask=2, shrinkAxisMask=2),
        g.FAKE_QUANT(x, min=-0.7, max=1.6, numBits=5),
        g.BUCKETIZE(g.ROUND(x), dtype="i4", boundaries=[-1.0, 0.0, 0.5, 1.0]),
        g.BITCAST(x, dtype="u4"),
        g.REVERSE_SEQUENCE(x, lengths, seqDim=2, batchDim=0),
        g.MATRIX_DIAG(x, shape=(4, 3, 5, 5)),
        g.MATRIX_SET_DIAG(x, g.input((4, 3))),
        g.SPARSE_TO_DENSE([[0, 1], [1, 0], [2, 2], [2, 3]], [3, 4], lengths, 9, shape=(3, 4)),
        g.SPARSE_TO_DENSE([1, 4], [6], g.input(()), -1.0, shape=(6,)),
        *g.UNIQUE(g.RESHAPE(small, [12], shape=(12,)), shape=[(4,), (12,)]),
        g.SEGMENT_SUM(x, [0, 0, 1, 2], shape=(3, 3, 5)),
        g.UNSORTED_SEGMENT_SUM(whole, [2, 0, -1, 2], 3, shape=(3, 3)),
    ]
    for kind in ["MAX", "MIN", "PROD"]:
        outputs.append(getattr(g, f"UNSORTED_SEGMENT_{kind}")(x, numbers, 4, shape=(4, 5)))
    volume = g.input((1, 3, 2, 4, 2))
    for padding, shape in [(SAME, (1, 5, 2, 12, 3)), (VALID, (1, 7, 4, 12, 3))]:
        operands = shape, g.data((3, 2, 3, 3, 2), "f4"), volume, g.data(3, "f4")
        options = {"strideD": 2, "strideH": 1, "strideW": 3, "dilationHFactor": 2}
        outputs.append(g.CONV_3D_TRANSPOSE(*operands, shape=shape, padding=padding, **options))
    return g.returns(*outputs)


def detection():
    """The limits and the thresholds each end a selection, and one leaves no box."""
    g, outputs = Graph(), []
    boxes, scores = g.input((60, 4)), g.LOGISTIC(g.input((60,)))
    for most, least in [(5, 0.0), (70, 0.4), (3, 2.0)]:
        operands, each = (boxes, scores, most, 0.2, least), (most,)
        outputs += g.NON_MAX_SUPPRESSION_V4(*operands, shape=[each, ()], dtype=["i4", "i4"])
        results = {"shape": [each, each, ()], "dtype": ["i4", "f4", "i4"]}
        outputs += g.NON_MAX_SUPPRESSION_V5(*operands, g.ABS(g.input(())), **results)
    return g.returns(*outputs)


def lstm_inputs(g, x, units, parts=""):
    """`parts` names what is optional: coupled gates, peepholes, a projection and norms."""
    batch = 2
    width = 3 if "projection" in parts else units
    last = g.variable((batch, width), x.dtype, x.q and (WITHIN_ONE[x.dtype][0], x.q[1]))
    cell = g.variable((batch, units), *(("i2", (2**-11, 0)) if x.q else ()))
    gates = [None if "coupled" in parts else 0, 1, 2, 3]

    def each(make, numbers=gates):
        return [None if gate is None else make() for gate in numbers]

    def vectors(part, numbers):
        return each(lambda: g.data(units, "f4") if part in parts else None, numbers)

    pairs = each(lambda: g.weights((units, x.shape[-1]), x, per_channel=False))
    return [
        x,
        *[pair and pair[0] for pair in pairs],
        *each(lambda: g.weights((units, width), last, per_channel=False)[0]),
        *vectors("peepholes", gates[:3]),
        *[pair and pair[1] for pair in pairs],
        *(g.weights((width, units), x) if "projection" in parts else [None, None]),
        last,
        cell,
        *vectors("norms", gates),
    ]


def recurrent(dtype):
    g, outputs = Graph(), []
    for is_time_major, clip in [(False, 0.0), (True, 1.5)]:
        x = g.input((5, 2, 6) if is_time_major else (2, 5, 6), dtype, FIRST[dtype])
        inputs = lstm_inputs(g, x, 7)
        options = {"timeMajor": is_time_major, "cellClip": clip, "fusedActivationFunction": TANH}
        shape = (*x.shape[:2], 7)
        outputs.append(
            g.UNIDIRECTIONAL_SEQUENCE_LSTM(*inputs, shape=shape, q=inputs[18].q, **options)
        )
    x = g.input((2, 6), dtype, FIRST[dtype])
    for kept, q in {"f4": [("f4", None)], "i1": [("i2", (2e-4, 0)), ("i1", (0.05, 0))]}.get(
        dtype, []
    ):
        step = q and (1 / np.iinfo(kept).max, 0)
        times = g.constant(g.data((8, 3), kept), step)
        bias = g.constant(g.data(4, "i4" if q else "f4") // 16, q and (q[0] * step[0], 0))
        operands = (
            g.weights((8, 6), x, per_channel=False)[0],
            times,
            bias,
            g.variable((2, 24), kept, q),
        )
        outputs.append(
            g.SVDF(
                x, *operands, rank=2, shape=(2, 4), q=RESULT[dtype], fusedActivationFunction=RELU
            )
        )
    return g.returns(*outputs)


def recurrent_variants():
    g, outputs = Graph(), []
    x, step = g.input((2, 5, 6)), g.input((2, 6))
    options = {"fusedActivationFunction": TANH, "cellClip": 2.0, "projClip": 0.6}
    for parts in ["coupled peepholes", "peepholes projection norms"]:
        inputs = lstm_inputs(g, x, 7, parts)
        shape = (2, 5, inputs[18].shape[1])
        outputs.append(g.UNIDIRECTIONAL_SEQUENCE_LSTM(*inputs, shape=shape, **options))
    outputs.append(g.LSTM(*lstm_inputs(g, step, 4), shape=(2, 4), **options))
    for name, given in [("RNN", step), ("UNIDIRECTIONAL_SEQUENCE_RNN", x)]:
        weights, bias = g.weights((4, 6), x)
        operands = given, weights, g.weights((4, 4), x)[0], bias, g.variable((2, 4))
        shape = (*given.shape[:-1], 4)
        outputs.append(getattr(g, name)(*operands, shape=shape, fusedActivationFunction=TANH))
    return g.returns(*outputs)


def bidirectional():
    """With the batch first, the interpreter's LSTM reads past its state if it merges the outputs,
    and its RNN overlooks the backward layer's own input."""
    g, outputs = Graph(), []
    for is_time_major, merges in [(False, False), (True, True)]:
        x = g.input((5, 2, 6) if is_time_major else (2, 5, 6))
        other = g.NEG(x) if is_time_major else None
        options = {"timeMajor": is_time_major, "mergeOutputs": merges}
        options["shape"] = [(*x.shape[:2], 8)] if merges else [(*x.shape[:2], 4)] * 2
        options["fusedActivationFunction"] = TANH
        ahead, back = (lstm_inputs(g, x, 4, parts) for parts in ["", "peepholes"])
        operands = *ahead[:18], *back[1:18], *ahead[18:20], *back[18:20], other, *[None] * 8
        outputs += g.BIDIRECTIONAL_SEQUENCE_LSTM(*operands, **options)
        operands = []
        for _ in range(2):
            weights, bias = g.weights((4, 6), x)
            operands += [weights, g.weights((4, 4), x)[0], bias, g.variable((2, 4))]
        outputs += g.BIDIRECTIONAL_SEQUENCE_RNN(x, *operands, other, None, None, **options)
    return g.returns(*outputs)


def handle(g, name):
    return g.VAR_HANDLE(shape=(), dtype="RESOURCE", container="", sharedName=name)


def streaming(dtype):
    """A convolution over time, with its last frames in a variable that starts as noise."""
    g, q = Graph(), FIRST[dtype]
    setup = Graph(g)
    setup.ASSIGN_VARIABLE(
        handle(setup, "past"), setup.constant(g.data((1, 4, 1, 8), dtype), q), shape=[]
    )
    g.CALL_ONCE(shape=[], initSubgraphIndex=setup.number)
    x, past = g.input((1, 2, 1, 8), dtype, q), handle(g, "past")
    frames = g.READ_VARIABLE(past, like=x, shape=(1, 4, 1, 8))
    frames = g.CONCATENATION(frames, x, axis=1, shape=(1, 6, 1, 8))
    kept = g.STRIDED_SLICE(frames, [0, -4, 0, 0], [0] * 4, [1] * 4, endMask=15, shape=(1, 4, 1, 8))
    g.ASSIGN_VARIABLE(past, kept, shape=[])
    return g.returns(g.conv(frames, 6, (5, 1), 1, VALID, q=RESULT[dtype]))


def control_flow():
    """A loop that collects a row in each step, and branches that count in a variable."""
    g = Graph()
    setup, test, body, then, otherwise = (Graph(g) for _ in range(5))
    setup.ASSIGN_VARIABLE(handle(setup, "total"), np.ones(3, "f4"), shape=[])
    for inner in [test, body]:
        step, row, rows = inner.input((), "i4"), inner.input((3,)), inner.input((3,))
    test.returns(test.LESS(test.inputs[0], 4, dtype="?"))
    body.returns(
        body.ADD(step, 1), body.TANH(body.ADD(row, 0.5)), body.CONCATENATION(rows, row, shape=(6,))
    )
    x, total = then.input((3,)), handle(then, "total")
    then.ASSIGN_VARIABLE(total, then.ADD(then.READ_VARIABLE(total, like=x), x), shape=[])
    then.returns(then.NEG(x))
    otherwise.returns(otherwise.EXP(otherwise.input((3,))))

    g.CALL_ONCE(shape=[], initSubgraphIndex=setup.number)
    x, start = g.input((3,)), g.FLOOR_MOD(g.input((), "i4"), 6)
    loop = {"condSubgraphIndex": test.number, "bodySubgraphIndex": body.number}
    results = g.WHILE(start, x, x, shape=[(), (3,), (3,)], dtype=["i4", "f4", "f4"], **loop)
    branches = {"thenSubgraphIndex": then.number, "elseSubgraphIndex": otherwise.number}
    chosen = g.IF(g.input((1,), "?"), x, like=x, **branches)
    return g.returns(*results, chosen, g.READ_VARIABLE(handle(g, "total"), like=x))


RECTIFIED = (0.03, -128)


def separable(g, x, filters, stride):
    x = g.conv(x, x.shape[3], (3, 3), stride, groups=None, fusedActivationFunction=RELU)
    return g.conv(x, filters, (1, 1), fusedActivationFunction=RELU)


def classifier(g, x, classes):
    x = g.pool("AVERAGE_POOL_2D", x, x.shape[1:3], 1, VALID)
    return g.SOFTMAX(g.dense(x, classes, q=(0.02, 3)), q=PROBABILITY["i1"], beta=1.0)


def keyword_spotter():
    """The layers of MLPerf Tiny's DS-CNN, with seeded weights."""
    g = Graph()
    x = g.input((1, 49, 10, 1), "i1", FIRST["i1"])
    x = g.conv(x, 64, (10, 4), 2, q=RECTIFIED, fusedActivationFunction=RELU)
    for _ in range(4):
        x = separable(g, x, 64, 1)
    return g.returns(classifier(g, x, 12))


def early_layers():
    """The start of a MobileNet, whose first tensors are much larger than its last."""
    g = Graph()
    x = g.input((1, 48, 46, 3), "i1", FIRST["i1"])
    x = g.conv(x, 8, (3, 3), 1, q=RECTIFIED, fusedActivationFunction=RELU)
    for filters, stride in [(18, 1), (24, 2), (24, 1), (32, 2)]:
        x = separable(g, x, filters, stride)
    return g.returns(g.conv(x, 4, (3, 3), 3, VALID, q=RESULT["i1"]))


def random_layers(seed):
    """Chains of convolutions with awkward sizes, whose tensors overlap in the arena."""
    g, outputs = Graph(seed=seed), []

    def pick(*choices):
        return choices[g.random.integers(len(choices))]

    for _ in range(8):
        shape = pick(1, 1, 2), pick(1, 7, 20), pick(1, 4, 9, 19), pick(1, 3, 8, 16, 21)
        x = g.input(shape, "i1", FIRST["i1"])
        for _ in range(5):
            kernel, dilation = pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 1), (2, 4)), pick(1, 1, 2)
            fits = all((k - 1) * dilation < n for k, n in zip(kernel, x.shape[1:3], strict=True))
            groups = pick(1, None)
            filters = pick(1, 5, 16, 18, 32) if groups else x.shape[3] * pick(1, 1, 1, 2)
            scale = x.q[0] * pick(1, 1, 1, 1, 0.6, 1.5)
            x = g.conv(
                x, filters, kernel, pick(1, 1, 1, 2, (1, 3)), pick(SAME, VALID) if fits else SAME,
                dilation, groups, q=(scale, pick(-128, -9, 40)),
                fusedActivationFunction=pick(0, 0, RELU, RELU6),
            )  # fmt: skip
        outputs.append(x)
    x = g.input((3, 37), "i1", FIRST["i1"])
    # These need a factor above a half, a long shift, and a factor that rounds to zero.
    outputs += [g.dense(x, 9, q=(scale, 0)) for scale in [0.04, 1e-4, 3e4, 1e9]]
    return g.returns(*outputs)
