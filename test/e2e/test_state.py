"""`--state`, against ONNX Runtime with each output fed back by hand."""

import json
import os
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from build_support import call
from decoders import small_decoder
from machines import QEMU, launcher_for
from onnx import TensorProto, helper
from onnx_text import parse, ramp
from outside_support import copy_example
from support import TENSORC, Workspace, assert_close, tensorc
from test_group_query_attention import KEY_HEADS, SIZE, Layer

# Two caches, a running total, and the last three rows.
STREAM = parse("""
stream (float[B,2,N,4] x, int64[1] pick, float[B,2,P,4] past_a, float[B,P,4,2] past_b,
        float[B,4] total, float[B,2,3,4] tail)
    => (y, chosen, present_a, present_b, next_total, next_tail) {
  present_a = Concat<axis = 2>(past_a, x)
  turned = Transpose<perm = [0, 2, 3, 1]>(x)
  present_b = Concat<axis = 1>(past_b, turned)
  middle = Constant<value_ints = [1, 2]>()
  sum = ReduceSum<keepdims = 0>(x, middle)
  next_total = Add(total, sum)
  longer = Concat<axis = 2>(tail, x)
  first = Constant<value_ints = [-3]>()
  end = Constant<value_ints = [99999]>()
  two = Constant<value_ints = [2]>()
  next_tail = Slice(longer, first, end, two)
  keys = Transpose<perm = [0, 3, 2, 1]>(present_b)
  scores = MatMul(longer, keys)
  weights = Softmax(scores)
  y = MatMul(weights, present_a)
  one = Constant<value_ints = [1]>()
  chosen = Gather<axis = 1>(next_total, pick)
}""")
PAIRS = {"past_a": "present_a", "past_b": "present_b", "total": "next_total", "tail": "next_tail"}
FLAGS = ["--state=past_*=present_*", "--state=total=next_total", "--state=tail=next_tail"]
PICK = np.array([1])
ENV = {"TENSORC_PYTHON": sys.executable, "HOME": os.environ["HOME"], "PATH": os.environ["PATH"]}


def outputs_of(model):
    return [port.name for port in model.graph.output]


class FedBack:
    """ONNX Runtime, and the state that its last call returned."""

    def __init__(self, model, pairs, empty):
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
        self.names = outputs_of(model)
        self.pairs, self.state = pairs, empty

    def run(self, **feeds):
        results = dict(zip(self.names, self.session.run(None, feeds | self.state), strict=True))
        self.state = {name: results.pop(output) for name, output in self.pairs.items()}
        return list(results.values())


class Stream(FedBack):
    def __init__(self, batch=2):
        shapes = [(batch, 2, 0, 4), (batch, 0, 4, 2), (batch, 4), (batch, 2, 3, 4)]
        empty = {name: np.zeros(shape, "f4") for name, shape in zip(PAIRS, shapes, strict=True)}
        super().__init__(STREAM, PAIRS, empty)
        self.batch, self.random = batch, np.random.default_rng(0)

    def rows(self, count):
        return self.random.standard_normal((self.batch, 2, count, 4), "f4")

    def check(self, compiled, *counts):
        for x in map(self.rows, counts):
            assert_close(compiled.run(x, PICK), self.run(x=x, pick=PICK))

    def rewind(self, length):
        self.state["past_a"] = self.state["past_a"][:, :, :length].copy()
        self.state["past_b"] = self.state["past_b"][:, :length].copy()


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("state"))
    builds = {"in place": [], "copied": ["-O0"], "bounded": ["--dim=B=1..3,N=0..600,P=0..1400"]}
    return {name: work.compile(STREAM, *FLAGS, *flags) for name, flags in builds.items()}


@pytest.fixture(params=["in place", "copied", "bounded"])
def compiled(libraries, request):
    with tensorc.load(libraries[request.param], threads=2) as model:
        in_place = request.param != "copied"
        assert [each["in_place"] for each in model.state] == [in_place, in_place, False, False]
        yield model


def test_the_pairs_leave_the_signature(compiled):
    assert [port["name"] for port in compiled.inputs] == ["x", "pick"]
    assert [port["name"] for port in compiled.outputs] == ["y", "chosen"]
    assert compiled.description["signature"]["dimensions"] == ["B", "N"]
    listed = [(each["name"], each["output"]["name"], each.get("grows")) for each in compiled.state]
    assert listed == list(zip(PAIRS, PAIRS.values(), [2, 1, None, None], strict=True))


