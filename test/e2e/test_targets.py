"""Other machines: the corpus under emulators, and the files that can only be looked at."""

import re
import subprocess
from typing import NamedTuple

import corpus
import numpy as np
import onnx
import pytest
from machines import QEMU, launcher_for, link_program, output_of, run_elsewhere
from support import DIGITS, EXAMPLES, ROOT, Net, assert_close, reference, tensorc

RVV = "-cpu rv64,v=true,vlen=256,vext_spec=v1.0 -E TENSORC_SKIP_CPU_CHECK=1"
HELIUM = "thumbv8.1m.main-none-eabihf"


class Machine(NamedTuple):
    library_extension: str
    emulator: str


MACHINES = {
    "aarch64-linux-gnu": Machine(".so", QEMU["aarch64"] + " -cpu cortex-a53"),
    "armv7-linux-gnueabihf": Machine(".so", QEMU["armv7"] + " -cpu cortex-a8"),
    "riscv64-linux-gnu": Machine(".so", QEMU["riscv64"]),
    "riscv64-rvv": Machine(".so", f"{QEMU['riscv64']} {RVV}"),
    "wasm": Machine(".wasm", "node"),
    "x86_64-windows-msvc": Machine(".dll", "wine"),
}


def prepare(work, name):
    net, outputs = corpus.MODELS[name]()
    path = work.save(net.model(*outputs))
    return path, net.feeds, work.load(path).run(**net.feeds)


@pytest.mark.parametrize("name", corpus.MODELS)
@pytest.mark.parametrize("target", MACHINES)
def test_the_corpus_gives_the_hosts_results(work, target, name):
    extension, launcher = MACHINES[target]
    if target == "riscv64-rvv" and name == "conversions":
        pytest.skip("qemu 7.2 crashes on vfcvt.rtz")
    path, feeds, expected = prepare(work, name)
    work.tensorc(path, "--target", target, "-o", "model" + extension)
    results = run_elsewhere(work, "model" + extension, feeds, "--launcher", launcher_for(launcher))
    corpus.assert_same(results, expected)


@pytest.mark.parametrize("target", ["armv7-linux-gnueabihf", "wasm", "x86_64-windows-msvc"])
def test_separate_weights_and_a_model_that_is_compiled_first(work, target):
    seven = np.load(EXAMPLES / "digits/seven.npy")
    model = work.load(DIGITS)
    flags = (
        "--target",
        target,
        "--weights=digits.bin",
        "--launcher",
        launcher_for(MACHINES[target].emulator),
    )
    feeds = {model.inputs[0]["name"]: seven}
    results = run_elsewhere(work, DIGITS, feeds, *flags, "--verify-weights")
    corpus.assert_same(results, model.run(seven))


def split_like(expected, written):
    """The firmware writes its outputs one after another."""
    ends = np.cumsum([wanted.nbytes for wanted in expected])
    assert len(written) == ends[-1]
    return [
        np.frombuffer(written[end - wanted.nbytes : end], wanted.dtype).reshape(wanted.shape)
        for end, wanted in zip(ends, expected, strict=True)
    ]


def run_firmware(work, model, feeds, target, board, *gcc_flags):
    """Links the model as firmware is linked, with GNU's tools and no C library."""
    work.tensorc(model, "--target", *target.split(), "-o", "model.o", "--module-name=model")
    ports = work.load(model).inputs
    tensors = []
    for number, port in enumerate(ports):
        array = feeds[port["name"]]
        array.tofile(work / f"input{number}")
        code = {"i": 0, "u": 1, "f": 2, "V": 4}[array.dtype.kind]
        shape = ", ".join(map(str, array.shape))
        tensors.append(f"INPUT({number}, {code}, {array.itemsize * 8}, {array.ndim}, {shape})")
    (work / "inputs.inc").write_text("\n".join(tensors))
    source = ROOT / "test/firmware"
    gcc = [
        "arm-none-eabi-gcc",
        *gcc_flags,
        "-O1",
        "-ffreestanding",
        "-nostdlib",
        "-I.",
        "-Wl,--fatal-warnings",
    ]
    output_of(
        *gcc, "-T", source / "mps2.ld", source / "Firmware.c", "model.o", "-lgcc", cwd=work.folder
    )
    qemu = ["qemu-system-arm", "-M", board, "-nographic", "-semihosting", "-kernel", "a.out"]
    output_of(*qemu, cwd=work.folder, stdin=subprocess.DEVNULL, timeout=300)
    return (work / "outputs").read_bytes()


