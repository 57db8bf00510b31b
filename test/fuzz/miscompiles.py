"""Compiles random graphs at -O2 and at -O0, and compares both with ONNX Runtime.

A graph that fails is shrunk, and saved as SEED.graph with its inputs and expected outputs.
"""

import argparse
import collections
import functools
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import recipes
from gpu_support import POCL
from graphs import agree
from support import TENSORC
from test_targets import QEMU, whole

BACK_ENDS = {
    "host": [],
    "aarch64": ["--target=aarch64-linux-gnu", "--launcher", whole(QEMU["aarch64"])],
    "opencl": ["--device=opencl"],
}
# What each schedule leaves in the text of its loops.
SCHEDULES = {
    "bands": r"for band",
    "lanewise": r"for v\w* <",
    "packed panels": r"%panels",
    "pairs": r"pairdot",
    "rows": r"horizontal\.",
    "slabs": r"for slab",
    "windows": r"for x\w* <",
    "Winograd": r"2\.640625|\* 0\.625",
    "GPU tiles and rows": r"barrier",
}


def find_fault(folder, model, feeds, wanted, flags):
    """What went wrong, or None; and the scheduled loops."""
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    np.savez(folder / "in.npz", **feeds)
    command = [TENSORC, "run", "m.onnx", "-i", "in.npz", "-o", "out.npz", "--threads=2"]
    done = subprocess.run(
        [*command, "--print-ir-after=schedule", *flags],
        cwd=folder,
        env=POCL | {"POCL_CACHE_DIR": str(folder)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return f"status {done.returncode}: {done.stderr[-400:]}", ""
    with np.load(folder / "out.npz") as outputs:
        for number, (got, tensor) in enumerate(zip(outputs.values(), wanted, strict=True)):
            if not agree(got, tensor.value):
                return f"output {number} differs", ""
    return None, done.stderr


def shrink(g, fails):
    """The earliest tensor that is wrong alone, with as many others as can be made inputs."""
    made = [x for node in g.nodes for x in node.results]
    outputs = next(([x] for x in made if fails([x], ())), g.leaves())
    cut = set()
    for x in reversed(made):
        if not any(x is output for output in outputs) and fails(outputs, cut | {x.name}):
            cut.add(x.name)
    return outputs, cut


def check(options, seed):
    g = recipes.generate(seed)
    reached = collections.Counter({node.operator for node in g.nodes})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for level in ["-O2", "-O0"]:
            flags = [level, *BACK_ENDS[options.on], *["--math=strict"] * g.strict]

            def attempt(outputs, cut, flags=flags):
                return find_fault(folder, *g.export(outputs, cut), outputs, flags)

            fault, loops = attempt(g.leaves(), ())
            if fault:
                outputs, cut = shrink(g, lambda *part: attempt(*part)[0])
                attempt(outputs, cut)
                stem = options.keep.resolve() / str(seed)
                stem.parent.mkdir(parents=True, exist_ok=True)
                subprocess.run([TENSORC, folder / "m.onnx", "-o", f"{stem}.graph"])
                Path(f"{stem}.in.npz").write_bytes((folder / "in.npz").read_bytes())
                np.savez(f"{stem}.expected.npz", *(x.value for x in outputs))
                return reached, f"{stem}.graph {' '.join(flags)}: {fault}"
            if level == "-O2":
                reached.update(name for name, sign in SCHEDULES.items() if re.search(sign, loops))
    return reached, None


def main():
    parser = argparse.ArgumentParser(prog="utils/fuzz-graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--on", choices=BACK_ENDS, default="host")
    parser.add_argument("--keep", type=Path, default=Path("build/miscompiles"), metavar="FOLDER")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    totals, faults = collections.Counter(), 0
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        for reached, fault in pool.imap_unordered(functools.partial(check, options), seeds):
            totals += reached
            if fault:
                faults += 1
                print(fault, flush=True)
    for title, names in [
        ("Operators", sorted(set(totals) - set(SCHEDULES))),
        ("Schedules", SCHEDULES),
    ]:
        print(f"{title}: {', '.join(f'{name} {totals[name]}' for name in names)}")
    print(f"{faults} of {options.count} graphs failed.")
    sys.exit(faults != 0)


if __name__ == "__main__":
    main()
