"""What people type who are used to tvmc or clang, and `tensorc.compile`."""

import json
import shlex
import shutil
import tarfile

import numpy as np
import onnx
import pytest
import tensorc
from support import DIGITS, EXAMPLES, TENSORC

SEVEN = np.load(EXAMPLES / "digits/seven.npy")


def test_the_steps_of_tvmcs_tutorial(work):
    shutil.copy(DIGITS, work / "net-v2.onnx")
    np.savez(work / "cat.npz", image=SEVEN)
    shapes = '--input-shapes "image:[1,1,8,8]"'
    for command in [
        f'compile --target "llvm" {shapes} --output net-v2-tvm.tar net-v2.onnx',
        "run --inputs cat.npz --output predictions.npz net-v2-tvm.tar",
        'tune --target "llvm" --trials 2 --output records.json net-v2.onnx',
        'compile --target "llvm" --tuning-records records.json --output b.tar net-v2.onnx',
        "run --inputs cat.npz --output predictions.npz --print-time --repeat 100 b.tar",
        "-v run --device cpu --fill-mode ones --print-time net-v2-tvm.tar",
    ]:
        assert "skipping" not in work.tensorc(*shlex.split(command)).stderr
    assert np.load(work / "predictions.npz")["output_0"].argmax() == 7
    with tarfile.open(work / "net-v2-tvm.tar") as archive:
        assert archive.getnames() == ["libnet_v2_tvm.so", "net_v2_tvm.h"]
        (work / "lib.so").write_bytes(archive.extractfile("libnet_v2_tvm.so").read())
    assert tensorc.load(work / "lib.so").run(SEVEN)[0].argmax() == 7
    top = work.tensorc("run", "--print-top", "3", "b.tar", "-i", "cat.npz", "--json").stdout
    assert len(json.loads(top)["top"]) == 3


def test_other_tar_files(work):
    with tarfile.open(work / "tvm.tar", "w") as archive:
        archive.add(DIGITS, "mod.params")
    assert "holds no library that tensorc made" in work.tensorc("run", "tvm.tar", status=1).stderr
    (work / "cut.tar").write_bytes((work / "tvm.tar").read_bytes()[:2000])
    assert "cut short" in work.tensorc("run", "cut.tar", status=1).stderr


@pytest.mark.parametrize(
    "theirs, ours",
    [
        ("--target llvm --target-llvm-mcpu haswell", "--target x86_64-linux-gnu --cpu haswell"),
        (
            "--target-llvm-mtriple=aarch64-linux-gnu --target llvm --target-llvm-mattr=+dotprod",
            "--target aarch64-linux-gnu --features +dotprod",
        ),
        ("-march=x86-64-v3 -Oz -g3", "--cpu x86-64-v3 -Os -g"),
        (
            "-target aarch64-linux-gnu -march=armv8.2-a+fp16+nocrypto",
            "--target aarch64-linux-gnu --features +v8.2a,+fullfp16,-crypto",
        ),
        (
            "--target 'cuda, llvm' --target-cuda-arch sm_80 --target-llvm-mcpu haswell",
            "--target x86_64-linux-gnu --cpu haswell --device cuda:sm_80",
        ),
        (
            "--target 'opencl, llvm -mattr=+avx,+fma'",
            "--target x86_64-linux-gnu --features +avx,+fma --device opencl",
        ),
        (
            "--target-llvm-mcpu cortex-a72 --target aarch64-linux-gnu",
            "--target aarch64-linux-gnu --cpu cortex-a72",
        ),
        (
            "--target armv7a-linux-androideabi -march=armv7-a+simd",
            "--target armv7a-linux-androideabi --features +v7,+neon",
        ),
        ("--target riscv64-linux-gnu --features -c", "--target riscv64-linux-gnu --features=-c"),
        (
            "-opt-level=1 --mcpu=haswell \u2013dim batch=1 -gdwarf-4",
            "-O --cpu haswell --dim batch=1 -g",
        ),
        ("--device opencl --device cpu", ""),
        ("--input_shapes=image:[2,1,8,8] --module_name a_b", "--dim batch=2 --module-name a_b"),
    ],
)
def test_flags_that_mean_the_same(work, theirs, ours):
    def loops(flags):
        return work.tensorc(DIGITS, *shlex.split(flags), "--emit=loops", "-o", "-").stdout

    assert loops(theirs) == loops(ours)


