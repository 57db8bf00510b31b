"""Ranks that depend on a branch, an iteration or a size, and branches that cannot run."""

import numpy as np
import pytest
from onnx_text import check, parse, ramp, refusal
from support import Net, tensorc


def squeeze_if_one(result, source, axis):
    """What the TorchScript exporter writes for `source.squeeze(axis)`."""
    return f"""
      {result}_axis = Constant <value_ints = [{axis}]> ()
      {result}_one = Constant <value_ints = [1]> ()
      {result}_shape = Shape({source})
      {result}_size = Gather({result}_shape, {result}_axis)
      {result}_is = Equal({result}_size, {result}_one)
      {result} = If({result}_is) <
        then_branch = t () => (float[] a) {{ a = Squeeze({source}, {result}_axis) }},
        else_branch = e () => (float[] b) {{ b = Identity({source}) }}>"""


def test_a_squeezed_batch_goes_into_a_linear_layer(work):
    model = parse(f"""g (float[N, 4] x) => (float[] y)
        <float[2, 4] w = {{1, 2, 3, 4, 5, 6, 7, 8}}, int64[1] last = {{-1}}> {{
      {squeeze_if_one("q", "x", 0)}
      p = Gemm <transB = 1> (q, w)
      y = ReduceSum <keepdims = 0> (p, last)
    }}""")
    compiled = check(work, model, *[[ramp(n, 4)] for n in (3, 1)])
    assert compiled.outputs[0]["shape"] == ["N"]


def test_the_cases_differ_in_value_until_they_meet(work):
    """Axis 0 is another one in each case, and the shape is used after they meet."""
    model = parse(f"""g (float[N, T, 3] x) => (float[] y) <int64[1] flat = {{-1}}> {{
      {squeeze_if_one("p", "x", 1)}
      {squeeze_if_one("q", "p", 0)}
      shape = Shape(q)
      soft = Softmax <axis = 0> (q)
      line = Reshape(soft, flat)
      again = Reshape(line, shape)
      y = Add(again, x)
    }}""")
    check(work, model, *[[ramp(n, t, 3)] for n, t in [(1, 1), (1, 4), (2, 1), (2, 4)]])


def test_a_function_hands_its_cases_to_its_caller(work):
    model = parse(f"""g (float[N, 3] x, float[M, 3] z) => (float[] y) {{
      p = local.Drop(x)
      q = local.Drop(z)
      s = Softmax <axis = 0> (p)
      t = Softmax <axis = 0> (q)
      u = ReduceMax <keepdims = 0> (s)
      v = ReduceMax <keepdims = 0> (t)
      y = Sub(u, v)
    }}
    @local Drop (x) => (y) {{ {squeeze_if_one("y", "x", 0)} }}""")
    check(work, model, *[(ramp(n, 3), ramp(m, 3) * 2) for n in (1, 2) for m in (1, 5)])


def test_branches_of_different_rank_on_data(work):
    model = parse("""g (float[N, 3] x, bool c) => (float[] y) <int64[1] first = {0}> {
      v = If(c) <then_branch = t () => (float[] a) { a = ReduceSum <keepdims = 0> (x, first) },
                 else_branch = e () => (float[] b) { b = Neg(x) }>
      y = Mul(v, x)
    }""")
    check(work, model, (ramp(4, 3), True), (ramp(4, 3), False))


def test_branches_give_shapes_of_different_length(work):
    model = parse("""g (float[6] x, bool c) => (float[] y) {
      shape = If(c) <then_branch = t () => (int64[] a) { a = Constant <value_ints = [2, 3]> () },
                     else_branch = e () => (int64[] b) { b = Constant <value_ints = [6]> () }>
      r = Reshape(x, shape)
      s = Softmax(r)
      y = ReduceMax <keepdims = 0> (s)
    }""")
    check(work, model, (ramp(6), True), (ramp(6), False))


def test_an_optional_that_a_branch_fills(work):
    model = parse("""g (float[N] x, bool c) => (float[] y) {
      maybe = If(c) <
        then_branch = t () => (optional(float[N]) a) { n = Neg(x) a = Optional(n) },
        else_branch = e () => (optional(float[N]) b) {
          b = Optional <type: type_proto = float[N]> () }>
      has = OptionalHasElement(maybe)
      y = If(has) <then_branch = u () => (float[N] p) { p = OptionalGetElement(maybe) },
                   else_branch = v () => (float[N] q) { q = Identity(x) }>
    }""")
    check(work, model, (ramp(5), True), (ramp(5), False))


def test_a_case_that_makes_no_sense_later_fails_only_its_calls(work):
    model = parse(f"""g (float[N, 2, 5] x) => (float[] y) {{
      {squeeze_if_one("q", "x", 0)}
      [pool] y = MaxPool <kernel_shape = [2]> (q)
    }}""")
    compiled = check(work, model, [ramp(3, 2, 5)])
    with pytest.raises(tensorc.Error, match=r"first branch, which fails at node 'pool'.* rank 3"):
        compiled.run(ramp(1, 2, 5))


