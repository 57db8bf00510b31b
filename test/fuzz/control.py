"""Steps that add an If or a Loop, in the forms that exporters write."""

import numpy as np
from graphs import need
from layers import weights
from onnx import TensorProto, helper, numpy_helper
from recipes import finite, real

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
LIST = helper.make_sequence_type_proto(FLOATS)
CONDITION = helper.make_tensor_type_proto(TensorProto.BOOL, [])
INTEGER = helper.make_tensor_type_proto(TensorProto.INT64, [])
TRUE = np.array(True)


def rows(g, x):
    """A few rows to work on: x, or an input with a dynamic number of them."""
    if g.chance(0.5):
        return g.input(data=g.array([g.between(1, 5), g.size(17)]), dynamic=[0])
    real(x, 2), finite(x), need(x.shape[0] <= 9 and x.shape[-1] <= 65 and x.value.size < 5000)
    return x


def layer(g, width):
    """Keeps the shape of a tensor whose last axis has that size."""
    matrix, bias = weights(g, width, width, depth=width), g.array([width])
    return g.choice(
        [
            lambda net, x: net.Tanh(x),
            lambda net, x: net.Relu(net.Add(x, bias)),
            lambda net, x: net.Sigmoid(net.MatMul(x, matrix)),
        ]
    )


def branch(net, condition, then, otherwise):
    return net.If(condition, then_branch=net.subgraph(then), else_branch=net.subgraph(otherwise))


def loop(net, count, initial, carried_type, body, counter_shape=(), outputs=1):
    """`body` takes the counter and the carried value. It gives the next one, and any to stack."""
    counter = helper.make_tensor_type_proto(TensorProto.INT64, counter_shape)
    graph = net.subgraph(lambda i, go, x: [go, *body(i, x)], counter, CONDITION, carried_type)
    return net.Loop(count, TRUE, initial, body=graph, outputs=outputs)


def if_on_data(g, x):
    x = rows(g, x)
    first, second = layer(g, x.shape[-1]), layer(g, x.shape[-1])

    def build(net, x, flag):
        return branch(net, flag, lambda: first(net, x), lambda: second(net, x))

    g.add_block("If on data", build, x, g.input([], "?"))


def if_squeeze(g, x):
    """PyTorch's squeeze(0), whose branches differ in rank."""
    x = rows(g, x)
    after, width = layer(g, x.shape[-1]), x.shape[-1]
    matrix = weights(g, width, g.size(9), depth=width)
    # Each gives one rank, whichever branch runs. ONNX Runtime's Gemm takes a vector for a row.
    merges = [
        lambda net, y: net.ReduceMax(y, keepdims=0),
        lambda net, y: net.Reshape(y, np.array([-1, width])),
        lambda net, y: net.Gemm(y, matrix),
    ]
    merge = g.choice(merges if x.rank == 2 else merges[:2])

    def build(net, x):
        is_one = net.Equal(net.Gather(net.Shape(x), [0]), [1])
        return merge(net, after(net, branch(net, is_one, lambda: net.Squeeze(x, [0]), lambda: x)))

    g.add_block("If of two ranks", build, x)


def squeeze_all(g, _):
    """squeeze() with no axes, which also takes away a dynamic batch that turns out to be one."""
    shape = [g.between(1, 3), g.between(2, 9)]
    x = g.input(data=g.array([*shape, 1]), dynamic=[0])
    other, operator = g.input(data=g.array(shape), dynamic=[0]), g.choice(["Add", "Mul"])

    def build(net, x, other):
        return getattr(net, operator)(net.Squeeze(x), other)

    g.add_block("Squeeze of any axes", build, x, other)


def if_untaken(g, x):
    """One model for two sample rates: the other rate's branch does not fit this input."""
    x = rows(g, x)
    taken, other_shape = layer(g, x.shape[-1]), np.array([*x.shape[:-1], x.shape[-1] + 1])
    rate, is_first = g.input(data=np.array(16000)), g.chance(0.5)
    g.hide(rate)

    def build(net, x, rate):
        branches = [lambda: taken(net, x), lambda: net.Reshape(x, other_shape)]
        condition = net.Equal(rate, np.array(16000 if is_first else 8000))
        return branch(net, condition, *branches[:: 1 if is_first else -1])

    g.add_block("If with an invalid branch", build, x, rate)


def loop_append(g, x):
    """A Python list that grows by one item for each row, and is then stacked or joined."""
    x = rows(g, x)
    step, stacks = layer(g, x.shape[-1]), g.between(0, 1)

    def build(net, x):
        def body(i, items):
            return [net.SequenceInsert(items, step(net, net.Gather(x, i)))]

        items = loop(net, net.size(x, 0), net.SequenceEmpty(), LIST, body)
        return net.ConcatFromSequence(items, axis=0, new_axis=stacks)

    g.add_block("Loop that appends", build, x)


def loop_bags(g, x):
    """A while loop that reduces the rows between each two offsets, and counts for itself."""
    x = rows(g, x)
    bags, operator = g.between(1, 4), g.choice(["ReduceSum", "ReduceMean", "ReduceMax"])
    offsets = g.input(data=np.sort(g.random.integers(0, x.shape[0] + 1, bags + 1)), dynamic=())
    nothing = np.zeros([1, *x.shape[1:]], "f4")
    g.hide(offsets)

    def build(net, x, offsets):
        def body(_, go, items, bag):
            at, following = net.Reshape(bag, [-1]), net.Add(bag, 1)
            start, end = (net.Slice(offsets, net.Add(at, n), net.Add(at, n + 1)) for n in (0, 1))
            item = branch(
                net,
                net.Equal(start, end),
                lambda: net.Constant(value=numpy_helper.from_array(nothing)),
                lambda: getattr(net, operator)(net.Slice(x, start, end), [0]),
            )
            return [net.Less(following, bags), net.SequenceInsert(items, item), following]

        graph = net.subgraph(body, INTEGER, CONDITION, LIST, INTEGER)
        items, _ = net.Loop("", TRUE, net.SequenceEmpty(), 0, body=graph, outputs=2)
        return net.ConcatFromSequence(items, axis=0)

    g.add_block("Loop over bags", build, x, offsets)


def loop_accumulate(g, x):
    """A recurrence over the rows. Python's `total = 0` starts it from a scalar."""
    x = rows(g, x)
    step, counter_shape = layer(g, x.shape[-1]), g.choice([(), (), (1,)])
    initial = g.array(g.choice([[], [*counter_shape, *x.shape[1:]]]))
    outputs = g.between(1, 2)

    def build(net, x):
        def body(i, total):
            return [step(net, net.Add(total, net.Gather(x, i)))] * outputs

        return loop(net, net.size(x, 0), initial, FLOATS, body, counter_shape, outputs)

    g.add_block("Loop that accumulates", build, x)