def test_the_cpu_overrides_a_device_from_a_file(work):
    (work / "c.toml").write_text('device = "opencl"')
    work.tensorc(DIGITS, "--config=c.toml", "-o", "m.graph")
    for source in ["m.graph"], [DIGITS, "--config=c.toml"]:
        command = *source, "-###", "-o", "libm.so"
        assert "opencl" in work.tensorc(*command).stderr
        assert "opencl" not in work.tensorc(*command, "--device=cpu").stderr


def test_risc_v_extensions(work):
    flags = "--target=riscv64-linux-gnu", "-march=rv64gcv_zvl256b", "--emit=graph"
    work.tensorc(DIGITS, *flags, "-o", "m.graph")
    header = (work / "m.graph").read_text()
    assert "+v+" in header and "+zvl256b" in header
    work.tensorc("m.graph", "-o", "m.loops")


def test_tuning_says_that_it_reads_no_other_records(work):
    done = work.tensorc("tune", DIGITS, "--tuning-records=old.json", "-o", "new.json", "-###")
    assert (
        "give them as -o" in done.stderr
        and "'batch' is dynamic, and is taken to be 1" in done.stderr
    )


@pytest.mark.parametrize(
    "flags, advice",
    [
        ("--model-format onnx", "from the file's contents"),
        ("--cross-compiler aarch64-linux-gnu-gcc", "give --target"),
        ("--dump-code=relay", "--emit=graph"),
        ("--executor-aot-interface-api=c", "all the runtime"),
        ("-f mlf", "the output's name"),
        ("-fPIC", "always position-independent"),
        ("-Ofast", "--precision"),
        ("-mavx2", "--features=+avx2"),
        ("-Wall", "compiles no C"),
        ("-fno-exceptions", "compiles no C"),
        ("--threads 4", "it goes with 'tensorc run'"),
        ("--zzz", "the nearest are '--"),
        ("--target c", "for a microcontroller"),
        ("--target vulkan", "--device opencl"),
        ("--target x86_64", "did you mean 'x86_64-linux-gnu', "),
        ("--target riscv64gc-unknown-linux-gnu", "the nearest are 'riscv64-linux-gnu'"),
        ("--cpu zen4", "the nearest are 'znver4'"),
        ("--cpu icelake", "'icelake-client', 'icelake-server'"),
        ("--cpu cortex-a72", "the architecture aarch64"),
        ("--cpu avx2", "--features=+avx2"),
        ("--target-llvm-mcup=haswell", "did you mean 'mcpu'?"),
    ],
)
def test_flags_with_no_meaning_here(work, flags, advice):
    done = work.tensorc(DIGITS, *flags.split(), "-o", "libm.so", status=None)
    assert done.returncode in (1, 2) and advice in done.stderr


def test_help(work):
    assert work.tensorc("help", "run").stdout == work.tensorc("run", "--help").stdout


def test_compiling_from_python(work, monkeypatch):
    monkeypatch.setenv("PATH", str(TENSORC.parent))
    monkeypatch.chdir(work.folder)
    shutil.copy(DIGITS, "-digits.onnx")
    flags = dict(cpu=["x86-64", "x86-64-v2"], dim={"batch": 1}, O=1, no_header=True, weights=None)
    for model in "-digits.onnx", onnx.load(DIGITS):
        session = tensorc.load(tensorc.compile(model, work / "libm.so", **flags))
        assert len(session.description["variants"]) == 2 and session.inputs[0]["shape"][0] == 1
        assert session.run(SEVEN)[0].argmax() == 7 and not (work / "m.h").exists()
    with pytest.raises(tensorc.CompileError, match="gives 'image' rank 2"):
        tensorc.compile(DIGITS, "libm.so", input_shapes={"image": (1, 8)})
    with pytest.warns(UserWarning, match="has no effect"):
        tensorc.compile(DIGITS, "m.wasm", target="wasm", flush_subnormals=True)