def test_calls_follow_on_as_a_cache_outgrows_its_room(compiled):
    Stream().check(compiled, 5, 1, 0, 250, 1, 1, 600, 3, 200)


def test_rewind_keeps_the_first_places(compiled):
    expected = Stream()
    expected.check(compiled, 300, 300)
    for length, counts in [(599, [1]), (600, [2]), (100, [3, 400]), (0, [7, 1])]:
        compiled.rewind(length)
        expected.rewind(length)
        expected.check(compiled, *counts)


def test_reset_starts_again_with_any_batch(compiled):
    for batch in [2, 2, 3, 1]:
        Stream(batch).check(compiled, 4, 260)
        compiled.reset()


def test_a_failure_leaves_the_state_as_it_was(compiled):
    expected = Stream()
    for count in [3, 250, 2]:
        # The last node fails, when the others have stored their state.
        with pytest.raises(tensorc.Error, match="out of range"):
            compiled.run(expected.rows(400), np.array([4]))
        expected.check(compiled, count)
    for length in [256, -1, 2**64]:
        with pytest.raises(tensorc.Error, match="cannot rewind"):
            compiled.rewind(length)
    with pytest.raises(tensorc.Error, match=r"'past_a' .* has 2 along axis 0, .* needs 1: reset"):
        compiled.run(Stream(1).rows(1), PICK)
    expected.check(compiled, 2)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_full_cache_is_an_error(work, level):
    compiled, expected = work.load(STREAM, *FLAGS, "--dim=P=0..10", level), Stream()
    expected.check(compiled, 8)
    with pytest.raises(tensorc.Error, match="the state 'past_a' is full: it has room for 10"):
        compiled.run(expected.rows(3), PICK)
    expected.check(compiled, 2)


def test_sessions_have_their_own_state(libraries):
    pairs = [(Stream(), tensorc.load(libraries["in place"])) for _ in range(2)]
    for counts in [(3, 9), (1, 1)]:
        for (expected, compiled), count in zip(pairs, counts, strict=True):
            expected.check(compiled, count)


def test_every_stage_remembers_the_state(work):
    source = work.save(STREAM)
    for number, stage in enumerate(["graph", "opt-graph", "loops", "opt-loops", "llvm", "obj"]):
        # A makefile may give the flags at every step, or only at the first.
        flags = [] if number % 2 else FLAGS
        work.tensorc(source, "--emit", stage, "-o", source := work / f"m.{stage}", *flags)
        listing = work.tensorc("inspect", source).stdout.decode()
        assert "state:     tail f32[B,2,3,4], from next_tail\n" in listing
    Stream().check(work.load(source), 3, 2)
    refusal = work.tensorc("m.loops", "--state=x=y", "-o", "libm.so", status=2).stderr
    assert "compiled without the state 'x' = 'y'" in refusal


@pytest.mark.parametrize("way", ["here", "python", "wasm", "aarch64", "opencl"])
def test_run_makes_several_calls(work, way):
    expected = Stream()
    for number, x in enumerate(map(expected.rows, [4, 1, 2])):
        np.savez(work / f"{number}.npz", x=x, pick=PICK)
        y, chosen = expected.run(x=x, pick=PICK)
    np.savez(work / "last.npz", y=y, chosen=chosen)
    (work / "none.py").touch()
    flags = {
        "here": lambda: ["--profile"],
        "python": lambda: ["--python=none.py"],
        "wasm": lambda: ["--target=wasm", "--launcher", launcher_for("node")],
        "aarch64": lambda: ["--target=graviton2", "--launcher", launcher_for(QEMU["aarch64"])],
        "opencl": lambda: ["--device=opencl"],
    }[way]()
    calls = ["--inputs=0.npz", "--then=1.npz", "--then=2.npz", "--expect=last.npz", "--repeat=2"]
    done = work.tensorc("run", work.save(STREAM), *FLAGS, *calls, *flags, "--json", env=ENV)
    assert json.loads(done.stdout)["matches"]


def test_compare_starts_from_a_reset(work):
    expected = Stream()
    np.savez(work / "in.npz", x=(x := expected.rows(3)), pick=PICK)
    np.savez(work / "out.npz", y=expected.run(x=x, pick=PICK)[0])
    work.tensorc("compare", work.save(STREAM), *FLAGS, "--inputs=in.npz", "--expect=out.npz")


