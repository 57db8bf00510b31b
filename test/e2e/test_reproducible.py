"""The same input gives the same bytes, wherever, whenever and beside whatever else."""

import os
import time

import networks
from build_support import call, save_with_external_data
from support import EXAMPLES, TENSORC

OUTPUTS = ["m.graph", "m.loops", "m.ll", "m.bc", "m.s", "m.o", "libm.a", "libm.so"]
# The linkers of other formats have time stamps and identifiers of their own.
FOREIGN = {
    "w.dll": "x86_64-pc-windows-msvc",
    "libd.dylib": "apple-silicon",
    "s.wasm": "wasm",
    "liba.so": "android",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def flags(name):
    return ["--target", FOREIGN[name]] if name in FOREIGN else []


def test_the_folder_the_time_and_the_cpu_count_do_not_matter(work):
    one, other = work / "one", work / "another folder/deeper"
    for folder in (one, other):
        (folder / "out").mkdir(parents=True)
        net, outputs = networks.residual_network()
        save_with_external_data(net.model(*outputs), folder / "net.onnx", "net.bin")
    os.utime(other / "net.onnx", (0, 0))
    for name in [*OUTPUTS, *FOREIGN]:
        call(one, TENSORC, "net.onnx", *flags(name), "-o", f"out/{name}")
    time.sleep(1)
    alone = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), TENSORC, other / "net.onnx"]
    for name in [*OUTPUTS, *FOREIGN]:
        call(
            "/",
            *alone,
            *flags(name),
            "-o",
            other / "out" / name,
            TMPDIR=str(other),
            TZ="Asia/Tokyo",
        )
    assert set(OUTPUTS) < set(contents(one / "out"))
    assert contents(one / "out") == contents(other / "out")


def test_parallel_jobs_share_a_folder_and_a_header(work):
    """Six jobs write m.h at once, while others read it."""
    names = [f"libm.so.{i}" for i in range(4)] + ["libm.a", "m.o"]
    results = []
    for jobs in (1, 12):
        folder, scratch = work / f"j{jobs}", work / f"tmp{jobs}"
        folder.mkdir()
        scratch.mkdir()
        (folder / "Makefile").write_text(
            f"all: {' '.join(names)}\n{' '.join(names)}:\n"
            f"\t{TENSORC} {EXAMPLES}/digits/digits.onnx -o $@ -MF $@.d\n"
            "\tfor i in 1 2 3 4 5 6 7 8; do grep -q m_invoke m.h || exit 1; done\n"
        )
        call(folder, "make", f"-j{jobs}", TMPDIR=str(scratch))
        assert not contents(scratch)
        results.append(contents(folder))
    assert results[0] == results[1]
    assert len(results[0]) == 2 * len(names) + 2
