"""Long chains and wide nodes compile within limits that runaway growth is far beyond."""

import numpy as np
import pytest
import tensorc
from frugal import frugally
from onnx import TensorProto
from support import Net, assert_close, reference


def broadcasts(net):
    def operand(number):
        shape = [(3, 5), (1, 5), (3, 1), (1, 1)][number % 4]
        return net.input(*shape, names={0: None, 1: None})

    y = operand(1)
    for number in range(70):
        y = net.Add(y, operand(number))
    return y


def reshapes(net):
    y = net.input(4, 60, 35)
    for step in range(90):
        shape = [(6, 50, 28), (14, 25, 24), (10, 21, 40)][step % 3]
        y = net.Transpose(net.Reshape(y, shape), perm=[0, 2, 1])
    return y


def frame_counts(net):
    """The lengths are worked out beside the data, with a division that truncates."""
    y = net.input(2, 4, 3000, names={0: "batch", 2: "samples"})
    length = net.Shape(y, start=2)
    for kernel in (10, 3, 3, 3, 3, 2, 2, 2, 2):
        y = net.Conv(y, net.normal(4, 4, kernel, scale=0.3), strides=[2])
        length = net.Add(net.Div(net.Sub(length, [kernel]), [2]), [1])
        y = net.Reshape(y, net.Concat([-1, 4], length, axis=0))
    steps = net.Cast(net.Range(0, net.Squeeze(length), 1), to=TensorProto.FLOAT)
    return net.Softmax(net.Add(net.MatMul(net.Transpose(y, perm=[0, 2, 1]), y), steps))


def divided_and_multiplied(net):
    y = net.input(1, 4, 301, names={2: "samples"})
    for step in range(60):
        y = net.MaxPool(y, kernel_shape=[2], strides=[3 + step % 2 * 2])
        y = net.Tile(net.Neg(y), [1, 1, 4])
    return y


def wide(operator, **attributes):
    def build(net):
        x = net.input(600, 2, 3)
        rows = [net.Tanh(net.Gather(x, [number])) for number in range(600)]
        return getattr(net, operator)(*rows, **attributes)

    return build


def ragged_concat(net):
    parts = (net.input(2, number % 3, names={1: f"n{number}"}) for number in range(100))
    return net.Concat(*parts, axis=1)


CASES = {
    "broadcasts": broadcasts,
    "reshapes": reshapes,
    "frame counts": frame_counts,
    "divided and multiplied": divided_and_multiplied,
    "Concat": wide("Concat", axis=1),
    "ragged Concat": ragged_concat,
    "Sum": wide("Sum"),
    "Mean": wide("Mean"),
    "Max": wide("Max"),
}


@pytest.mark.parametrize("name", CASES)
def test_long_and_wide_graphs(work, name):
    net = Net()
    model = net.model(CASES[name](net))
    frugally(work, model, 0)
    assert_close(tensorc.load(work / "libm.so").run(**net.feeds), reference(model, net.feeds))


def quotient(net, x):
    return net.Range(
        0, net.Squeeze(net.Add(net.Div(net.Sub(net.Shape(x, start=2), [9]), [2]), [3])), 1
    )


def test_a_count_of_frames_follows_from_the_input_shape(work):
    net = Net()
    x = net.input(1, 1, 20, names={2: "samples"})
    model = net.model(net.Conv(x, net.normal(1, 1, 9), strides=[2]), quotient(net, x))
    assert b"defines" not in work.tensorc(work.save(model), "--emit=graph", "-o-").stdout
    work.check(net, *(output.name for output in model.graph.output), cpus=[])


def test_a_negative_quotient_rounds_toward_zero(work):
    net = Net()
    x = net.input(1, 1, 20, names={2: "samples"})
    outputs = net.Conv(x, net.normal(1, 1, 4)), quotient(net, x)
    work.check(net, *outputs, cpus=[], feeds=[{"x0": net.normal(1, 1, n)} for n in range(4, 13)])


def test_a_wide_f16_sum_is_rounded_once(work):
    net = Net()
    terms = [60000] * 20 + [-60000] * 20 + [3]
    y = net.Sum(*(net.input(data=np.full(5, term, "f2")) for term in terms))
    assert_close(work.load(net.model(y)).run(**net.feeds), [np.full(5, 3, "f2")])