@pytest.mark.parametrize(
    ("name", "triple", "board", "flags"),
    [
        *[
            (name, "thumbv7em-none-eabihf", "mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard")
            for name in corpus.MODELS
        ],
        ("functions", "thumbv7m-none-eabi", "mps2-an385", "-mcpu=cortex-m3"),
        # The firmware leaves the FPU off for the first of these, and turns it on for the second.
        ("convolutions", "thumbv7em-none-eabi", "mps2-an386", "-mcpu=cortex-m4"),
        ("convolutions", "softfp.toml", "mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=softfp"),
        ("convolutions", f"{HELIUM} -Os", "mps3-an547", "-mcpu=cortex-m55 -mfloat-abi=hard"),
        ("movement", HELIUM, "mps3-an547", "-mcpu=cortex-m55 -mfloat-abi=hard"),
        ("transformer", "thumbv6m-none-eabi", "mps2-an385", "-mcpu=cortex-m0"),
    ],
)
def test_the_corpus_on_bare_metal(work, name, triple, board, flags):
    path, feeds, expected = prepare(work, name)
    (work / "softfp.toml").write_text('triple = "thumbv7em-none-eabi"\nabi = "softfp"')
    written = run_firmware(work, path, feeds, triple, board, *flags.split())
    code = output_of("llvm-objdump-22", "-d", work / "model.o")
    assert bool(re.search(r"\tv\w+[.\t]", code)) == ("-mfloat-abi" in flags)
    corpus.assert_same(split_like(expected, written), expected)


# Helium may come without an FPU.
@pytest.mark.parametrize("features", ["+mve.fp", "-vfp2sp"])
def test_helium_gathers_every_type(work, features):
    net = Net()
    x, weights = net.input(1, 1, 49, 10), net.normal(64, 1, 10, 4)
    outputs = [net.Conv(x, weights, strides=[2, 2], pads=[4, 1, 5, 1])]
    for dtype in ["f4", "f2", "i1", "i4"]:
        x = net.input(data=net.normal(9, 17, scale=20, dtype=dtype))
        outputs.append(net.Pad(net.Transpose(x), [1, 2, 1, 3]))
    outputs.append(net.Cast(x, to=onnx.TensorProto.FLOAT))
    model = net.model(*outputs)
    expected = reference(model, net.feeds)
    flags = "mps3-an547", "-mcpu=cortex-m55", "-mfloat-abi=hard"
    target = f"{HELIUM} -Os --features={features}"
    written = run_firmware(work, work.save(model), net.feeds, target, *flags)
    assert_close(split_like(expected, written), expected)


@pytest.mark.parametrize("target", ["x86-64-v2", *list(MACHINES)[:3], "x86_64-windows-msvc"])
def test_a_program_times_itself(work, target):
    launcher = launcher_for(MACHINES[target].emulator).split() if target in MACHINES else []
    work.tensorc(DIGITS, "--target", target, "-o", "digits.exe", "--weights=digits.bin")
    command = [*launcher, work / "digits.exe", "--weights", work / "digits.bin"]
    assert output_of(*command, "--dim", "batch=3", "--repeat=4").endswith(", over 4 calls\n")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "give --dim a size for batch" in refused.stderr


@pytest.mark.parametrize(
    ("target", "launcher", "missing"),
    [
        ("raspberry-pi-5", QEMU["aarch64"] + " -cpu cortex-a53", "dotprod"),
        ("raspberry-pi-4-armv7", QEMU["armv7"] + " -cpu cortex-a8", "vfp4"),
        ("riscv64-rvv", QEMU["riscv64"], "v"),
        ("x86-64-v3", "qemu-x86_64 -cpu Nehalem", "avx2"),
    ],
)
def test_an_older_cpu_is_an_error(work, target, launcher, missing):
    flags = "--dim=batch=1", "--target", target, "--launcher", launcher_for(launcher)
    message = work.tensorc("run", DIGITS, *flags, status=1).stderr
    assert missing in message.split("was compiled for: ")[1].strip().split(", ")


