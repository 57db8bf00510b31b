"""ONNX Runtime's attention for decoders, and its rotary embeddings."""

import numpy as np
import onnxruntime
import pytest
from onnx_text import refusal
from support import Net, Workspace, assert_close, reference, tensorc
from test_quantized_operators import CPUS, Microsoft

HEADS, KEY_HEADS, SIZE = 6, 2, 32


def tables(net, channels, dtype="f4"):
    angles = net.normal(40, channels // 2, scale=3)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


class Layer:
    """One node, all of whose lengths are dynamic."""

    def __init__(self, packed=False, rotated=0, extras=(), dtype="f4", **attributes):
        self.net = net = Net()
        self.dtype, self.extras = dtype, extras
        self.widths = [HEADS + 2 * KEY_HEADS] if packed else [HEADS, KEY_HEADS, KEY_HEADS]
        names = [{0: "B", 1: "S"}] * len(self.widths) + [{0: "B", 2: "P"}] * 2 + [{0: "B"}, {}]
        names += [{0: "B", 1: "S"}, {2: "S", 3: "T"}] if extras else []
        example = self.call(1, 0, [1]).values()
        inputs = [net.input(data=x, names=n) for x, n in zip(example, names, strict=True)]
        if packed:
            inputs[1:1] = ["", ""]
        inputs[7:7] = tables(net, rotated, dtype) if rotated else ["", ""]
        if "sinks" in extras:
            inputs.append(net.normal(HEADS, scale=2))
        self.outputs = Microsoft(net).GroupQueryAttention(
            *inputs,
            outputs=3,
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=int(rotated > 0),
            **attributes,
        )
        self.model = net.model(*self.outputs)

    def call(self, steps, rows, lengths):
        """`steps` queries, a cache of `rows`, and each sample's length after the call."""
        net, batch, total = self.net, len(lengths), max(lengths, default=steps)
        arrays = [net.normal(batch, steps, n * SIZE, dtype=self.dtype) for n in self.widths]
        arrays += [net.normal(batch, KEY_HEADS, rows, SIZE, dtype=self.dtype) for _ in range(2)]
        arrays += [np.array(lengths, "i4") - 1, np.array(total, "i4")]
        if self.extras:
            arrays.append(net.random.integers(0, 20, (batch, steps)))
            arrays.append(net.normal(1, HEADS, steps, total))
        return {f"x{number}": array for number, array in enumerate(arrays)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "rotated": SIZE, "scale": 0.3},
        {"rotated": 16, "rotary_interleaved": 1, "local_window_size": 3, "softcap": 1.5},
        {"rotated": SIZE, "extras": ["positions", "bias", "sinks"], "softcap": 2.0},
        {"smooth_softmax": 1, "causal": 0},
        {"packed": True, "rotated": SIZE, "dtype": "f2"},
    ],
    ids=["plain", "packed", "window", "extras", "smooth", "f16"],
)
def test_prompts_and_steps(work, options):
    layer = Layer(**options)
    calls = [
        layer.call(7, 0, [7, 7]),
        layer.call(1, 0, [1]),
        layer.call(1, 18, [19, 5, 1]),
        layer.call(4, 9, [13]),
        # The cache has room to spare.
        layer.call(5, 24, [5]),
        layer.call(1, 24, [6, 17]),
    ]
    for level in ["-O0", "-O2"] if not options else ["-O2"]:
        compiled = work.load(layer.model, level)
        for feeds in calls:
            assert_close(compiled.run(**feeds), reference(layer.model, feeds))


@pytest.mark.parametrize(
    "options",
    [{}, {"rotated": SIZE, "extras": ["positions", "bias", "sinks"]}],
    ids=["plain", "extras"],
)
def test_a_windowed_cache_drops_its_oldest_rows(work, options):
    layer = Layer(local_window_size=(window := 4), sliding_window_cache=1, **options)
    compiled = work.load(layer.model)
    calls = [(3, 4, [3]), (11, 4, [11]), (1, 4, [2, 5, 30]), (1, 7, [7, 8, 11, 12]), (9, 6, [23])]
    for steps, rows, lengths in calls:
        feeds = layer.call(steps, rows, lengths)
        got, wanted = compiled.run(**feeds), reference(layer.model, feeds)
        assert_close(got[:1], wanted[:1])
        for sample, length in enumerate(lengths):
            # What follows the rows that are held is unspecified.
            held = next(n for n in range(length, 0, window - rows - 1) if n <= rows)
            assert_close(*([each[sample, :, :held] for each in x[1:]] for x in (got, wanted)))
    with pytest.raises(tensorc.Error, match="at least the window's 4 places"):
        compiled.run(**layer.call(1, 3, [2]))


