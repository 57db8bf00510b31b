"""ONNX beyond single operators: subgraphs, functions, sequences, and what real files contain."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_text import check, parse, ramp, refusal
from support import Net, assert_close, tensorc


def test_nested_loops_capture_and_grow(work):
    model = parse("""g (int64 count, float[N, 3] x) => (float[?, 3] all, float[?] sums) {
      all, sums = Loop(count, "", x) <body = outer (int64 i, bool go, float[?, 3] rows)
          => (bool more, float[?, 3] grown, float sum) {
        more = Identity(go)
        grown = Loop(i, "", rows) <body = inner (int64 j, bool on, float[?, 3] part)
            => (bool still, float[?, 3] longer) {
          still = Identity(on)
          two = Constant <value_int = 2> ()
          small = Less(j, two)
          longer = If(small) <
            then_branch = t () => (float[?, 3] a) { a = Concat <axis = 0> (part, x) },
            else_branch = e () => (float[?, 3] b) { b = Neg(part) }>
        }>
        squares = Mul(grown, grown)
        sum = ReduceSum <keepdims = 0> (squares)
      }>
    }""")
    check(work, model, (5, ramp(2, 3)), (1, ramp(7, 3)), (0, ramp(1, 3)), (3, ramp(0, 3)))


def test_a_while_loop_stacks_rows_until_it_stops(work):
    model = parse("""g (float[N] x, float limit, bool start) => (float[N] last, float[?, N] steps) {
      last, steps = Loop("", start, x) <body = b (int64 i, bool go, float[N] v)
          => (bool more, float[N] next, float[N] row) {
        next = Add(v, v)
        peak = ReduceMax <keepdims = 0> (next)
        more = Less(peak, limit)
        row = Identity(v)
      }>
    }""")
    check(work, model, *[(ramp(n), np.float32(limit), True) for n, limit in [(5, 1), (40, 1e30)]])
    assert work.load(model).run(ramp(5), np.float32(9), False)[1].shape == (0, 5)


def test_scan_in_every_direction(work):
    model = parse("""g (float[N] h, float[T, N] a, float[N, T] b)
        => (float[N] end, float[N, T] y, float[T, N] z) {
      end, y, z = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1],
          scan_input_directions = [0, 1], scan_output_axes = [1, 0],
          scan_output_directions = [0, 1],
          body = b (float[N] s, float[N] p, float[N] q) => (float[N] next, float[N] u, float[N] v) {
        product = Mul(s, p)
        next = Add(product, q)
        u = Tanh(next)
        v = Neg(product)
      }>
    }""")
    check(work, model, *[(ramp(n), ramp(t, n), ramp(n, t)) for n, t in [(19, 6), (1, 1)]])


def test_functions_nest_and_pass_attributes(work):
    model = parse("""g (float[N] x) => (float[N] a, float[N] b) {
      a = local.Twice <slope = 0.5> (x)
      b = local.Leak(x)
    }
    @local Twice <slope> (x) => (y) {
      t = local.Leak <alpha: float = @slope> (x)
      y = local.Leak <alpha: float = @slope> (t)
    }
    @local Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }""")
    x = ramp(20)
    assert_close(work.load(model).run(x), [np.where(x < 0, x / 4, x)] * 2)


def test_a_function_that_calls_itself_is_refused(work):
    model = parse(
        "g (float[2] x) => (float[2] y) { y = local.F(x) } @local F (x) => (y) { y = local.F(x) }"
    )
    assert "call themselves" in refusal(work, model)


def test_sequences_of_known_length(work):
    model = parse("""g (float[3, N] x, int64 at) => (float[?, ?] joined, float[?] picked) {
      rows = SplitToSequence <keepdims = 0> (x)
      doubled = SequenceMap(rows) <body = m (float[N] r) => (float[N] d) { d = Add(r, r) }>
      count = SequenceLength(rows)
      grown = Loop(count, "", doubled) <body = b (int64 i, bool go, seq(float[N]) s)
          => (bool more, seq(float[N]) t) {
        more = Identity(go)
        row = SequenceAt(rows, i)
        t = SequenceInsert(s, row, i)
      }>
      shorter = SequenceErase(grown)
      joined = ConcatFromSequence <axis = 1, new_axis = 1> (shorter)
      picked = SequenceAt(shorter, at)
    }""")
    check(work, model, *[(ramp(3, 7), at) for at in range(-5, 5)])
    with pytest.raises(tensorc.Error, match=r"\(SequenceAt\): the position is out of range"):
        work.load(model).run(ramp(3, 7), np.int64(5))


def test_what_real_files_contain(work):
    odd = 'a/b:0 "é"\n*/'
    model = parse("""g (float[?, 3] x, float[2] unused, float[3] w)
        => (float[?, 3] x, float[3] w, float[1] y)
        <float[3] w = {1, 2, 3}, int64[9, 9] late> {
      y = Clip(late, "", top)
      late = Mul(x, sparse)
      top = Constant <value_float = 0.5> ()
    }""")
    graph = model.graph
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    graph.node[0].output[0] = graph.output[2].name = odd
    values, places = np.array([4, 5], "f4"), np.array([0, 2])
    parts = numpy_helper.from_array(values, "sparse"), numpy_helper.from_array(places)
    graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3]))
    compiled = work.load(model)
    x = ramp(6, 3)
    assert [port["name"] for port in compiled.outputs] == ["x", "w", odd]
    expected = [x, np.array([1, 2, 3], "f4"), np.minimum(x * np.array([4, 0, 5], "f4"), 0.5)]
    assert_close(compiled.run(x, ramp(2)), expected)


def test_a_graph_in_several_pieces_is_merged(work):
    """Two messages, one after the other, are one."""
    model = parse("""g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> {
      a = Add(x, w)
      y = Neg(a)
    }""")
    rest = type(model)()
    rest.graph.node.append(model.graph.node.pop())
    rest.graph.initializer.append(model.graph.initializer.pop())
    rest.graph.output.append(model.graph.output.pop())
    (work / "m.onnx").write_bytes(model.SerializeToString() + rest.SerializeToString())
    assert_close(work.load(work / "m.onnx").run(ramp(3)), [-(ramp(3) + np.float32([1, 2, 3]))])


@pytest.mark.parametrize("size", [0, 3])
def test_external_data_of_length_zero(work, size):
    """The length is then the tensor's own, and an empty one needs no file."""
    net = Net()
    model = net.model(net.Concat(net.input(2), ramp(size), axis=0))
    weights = model.graph.initializer[0]
    if size:
        (work / "w.bin").write_bytes(weights.raw_data)
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    for key, value in [("location", "w.bin"), ("offset", "0"), ("length", "0")]:
        weights.external_data.add(key=key, value=value)
    assert_close(work.load(model).run(ramp(2)), [np.concatenate([ramp(2), ramp(size)])])


