"""Regions, and sizes that depend on data."""

import numpy as np
import pytest
from support import Net, tensorc

LEVELS = pytest.mark.parametrize("level", ["-O0", "-O2"])


@LEVELS
def test_a_loop_whose_value_grows(work, level):
    model = work.load(
        """input %count: i64[] input %x: f32[N]
        %all, %last = loop %i < %count defines(n) carry(%seen: f32[n] = %x, %v: f32[N] = %x) {
          %step = Cast(%i) {to = f32}
          %next = Add(%v, %step)
          %longer = Concat(%seen, %next) {axis = 0}
          yield (true, %longer, %next)
        }
        %mean = ReduceMean(%all)
        output %all, %last, %mean""",
        level,
    )
    for count, size in [(0, 3), (5, 3), (40, 19), (1, 2)]:
        x = np.arange(size, dtype="f4")
        rows = [x, *(x + step for step in np.cumsum(np.arange(count, dtype="f4")))]
        everything, last, mean = model.run(np.int64(count), x)
        np.testing.assert_array_equal(everything, np.concatenate(rows))
        np.testing.assert_array_equal(last, rows[-1])
        np.testing.assert_allclose(mean, np.mean(rows), rtol=1e-6)


@LEVELS
def test_carried_values_can_swap_and_stop_early(work, level):
    model = work.load(
        """input %limit: i64[]
        %a, %b = loop %i < 1000 carry(%p: i64[] = 0, %q: i64[] = 1) {
          %sum = Add(%p, %q)
          %more = Less(%sum, %limit)
          yield (%more, %q, %sum)
        }
        output %a, %b""",
        level,
    )
    assert model.run(np.int64(100)) == [89, 144]


@LEVELS
def test_a_branch_inside_a_loop(work, level):
    model = work.load(
        """input %start: i64[]
        %end, %steps = loop %i < 1000 carry(%n: i64[] = %start, %count: i64[] = 0) {
          %rest = Mod(%n, 2)
          %even = Equal(%rest, 0)
          %next = if %even {
            %half = Div(%n, 2)
            yield (%half)
          } else {
            %triple = Mul(%n, 3)
            %odd = Add(%triple, 1)
            yield (%odd)
          }
          %more = Greater(%next, 1)
          %counted = Add(%i, 1)
          yield (%more, %next, %counted)
        }
        output %end, %steps""",
        level,
    )
    assert model.run(np.int64(27)) == [1, 111]  # Collatz


@LEVELS
def test_a_shape_that_arrives_at_run_time(work, level):
    model = work.load(
        """input %x: f32[N] input %shape: i64[2]
        %grid = Reshape(%x, %shape)
        %flipped = Transpose(%grid)
        %square = MatMul(%grid, %flipped)
        output %square""",
        level,
    )
    x = np.arange(120, dtype="f4")
    for shape in ([3, 40], [-1, 4], [120, 1]):
        np.testing.assert_array_equal(model.run(x, shape)[0], x.reshape(shape) @ x.reshape(shape).T)
    for shape in ([7, 7], [-1, -1], [-3, -40], [2**62, 4], [2**32, 2**32]):
        with pytest.raises(tensorc.Error, match=r"node 'grid' \(Reshape\)"):
            model.run(x, shape)


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slice_bounds_that_arrive_at_run_time(work, step):
    net = Net()
    x, start, end = net.input(5), net.input(data=[0]), net.input(data=[0])
    bounds = [-(2**63), -7, -5, -1, 0, 2, 5, 9, 2**62]
    pairs = [(np.array([a]), np.array([b])) for a in bounds for b in bounds]
    feeds = [{**net.feeds, start: a, end: b} for a, b in pairs]
    work.check(net, net.Slice(x, start, end, [0], [step]), feeds=feeds, cpus=["native"])


@LEVELS
def test_an_index_out_of_range_names_its_node(work, level):
    model = work.load(
        "input %table: f32[5, 20] input %at: i32[N] %row = Gather(%table, %at) output %row", level
    )
    table = np.arange(100, dtype="f4").reshape(5, 20)
    for bad in (5, -6, 2**31 - 1):
        with pytest.raises(tensorc.Error, match=r"node 'row' \(Gather\): an index is out of range"):
            model.run(table, [0, bad])
    np.testing.assert_array_equal(model.run(table, [4, -5])[0], table[[4, -5]])
