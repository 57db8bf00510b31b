"""-MD and -MF, as make and ninja themselves read them."""

import onnx
import pytest
from build_support import call, edit, save_with_external_data, stamps
from mxnet_support import PARAMS, SYMBOL, encode_params, encode_symbol, normal
from support import EXAMPLES, TENSORC

DIGITS = EXAMPLES / "digits/digits.onnx"
GRAPH = EXAMPLES / "subtract.graph"


def listed(path):
    return path.read_text().replace("\\\n", "").split()


def test_everything_that_was_read_is_listed(work):
    save_with_external_data(onnx.load(DIGITS), work / "m.onnx", "m.bin")
    (work / "flags").write_text("--config c.toml")
    (work / "c.toml").write_text("format = 1\nweights = 'm.weights'")
    # The second time, the header and the weights are there to be looked at.
    for _ in range(2):
        work.tensorc("m.onnx", "@flags", "-o", "libm.a", "-MD")
        assert listed(work / "libm.d") == ["libm.a:", "flags", "c.toml", "m.onnx", "m.bin"]


@pytest.mark.parametrize("name", ["m.graph", "m.loops", "m.ll"])
def test_a_stages_data_is_listed(work, name):
    work.tensorc(DIGITS, "-o", name)
    work.tensorc(name, "-o", "m.o", "-MD", "-MFdeps")
    assert listed(work / "deps") == ["m.o:", name, f"{name}.data"]
    assert not (work / "m.d").exists()


def test_params_that_were_found_are_listed(work):
    dense = ("FullyConnected", "fc", "data w b", {"num_hidden": "3"})
    (work / SYMBOL).write_text(encode_symbol(dense))
    (work / PARAMS).write_bytes(encode_params(normal(w=(3, 4), b=3)))
    work.tensorc(SYMBOL, "--input-shapes=data:[2,4]", "-o", "m.graph", "-MF", "deps", "-MP")
    assert listed(work / "deps") == ["m.graph:", SYMBOL, PARAMS, f"{SYMBOL}:", f"{PARAMS}:"]


def test_a_targets_files_are_listed(work):
    (work / "boards").mkdir()
    (work / "boards/c.toml").write_text("target = 'mine.toml'")
    (work / "boards/mine.toml").write_text("inherits = 'base.toml'")
    (work / "boards/base.toml").write_text("inherits = 'raspberry-pi-4'")
    work.tensorc("-", "--config=boards/c.toml", "-o", "libm.so", "-MD", stdin=GRAPH.read_bytes())
    assert listed(work / "libm.d")[1:] == [f"boards/{name}.toml" for name in ("c", "mine", "base")]


def test_standard_streams(work):
    done = work.tensorc("-", "-o", "m.graph", "-MF", "-", stdin=GRAPH.read_bytes())
    assert done.stdout == b"m.graph:\n"
    done = work.tensorc(GRAPH, "-o", "-", "--emit=graph", "-MD", status=2)
    assert "needs an output file" in done.stderr


def test_a_failure_loses_nothing(work):
    (work / "m.d").write_text("old")
    (work / "c.toml").write_text("format = 1")
    (work / "two\nlines").write_bytes(GRAPH.read_bytes())
    done = work.tensorc("two\nlines", "-o", "m.graph", "-MD", status=1)
    assert "make cannot read the name" in done.stderr
    done = work.tensorc(GRAPH, "-o", "m.graph", "--config=c.toml", "-MF", "c.toml", status=2)
    assert "would destroy an input" in done.stderr
    assert (work / "m.d").read_text() == "old" and (work / "c.toml").read_text() == "format = 1"
    assert not (work / "m.graph").exists()


NAMES = [
    "a b",
    "a#b",
    "a$b",
    "onnx::MatMul_1",
    "50%",
    "epoch=3",
    "größe (1)",
    "a\\ b",
    "a[1]",
    "a[b",
    "~root/a",
]
COMMAND = f'{TENSORC} "$$MODEL" -o out.graph -MP -MF out.d'
RULES = {
    "make": ("Makefile", f"out.graph: ; {COMMAND}\n-include out.d\n"),
    "ninja": (
        "build.ninja",
        f"rule model\n command = {COMMAND}\n depfile = out.d\n deps = gcc\n"
        "build out.graph: model\n",
    ),
}


@pytest.mark.parametrize(
    ("tool", "name"),
    [(tool, name) for tool in RULES for name in NAMES] + [("make", "a|b")],
)
def test_awkward_names(work, tool, name):
    model, data = work / f"{name}.onnx", work / f"{name}.bin"
    model.parent.mkdir(exist_ok=True)
    save_with_external_data(onnx.load(DIGITS), model, data.name)
    (work / RULES[tool][0]).write_text(RULES[tool][1])

    def build():
        call(work.folder, tool, MODEL=f"{name}.onnx")
        return stamps(work / "out.graph")

    last = build()
    for path in (model, data):
        assert build() == last
        edit(path)
        assert last < (last := build())


@pytest.mark.parametrize(("name", "other"), [("a[1]", "a1"), ("a [x-z]*", "a y"), ("a?", "ab")])
def test_make_does_not_take_a_name_for_a_pattern(work, name, other):
    (work / "Makefile").write_text(RULES["make"][1])
    edit(work / name, GRAPH.read_bytes())

    def build():
        call(work.folder, "make", MODEL=name)
        return stamps(work / "out.graph")

    build()
    edit(work / other, b"")
    last = build()
    edit(work / other)
    assert build() == last
    edit(work / name)
    assert build() > last