def test_a_dynamic_dimension_of_one_broadcasts(work):
    net = Net()
    a = net.input(2, 3, 4, names={0: "A", 1: "B", 2: "C"})
    b = net.input(2, 3, 4, names={0: "D", 1: "E", 2: "F"})
    total = net.Add(a, b)
    model = net.model(total, net.Softmax(net.Mul(total, a)))
    shapes = [
        ((2, 3, 40), (2, 3, 40)),
        ((1, 3, 1), (2, 1, 40)),
        ((2, 1, 19), (1, 1, 1)),
        ((0, 1, 3), (1, 2, 3)),
    ]
    check(work, model, *[(ramp(*left), ramp(*right)) for left, right in shapes])
    with pytest.raises(tensorc.Error, match=r"\(Add\): the shapes .* cannot be broadcast"):
        work.load(model).run(ramp(2, 3, 4), ramp(2, 2, 4))


def test_every_refusal_comes_at_once(work):
    model = parse(
        """g (float[2, 3] x) => (float[2] a, float[2] b, float[2] c) {
      [first] m = Mystery(x)
      a = Relu(m)
      [second] b = Cast <to = 14> (x)
      [third] c = Softmax <flavour = 1> (x)
    }""",
        opset=17,
    )
    message = refusal(work, model)
    assert "your own code with --kernels" in message
    lines = [line for line in message.splitlines() if "error:" in line]
    nodes = ["'first' (Mystery)", "'second' (Cast)", "'third' (Softmax)"]
    for line, node in zip(lines, nodes, strict=True):
        assert node in line and line.endswith("is not supported (opset 17)")


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("GatherND", [ramp(4, 3), [[1, 3]]], {}),
        ("GatherElements", [ramp(4, 3), [[0, -5, 0]]], {}),
        ("ScatterND", [ramp(4, 3), [[2**40]], ramp(1, 3)], {}),
        ("ScatterElements", [ramp(4, 3), [[4]], ramp(1, 1)], {}),
        ("RoiAlign", [ramp(1, 1, 4, 4), ramp(1, 4), [1]], {"sampling_ratio": 1}),
        ("NegativeLogLikelihoodLoss", [ramp(2, 3), [0, 3]], {}),
        ("ReverseSequence", [ramp(2, 2), [1, 3]], {}),
        ("TopK", [ramp(3), [4]], {"outputs": 2}),
        ("ReduceSum", [ramp(3), [1]], {}),
        ("Resize", [ramp(3), "", np.array([np.nan], "f4")], {}),
        ("Resize", [ramp(3), "", np.array([1e30], "f4")], {}),
        ("RNN", [ramp(2, 1, 1), ramp(1, 1, 1), ramp(1, 1, 1), "", np.array([3], "i4")], {}),
    ],
)
def test_bad_data_fails_the_call_and_names_the_node(work, operator, operands, attributes):
    net = Net()
    inputs = [value if isinstance(value, str) else net.input(data=value) for value in operands]
    model = work.load(net.model(*np.atleast_1d(getattr(net, operator)(*inputs, **attributes))))
    with pytest.raises(tensorc.Error, match=rf"node '{operator.lower()}0' \({operator}\)"):
        model.run(**net.feeds)


def test_random_operators_have_their_distributions(work):
    net = Net()
    count = 40000
    uniform = net.RandomUniform(shape=[count], low=2.0, high=4.0, seed=1.0)
    other = net.RandomUniform(shape=[count], low=2.0, high=4.0, seed=2.0)
    normal = net.RandomNormalLike(uniform, mean=1.0, scale=3.0)
    classes = net.Multinomial(np.log(np.array([[1, 3, 6]], "f4")), sample_size=count)
    library = work.compile(net.model(uniform, other, normal, classes))
    model = tensorc.load(library, threads=1)
    u, v, n, c = first = model.run()
    error = 5 / np.sqrt(count)
    assert u.min() >= 2 and u.max() < 4 and abs(u.mean() - 3) < error
    assert abs(np.corrcoef(u, v)[0, 1]) < error and abs(np.corrcoef(u[1:], u[:-1])[0, 1]) < error
    assert abs(n.mean() - 1) < 3 * error and abs(n.std() - 3) < 3 * error
    np.testing.assert_allclose(np.bincount(c[0]) / count, [0.1, 0.3, 0.6], atol=error / 2)
    # Each call draws anew, and each session draws the same.
    assert not np.array_equal(model.run()[0], u)
    for a, b in zip(first, tensorc.load(library, threads=3).run(), strict=True):
        np.testing.assert_array_equal(a, b)
