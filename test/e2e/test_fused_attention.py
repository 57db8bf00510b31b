"""A decoder's attention as one kernel, in both its forms."""

import numpy as np
import pytest
from onnx_text import parse, ramp
from support import CPUS, Net, assert_close, reference, tensorc
from test_group_query_attention import SIZE, Layer

# Queries and earlier keys: steps, prompts, and lengths around a vector, a block and a chunk.
LENGTHS = [(1, 0), (1, 200), (3, 63), (7, 2), (24, 0), (49, 81), (130, 0)]


def assert_fused(work, net, *outputs):
    flags = ["--print-stats", "--emit=opt-loops", "-o", "m.loops"]
    assert " attention\n" in work.tensorc(work.save(net.model(*outputs)), *flags).stderr


def cached(heads, key_heads, depth, channels, mask=None, dtype="f4", **attributes):
    """ONNX's Attention, and a function from its lengths to its inputs."""
    net = Net(opset=23)

    def feeds(queries, past):
        sizes = [(heads, queries, depth), (key_heads, queries, depth)]
        sizes += [(key_heads, queries, channels), (key_heads, past, depth)]
        sizes += [(key_heads, past, channels)]
        arrays = [net.normal(2, *size, dtype=dtype) for size in sizes]
        if mask:
            arrays.append(mask(net.normal(2, 1, queries, past + queries)))
        return {f"x{number}": array for number, array in enumerate(arrays)}

    names = [{0: "B", 2: "N"}] * 3 + [{0: "B", 2: "P"}] * 2 + [{0: "B", 2: "N", 3: "P+N"}]
    example = feeds(2, 3).values()
    q, k, v, *rest = (net.input(data=x, names=n) for x, n in zip(example, names, strict=False))
    given = rest[2] if mask else ""
    return net, net.Attention(q, k, v, given, *rest[:2], outputs=3, **attributes), feeds


def hide_some(noise):
    """The last query of the second sample sees nothing."""
    visible = noise > -0.5
    visible[1, :, -1] = False
    return visible


@pytest.mark.parametrize(
    "shape, options, cpus",
    [
        ((6, 2, 64, 64), {"is_causal": 1}, CPUS),
        ((4, 1, 24, 10), {"is_causal": 1, "softcap": 2.0}, CPUS),
        ((2, 2, 5, 136), {"mask": lambda noise: noise * 3}, CPUS[:2]),
        ((10, 1, 256, 256), {"mask": hide_some, "is_causal": 1}, CPUS[:1]),
        ((2, 1, 32, 32), {"is_causal": 1, "dtype": "f2"}, CPUS[:1]),
    ],
    ids=["grouped", "odd", "bias", "wide", "f16"],
)
def test_steps_and_prompts(work, shape, options, cpus):
    net, outputs, feeds = cached(*shape, **options)
    assert_fused(work, net, *outputs)
    work.check(net, *outputs, cpus=cpus, feeds=[feeds(*lengths) for lengths in LENGTHS])


def test_a_window_skips_old_keys(work):
    layer = Layer(local_window_size=70, packed=True)
    assert_fused(work, layer.net, *layer.outputs)
    calls = [layer.call(300, 0, [300]), layer.call(1, 299, [300, 71, 150])]
    work.check(layer.net, *layer.outputs, cpus=CPUS[:2], feeds=[*calls, layer.call(50, 99, [149])])


@pytest.mark.parametrize("queries", [1, 260])
def test_attention_to_another_sequence(work, queries):
    net = Net()
    q, k, v = net.input(1, 3, queries, SIZE), net.input(1, 3, 150, SIZE), net.input(1, 3, 150, 8)
    result = net.MatMul(net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2]))), v)
    assert_fused(work, net, result)
    work.check(net, result)


