"""Where ONNX's text is silent, ambiguous or stricter, the answer is ONNX Runtime's."""

import numpy as np
import pytest
from onnx_text import check, parse, ramp
from support import Net, tensorc


def unary(work, operator, *shapes, weights="", opset=20):
    """With the first of `shapes` fixed, and then with each at run time."""
    for dims in (shapes[0], "ABCD"[: len(shapes[0])]):
        header = f"g (float[{', '.join(map(str, dims))}] x) => (float[] y) {weights}"
        model = parse(f"{header} {{ y = {operator} }}", opset)
        check(work, model, *[[ramp(*one)] for one in (shapes[:1] if dims is shapes[0] else shapes)])


def test_batch_normalization_of_a_vector(work):
    weights = "<float[1] g = {2}, float[1] b = {3}, float[1] m = {0.5}, float[1] v = {4}>"
    unary(work, "BatchNormalization(x, g, b, m, v)", [6], [19], weights=weights)


def test_concat_skips_the_shape_of_an_empty_input(work):
    text = "g (float[N, K] a, float[{}] b) => (float[] y) {{ y = Concat <axis = 0> (a, b) }}"
    calls = [(ramp(0, 0), ramp(2, 4)), (ramp(0, 7), ramp(2, 4)), (ramp(3, 4), ramp(2, 4))]
    check(work, parse(text.format("2, 4")), *calls)
    compiled = check(work, parse(text.format("M, L")), *calls, (ramp(2, 4), ramp(0, 1)))
    with pytest.raises(tensorc.Error, match=r"\(Concat\): the shapes .* differ outside axis 0"):
        compiled.run(ramp(1, 3), ramp(2, 4))


def test_concat_with_an_open_empty_input_at_the_end(work):
    text = "g (float[N, T, 5] a, float[P, Q, R] b) => (float[] y) { y = Concat <axis = 0> (a, b) }"
    check(work, parse(text), (ramp(4, 2, 5), ramp(0, 0, 0)), (ramp(4, 2, 5), ramp(1, 2, 5)))


@pytest.mark.parametrize(
    ("pool", "opset"),
    [
        ("MaxPool <", 11),
        ("MaxPool <ceil_mode = 1,", 20),
        ("AveragePool <", 20),
        ("AveragePool <count_include_pad = 1,", 11),
        ("AveragePool <count_include_pad = 1,", 20),
        ("LpPool <", 20),
    ],
)
def test_a_window_that_is_larger_than_the_input(work, pool, opset):
    operator = f"{pool} kernel_shape = [2, 3], strides = [2, 2]> (x)"
    unary(work, operator, [1, 4, 1, 8], [1, 2, 5, 2], [1, 2, 4, 1], opset=opset)


def test_unpooling_to_the_shape_that_was_pooled(work):
    model = parse("""g (float[1, 2, H, W] x) => (float[] y) {
      p, at = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
      shape = Shape(x)
      y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, at, shape)
    }""")
    check(work, model, [ramp(1, 2, 5, 5)], [ramp(1, 2, 4, 7)])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_aligned_corners_are_those_of_the_rounded_size(work, mode):
    operator = f'Resize <mode = "{mode}", coordinate_transformation_mode = "align_corners">'
    weights = "<float[4] s = {1, 1, 0.5, 1.7}>"
    unary(work, f'{operator} (x, "", s)', [1, 1, 7, 9], [1, 1, 3, 4], weights=weights)


def test_scales_that_keep_the_shape_copy(work):
    weights = "<float[4] s = {1, 1, 1.1, 1.1}>"
    unary(work, 'Resize <mode = "linear"> (x, "", s)', [1, 1, 4, 5], [1, 1, 4, 12], weights=weights)


@pytest.mark.parametrize("rounding", ["round_prefer_ceil", "round_prefer_floor"])
def test_ties_between_neighbours(work, rounding):
    model = parse(f"""g (float[1, 1, 1, W] x, int64[4] sizes) => (float[] y) {{
      y = Resize <nearest_mode = "{rounding}"> (x, "", "", sizes)
    }}""")
    sizes = [(w, n) for w in range(1, 41) for n in (3, 6, 7, 14, 30)]
    check(work, model, *[(ramp(1, 1, 1, w), [1, 1, 1, n]) for w, n in sizes])
    net = Net()
    result = net.Resize(net.input(1, 1, 1, 20), "", "", [1, 1, 1, 6], nearest_mode=rounding)
    work.check(net, result, cpus=["native"])


def test_the_mean_of_nothing_is_zero(work):
    unary(work, "ReduceMean <axes = [0]> (x)", [0, 3], [2, 3], opset=17)


def test_empty_and_repeated_axes(work):
    net = Net(11)
    x = net.input(1, 3, 1)
    results = [net.Squeeze(x, axes=[0, -3]), net.ReduceSum(x, axes=[1, 1]), net.Squeeze(x)]
    net.nodes[-1].attribute.add(name="axes", type=7)
    work.check(net, *results, cpus=["native"])


def test_a_computed_zero_in_a_new_shape_copies_the_old_size(work):
    text = """g (float[N, 6] x) => (float[] y) <int64[1] rest = {{-1}}> {{
      n = Shape <end = 1> (x)
      shape = Concat <axis = 0> (rest, n)
      [view] r = Reshape(x, shape)
      y = {}
    }}"""
    check(work, parse(text.format("Neg(r)")), [ramp(0, 6)], [ramp(4, 6)])
    compiled = check(work, parse(text.format("MatMul(r, x)")), [ramp(4, 6)])
    with pytest.raises(tensorc.Error, match=r"'view' \(Reshape\): .* is zero; compile with fixed"):
        compiled.run(ramp(0, 6))


def test_slice_bounds_of_unknown_length(work):
    model = parse("""g (float[4, 5] x, int64[K] starts, int64[K] ends, int64[K] axes)
        => (float[] y, float[] z) {
      y = Slice(x, starts, ends)
      z = Slice(x, starts, ends, axes)
    }""")
    x = ramp(4, 5)
    compiled = check(work, model, (x, [1], [3], [-1]), (x, [1, -4], [9, 2], [1, 0]))
    with pytest.raises(tensorc.Error, match=r"\(Slice\): there are more bounds than axes"):
        compiled.run(x, [0] * 3, [1] * 3, [0] * 3)


def test_lists_whose_length_follows_from_the_rank(work):
    model = parse("""g (float[2, 3] x, int64[P] pads, int64[R] repeats) => (float[] y) {
      padded = Pad(x, pads)
      y = Tile(padded, repeats)
    }""")
    compiled = check(work, model, (ramp(2, 3), [1, 0, 0, 2], [2, 3]))
    with pytest.raises(tensorc.Error, match=r"\(Pad\): the pads must be 4 integers"):
        compiled.run(ramp(2, 3), np.array([1, 0]), np.array([2, 3]))
