"""Sequences whose length is only known at run time."""

import time

import numpy as np
import pytest
from onnx_text import check, parse, ramp, refusal
from support import tensorc

NUMBERS = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, int64[1] a0 = {0}"


def appending(body, after, outputs, start="SequenceEmpty()"):
    """A loop over the rows of x, whose `body` makes `grown` of `list`, `row` and `i`."""
    results = ", ".join(f"float[] {name}" for name in outputs)
    return parse(f"""g (float[N, 2, 3] x) => ({results}) <{NUMBERS}> {{
      shape = Shape(x)
      count = Gather(shape, zero)
      first = Gather(x, zero)
      start = {start}
      all = Loop(count, "", start) <body = b (int64 i, bool go, seq(float[]) list)
          => (bool more, seq(float[]) grown) {{
        more = Identity(go)
        row = Gather(x, i)
        {body}
      }}>
      {after}
    }}""")


CALLS = [[ramp(n, 2, 3)] for n in (1, 2, 7)]
APPEND = "t = Tanh(row) grown = SequenceInsert(list, t)"
STACK = "y = ConcatFromSequence <axis = 0, new_axis = 1> (all)"


def test_appended_rows_are_stacked_or_joined_along_any_axis(work):
    after = f"""{STACK}
      p = ConcatFromSequence <axis = -1, new_axis = 1> (all)
      q = ConcatFromSequence <axis = 0> (all)
      r = ConcatFromSequence <axis = 1> (all)
      s = SequenceAt(all, last)"""
    compiled = check(work, appending(APPEND, after, "ypqrs"), *CALLS)
    assert compiled.outputs[0]["shape"] == ["N", 2, 3]


def test_appending_takes_linear_time(work):
    """Copying the list in each iteration would move 12 TB."""
    compiled = work.load(appending(APPEND, STACK, "y"))
    x = ramp(1_000_000, 2, 3)
    start = time.process_time()
    (y,) = compiled.run(x)
    assert time.process_time() - start < 20
    np.testing.assert_allclose(y, np.tanh(x), atol=1e-6)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_tensors_that_differ_in_length(work, axis):
    body = f"""end = Unsqueeze(i, a0)
      axes = Constant <value_ints = [{axis}]> ()
      part = Slice(x, a0, end, axes)
      grown = SequenceInsert(list, part)"""
    after = f"y = ConcatFromSequence <axis = {axis}> (all) z = SequenceAt(all, last)"
    check(work, appending(body, after, "yz"), *CALLS)


def test_tensors_that_cannot_be_stacked_fail_the_call(work):
    body = "end = Unsqueeze(i, a0) part = Slice(x, a0, end) grown = SequenceInsert(list, part)"
    with pytest.raises(tensorc.Error, match=r"\(ConcatFromSequence\): .* differ in size on axis 0"):
        work.load(appending(body, STACK, "y")).run(ramp(2, 2, 3))


def test_appending_under_a_condition_and_in_an_inner_loop(work):
    body = """total = ReduceSum <keepdims = 0> (row)
      naught = Constant <value_float = 0.0> ()
      keep = Greater(total, naught)
      some = If(keep) <then_branch = t () => (seq(float[]) a) { a = SequenceInsert(list, row) },
                       else_branch = e () => (seq(float[]) c) { c = Identity(list) }>
      grown = Loop(i, "", some) <body = inner (int64 j, bool on, seq(float[]) s)
          => (bool still, seq(float[]) u) {
        still = Identity(on)
        other = Gather(x, j)
        u = SequenceInsert(s, other)
      }>"""
    check(work, appending(body, STACK, "y", start="SequenceConstruct(first, first)"), *CALLS)