@pytest.mark.parametrize("hides", [False, True], ids=["shows", "hides"])
def test_attention_as_pytorch_exports_it(work, hides):
    """Both factors are scaled, a causal mask is added, and NaN becomes zero."""
    net = Net()
    q, k, v = (net.input(2, 2, 90, SIZE, names={2: "N"}) for _ in range(3))
    padding = net.input(data=np.arange(90) >= np.array([0, 5]).reshape(2, 1, 1, 1), names={3: "N"})
    places = net.Range(0, net.Squeeze(net.Shape(q, start=2, end=3)), 1)
    rows = net.Unsqueeze(places, [1])
    if hides:
        mask = net.Where(net.Greater(places, rows), -np.inf, 0.0)
    else:
        mask = net.Where(net.And(net.LessOrEqual(places, rows), padding), 0.0, -np.inf)
    scores = net.MatMul(net.Mul(q, 0.4), net.Mul(net.Transpose(k, perm=[0, 1, 3, 2]), 0.4))
    weights = net.Softmax(net.Add(scores, mask))
    result = net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), v)
    assert_fused(work, net, result)
    short = {
        name: x[:, :, :7] if x.ndim == 4 and x.shape[2] > 1 else x[..., :7]
        for name, x in net.feeds.items()
    }
    work.check(
        net, result, cpus=CPUS[:2], feeds=[net.feeds, {n: x.copy() for n, x in short.items()}]
    )


def test_a_mask_whose_length_has_a_name_of_its_own(work):
    """It may still be 1, and broadcast."""
    net = Net()
    q, new = (net.input(2, 2, 3, SIZE, names={2: "N"}) for _ in range(2))
    past = net.input(2, 2, 4, SIZE, names={2: "P"})
    mask = net.input(2, 1, 1, 7, names={3: "T"})
    keys = net.Concat(past, new, axis=2)
    scores = net.Add(net.MatMul(q, net.Transpose(keys, perm=[0, 1, 3, 2])), mask)
    result = net.MatMul(net.Softmax(net.Mul(scores, 0.2)), keys)
    assert_fused(work, net, result)

    def feeds(queries, earlier, masked):
        given = {name: net.normal(2, 2, queries, SIZE) for name in (q, new)}
        return given | {past: net.normal(2, 2, earlier, SIZE), mask: net.normal(2, 1, 1, masked)}

    lengths = [(1, 0, 1), (1, 70, 71), (40, 5, 45), (1, 9, 1), (40, 5, 1)]
    work.check(net, result, cpus=CPUS[:1], feeds=[feeds(*each) for each in lengths])
    compiled = work.load(net.model(result))
    for each in [(1, 0, 5), (2, 3, 4)]:
        with pytest.raises(tensorc.Error, match=r"\(Add\): the size T cannot be broadcast"):
            compiled.run(**feeds(*each))


def test_a_branch_settles_a_broadcast_only_for_itself(work):
    model = parse("""g (float[N] x, float[T] mask, bool both) => (y) {
      y = If(both) <
        then_branch = a () => (dot) { sum = Add(x, mask) dot = MatMul(sum, x) },
        else_branch = b () => (most) { all = Add(x, mask) most = ReduceMax<keepdims = 0>(all) }>
    }""")
    compiled = work.load(model)
    for length, masked, both in [(3, 3, True), (3, 1, True), (1, 4, False)]:
        feeds = {"x": ramp(length), "mask": ramp(masked), "both": np.array(both)}
        assert_close(compiled.run(**feeds), reference(model, feeds))


@pytest.mark.parametrize("queries", [2, 260])
def test_scores_that_are_not_finite(work, queries):
    """NaN and infinity spoil their own row alone, and so does a row that is all hidden."""
    net = Net()
    q, k, v = net.input(1, 4, queries, 16), net.input(1, 4, 100, 16), net.input(1, 4, 100, 16)
    bias = np.zeros((4, queries, 100), "f4")
    bias[0, 0, 70], bias[1, 1, 3], bias[2, 0], bias[3, :, :80] = np.nan, np.inf, -np.inf, -np.inf
    scores = net.Add(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), net.input(data=bias))
    result = net.MatMul(net.Softmax(scores), v)
    assert_fused(work, net, result)
    (got,), (wanted,) = (
        work.load(net.model(result)).run(**net.feeds),
        reference(net.model(result), net.feeds),
    )
    spoilt = np.zeros(got.shape, bool)
    spoilt[0, [0, 1, 2], [0, 1, 0]] = True
    assert np.array_equal(np.isnan(got), spoilt)
    assert_close([got[~spoilt]], [wanted[~spoilt]])