def load_with_mask(work, layer, *flags):
    """As in published files, the total length is that of a mask."""
    graph = layer.model.graph
    graph.input[4].CopyFrom(helper.make_tensor_value_info("mask", TensorProto.FLOAT, ["T"]))
    graph.node.insert(0, helper.make_node("Shape", ["mask"], ["total"]))
    graph.node.insert(1, helper.make_node("Cast", ["total"], ["x4"], to=TensorProto.INT32))
    pairs = dict(zip(["x1", "x2"], layer.outputs[1:], strict=True))
    return work.load(layer.model, *(f"--state={a}={b}" for a, b in pairs.items()), *flags), pairs


def feeds_with_mask(layer, steps, lengths):
    feeds = layer.call(steps, 0, lengths)
    return {"x0": feeds["x0"], "x3": feeds["x3"], "mask": np.ones(feeds["x4"], "f4")}


@pytest.mark.parametrize("lengths", [[6], [6, 2, 4]], ids=["one", "padded"])
def test_grouped_attention_appends_in_place(work, lengths):
    layer = Layer(packed=True, rotated=SIZE)
    compiled, pairs = load_with_mask(work, layer)
    assert all(each["in_place"] for each in compiled.state)
    empty = np.zeros((len(lengths), KEY_HEADS, 0, SIZE), "f4")
    expected = FedBack(layer.model, pairs, dict.fromkeys(pairs, empty))
    for step, steps in enumerate([6, 1, 1, 1]):
        feeds = feeds_with_mask(layer, steps, [length + step for length in lengths])
        (got,), (wanted,) = compiled.run(**feeds), expected.run(**feeds)
        for sample, length in enumerate(lengths):
            assert_close([got[sample, :length]], [wanted[sample, :length]])


@pytest.mark.parametrize("flags", [[], ["--dim=P=5"]], ids=["grows", "fixed"])
def test_a_windowed_cache_needs_no_capacity(work, flags):
    layer = Layer(packed=True, rotated=SIZE, local_window_size=4, sliding_window_cache=1)
    compiled, pairs = load_with_mask(work, layer, *flags)
    assert all(each["in_place"] == (not flags) for each in compiled.state)
    buffer = np.zeros((1, KEY_HEADS, 5, SIZE), "f4")
    expected = FedBack(layer.model, pairs, dict.fromkeys(pairs, buffer))

    def check(steps, length):
        feeds = feeds_with_mask(layer, steps, [length])
        assert_close(compiled.run(**feeds), expected.run(**feeds))

    check(3, 3)
    early = expected.state
    for steps, length in [(1, 4), (1, 5), (1, 6), (9, 15), (1, 16)]:
        check(steps, length)
    if not flags:
        compiled.rewind(3)
        expected.state = early
        check(2, 5)


# As Optimum merges a decoder that has no past with one that has.
MERGED = parse("""
merged (float[B,N,4] x, float[B,E,4] encoded, float[B,P,4] past_own, float[B,Out,4] past_other,
        bool[1] use_cache_branch) => (y, present_own, present_other) {
  y, present_own, present_other = If(use_cache_branch) <
    then_branch = with_past () => (sums, own, nothing) {
      own = Concat<axis = 1>(past_own, x)
      nothing = Constant<value = float[0,1,4] {}>()
      sums = Einsum<equation = "bic,bjc->bij">(own, past_other)
    },
    else_branch = no_past () => (first_sums, first, other) {
      first = Identity(x)
      other = Tanh(encoded)
      first_sums = Einsum<equation = "bic,bjc->bij">(first, other)
    }>
}""")


def test_a_merged_decoder_keeps_what_its_first_call_computed(work):
    work.tensorc(work.save(MERGED), "--state=past_*=present_*", "--emit=graph", "-o", "m.graph")
    compiled, random = work.load(work / "m.graph"), np.random.default_rng(0)
    pairs = {"past_own": "present_own", "past_other": "present_other"}
    for batch, heard in [(2, 7), (1, 3)]:
        expected = FedBack(MERGED, pairs, dict.fromkeys(pairs, np.zeros((batch, 0, 4), "f4")))
        encoded, other = random.standard_normal((batch, heard, 4), "f4"), None
        for step, count in enumerate([3, 1, 1, 2]):
            x = random.standard_normal((batch, count, 4), "f4")
            feeds = {"x": x, "encoded": encoded, "use_cache_branch": np.array([step > 0])}
            assert_close(compiled.run(**feeds), expected.run(**feeds))
            other = expected.state["past_other"] = other if step else expected.state["past_other"]
            if step == 2:
                compiled.rewind(2)
                expected.state["past_own"] = expected.state["past_own"][:, :2].copy()
        compiled.reset()


