"""Operators against ONNX Runtime, on sizes that fill vectors, with fixed and dynamic shapes.

ONNX's own tests are tiny, have fixed shapes, and pass every operand at run time.
"""

import itertools

import numpy as np
import pytest
from support import Net, assert_close, reference

RANDOM = np.random.default_rng(0)


class Fed:
    """An operand that is an input of the model. Any other is a constant."""

    def __init__(self, data, fixed=()):
        self.data, self.fixed = np.asarray(data), fixed


def normal(*shape, scale=1.0, dtype="f4"):
    return (RANDOM.standard_normal(shape) * scale).astype(dtype)


def whole(low, high, *shape, dtype="i8"):
    return RANDOM.integers(low, high, shape).astype(dtype)


def x(*shape, fixed=(), **options):
    return Fed(normal(*shape, **options), fixed)


def f32(*values):
    return np.array(values, "f4")


def case(operator, *operands, opset=22, outputs=1, **attributes):
    return pytest.param(operator, operands, opset, outputs, attributes, id=operator)


def resizes():
    image = x(2, 3, 9, 21)
    transforms = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    for mode, transform in itertools.product(["nearest", "linear", "cubic"], transforms):
        options = {"mode": mode, "coordinate_transformation_mode": transform}
        yield case("Resize", image, "", f32(1, 1, 2, 3), **options)
        yield case("Resize", image, "", "", [2, 3, 5, 37], **options)
    for rounding in ["floor", "ceil", "round_prefer_ceil"]:
        yield case("Resize", image, "", Fed(f32(1, 1, 0.7, 1.3), [0]), nearest_mode=rounding)
    for mode in ["linear", "cubic"]:
        yield case("Resize", image, "", f32(0.4, 0.5), mode=mode, antialias=1, axes=[2, 3])
        yield case("Resize", image, f32(), f32(1, 1, 1.5, 0.5), mode=mode, opset=11)
    yield case("Resize", image, "", f32(1, 1, 2, 2), mode="cubic", exclude_outside=1)
    yield case("Resize", image, "", "", [7, 7], axes=[2, 3], keep_aspect_ratio_policy="not_smaller")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = f32(0, 0, 0.1, -0.2, 1, 1, 1.3, 0.9)
    yield case("Resize", image, region, "", [2, 3, 6, 18], mode="linear", **crop)
    yield case("Resize", Fed(whole(0, 255, 1, 2, 5, 19, dtype="u1")), "", f32(1, 1, 2, 2))
    yield case("Resize", image, f32(1, 1, 0.6, 1.7), opset=10)
    yield case("Upsample", image, f32(1, 1, 2, 2.5), opset=9, mode="linear")
    yield case("Upsample", image, opset=7, scales=[1.0, 1.0, 2.0, 2.0])


def samplings():
    image = x(2, 4, 9, 11)
    modes = itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"])
    for number, (mode, padding) in enumerate(modes):
        options = {"mode": mode, "padding_mode": padding, "align_corners": number % 2}
        yield case("GridSample", image, x(2, 5, 19, 2, fixed=[3]), **options)
    yield case("GridSample", image, x(2, 5, 19, 2), mode="bicubic", opset=16)
    yield case("GridSample", x(1, 2, 4, 5, 6), x(1, 3, 4, 18, 3))
    yield case("AffineGrid", x(2, 2, 3), [2, 3, 5, 19], opset=20)
    boxes = Fed(np.sort(RANDOM.uniform(-3, 25, (7, 2, 2)).astype("f4"), axis=1).reshape(7, 4))
    owners = Fed(whole(0, 2, 7))
    bins = {"output_height": 3, "output_width": 5, "spatial_scale": 0.5}
    yield case("RoiAlign", image, boxes, owners, opset=16, **bins)
    yield case("RoiAlign", image, boxes, owners, sampling_ratio=2, opset=10, **bins)
    yield case("RoiAlign", image, boxes, owners, mode="max", sampling_ratio=1, opset=16, **bins)
    regions = Fed(np.column_stack([owners.data, boxes.data]).astype("f4"))
    yield case("MaxRoiPool", image, regions, pooled_shape=[2, 3], spatial_scale=0.5, opset=20)
    fields = x(2, 24, 9, 10), normal(6), x(2, 12, 9, 10)
    yield case(
        "DeformConv", image, normal(6, 2, 3, 2), *fields, group=2, offset_group=2, pads=[1, 0, 1, 0]
    )


