"""Where a release worked out the outputs' shapes, and so wrote `run`, tensorc still does."""

import numpy as np
import pytest
from onnx_text import parse, ramp
from support import Net, assert_close, reference


def image(net):
    return net.input(1, 2, 200, 190, names={2: "H", 3: "W"})


def pools(net):
    y = image(net)
    for _ in range(6):
        y = net.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2])
    return net.Reshape(y, [1, 2, -1])


def squeezed(net):
    y = net.MaxPool(image(net), kernel_shape=[2, 2], strides=[2, 2])
    return net.Flatten(net.Squeeze(y), axis=1)


def beside_a_selection(net):
    x = net.input(3, 4, names={0: "N"})
    mask = net.input(data=np.ones(3, bool), names={0: "N"})
    return net.Concat(x, net.Compress(x, mask, axis=0), axis=1)


def check(work, model, feeds):
    library = work.compile(model, "--module-name=m")
    assert "m_run(" in (library.parent / "m.h").read_text()
    assert_close(work.load(model).run(**feeds), reference(model, feeds))


@pytest.mark.parametrize("build", [pools, squeezed, beside_a_selection])
def test_shapes_follow_from_the_inputs(work, build):
    net = Net()
    check(work, net.model(build(net)), net.feeds)


def test_a_long_loop_that_appends_slices(work):
    model = parse("""g (float[100, 4] x) => (float[?, ?] y)
    <int64 n = {100}, bool go = {1}, int64[1] zero = {0}, int64[1] one = {1}> {
      none = SequenceEmpty()
      all = Loop(n, go, none) <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
        d = Identity(c)
        first = Unsqueeze(i, zero)
        last = Add(first, one)
        row = Slice(x, first, last, zero)
        t = SequenceInsert(s, row)
      }>
      y = ConcatFromSequence<axis = 0>(all)
    }""")
    check(work, model, {"x": ramp(100, 4)})


def test_squeeze_keeps_a_batch_that_was_one_when_exported(work):
    model = parse("g (float[N, 10, 1] x) => (float[10] y) { y = Squeeze(x) }")
    check(work, model, {"x": ramp(3, 10, 1)})


def test_an_empty_list_in_graph_text_squeezes_nothing(work):
    text = "input %x: f32[3, 1] %none = constant i64[0] [] %y = Squeeze(%x, %none) output %y"
    assert work.load(text).run(ramp(3, 1))[0].shape == (3, 1)
