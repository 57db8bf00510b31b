"""--config and response files."""

import json

import pytest
from support import EXAMPLES

DIGITS = EXAMPLES / "digits/digits.onnx"
TWO_DIMENSIONS = "input %x: f32[rows, columns]\n%y = Relu(%x)\noutput %y\n"


def config(work, *lines, name="c.toml"):
    (work / name).parent.mkdir(exist_ok=True)
    (work / name).write_text("\n".join(["format = 1", *lines]))
    return f"--config={name}"


def graph(work, *flags, model=DIGITS):
    return work.tensorc(model, "--emit=graph", "-o", "-", *flags).stdout


def test_keys_are_flags(work):
    keys = ["cpu = 'x86-64-v2'", "opt-level = 1", "dim = ['batch=2']", "module-name = 'n'"]
    flags = ["--cpu=x86-64-v2", "-O1", "--dim=batch=2", "--module-name=n"]
    assert graph(work, config(work, *keys)) == graph(work, *flags) != graph(work)


def test_the_command_line_wins_wherever_it_stands(work):
    file = config(work, "opt-level = 's'", "module-name = 'n'")
    wanted = graph(work, "-O1", "--module-name=n")
    assert graph(work, "-O1", file) == graph(work, file, "-O1") == wanted


def test_a_later_file_wins(work):
    first = config(work, "opt-level = 0", "module-name = 'n'", "verbose = true")
    second = config(work, "opt-level = 1", "verbose = false", name="d.toml")
    assert graph(work, first, second) == graph(work, "-O1", "--module-name=n")
    assert not work.tensorc(DIGITS, "-o", "m.graph", first, second).stderr
    assert work.tensorc(DIGITS, "-o", "m.graph", second, first).stderr


def test_dimensions_are_overridden_one_by_one(work):
    file = config(work, "dim = ['rows=2', 'columns=3']")
    assert b"f32[5, 3]" in graph(work, file, "--dim=rows=5", model=work.save(TWO_DIMENSIONS))


def test_a_cpu_goes_with_its_target(work):
    target = "--target=x86_64-linux-gnu"
    both = config(work, "target = 'aarch64-linux-gnu'", "cpu = 'cortex-a76'")
    assert graph(work, both, target) == graph(work, target)
    alone = config(work, "cpu = 'haswell'")
    assert graph(work, alone, target) == graph(work, target, "--cpu=haswell")


def test_files_are_relative_to_the_config(work):
    file = config(work, "weights = 'w.bin'", "no-header = true", name="sub/c.toml")
    work.tensorc(DIGITS, "-o", "m.o", file)
    assert (work / "sub/w.bin").exists() and not (work / "m.h").exists()
    work.tensorc(DIGITS, "-o", "m.o", file, "--header=mine.h")
    assert (work / "mine.h").exists()


def test_one_file_serves_every_subcommand(work):
    (work / "sub").mkdir()
    (work / "sub/x.npy").write_bytes((EXAMPLES / "digits/seven.npy").read_bytes())
    keys = ["inputs = ['image=x.npy']", "print-top = true", "rtol = 1e-9", "soname = 'x'"]
    file = config(work, *keys, "json = true", "opt-level = 1", name="sub/c.toml")
    work.tensorc(DIGITS, "-o", "libm.so", file)
    assert json.loads(work.tensorc("run", "libm.so", file).stdout)["top"][0]["index"] == 7


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("  tagret = 'x'", "c.toml:2:3: error: unknown key 'tagret'\nnote: did you mean 'target'?"),
        ("module_name = 'x'", "did you mean 'module-name'?"),
        ("[compile]", "c.toml:2:2: error: unknown key 'compile'"),
        ("cpu = haswell", "c.toml:2:7: error: this is not TOML"),
        ("target = ['a']", "c.toml:2:1: error: 'target' must be one string"),
        ("dim = [true]", "c.toml:2:8: error: 'dim' must be a string, or a list"),
        ("verbose = 'no'", "c.toml:2:1: error: 'verbose' must be true or false"),
        ("math = 'fast'", "c.toml:2:1: error: --math: fast not in {default,strict}"),
        ("output = 'x'", "c.toml:2:1: error: 'output' can only be given on the command line"),
        ("header = 'h'\nno-header = true", "c.toml:3:1: error: 'no-header' excludes 'header'"),
        ("cpu = 'haswel'", "note: 'cpu' is set at c.toml:2:1"),
        ("features = '+fma,+avx3'", "note: 'features' is set at c.toml:2:1"),
        ("dim = 'bach=1'", "note: 'dim' is set at c.toml:2:1"),
        ("aaa = 1\nzzz = 2", "c.toml:3:1: error: unknown key 'zzz'"),
    ],
)
def test_a_bad_key_or_value_has_a_place(work, line, wanted):
    done = work.tensorc(DIGITS, "-o", "m.graph", config(work, line), status=None)
    assert done.returncode in (1, 2) and wanted in done.stderr
    assert not (work / "m.graph").exists()


@pytest.mark.parametrize(
    ("contents", "wanted"),
    [
        (b"format = 2\nlater = 1", "c.toml:1:1: error: this is format 2"),
        ("format = 1".encode("utf-32"), "save it as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read(work, contents, wanted):
    (work / "c.toml").write_bytes(contents)
    assert wanted in work.tensorc("inspect", DIGITS, "--config=c.toml", status=1).stderr


def test_response_files(work):
    (work / "a b.graph").write_text(TWO_DIMENSIONS)
    (work / "outer").write_bytes(
        b"\xef\xbb\xbfcompile 'a b.graph'\r\n@inner\r\n--emit graph -O0\r\n"
    )
    (work / "inner").write_text('--input-shapes "x:[2, 3]"\t-mcpu=haswell')
    wanted = graph(work, "--input-shapes=x:[2,3]", "--cpu=haswell", "-O1", model="a b.graph")
    assert work.tensorc("@outer", "-o", "-", "-O1").stdout == wanted


def test_bad_response_files(work):
    (work / "a").write_text("@b")
    (work / "b").write_text("@./a")
    (work / "wide").write_text("-O1", encoding="utf-16-le")
    (work / "empty").touch()
    assert "includes itself" in work.tensorc("@a", status=1).stderr
    assert "absent: error: cannot read" in work.tensorc("@absent", status=1).stderr
    assert "save it as UTF-8" in work.tensorc("@wide", status=1).stderr
    assert "there is no input" in work.tensorc("@empty", status=2).stderr