def recurrences():
    cells = itertools.product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["forward", "reverse", "bidirectional"]
    )
    for (name, gates), direction in cells:
        ways, hidden = 1 + (direction == "bidirectional"), 19
        rows = gates * hidden
        weights = [normal(ways, rows, size, scale=0.3) for size in (10, hidden)]
        given = [x(7, 4, 10), *weights, normal(ways, 2 * rows)]
        options = {"direction": direction, "hidden_size": hidden, "outputs": 2 + (gates == 4)}
        yield case(name, *given, **options)
        given += [Fed(np.array([7, 3, 1, 0], "i4")), x(ways, 4, hidden)]
        if name == "LSTM":
            given += [x(ways, 4, hidden), normal(ways, 3 * hidden)]
            options |= {"input_forget": ways - 1, "clip": 1.5}
        if name == "GRU":
            functions = {
                "activations": ["HardSigmoid", "LeakyRelu"] * ways,
                "activation_beta": [0.4] * ways,
            }
            options |= {
                "linear_before_reset": 1,
                "activation_alpha": [0.3, 0.1] * ways,
                **functions,
            }
        yield case(name, *given, **options)


def attentions():
    q, k, v = x(2, 4, 9, 24), x(2, 2, 19, 24), x(2, 2, 19, 20)
    yield case("Attention", q, k, v, x(9, 19), opset=23, softcap=3.0)
    yield case("Attention", q, k, v, Fed(normal(2, 1, 9, 19) > -1), opset=23)
    past = x(2, 2, 5, 24), x(2, 2, 5, 24)
    flat = x(2, 9, 96), x(2, 9, 48), x(2, 9, 48)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    yield case("Attention", *flat, "", *past, is_causal=1, opset=23, outputs=3, **heads)
    tables = normal(30, 8), normal(30, 8), Fed(whole(0, 30, 2, 9))
    for interleaved in (0, 1):
        yield case(
            "RotaryEmbedding",
            q,
            *tables,
            rotary_embedding_dim=16,
            interleaved=interleaved,
            opset=23,
        )


def signals():
    for length in (1, 37, 60, 128):
        yield case("DFT", x(3, length, 2, dtype="f8"), inverse=length % 2)
    yield case("DFT", x(3, 20, 5, 1), 32, 1, onesided=1)
    yield case("DFT", x(3, 20, 5, 2), 12, opset=17)
    yield case("STFT", x(2, 300, 1), 7, normal(40))
    yield case("STFT", x(2, 100, 1), 9, "", 16, onesided=0)
    for name in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield case(name, Fed(np.int64(37)), periodic=0)
    yield case("MelWeightMatrix", 20, 400, 16000, 20.0, Fed(np.float32(7000)))