def test_an_output_has_the_rank_that_the_model_declares(work):
    for declared, good, bad in [("[N]", 1, 2), ("[N, M]", 2, 1)]:
        body = squeeze_if_one("q", "x", 1)
        model = parse(f"g (float[N, M] x) => (float{declared} y) {{ {body} y = Neg(q) }}")
        compiled = check(work, model, [ramp(4, good)])
        with pytest.raises(tensorc.Error, match=r"\(If\): .* another rank; compile with fixed"):
            compiled.run(ramp(4, bad))


def test_an_output_whose_rank_depends_on_data_is_refused(work):
    model = parse("""g (float[2] x, bool c) => (float[] y) {
      [pick] y = If(c) <then_branch = t () => (float[] a) { a = ReduceSum <keepdims = 0> (x) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>
    }""")
    message = refusal(work, model)
    assert "node 'pick' (If): a result that is f32[] after its first branch and f32[2]" in message
    assert "note: reshape both to one rank" in message


def branching(first, second):
    return parse(f"""g (float[16] x, bool c) => (float[] y) <int64[1] half = {{8}}> {{
      y = If(c) <then_branch = t () => (float[] a) {{ [one] a = {first} }},
                 else_branch = e () => (float[] b) {{ [two] b = {second} }}>
    }}""")


def test_an_invalid_branch_fails_only_the_calls_that_take_it(work):
    compiled = check(work, branching("Neg(x)", "Reshape(x, half)"), (ramp(16), True))
    with pytest.raises(tensorc.Error, match=r"node 'two' \(Reshape\): cannot reshape \[16\]"):
        compiled.run(ramp(16), np.bool_(False))


def test_what_no_call_could_get_past_is_refused(work):
    message = refusal(work, branching("Reshape(x, half)", "Reshape(x, half)"))
    assert "node 'one' (Reshape)" in message and "node 'two' (Reshape)" in message
    message = refusal(work, branching("Neg(x)", "Softmax <flavour = 1> (x)"))
    assert "node 'two' (Softmax): the attribute 'flavour' is not supported" in message
    assert "computes its input 'z'" in refusal(work, branching("Neg(x)", "Neg(z)"))


def test_squeeze_with_no_axes_drops_the_dynamic_ones_too(work):
    model = parse("""g (float[N, T, 3, 1] x, float[N, T, 3] r) => (float[] y) {
      q = Squeeze(x)
      s = Softmax <axis = 0> (q)
      y = Add(s, r)
    }""")
    sizes = [(1, 1), (1, 2), (2, 1), (3, 2), (0, 2)]
    check(work, model, *[(ramp(n, t, 3, 1), ramp(n, t, 3)) for n, t in sizes])


def test_many_open_squeezes_take_bounded_time(work):
    """Forty of them would have 2^40 cases."""
    net = Net()
    parts = [net.Squeeze(net.input(2, 3, names={0: f"n{i}"})) for i in range(40)]
    work.check(net, net.Sum(*parts), cpus=[])


def test_an_accumulator_that_starts_as_a_scalar(work):
    model = parse("""g (float[N, 3] x, int64 count) => (float[] y, float[] steps)
        <float zero = {0}, int64[1] first = {0}> {
      sum, steps = Loop(count, "", zero) <body = b (int64 i, bool go, float[] v)
          => (bool more, float[] next, float[] row) {
        more = Identity(go)
        r = Gather(x, i)
        next = Add(v, r)
        row = Neg(next)
      }>
      all = ReduceSum <keepdims = 0> (x, first)
      y = Sub(all, sum)
    }""")
    compiled = check(work, model, *[(ramp(5, 3), count) for count in (1, 2, 4)])
    y, steps = compiled.run(ramp(1, 3), np.int64(0))
    assert y.tolist() == ramp(3).tolist() and steps.shape == (0, 3)


GAINS_AN_AXIS = """g (float[2] x, int64 n) => (float[] y)
    <int64 five = {{5}}, int64[1] first = {{0}}> {{
  [grow] y = Loop({}, "", x) <body = b (int64 i, bool go, float[] v) => (bool more, float[] w) {{
    more = Identity(go)
    w = Unsqueeze(v, first)
  }}>
}}"""


def test_a_rank_that_keeps_growing_needs_a_fixed_count(work):
    check(work, parse(GAINS_AN_AXIS.format("five")), (ramp(2), 0))
    message = refusal(work, parse(GAINS_AN_AXIS.format("n")))
    assert "node 'grow' (Loop): a carried value that keeps changing its rank" in message
    assert "note: give it one rank" in message


def test_a_counter_and_a_condition_that_are_vectors(work):
    model = parse("""g (float[4, 3] x, int64[K] count) => (float[] rows, bool[] flags)
        <bool[1] yes = {1}> {
      rows, flags = Loop(count, yes) <body = b (int64[1] i, bool[1] go)
          => (bool[1] more, float[] row, bool[] flag) {
        more = Identity(go)
        row = Gather(x, i)
        flag = Not(go)
      }>
    }""")
    compiled = check(work, model, (ramp(4, 3), [3]))
    with pytest.raises(tensorc.Error, match=r"\(Loop\): its count must be one i64"):
        compiled.run(ramp(4, 3), [1, 2])