def test_queries_and_keys_are_normalised(work):
    """ONNX Runtime's CPU kernel lacks that, so its model has nodes that do it."""

    def model(fuses):
        net = Net()
        q, k, v = (net.input(1, 5, count * SIZE) for count in (HEADS, KEY_HEADS, KEY_HEADS))
        scales, lengths = list(net.normal(2, SIZE)), [np.array([4], "i4"), np.array(5, "i4")]
        attributes = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}

        def normalized(x, scale, epsilon):
            heads = net.Reshape(x, [1, -1, SIZE])
            normal = net.SimplifiedLayerNormalization(heads, scale, epsilon=epsilon)
            return net.Reshape(normal, [1, 5, -1])

        if fuses:
            attributes |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 2.0}
        else:
            q, k = normalized(q, scales[0], 0.5), normalized(k, scales[1], 2.0)
        operands = [q, k, v, "", "", *lengths, *tables(net, SIZE)]
        operands += [""] * 5 + scales if fuses else []
        outputs = Microsoft(net).GroupQueryAttention(*operands, outputs=3, **attributes)
        return net.model(*outputs), net.feeds

    fused, feeds = model(True)
    assert_close(work.load(fused).run(**feeds), reference(*model(False)))


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    layer = Layer(packed=True, rotated=SIZE)
    return layer, Workspace(tmp_path_factory.mktemp("decoder")).load(layer.model)


def test_a_prompt_that_is_padded_on_the_right(decoder):
    layer, compiled = decoder
    feeds = layer.call(6, 0, lengths := [6, 2, 4])
    got, wanted = compiled.run(**feeds), reference(layer.model, feeds)
    assert np.isfinite(got[0]).all()
    for sample, length in enumerate(lengths):
        valid = np.s_[sample, ..., :length, :]
        assert_close([each[valid] for each in got], [each[valid] for each in wanted])


def test_one_buffer_for_past_and_present(decoder):
    """ONNX Runtime appends in place. What the buffer holds beyond the length does not matter."""
    layer, compiled = decoder
    session = onnxruntime.InferenceSession(layer.model.SerializeToString())
    ours = [np.full((1, KEY_HEADS, 12, SIZE), np.nan, "f4")] * 2
    theirs = [onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros_like(each)) for each in ours]
    for steps, length in [(5, 5), (1, 6), (3, 9), (3, 12)]:
        feeds = layer.call(steps, 12, [length]) | {"x1": ours[0], "x2": ours[1]}
        binding = session.io_binding()
        for name in ["x0", "x3", "x4"]:
            binding.bind_cpu_input(name, feeds[name])
        binding.bind_output(layer.outputs[0])
        for past, present, buffer in zip(["x1", "x2"], layer.outputs[1:], theirs, strict=True):
            binding.bind_ortvalue_input(past, buffer)
            binding.bind_ortvalue_output(present, buffer)
        session.run_with_iobinding(binding)
        result, *ours = compiled.run(**feeds)
        assert_close([result, *ours], binding.copy_outputs_to_cpu())


def test_no_samples_and_no_queries(decoder):
    layer, compiled = decoder
    shapes = [each.shape for each in compiled.run(**layer.call(2, 3, []))]
    assert shapes == [(0, 2, HEADS * SIZE)] + [(0, KEY_HEADS, 3, SIZE)] * 2
    feeds = layer.call(0, 3, [3])
    empty = np.zeros((1, 0, HEADS * SIZE), "f4")
    assert_close(compiled.run(**feeds), [empty, feeds["x1"], feeds["x2"]])


def test_bad_lengths_fail_the_call(decoder):
    layer, compiled = decoder
    for feeds, cause in [
        (layer.call(1, 4, [9]), "beyond the total length or the past"),
        (layer.call(1, 4, [5, 0]), "is negative"),
        (layer.call(1, 8, [5]) | {"x4": np.array(4, "i4")}, "beyond the total length"),
        (layer.call(3, 0, [2]), "the total length is less than that of the queries"),
        (layer.call(1, 40, [41]), "an index is out of range"),
    ]:
        with pytest.raises(tensorc.Error, match=cause):
            compiled.run(**feeds)