def preloading(work, machine, definition):
    """qemu's flags to load test/platforms/Preload.c, compiled with -D`definition`."""
    source = ROOT / "test/platforms/Preload.c"
    link_program(work, machine, source, "-D" + definition, "-shared", "-fPIC", "-o", "preload.so")
    return f"{QEMU[machine]} -E LD_PRELOAD={work / 'preload.so'}"


RV64GCV = sum(1 << ord(letter) - ord("a") for letter in "imafdcv")
VECTORS = "-cpu rv64,v=true,vext_spec=v1.0,vlen="


@pytest.mark.parametrize(
    ("target", "machine", "cpu", "hwcap", "missing"),
    [
        # A Raspberry Pi 4 with a 64-bit kernel, and the same without NEON.
        ("raspberry-pi-4-armv7", "armv7", "-cpu max", 0x37B0D6, ""),
        ("raspberry-pi-4-armv7", "armv7", "-cpu max", 0x37A0D6, "neon, d32"),
        # A Jetson Xavier with Linux 4.9.
        ("jetson-xavier", "aarch64", "-cpu max,pauth=off", 0x7FF, ""),
        ("riscv64-rvv --features=+zvl256b", "riscv64", VECTORS + "128", RV64GCV, "zvl256b"),
        ("riscv64-rvv --features=+zvl256b", "riscv64", VECTORS + "256", RV64GCV, ""),
        ("riscv64-rvv --features=+zvl256b", "riscv64", VECTORS + "512", RV64GCV, ""),
    ],
)
def test_the_cpu_check_knows_what_kernels_report(work, target, machine, cpu, hwcap, missing):
    launcher = launcher_for(f"{preloading(work, machine, f'HWCAP={hwcap}')} {cpu}")
    flags = "--dim=N=4", "--target", *target.split(), "--launcher", launcher
    done = work.tensorc("run", EXAMPLES / "subtract.graph", *flags, status=1 if missing else 0)
    assert done.stderr.partition("was compiled for: ")[2].strip() == missing


def test_weights_are_mapped_where_off_t_is_musls(work):
    seven = np.load(EXAMPLES / "digits/seven.npy")
    model = work.load(DIGITS)
    launcher = launcher_for(preloading(work, "armv7", "WIDE_OFFSETS"))
    flags = "--target=armv7-linux-gnueabihf", "--weights=digits.bin", "--launcher", launcher
    results = run_elsewhere(work, DIGITS, {model.inputs[0]["name"]: seven}, *flags)
    corpus.assert_same(results, model.run(seven))


def test_windows_processor_groups(work):
    sources = ROOT / "test/platforms/ProcessorGroups.c", ROOT / "lib/Runtime/System/Windows.c"
    # The mock has only what these two functions call.
    flags = f"-I{ROOT}/lib", "-ffunction-sections", "-Wl,--gc-sections"
    link_program(work, "x86_64", *sources, *flags)
    every = 2**64 - 1
    for masks, first, threads, sizes, cpus, groups in [
        ((255, 255), 0, 8, [8], 8, [0] * 7),
        ((every, every), 0, 128, [64, 64], 128, [0] * 63 + [1] * 64),
        ((0, 0), 2, 130, [48, 40, 40], 128, [2] * 39 + [0] * 48 + [1] * 40 + [2] * 2),
        ((15, every), 1, 70, [64, 64], 4, [1] * 69),
    ]:
        printed = output_of(work / "a.out", *masks, first, threads, *sizes)
        assert list(map(int, printed.split())) == [cpus, *groups]


