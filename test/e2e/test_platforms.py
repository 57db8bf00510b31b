"""Apple's, Microsoft's and Google's systems, which no test can boot, and vendors' triples."""

import json
import re

import corpus
import pytest
from machines import output_of
from support import DIGITS, EXAMPLES

# The library's name, and what llvm-readobj and llvm-objdump must say of it.
PLATFORMS = {
    "x86_64-apple-macos": ("libm.dylib", "X86_64.*DYLIB.*NOUNDEFS", "platform macos", "minos 11.0"),
    "arm64-apple-ios": ("libm.dylib", "ARM64.*DYLIB.*NOUNDEFS", "platform ios\n", "minos 14.0"),
    "arm64-apple-ios-simulator": ("libm.dylib", "platform iossimulator", "LC_CODE_SIGNATURE"),
    "aarch64-windows-msvc": (
        "m.dll",
        "coff-arm64",
        "DLL Name: kernel32.dll",
        r"\d+ +0x\w+ +m_invoke",
    ),
    "x86_64-linux-android": ("libm.so", "elf64-x86-64", "NEEDED +libc.so\n", r"align 2\*\*14"),
    "armv7a-linux-androideabi": ("libm.so", "elf32-littlearm", "NEEDED +libc.so\n"),
}


@pytest.mark.parametrize("triple", PLATFORMS)
def test_each_kind_of_file_links(work, triple):
    library, *patterns = PLATFORMS[triple]
    # These call the most functions of the C library, and of a compiler's own.
    for name in "functions", "conversions":
        net, outputs = corpus.MODELS[name]()
        work.tensorc(work.save(net.model(*outputs)), "--target", triple, "-o", library)
    headers = output_of("llvm-objdump-22", "--private-headers", work / library)
    assert [pattern for pattern in patterns if not re.search(pattern, headers)] == []
    assert "GLIBC" not in headers
    cpus = [] if triple.startswith("armv7") else ["--cpu=all"]
    for output in "libstatic.a", "program":
        work.tensorc(DIGITS, "--target", triple, "-Os", "-g", "--dim=batch=1", *cpus, "-o", output)
        about = json.loads(work.tensorc("inspect", output, "--json").stdout)
        assert about["target"]["triple"].split("-")[0] == triple.split("-")[0]


@pytest.mark.parametrize(
    "android, linux, launcher",
    [
        ("x86_64-linux-android", "x86_64-linux-gnu", ""),
        ("aarch64-linux-android", "aarch64-linux-gnu", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
        ("armv7a-linux-androideabi", "arm-linux-gnueabi", "qemu-arm -L /usr/arm-linux-gnueabi"),
    ],
)
def test_androids_code_runs_under_glibc(work, android, linux, launcher):
    """The two pass arguments alike, and differ in the name of one function."""
    work.tensorc(DIGITS, "--target", android, "-o", "digits.o")
    (work / "errno.c").write_text("#include <errno.h>\nint *__errno(void) { return &errno; }")
    sources = EXAMPLES / "digits/classify.c", "errno.c", "digits.o", "-lm"
    output_of("clang-22", "--target=" + linux, "-fuse-ld=lld", "-I.", *sources, cwd=work.folder)
    assert "This is a 3" in output_of(*launcher.split(), work / "a.out")


@pytest.mark.parametrize(
    "written, meant",
    [
        ("aarch64-poky-linux", "aarch64-unknown-linux-gnu"),
        ("aarch64-fsl-linux", "aarch64-unknown-linux-gnu"),
        ("aarch64-openwrt-linux-musl", "aarch64-unknown-linux-musl"),
        ("aarch64-openwrt-linux", "aarch64-unknown-linux-musl"),
        ("aarch64-buildroot-linux-gnu", "aarch64-unknown-linux-gnu"),
        ("aarch64-apple-ios-sim", "arm64-apple-ios14.0.0-simulator"),
        ("armv7a-linux-androideabi24", "armv7a-unknown-linux-android"),
        ("x86_64-apple-darwin", "x86_64-apple-macosx11.0.0"),
    ],
)
def test_spellings(work, written, meant):
    work.tensorc(work.save("input %x: f32[2] output %x"), "--target", written, "-o", "libm.a")
    assert (
        json.loads(work.tensorc("inspect", "libm.a", "--json").stdout)["target"]["triple"] == meant
    )


@pytest.mark.parametrize(
    "triple, status, message",
    [
        ("arm-poky-linux-gnueabi", 1, "give 'arm-poky-linux-gnueabihf'"),
        ("arm-openwrt-linux-muslgnueabi", 1, "give 'arm-openwrt-linux-musleabihf'"),
        ("arm64e-apple-ios", 1, "cannot generate code"),
        ("arm64ec-windows-msvc", 1, "cannot generate code"),
        ("armv5te-linux-androideabi", 1, "cannot generate code"),
        ("x86_64-apple-macos10.15", 0, "the code needs 11 or later"),
    ],
)
def test_a_triple_is_not_silently_taken_for_another(work, triple, status, message):
    assert (
        message in work.tensorc(DIGITS, "--target", triple, "-o", "m.graph", status=status).stderr
    )