def test_lengths_that_are_known_when_compiling(work):
    net, outputs = Net(), []
    for rows, length in [(0, 3), (5, 8), (9, 7)]:
        past = [net.input(1, KEY_HEADS, rows, SIZE) if rows else "" for _ in range(2)]
        outputs += Microsoft(net).GroupQueryAttention(
            *[net.input(1, 3, count * SIZE) for count in (HEADS, KEY_HEADS, KEY_HEADS)],
            *past,
            np.array([length - 1], "i4"),
            np.array(length, "i4"),
            outputs=3,
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
        )
    work.check(net, *outputs, cpus=CPUS)


def test_rotary_embedding(work):
    net = Net()
    rotate = Microsoft(net).RotaryEmbedding
    x, heads = net.input(2, 5, 48, names={1: "S"}), net.input(2, 3, 5, 16, names={2: "S"})
    positions = net.input(data=net.random.integers(0, 40, (2, 5)), names={1: "S"})
    first = net.input(data=[7])
    outputs = [
        rotate(x, positions, *tables(net, 16)),
        rotate(x, first, *tables(net, 24), interleaved=1),
        rotate(x, positions, *tables(net, 8), num_heads=3, rotary_embedding_dim=8),
        rotate(heads, first, *tables(net, 16), scale=1.0, is_packed_batching=0),
    ]
    one = {x: net.normal(2, 1, 48), heads: net.normal(2, 3, 1, 16), positions: np.array([[3], [9]])}
    work.check(net, *outputs, cpus=CPUS, feeds=[net.feeds, net.feeds | one])


def test_multimodal_rotary_embedding(work):
    net = Net()
    rotate = Microsoft(net).MRotaryEmbedding
    x, heads = net.input(2, 5, 48, names={1: "S"}), net.input(2, 3, 5, 16, names={2: "S"})
    positions = net.input(data=net.random.integers(0, 40, (3, 2, 5)), names={2: "S"})
    partly = {"num_heads": 2, "rotary_embedding_dim": 20, "mrope_layout": 1}
    outputs = [
        rotate(x, positions, *tables(net, 16), mrope_section=[2, 3, 3], num_heads=3),
        rotate(x, positions, *tables(net, 20), mrope_section=[5, 3, 2], **partly),
        rotate(heads, positions, *tables(net, 16), mrope_section=[1, 0, 7], interleaved=1),
    ]
    work.check(net, *outputs, cpus=CPUS[:1])


def test_all_that_a_model_lacks_is_named_in_one_run(work):
    net = Net()
    ms, lengths = Microsoft(net), [np.array([2], "i4"), np.array(3, "i4")]
    x = ms.MoE(net.input(1, 3, 96))
    for _ in range(2):
        x = ms.GroupQueryAttention(
            x,
            *[""] * 4,
            *lengths,
            *[""] * 5,
            net.normal(1),
            num_heads=1,
            kv_num_heads=1,
            qk_output=1,
            k_quant_type="PER_TENSOR",
            v_quant_type="NONE",
        )
    x = ms.Attention(x, net.normal(32, 96), num_heads=1, do_rotary=1)
    message = refusal(work, net.model(x, ms.Gelu(net.input(3), first=1, second=2)))
    for cause in [
        "(com.microsoft.MoE): this operator",
        "(com.microsoft.GroupQueryAttention): the attribute 'qk_output'",
        "(com.microsoft.GroupQueryAttention): the attribute 'k_quant_type'",
        "(com.microsoft.GroupQueryAttention): the input 'k_scale'",
        "(com.microsoft.Attention): the attribute 'do_rotary'",
        "(com.microsoft.Gelu): the attribute 'first'",
        "(com.microsoft.Gelu): the attribute 'second'",
    ]:
        assert message.count(f"{cause} is not supported") == 1
    assert "2 nodes use it" in message and "v_quant_type" not in message
    text = """input %x: f32[1, 2, 4] input %w: f32[4, 12]
        %y = com.microsoft.Attention(%x, %w) {num_heads = 1, do_rotary = 1} output %y"""
    assert "the attribute 'do_rotary' is not supported" in refusal(work, text)