def test_a_cache_takes_its_other_sizes_from_what_is_appended(work):
    model = parse("""g (float[B,N,4] x, float[Own,P,Width] past) => (y, present) {
      present = Concat<axis = 1>(past, x)
      y = Relu(present)
    }""")
    compiled = work.load(model, "--state=past=present")
    assert compiled.state[0]["in_place"]
    expected = FedBack(model, {"past": "present"}, {"past": np.zeros((2, 0, 4), "f4")})
    for x in [ramp(2, 3, 4), ramp(2, 1, 4)]:
        assert_close(compiled.run(x), expected.run(x=x))


@pytest.mark.parametrize("prunes", [True, False])
def test_the_example_generates_tokens(work, prunes):
    copy_example(work, "decoder")
    (work / "model").mkdir()
    onnx.save(model := small_decoder(prunes=prunes), work / "model/model.onnx")
    call(work.folder, "make", f"TENSORC={TENSORC}")
    printed = call(work.folder, "sh", "-c", "echo 3 14 15 | ./generate 12")

    pairs = {name.replace("present", "past_key_values"): name for name in outputs_of(model)[1:]}
    expected = FedBack(model, pairs, dict.fromkeys(pairs, np.zeros((1, 1, 0, 16), "f4")))
    tokens, seen = [3, 14, 15], 0
    for _ in range(12):
        mask = np.ones((1, len(tokens)), "i8")
        (logits,) = expected.run(input_ids=np.array([tokens[seen:]]), attention_mask=mask)
        seen = len(tokens)
        tokens.append(logits[0, -1].argmax())
    assert list(map(int, printed.split())) == tokens[3:]
    assert "out of range" in call(work.folder, "sh", "-c", "echo 3 | ./generate 70", status=1)


def test_identical_layers_are_compiled_once(work):
    def kernels(layers):
        source = work.save(small_decoder(layers))
        done = work.tensorc(
            source, "--state=past_key_values.*=present.*", "--emit=opt-loops", "-o-"
        )
        return done.stdout.count(b"\nkernel @")

    assert kernels(3) == kernels(9)


def test_a_cache_is_not_rounded_in_each_call(work):
    flags = ["--state=past_key_values.*=present.*", "--precision=bf16", "--cpu=znver4"]
    done = work.tensorc(work.save(small_decoder()), *flags, "--print-stats", "-o", "libm.so")
    assert " 2  attention\n" in done.stderr and "16-bit products" in done.stderr


def test_a_shared_kernel_names_the_node_that_failed(work):
    model = parse("""g (float[5] x, int64[2] a, int64[2] b) => (y, z) {
      [first] y = Gather(x, a)
      [second] z = Gather(x, b)
    }""")
    work.tensorc(work.save(model), "--emit=opt-loops", "-o", "m.loops")
    assert (work / "m.loops").read_text().count("\nkernel @") == 1
    compiled = work.load(work / "m.loops")
    for node, a, b in [("first", [0, 5], [1, 2]), ("second", [0, 4], [9, 2])]:
        with pytest.raises(tensorc.Error, match=f"node '{node}'"):
            compiled.run(ramp(5), a, b)


RECURRENT = """
cell (float[N,B,3] x, float[{shape}] h) => (y, next_h) {{
  w = Constant<value = float[1,2,3] {{0.5, -1, 0.25, 0.75, 0.5, -0.5}}>()
  r = Constant<value = float[1,2,2] {{0.5, -0.25, 1, 0.25}}>()
  y, next_h = RNN<hidden_size = 2>(x, w, r, "", "", h)
}}"""


@pytest.mark.parametrize("shape", ["1,B,2", "Layers,Own,Width"])
def test_a_recurrent_layer_streams(work, shape):
    """Exporters often give the state's sizes names of their own."""
    model = parse(RECURRENT.format(shape=shape))
    compiled = work.load(model, "--state=h=next_h")
    expected = FedBack(model, {"h": "next_h"}, {"h": np.zeros((1, 2, 2), "f4")})
    for steps in [3, 1, 4]:
        assert_close(compiled.run(ramp(steps, 2, 3)), expected.run(x=ramp(steps, 2, 3)))
    with pytest.raises(tensorc.Error, match="no state that grows"):
        compiled.rewind(0)


