"""The steps that grow a graph by an operator. Each takes the graph and one of its tensors."""

import math

import numpy as np
from graphs import need

TYPES = ["f4", "f8", "f2", "i4", "i8", "u1", "i1", "?"]
ONNX_TYPES = dict(zip(TYPES, [1, 11, 10, 6, 7, 2, 3, 9], strict=True))
SMOOTH = "Sigmoid Tanh Erf Exp Gelu Softplus Softsign HardSwish HardSigmoid Elu LeakyRelu Sin Mish"


def real(x, rank=0):
    """ONNX Runtime is no reference for sums and maxima of nothing."""
    need(x.value.dtype == "f4" and x.rank >= rank and x.value.size)


def finite(x):
    """Nor does it keep a NaN through every maximum."""
    need(np.isfinite(x.value).all())


def partner(g, x, dtype=None):
    """A tensor or a weight that broadcasts with x."""
    dtype = dtype or x.value.dtype
    like = [t for t in g.tensors if (t.shape, t.value.dtype) == (x.shape, dtype) and t is not x]
    if like and g.chance(0.5):
        return g.choice(like)
    shape = [size if g.chance(0.7) else 1 for size in x.shape][g.between(0, x.rank) :]
    return g.input(shape, dtype) if g.chance(0.4) else g.array(shape, dtype)


def unary(g, x):
    if g.chance(0.3):
        g.add(g.choice(["Relu", "Abs", "Neg"]), x, rounds=False)
    else:
        real(x), finite(x)
        g.add(g.choice(SMOOTH.split()), x)


def binary(g, x):
    operands = [x, partner(g, x)][:: g.choice([1, -1])]
    g.add(g.choice(["Add", "Add", "Sub", "Mul", "Mul"]), *operands)


def divide(g, x):
    need(x.value.dtype != "f2")
    divisor = np.asarray(np.abs(g.array(x.shape[-1:], x.value.dtype)) % 100 + 1, x.value.dtype)
    g.add("Div" if x.value.dtype.kind == "f" else g.choice(["Div", "Mod"]), x, divisor)


def pick(g, x):
    other = partner(g, x)
    if g.chance(0.5):
        g.add(g.choice(["Min", "Max"]), x, other, rounds=False)
    elif g.chance(0.5):
        g.add("Where", partner(g, x, "?"), x, other, rounds=False)
    else:
        g.add(g.choice(["Less", "Equal", "GreaterOrEqual"]), x, other, jumps=True)


def cast(g, x):
    to = g.choice(TYPES + ["f4"] * 6)
    if to[0] in "iu" and x.value.dtype.kind == "f":
        need(np.all((x.value > np.iinfo(to).min) & (x.value < np.iinfo(to).max)))
    # ONNX Runtime rounds f64 to f32 first, and then sometimes misses the nearest f16.
    if to == "f2" and x.value.dtype == "f8":
        with np.errstate(over="ignore"):
            need(np.array_equal(x.value.astype("f2"), x.value.astype("f4").astype("f2"), True))
    g.add("Cast", x, to=ONNX_TYPES[to], rounds=False, jumps=to not in ("f4", "f8"))


def transpose(g, x):
    g.add("Transpose", x, perm=g.random.permutation(max(x.rank, 1)).tolist(), rounds=False)


def reshape(g, x):
    need(x.value.size)
    shape, left = [], x.value.size
    for _ in range(g.between(0, 3)):
        shape.append(g.choice([d for d in range(1, min(left, 70) + 1) if left % d == 0]))
        left //= shape[-1]
    shape.insert(g.between(0, len(shape)), -1)
    g.add("Reshape", x, np.array(shape), rounds=False)


