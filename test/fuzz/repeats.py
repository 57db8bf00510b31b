"""Steps that repeat something many times: long chains, wide nodes and shared weights.

Their tensors are small. What they put to the test is the compiler's cost, and the library's size.
"""

import functools
import math

import numpy as np
from graphs import need
from layers import weights
from recipes import finite, real


def broadcast_chain(g, _):
    """No two inputs are known to have the same size, and a few turn out to broadcast."""
    shape = [g.size(9) for _ in range(g.between(1, 3))]
    count = g.mostly_small(8, 48)
    shapes = [[1 if g.chance(0.1) else size for size in shape] for _ in range(count)]
    inputs = [g.input(data=g.array(each), dynamic=range(len(shape))) for each in shapes]
    operators = [g.choice(["Add", "Add", "Sub", "Max"]) for _ in inputs[1:]]
    g.hide(*inputs)

    def build(net, y, *others):
        for operator, other in zip(operators, others, strict=True):
            y = getattr(net, operator)(y, other)
        return y

    g.add_block("broadcast chain", build, *inputs)


def reshape_chain(g, _):
    """Each reshape cuts across the axes of the last, so that their indices do not cancel."""
    factors = [g.choice([2, 2, 3, 5, 7]) for _ in range(g.between(4, 6))]

    def some_shape():
        axes = g.random.integers(0, 3, len(factors))
        return [math.prod(np.compress(axes == axis, factors).tolist()) for axis in range(3)]

    x = g.input(some_shape(), g.choice(["f4", "f4", "i4"]))
    links = [(some_shape(), g.random.permutation(3).tolist()) for _ in range(g.mostly_small(8, 48))]

    def build(net, x):
        for shape, order in links:
            x = net.Transpose(net.Reshape(x, np.array(shape)), perm=order)
        return x

    g.add_block("reshape chain", build, x, rounds=False)


def frame_counts(g, _):
    """A speech model works out how many frames its convolutions leave, and reshapes to that."""
    windows = [(g.between(2, 5), g.between(2, 3)) for _ in range(g.between(1, 3))]
    heads, width = g.between(1, 2), 2 * g.between(2, 4)
    kernels = [weights(g, width, width, taps, depth=width * taps) for taps, _ in windows]
    matrix, layers = weights(g, width, width, depth=width), g.mostly_small(2, 12)
    samples = functools.reduce(lambda n, w: n * w[1] + w[0], windows[::-1], g.between(2, 9))
    x = g.input(data=g.array([g.between(1, 2), width, samples]), dynamic=[0, 2])
    g.hide(x)

    def build(net, x):
        batch, frames = net.Shape(x, end=1), net.Shape(x, start=2)
        for kernel, (taps, stride) in zip(kernels, windows, strict=True):
            x = net.Conv(x, kernel, strides=[stride])
            frames = net.Add(net.Div(net.Sub(frames, [taps]), [stride]), [1])
        x = net.Transpose(x, perm=[0, 2, 1])
        apart = net.Concat(batch, frames, [-1], [width // heads], axis=0)
        whole = net.Concat(batch, frames, [-1], axis=0)
        mask = net.Expand(0.0, net.Concat(batch, [1], frames, frames, axis=0))
        for _ in range(layers):
            y = net.Reshape(net.MatMul(x, matrix), apart, allowzero=1)
            y = net.Transpose(y, perm=[0, 2, 1, 3])
            scores = net.Mul(net.MatMul(y, net.Transpose(y, perm=[0, 1, 3, 2])), 0.1)
            y = net.MatMul(net.Softmax(net.Add(scores, mask)), y)
            y = net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), whole, allowzero=1)
            x = net.Tanh(net.Add(x, y))
        return x

    g.add_block("frame counts", build, x)


def wide_node(g, _):
    """Many pieces of a tensor, each through an operator, and then joined or added."""
    count, axis = g.mostly_small(24, 500), g.between(0, 1)
    shape = [g.size(5), g.size(5)]
    shape.insert(axis, count)
    x, by_split = g.input(data=g.array(shape), dynamic=()), g.chance(0.5)
    operator, join = g.choice(["Tanh", "Relu", "Neg"]), g.choice(["Concat", "Concat", "Sum", "Max"])

    def build(net, x):
        if by_split:
            pieces = net.Split(x, axis=axis, num_outputs=count, outputs=count)
        else:
            pieces = [net.Gather(x, n, axis=axis) for n in range(count)]
        pieces = [getattr(net, operator)(piece) for piece in pieces]
        # As in a stack of an unrolled loop's results, each piece gets its axis back.
        pieces = pieces if by_split else [net.Unsqueeze(piece, [axis]) for piece in pieces]
        return net.Concat(*pieces, axis=axis) if join == "Concat" else getattr(net, join)(*pieces)

    g.add_block("wide node", build, x)


def shared_weights(g, x):
    """A layer that is applied again and again, as in ALBERT or an unrolled recurrence."""
    real(x, 2), finite(x), need(x.value.size // x.shape[-1] <= 100)
    width, count = g.between(96, 200), g.mostly_small(4, 40)
    first = weights(g, x.shape[-1], width, depth=x.shape[-1])
    matrix = weights(g, width, width, depth=width)
    # A tied decoder reads the same matrix the other way round.
    flips = [g.chance(0.1) for _ in range(count)]

    def build(net, x):
        y = x = net.Tanh(net.MatMul(x, first))
        for flip in flips:
            y = net.MatMul(y, net.Transpose(matrix) if flip else matrix)
            y = net.Tanh(net.Add(x, y))
        return y

    g.add_block("shared weights", build, x)