def windows():
    yield case("Conv", x(2, 6, 41), normal(18, 6, 3), normal(18), dilations=[2], pads=[1, 2])
    yield case("Conv", x(1, 4, 5, 6, 7), normal(20, 2, 3, 2, 3), group=2, auto_pad="SAME_LOWER")
    image = x(2, 6, 7, 9)
    yield case(
        "ConvTranspose", image, normal(6, 17, 4, 4), normal(17), strides=[2, 2], pads=[1] * 4
    )
    yield case(
        "ConvTranspose",
        image,
        normal(6, 5, 3, 2),
        strides=[3, 2],
        dilations=[2, 1],
        group=3,
        output_padding=[1, 1],
    )
    yield case("ConvTranspose", image, normal(6, 5, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    yield case("ConvTranspose", x(1, 3, 20), normal(3, 4, 2), strides=[4])
    yield case(
        "MaxPool", x(2, 3, 9, 40), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], outputs=2
    )
    yield case("LpPool", x(2, 3, 9, 40), kernel_shape=[2, 3], p=3)
    yield case(
        "AveragePool", x(1, 2, 5, 6, 21), kernel_shape=[2, 2, 3], strides=[2] * 3, ceil_mode=1
    )
    yield case("Col2Im", x(2, 12, 72), [7, 13], [2, 2])
    yield case("LRN", x(2, 9, 5, 19), size=3, alpha=0.3)


def quantized():
    def bytes_of(*shape, dtype="u1"):
        return whole(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)

    scales = np.abs(normal(5, scale=0.02)) + np.float32(0.01)
    for dtype in ("u1", "i1", "i2"):
        yield case("QuantizeLinear", x(3, 5, 37), scales, bytes_of(5, dtype=dtype))
        yield case(
            "DequantizeLinear",
            Fed(bytes_of(3, 5, 37, dtype=dtype)),
            scales,
            bytes_of(5, dtype=dtype),
        )
    yield case("DynamicQuantizeLinear", x(7, 53), outputs=3)
    a, b = Fed(bytes_of(2, 13, 70)), bytes_of(70, 45)
    yield case("MatMulInteger", a, b, Fed(np.uint8(120)), bytes_of(45))
    zero = np.uint8(130)
    yield case("QLinearMatMul", a, 0.02, zero, b, 0.03, zero, 0.4, zero)
    image, filters = Fed(bytes_of(1, 6, 9, 10)), bytes_of(5, 6, 3, 3)
    yield case("ConvInteger", image, filters, zero, zero, pads=[1] * 4)
    bias = whole(-999, 999, 5, dtype="i4")
    yield case(
        "QLinearConv",
        image,
        0.02,
        zero,
        filters,
        scales,
        np.full(5, zero),
        0.3,
        zero,
        bias,
        pads=[1] * 4,
    )


def selections():
    ties = Fed(whole(0, 12, 3, 70).astype("f4"))
    yield case("TopK", ties, [9], outputs=2)
    yield case("TopK", x(50, 3, 4), Fed([50], [0]), axis=0, largest=0, outputs=2)
    yield case("TopK", x(2, 1000), k=3, opset=9, outputs=2)
    for order in (0, 1):
        yield case("Unique", ties, sorted=order, outputs=4)
        yield case("Unique", Fed(whole(0, 2, 40, 3)), axis=0, sorted=order, outputs=4)
    yield case("NonZero", Fed(normal(3, 5, 19) > 0.5))
    yield case("NonZero", Fed(np.zeros((2, 3), "f4")))
    yield case("Compress", x(3, 40), Fed(normal(35) > 0), axis=1)
    corners = RANDOM.uniform(0, 9, (2, 150, 2))
    boxes = Fed(
        np.concatenate([corners, corners + RANDOM.uniform(1, 5, corners.shape)], 2).astype("f4")
    )
    yield case("NonMaxSuppression", boxes, x(2, 3, 150), [2**63 - 1], f32(0.3))
    yield case(
        "NonMaxSuppression", boxes, x(2, 3, 150), [7], f32(0.5), f32(0.8), center_point_box=1
    )
    yield case("NonMaxSuppression", x(1, 0, 4), x(1, 2, 0), [7])


def indexings():
    data = x(5, 7, 19)
    yield case("GatherND", data, Fed(whole(-5, 5, 6, 4, 2), [2]))
    yield case("GatherND", data, Fed(whole(0, 7, 5, 3, 1), [2]), batch_dims=1)
    for reduction in ("add", "mul", "max"):
        yield case("ScatterND", data, Fed(whole(0, 5, 30, 2), [1]), x(30, 19), reduction=reduction)
        yield case(
            "ScatterElements",
            data,
            Fed(whole(-7, 7, 4, 9, 19)),
            x(4, 9, 19),
            axis=1,
            reduction=reduction,
        )
    yield case("Scatter", x(4, 20), Fed(whole(0, 4, 1, 20)), x(1, 20), opset=10)
    yield case("CumSum", data, 1, exclusive=1, reverse=1)
    yield case("CumSum", Fed(whole(0, 2, 3, 50)), Fed(np.int64(-1)))
    yield case("OneHot", Fed(whole(-25, 25, 3, 4)), 21, f32(-1, 2), axis=1)
    yield case("Trilu", data, 3, upper=0)
    yield case("ReverseSequence", data, Fed(whole(0, 6, 7)))
    yield case("DepthToSpace", x(2, 12, 3, 17), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", x(2, 3, 6, 36), blocksize=3)
    yield case("Slice", data, [-1, 2], [-99, 6], Fed([2, 1], [0]), Fed([-2, 1], [0]))
    yield case("Pad", data, [2, 3], "", Fed([-1], [0]), mode="reflect")
    yield case("CenterCropPad", data, [4, 22], axes=[0, 2])
    yield case("EyeLike", x(5, 19), k=2)


def reductions():
    data = x(5, 8, 19)
    for name in ("L1", "L2", "LogSumExp", "Max", "Mean", "Prod"):
        yield case(f"Reduce{name}", data, Fed([2, 0], [0]), keepdims=len(name) % 2)
        yield case(f"Reduce{name}", data, axes=[1], opset=11)
    yield case("Hardmax", data, axis=1)
    yield case("Hardmax", data, opset=11)
    yield case("LpNormalization", data, axis=1, p=1)
    yield case("InstanceNormalization", data, normal(8), normal(8))
    yield case("GroupNormalization", data, normal(8), normal(8), num_groups=2, opset=21)
    yield case("RMSNormalization", data, normal(19), opset=23)
    yield case("MeanVarianceNormalization", data, axes=[0, 2])
    statistics = [np.abs(normal(8, 19)) for _ in range(4)]
    yield case("BatchNormalization", data, *statistics, spatial=0, opset=7)
    yield case(
        "SoftmaxCrossEntropyLoss",
        data,
        Fed(whole(0, 8, 5, 19)),
        np.abs(normal(8)),
        ignore_index=2,
        outputs=2,
    )
    yield case("Det", x(19, 4, 4, dtype="f4"))
    yield case("Einsum", x(2, 9, 4, 20), x(2, 21, 4, 20), equation="bqhd,bkhd->bhqk")
    yield case("Einsum", x(3, 5, 6), x(6, 18), x(18, 7), equation="...ij,jk,kl")
    yield case("Einsum", x(3, 19, 19), equation="bii->bi")
    for name in ("Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "Atan", "Sinh", "Asinh"):
        yield case(name, data)


FAMILIES = [
    resizes,
    samplings,
    recurrences,
    attentions,
    signals,
    windows,
    quantized,
    selections,
    indexings,
    reductions,
]


def build(operator, operands, opset, outputs, attributes, *, dynamic):
    """Every dynamic axis has a name of its own, so that nothing is known to be equal."""
    net = Net(opset)

    def name(value):
        axes = set(range(value.data.ndim)) - set(value.fixed) if dynamic else ()
        return net.input(data=value.data, names={a: f"d{len(net.inputs)}_{a}" for a in axes})

    given = [name(value) if isinstance(value, Fed) else value for value in operands]
    results = getattr(net, operator)(*given, outputs=outputs, **attributes)
    return net.model(*np.atleast_1d(results)), net.feeds


@pytest.mark.parametrize(
    ("operator", "operands", "opset", "outputs", "attributes"),
    [one for family in FAMILIES for one in family()],
)
def test_operator(work, operator, operands, opset, outputs, attributes):
    for dynamic, level in [(False, "-O2"), (True, "-O2"), (True, "-O0")]:
        model, feeds = build(operator, operands, opset, outputs, attributes, dynamic=dynamic)
        assert_close(work.load(model, level).run(**feeds), reference(model, feeds))
