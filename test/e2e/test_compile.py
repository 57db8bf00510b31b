"""The names that `tensorc compile` chooses, and how it fails."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from support import EXAMPLES, TENSORC, Net

SUBTRACT = EXAMPLES / "subtract.graph"
DIGITS = EXAMPLES / "digits/digits.onnx"


def module_of(work, path):
    return json.loads(work.tensorc("inspect", path, "--json").stdout)["module"]


@pytest.mark.parametrize(
    ("output", "module"),
    [
        ("libnet.so", "net"),
        ("libnet.so.1.2", "net"),
        ("libnet.a", "net"),
        ("libnet.o", "libnet"),
        ("lib.so", "model"),
        ("3d net.v2.SO", "_3d_net_v2"),
    ],
)
def test_the_module_is_named_after_the_output(work, output, module):
    work.tensorc(SUBTRACT, "-o", output)
    assert module_of(work, output) == module
    assert {path.name for path in work.folder.iterdir()} == {output, f"{module}.h"}


def test_a_name_that_was_given_is_remembered(work):
    work.tensorc(SUBTRACT, "-o", "plain.loops")
    work.tensorc(SUBTRACT, "-o", "named.loops", "--module-name=given")
    work.tensorc(DIGITS, "-o", "named.ll", "--module-name=given")
    for source, flags, module in [
        ("plain.loops", [], "out"),
        ("named.loops", [], "given"),
        ("named.ll", [], "given"),
        ("named.ll", ["--module-name", "later"], "later"),
    ]:
        work.tensorc(source, "-o", "libout.so", *flags)
        assert module_of(work, "libout.so") == module
        work.tensorc("run", "libout.so", "--dim", "batch=1" if "ll" in source else "N=1")


def test_header_and_soname_flags(work):
    work.tensorc(SUBTRACT, "-o", "liba.so", "--no-header", "--soname", "liba.so.3")
    work.tensorc(SUBTRACT, "-o", "libb.so", "--header", "api.h")
    assert {path.name for path in work.folder.iterdir()} == {"liba.so", "libb.so", "api.h"}
    assert "int b_run(" in (work / "api.h").read_text()
    for library, soname in [("liba.so", "[liba.so.3]"), ("libb.so", "[libb.so]")]:
        assert soname in subprocess.check_output(["readelf", "-d", work / library], text=True)


def test_someone_elses_header_is_never_overwritten(work):
    (work / "net.h").write_text("mine")
    assert "will not overwrite" in work.tensorc(SUBTRACT, "-o", "libnet.so", status=1).stderr
    assert [path.read_text() for path in work.folder.iterdir()] == ["mine"]


@pytest.mark.parametrize("artifact", ["libdigits.so", "libdigits.a", "digits.o"])
def test_a_c_program_calls_the_example(work, artifact):
    work.tensorc(DIGITS, "-o", artifact)
    build = ["cc", EXAMPLES / "digits/classify.c", "-I.", artifact, "-Wl,-rpath,.", "-o", "main"]
    subprocess.run(build, cwd=work.folder, check=True)
    assert "This is a 3" in subprocess.check_output(["./main"], cwd=work.folder, text=True)


def fails_cleanly(work, source, *flags):
    """Returns the message, having seen that the old output is intact and nothing is left over."""
    (work / "libold.so").write_text("old")
    before = set(work.folder.iterdir())
    message = work.tensorc(source, "-o", "libold.so", *flags, status=1).stderr
    assert (work / "libold.so").read_text() == "old"
    assert set(work.folder.iterdir()) == before
    return message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "cannot read the file: No such file"),
        (b"", "the file is empty"),
        (DIGITS.read_bytes()[:5000], "cut short"),
        (DIGITS.read_bytes()[:2], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>404</html>", "HTML page"),
        (b"PK\x03\x04....", "PyTorch checkpoint"),
        (b"Once upon a time", "not an ONNX model"),
        ((EXAMPLES / "digits/seven.npy").read_bytes(), "NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_kind_of_file(work, contents, cause):
    if contents is not None:
        (work / "m.onnx").write_bytes(contents)
    message = fails_cleanly(work, "m.onnx")
    assert message.startswith("m.onnx: error: ") and cause in message
    assert message.count("error:") == 1


def test_shapes_that_do_not_fit(work):
    message = fails_cleanly(work, DIGITS, "--input-shapes", "image:[1,4,8,8]")
    assert message.splitlines() == [
        f"{DIGITS}: error: node '/0/0.0/Conv' (Conv): "
        "the input has 4 channels, but the weights expect 1",
        "note: its inputs are f32[1,4,8,8], f32[16,1,3,3], f32[16]",
        "note: the shape [1,4,8,8] of 'image' comes from --input-shapes",
    ]
    assert "its inputs are image" in fails_cleanly(work, DIGITS, "--input-shapes", "x:[1]")
    assert "dimensions are batch" in fails_cleanly(work, DIGITS, "--dim", "N=1")


def test_every_unknown_operator_is_named(work):
    net = Net()
    path = work.save(
        net.model(net.Frobnicate(net.Relu(net.Twiddle(net.input(2), domain="my.ops"))))
    )
    cause = "this operator is not supported (opset 20)"
    remedy = "note: export the model without it, or give it your own code with --kernels"
    assert fails_cleanly(work, path).splitlines() == [
        f"{path}: error: node 'frobnicate2' (Frobnicate): {cause}",
        remedy,
        f"{path}: error: node 'twiddle0' (my.ops.Twiddle): {cause}",
        remedy,
    ]
    operators = json.loads(work.tensorc("inspect", path, "--json").stdout)["operators"]
    assert [use["name"] for use in operators if not use["supported"]] == [
        "Frobnicate",
        "my.ops.Twiddle",
    ]


def test_external_data_must_be_there_whole_and_beside_the_model(work):
    net = Net()
    model = net.model(net.Add(net.input(500), net.normal(500)))
    onnx.save(model, work / "m.onnx", save_as_external_data=True, location="w.bin")
    (work / "w.bin").write_bytes(bytes(100))
    assert "initializer 'w0': 'w.bin' is cut short" in fails_cleanly(work, "m.onnx")
    (work / "w.bin").unlink()
    assert "it holds weights of m.onnx" in fails_cleanly(work, "m.onnx")
    model.graph.initializer[0].external_data[0].value = "../w.bin"
    assert "outside the model's folder" in fails_cleanly(work, work.save(model))


def test_a_constant_index_out_of_range(work):
    net = Net()
    model = net.model(net.Gather(net.normal(3, 5), np.arange(40)))
    assert "node 'gather0' (Gather): an index is out of range" in fails_cleanly(
        work, work.save(model)
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cpu", "znevr3"], "did you mean 'znver3'?"),
        (["--features", "+avx22"], "did you mean 'avx2'?"),
        (["--target", "vax-bsd"], "cannot generate code for the target 'vax-bsd'"),
        (["--header", "no/such/folder.h"], "cannot write the file"),
    ],
)
def test_bad_flag_values(work, flags, cause):
    assert cause in fails_cleanly(work, SUBTRACT, *flags)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "there is no input"),
        ([SUBTRACT], "--output is required"),
        (["complie", SUBTRACT, "-o", "x.so"], "did you mean 'compile'?"),
        ([SUBTRACT, "-o", "x.so", "--input-shape", "a:[1]"], "did you mean '--input-shapes'?"),
        ([SUBTRACT, "-o", "x.so", "--input-shapes", "a=1"], "write it as"),
        ([SUBTRACT, "-o", "x.so", "--emit", "elf"], "the stages are"),
        ([SUBTRACT, "-o", "x.so", "-O9"], "-O"),
        ([SUBTRACT, "-o", "x.so", "--module-name", "a-b"], "not a C identifier"),
        ([SUBTRACT, "-o", "x.so", "--print-ir-after", "fuze"], "did you mean 'fuse'?"),
        ([SUBTRACT, "-o", "x.so", "--disabled-pass", "expand"], "cannot be disabled"),
        ([SUBTRACT, "-o", "timer.so"], "would replace functions of the C library"),
        ([SUBTRACT, "-o", "x.bin"], "give --emit"),
    ],
)
def test_bad_usage(work, arguments, cause):
    assert cause in work.tensorc(*arguments, status=2).stderr
    assert not list(work.folder.iterdir())


def test_the_input_is_never_destroyed(work):
    (work / "m.onnx").write_bytes(DIGITS.read_bytes())
    work.tensorc("m.onnx", "--emit=shared", "-o", "./m.onnx", status=2)
    assert (work / "m.onnx").read_bytes() == DIGITS.read_bytes()


def test_no_output_replaces_the_inputs_data(work):
    onnx.save(onnx.load(DIGITS), work / "m.onnx", save_as_external_data=True, location="m.data")
    work.tensorc("m.onnx", "-o", "m.graph")
    (work / "kept.graph").write_text((work / "m.graph").read_text())
    before = {path: path.read_bytes() for path in work.folder.iterdir()}
    work.tensorc("m.onnx", "-o", "libm.so", "--weights", "m.data", status=1)
    work.tensorc("run", "m.onnx", "--weights", "m.data", status=1)
    work.tensorc("m.onnx", "--emit=graph", "-o", "m", status=2)
    work.tensorc("kept.graph", "--emit=opt-graph", "-o", "m.graph", status=2)
    work.tensorc("opt", "kept.graph", "-o", "m.graph", status=2)
    work.tensorc("opt", "m.graph", "-o", "m.graph")
    assert {path: path.read_bytes() for path in work.folder.iterdir()} == before


@pytest.mark.parametrize("name", ["m.graph", "m.loops", "m.ll"])
def test_data_from_another_build_is_refused(work, name):
    work.tensorc(DIGITS, "-o", name)
    data = work / f"{name}.data"
    data.write_bytes(data.read_bytes()[::-1])
    assert "does not hold the data" in fails_cleanly(work, name)


def test_an_interrupted_run_leaves_nothing_behind(work):
    command = [TENSORC, "run", DIGITS, "--dim=batch=1", "--repeat=100000000"]
    process = subprocess.Popen(command, env={"TMPDIR": str(work.folder)}, start_new_session=True)
    while process.poll() is None and not list(work.folder.glob("*/reply")):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait() != 0
    assert not list(work.folder.iterdir())


def test_graph_text_as_windows_saves_it(work):
    (work / "SUB.GRAPH").write_bytes(
        b"\xef\xbb\xbf" + SUBTRACT.read_bytes().replace(b"\n", b"\r\n")
    )
    (result,) = work.load(work / "SUB.GRAPH").run([3, 0.5], [1, 2])
    assert result.dtype == np.float16 and result.tolist() == [2, -1.5]