def test_a_body_that_reads_what_it_appended(work):
    body = """length = SequenceLength(list)
      is_first = Equal(length, zero)
      before = If(is_first) <then_branch = t () => (float[] a) { a = Identity(row) },
                             else_branch = e () => (float[] c) { c = SequenceAt(list, last) }>
      sum = Add(before, row)
      grown = SequenceInsert(list, sum)"""
    check(work, appending(body, STACK, "y"), *CALLS)


def test_inserting_and_erasing_anywhere(work):
    after = """longer = SequenceInsert(all, first, one)
      shorter = SequenceErase(longer, zero)
      doubled = SequenceMap(shorter) <body = m (float[] r) => (float[] d) { d = Add(r, r) }>
      y = ConcatFromSequence <axis = 1> (doubled)"""
    body = "t = Tanh(row) grown = SequenceInsert(list, t, zero)"
    check(work, appending(body, after, "y"), *CALLS)


def test_tensors_of_different_ranks_are_refused(work):
    message = refusal(work, appending(APPEND, STACK, "y", start="SequenceConstruct(x)"))
    assert "node 'all' (Loop)" in message and "whose tensors differ in rank" in message
    assert "note: give its tensors one rank" in message


@pytest.mark.parametrize(
    "split",
    [
        "SplitToSequence <axis = 1, keepdims = 0> (x)",
        "SplitToSequence <axis = 1, keepdims = 0> (x, one)",
        "SplitToSequence <axis = -1> (x, two)",
        "SplitToSequence <axis = 1> (x, lengths)",
    ],
)
def test_splitting_an_axis_of_any_size(work, split):
    model = parse(f"""g (float[3, T] x, int64[K] lengths, int64 at)
        => (float[] picked, float[] joined, int64 count) <{NUMBERS}> {{
      parts = {split}
      picked = SequenceAt(parts, at)
      joined = ConcatFromSequence <axis = -1> (parts)
      count = SequenceLength(parts)
    }}""")
    calls = [(ramp(3, 7), [2, 0, 5], -1), (ramp(3, 4), [1, 3], 1), (ramp(3, 1), [1], 0)]
    compiled = check(work, model, *calls)
    with pytest.raises(tensorc.Error, match=r"\(SequenceAt\): the position is out of range"):
        compiled.run(ramp(3, 4), [1, 3], np.int64(4))
    if "lengths" in split:
        with pytest.raises(tensorc.Error, match="the lengths do not add up"):
            compiled.run(ramp(3, 4), [5, -1], np.int64(0))


@pytest.mark.parametrize("bags", ["3", "100", "B"])
def test_an_embedding_bag_as_the_dynamo_exporter_writes_it(work, bags):
    model = parse(f"""g (float[L, 4] rows, int64[{bags}] offsets) => (float[] y)
        <{NUMBERS}, int64[1] flat = {{-1}}, bool yes = {{1}}> {{
      length = Shape <end = 1> (rows)
      bounds = Concat <axis = 0> (offsets, length)
      count = Size(offsets)
      empty = SequenceEmpty()
      all, done = Loop("", yes, empty, zero) <body = b (int64 i, bool go, seq(float[]) s, int64 k)
          => (bool more, seq(float[]) t, int64 next) {{
        k0 = Reshape(k, flat)
        k1 = Add(k0, one)
        k2 = Add(k0, two)
        start = Slice(bounds, k0, k1)
        end = Slice(bounds, k1, k2)
        is_empty = Equal(start, end)
        sum = If(is_empty) <
          then_branch = p () => (float[] a) {{
            a = Constant <value = float[1, 4] {{0, 0, 0, 0}}> () }},
          else_branch = q () => (float[] c) {{
            bag = Slice(rows, start, end)
            c = ReduceSum(bag, a0) }}>
        t = SequenceInsert(s, sum)
        next = Add(k, one)
        more = Less(next, count)
      }}>
      y = ConcatFromSequence <axis = 0> (all)
    }}""")
    offsets = np.arange(100) // 3 if bags == "100" else [0, 2, 2]
    check(work, model, (ramp(40, 4), offsets))