def test_one_library_loads_under_glibc_and_musl(work):
    work.tensorc(DIGITS, "-o", "libdigits.so", "--target=x86-64-v2")
    answers = []
    for compiler in ("gcc", "musl-gcc"):
        source = EXAMPLES / "digits/classify.c"
        output_of(
            compiler,
            source,
            "-I.",
            "-L.",
            "-ldigits",
            "-Wl,-rpath,$ORIGIN",
            "-Wl,--allow-shlib-undefined",
            cwd=work.folder,
        )
        answers.append(output_of(work / "a.out"))
    assert answers[0] == answers[1] and "This is a 3" in answers[0]


def test_run_uses_this_machines_c_library(work):
    work.tensorc(DIGITS, "-o", "libdigits.so", "--target=x86_64-alpine-linux-musl")
    # Only glibc's dynamic linker prints this.
    traced = work.tensorc("run", "libdigits.so", "--dim=batch=1", env={"LD_DEBUG": "files"}).stderr
    assert "libdigits.so [0];  dynamically loaded by" in traced


def test_two_models_in_one_program(work):
    for name, factor in [("twice", 2), ("thrice", 3)]:
        factors = [factor + i for i in range(64)]
        text = f"input %x: f32[64] %c = constant f32[64] {factors} %y = Mul(%x, %c) output %y"
        for extension in ("a", "so"):
            work.tensorc(work.save(text), "-o", f"lib{name}.{extension}")
    calls = "".join(
        f"if ({name}_create(NULL, &s) || {name}_run(s, x, x)) return 1; {name}_destroy(s);"
        for name in ("twice", "thrice")
    )
    (work / "both.c").write_text(
        '#include "twice.h"\n#include "thrice.h"\n'
        f"int main(void) {{ tensorc_session *s; float x[64] = {{7}}; {calls} return x[0] != 42; }}"
    )
    for libraries in (
        ["-static", "libtwice.a", "libthrice.a"],
        ["./libtwice.so", "./libthrice.so", "-Wl,-rpath,$ORIGIN"],
    ):
        output_of("gcc", "both.c", *libraries, cwd=work.folder)
        output_of("./a.out", cwd=work.folder)
    assert tensorc.load(work / "libthrice.so").run(np.ones(64, "f4"))[0][0] == 3


def test_a_description_inherits_and_reaches_the_schedules(work):
    (work / "boards").mkdir()
    (work / "boards/base.toml").write_text('inherits = "x86-64-v3"\nfeatures = ["-bmi2"]')
    (work / "boards/narrow.toml").write_text(
        'format = 1\ninherits = "base.toml"\n[vectors]\nbytes = 16'
    )
    work.tensorc(DIGITS, "--target=boards/narrow.toml", "-o", "digits.graph")
    loops = work.tensorc("digits.graph", "--emit=opt-loops", "-o", "-").stdout.decode()
    assert 'cpu "x86-64-v3"\nfeatures "-bmi2"' in loops
    assert "f32<4>" in loops and "f32<8>" not in loops


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'cpu = "x86-64"\ntripel = "x"',
            "board.toml:2:1: error: unknown key 'tripel'\nnote: did you mean 'triple'?",
        ),
        (
            'triple = "aarch64-linux-gnu"\n cpu = "cortex-a67"',
            "board.toml:2:2: error: unknown CPU 'cortex-a67'",
        ),
        ('inherits = "graviton2"\nfeatures = "+dotprd"', "did you mean 'dotprod'?"),
        ('inherits = "raspberry-pi5"', "did you mean 'raspberry-pi-5'?"),
        ('inherits = "board.toml"', "in a circle"),
        ("[vectors]\nbytes = 24", "board.toml:2:1: error: 'vectors.bytes' must be a power of two"),
        ("[caches]\nl1 = '32K'", "'l1' must be an integer"),
        ("format = 2", "use a newer tensorc"),
        ("", "board.toml: error: this description is empty"),
        ("cpu = ", "board.toml:1:7: error: this is not TOML"),
    ],
)
def test_a_mistake_in_a_description(work, text, message):
    (work / "board.toml").write_text(text)
    assert message in work.tensorc(DIGITS, "--target=board.toml", "-o", "m.so", status=1).stderr