def slice_(g, x):
    need(x.rank)
    axis = g.between(0, x.rank - 1)
    size, step = x.shape[axis], g.choice([1, 1, 2, 3, -1, -2])
    ends = [g.between(0, size // 3), g.between(size // 2, size + 2)][:: 1 if step > 0 else -1]
    g.add("Slice", x, *(np.array([n]) for n in (*ends, axis, step)), rounds=False)


def concat(g, x):
    need(x.rank)
    axis = g.between(0, x.rank - 1)
    shape = [g.choice([0, 1, 3, 8]) if a == axis else size for a, size in enumerate(x.shape)]
    parts = [x, g.choice([x, g.input(shape, x.value.dtype), g.array(shape, x.value.dtype)])]
    g.add("Concat", *parts[:: g.choice([1, -1])], axis=axis, rounds=False)


def pad(g, x):
    need(x.rank and x.value.size)
    mode = g.choice(["constant", "constant", "edge", "reflect"])
    pads = [g.between(0, min(2, size - 1)) for size in x.shape * 2]
    g.add("Pad", x, np.array(pads), mode=mode, rounds=False)


def gather(g, x):
    need(x.rank and x.value.size)
    axis = g.between(0, x.rank - 1)
    shape = [g.size(9) for _ in range(g.between(0, 2 if x.rank < 4 else 1))]
    at = np.asarray(g.random.integers(-x.shape[axis], x.shape[axis], shape))
    g.add("Gather", x, g.choice([at, g.input(shape, data=at)]), axis=axis, rounds=False)


def expand(g, x):
    shape = [g.size(5) if size == 1 else 1 for size in [1] * (x.rank < 4) + list(x.shape)]
    g.add(g.choice(["Expand", "Tile"]), x, np.array(shape, "i8"), rounds=False)


def reduce(g, x):
    need(x.rank and x.value.size and x.value.dtype != "f2"), finite(x)
    axes = np.unique(g.random.integers(0, x.rank, g.between(1, 2)))
    kinds = ["Max", "Min"] + (["Sum", "Mean", "L2"] if x.value.dtype.kind == "f" else [])
    g.add(f"Reduce{g.choice(kinds)}", x, axes, keepdims=g.between(0, 1))


def order(g, x):
    need(x.rank and x.value.size), finite(x)
    axis = g.between(0, x.rank - 1)
    if g.chance(0.5):
        g.add("ArgMax", x, axis=axis, jumps=True)
    else:
        count = np.array([g.between(1, x.shape[axis])])
        g.add("TopK", x, count, axis=axis, outputs=2, rounds=False, jumps=True)


def scan(g, x):
    need(x.rank and x.value.dtype != "f2")
    g.add("CumSum", x, np.array(g.between(0, x.rank - 1)), reverse=g.between(0, 1))


def normalise(g, x):
    real(x, 1), finite(x)
    if g.chance(0.6):
        g.add(g.choice(["Softmax", "LogSoftmax"]), x, axis=g.choice([-1, -1, 0]))
    else:
        need(x.value.std(-1).min() > 0.3 * np.abs(x.value).mean())
        g.add("LayerNormalization", x, g.array(x.shape[-1:]), g.array(x.shape[-1:]))


def matmul(g, x):
    real(x, 1)
    depth = x.shape[-1]
    shape = [*x.shape[:-2][: g.choice([0, 0, 9])], depth, g.choice([g.size(), g.size() * 5])]
    if depth > 500 and g.chance(0.5):
        shape[-1] = g.between(500, 900)
    need(x.value.size * shape[-1] < 1 << 27)
    g.add("MatMul", x, g.array(shape, scale=depth**-0.5) if g.chance(0.6) else g.input(shape))


def bytes_like(g, x, types):
    """ONNX Runtime's sums of mixed signs saturate on some CPUs, so both factors have one type."""
    need(x.value.size and x.value.size < 50_000)
    return x if x.value.dtype in types else g.input(x.shape, g.choice(types))


def integer_matmul(g, x):
    need(x.rank > 1)
    x = bytes_like(g, x, ["u1", "i1"])
    weights, zero = g.array([x.shape[-1], g.size()], x.value.dtype), g.array([], x.value.dtype)
    g.add("MatMulInteger", x, weights, zero, g.array([], x.value.dtype))


def integer_convolution(g, x):
    need(x.rank == 4)
    x = bytes_like(g, x, ["u1"])
    kernel, attributes = window(g, x)
    weights = g.array([g.size(), x.shape[1], *kernel], "u1")
    g.add("ConvInteger", x, weights, g.array([], "u1"), g.array([], "u1"), **attributes)


def window(g, x):
    """On a tiny map, the kernel may only fit thanks to the padding."""
    kernel = [g.between(1, min(size + 2, 5)) for size in x.shape[2:]]
    pads = [
        g.between(max(0, taps - size + 1) // 2, taps // 2)
        for taps, size in zip(kernel * 2, x.shape[2:] * 2, strict=True)
    ]
    return kernel, {"pads": pads, "strides": [g.choice([1, 1, 2]) for _ in kernel]}


def convolve(g, x):
    real(x, 3)
    channels, (kernel, attributes) = x.shape[1], window(g, x)
    if x.rank == 4 and g.chance(0.3):
        kernel, attributes = [3, 3], {"pads": [1] * 4}
    group = g.choice([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
    filters = group * (g.size() if group <= 3 else g.choice([1, 1, 1, 2]))
    if channels > 65 and x.rank == 4 and g.chance(0.6):
        kernel, attributes, group, filters = [3, 3], {"pads": [1] * 4}, 1, g.between(66, 130)
    shape = [filters, channels // group, *kernel]
    need(x.value.size * filters * math.prod(kernel) < group << 27)
    weights = g.array(shape, scale=math.prod(shape[1:]) ** -0.5)
    g.add("Conv", x, weights, *[g.array([filters])] * g.between(0, 1), group=group, **attributes)


def pool(g, x):
    real(x, 3), finite(x)
    kernel, attributes = window(g, x)
    g.add(g.choice(["MaxPool", "AveragePool"]), x, kernel_shape=kernel, **attributes)


def attend(g, x):
    real(x, 2), finite(x)
    keys = g.choice([g.size(), g.between(300, 700)])
    need(x.value.size * keys < 1 << 26)
    scores = g.add("MatMul", x, g.input([*x.shape[:-2], x.shape[-1], keys]))
    finite(scores)
    weights = g.add("Softmax", g.add("Mul", scores, x.shape[-1] ** -0.5))
    g.add("MatMul", weights, g.input([*x.shape[:-2], keys, g.size()]))


STEPS = [unary, binary, matmul, convolve] * 3 + [
    *(divide, pick, cast, cast, transpose, transpose, reshape, slice_, concat, pad, gather),
    *(expand, reduce, reduce, order, scan, normalise, integer_matmul, pool, attend),
    integer_convolution,
]