def test_a_size_that_every_branch_requires(work):
    """Silero's detector of speech has a network for each sampling rate."""
    model = parse("""cell (float[N,B,3] x, bool fast, float[1,Own,2] h) => (y, next_h) {
      w = Constant<value = float[1,2,3] {0.5, -1, 0.25, 0.75, 0.5, -0.5}>()
      r = Constant<value = float[1,2,2] {0.5, -0.25, 1, 0.25}>()
      y, next_h = If(fast) <
        then_branch = one () => (a, b) { a, b = RNN<hidden_size = 2>(x, w, r, "", "", h) },
        else_branch = other () => (c, d) {
          v = Neg(w)
          c, d = RNN<hidden_size = 2>(x, v, r, "", "", h)
        }>
    }""")
    compiled = work.load(model, "--state=h=next_h")
    expected = FedBack(model, {"h": "next_h"}, {"h": np.zeros((1, 2, 2), "f4")})
    for fast in map(np.array, [True, False, True]):
        feeds = {"x": ramp(3, 2, 3), "fast": fast}
        assert_close(compiled.run(**feeds), expected.run(**feeds))


def test_a_size_that_cannot_start_at_zero(work):
    model = parse("g (float[4] x, float[Own] h) => (y, more) { more = Add(h, x) y = Neg(more) }")
    compiled = work.load(model, "--state=h=more")
    for calls in [1, 2]:
        assert_close(compiled.run(ramp(4)), [ramp(4) * -calls])


def test_a_size_that_nothing_gives_is_refused(work):
    source = work.save(parse("g (float[1] x, float[Own] h) => (more) { more = Add(h, x) }"))
    refusal = work.tensorc(source, "--state=h=more", "-o", "libm.so", status=1).stderr
    assert "nothing gives 'Own' a size" in refusal and "--dim Own=SIZE" in refusal
    assert work.load(source, "--state=h=more", "--dim=Own=3").run([1]) == []


def test_a_sliding_window_is_copied(work):
    model = parse("""window (float[N] x, float[P] past) => (y, present) {
      y = Concat<axis = 0>(past, x)
      first = Constant<value_ints = [-4]>()
      end = Constant<value_ints = [99999]>()
      present = Slice(y, first, end)
    }""")
    compiled = work.load(model, "--state=past=present")
    expected = FedBack(model, {"past": "present"}, {"past": np.zeros(0, "f4")})
    for x in map(ramp, [1, 2, 3, 7, 1]):
        assert_close(compiled.run(x), expected.run(x=x))


def test_state_whose_length_depends_on_data(work):
    model = parse("""kept (float[N] x, float[P] past) => (y, present) {
      y = Concat<axis = 0>(past, x)
      zero = Constant<value_float = 0.0>()
      positive = Greater(y, zero)
      present = Compress(y, positive)
    }""")
    compiled = work.load(model, "--state=past=present", "--dim=P=0..9")
    expected = FedBack(model, {"past": "present"}, {"past": np.zeros(0, "f4")})
    for count in [5, 30, 9, 0]:
        if count == 30:
            with pytest.raises(tensorc.Error, match="is full"):
                compiled.run(ramp(count))
        else:
            assert_close(compiled.run(ramp(count)), expected.run(x=ramp(count)))


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--state=past=present_a"], ["'present_a'", "'past'", "no such input"]),
        (["--state=past_*=new_*"], ["'new_a'", "'past_a'", "no such output"]),
        (["--state=pick=chosen"], ["'chosen' is f32[B,1]", "'pick', which is i64[1]"]),
        (["--state=total=chosen"], ["'chosen' is f32[B,1]", "'total', which is f32[B,4]"]),
        (["--state=total=y"], ["'y' is", "'total', which is"]),
        (["--state=tail=next_tail", "--state=tail=y"], ["'tail' = 'y' clashes"]),
        ([*FLAGS, "--dim=P=1..9"], ["starts empty", "--dim P=0.."]),
        ([*FLAGS, "--dim=P=9"], ["'present_a' is f32[B,2,N + 9,4]", "give bounds"]),
        (["--state=past_*=present"], ["as many stars"]),
        (["--state=total"], ["INPUT=OUTPUT"]),
    ],
)
def test_pairs_that_do_not_fit_are_refused(work, flags, words):
    done = work.tensorc(work.save(STREAM), "-o", "libm.so", *flags, status=None)
    assert done.returncode in (1, 2) and all(word in done.stderr for word in words), done.stderr
