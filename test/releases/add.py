"""Keeps samples of what a released tensorc writes, in test/releases/VERSION.

The files that a user would write are in that folder's `project`. If there is none yet, it starts as
a copy of the last release's. To cover what is new, add to it and run this again.
"""

import argparse
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from names import all_names, ask

HERE = Path(__file__).resolve().parent
PORTABLE = "--target=x86_64-linux-gnu"
INTERMEDIATES = {
    "opt-graph": "digits.opt.graph",
    "loops": "digits.loops",
    "opt-loops": "digits.opt.loops",
    "llvm": "digits.ll",
    "bc": "digits.bc",
}


def releases():
    folders = (path.parent for path in HERE.glob("*/project"))
    return sorted(folders, key=lambda folder: list(map(int, folder.name.split("."))))


def write_stored(tensorc, folder):
    """What users keep beside their sources, and the results that it must go on giving."""
    tensorc("digits.onnx", "-o", "stored/digits.graph")
    tensorc("custom.onnx", "--kernels=kernels.toml", "-o", "stored/custom.graph")
    tensorc("syntax.graph", "-o", "stored/syntax.graph")
    tensorc("product.graph", "--config=config.toml", "-o", "stored/configured.graph")
    tensorc("product.graph", "--target=gpu-board.toml", "-o", "stored/gpu.graph")
    on_board = ["product.graph", "--target=board.toml", "--dim=batch=64"]
    tensorc("tune", *on_board, "--threads=1", "--trials=8", "-o", "stored/records.jsonl")
    schedule = [*on_board, "--emit=opt-loops", "-o-"]
    if tensorc(*schedule) == tensorc(*schedule, "--tuning-records=stored/records.jsonl"):
        raise SystemExit("tuning found nothing, so its records would prove nothing: try again")
    x = np.linspace(-2, 2, 12, dtype="f4").reshape(3, 4)
    np.savez(folder / "stored/syntax.in.npz", x, np.array([3]), np.array(True))
    tensorc("run", "syntax.graph", "-i", "stored/syntax.in.npz", "-o", "stored/syntax.out.npz")
    tensorc("run", "digits.onnx", PORTABLE, "-i", "seven.npy", "-o", "stored/digits.out.npz")


def write_built(tensorc):
    """What a build leaves: artifacts, headers, weights and intermediates."""
    for name in ["libdigits.so", "libdigits.a", "digits.o"]:
        tensorc("digits.onnx", PORTABLE, "--weights=built/digits.weights", "-o", f"built/{name}")
    tensorc("custom.onnx", PORTABLE, "--kernels=kernels.toml", "-o", "built/libmodel.so")
    for stage, name in INTERMEDIATES.items():
        tensorc("digits.onnx", PORTABLE, f"--emit={stage}", "-o", f"built/{name}")


def pack(folder):
    """An archive that names no owner and no time."""
    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode="w") as archive:
        for path in sorted(folder.iterdir()):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
    return lzma.compress(contents.getvalue())


def write_samples(prefix, release, folder):
    compiler = prefix / "bin/tensorc"

    def tensorc(*arguments):
        return subprocess.check_output([compiler, *arguments], cwd=folder)

    shutil.copytree(release / "project", folder, dirs_exist_ok=True)
    stored, built = folder / "stored", folder / "built"
    stored.mkdir()
    built.mkdir()
    subprocess.check_call(["cc", "-c", "-fPIC", f"-I{prefix}/include", "kernels.c"], cwd=folder)
    write_stored(tensorc, folder)
    write_built(tensorc)
    shutil.copy(folder / "kernels.o", built)
    shutil.copy(prefix / "lib/python3/dist-packages/tensorc.py", built)
    (stored / "names.json").write_text(json.dumps(all_names(compiler), indent=1) + "\n")
    for path in [*stored.iterdir(), *built.iterdir()]:
        if any(bytes(place) + b"/" in path.read_bytes() for place in (prefix, folder, Path.home())):
            raise SystemExit(f"{path.name} holds a path of this machine")
    shutil.copytree(stored, release / "stored", dirs_exist_ok=True)
    (release / "built.tar.xz").write_bytes(pack(built))


def main():
    parser = argparse.ArgumentParser(prog="utils/add-release", description=__doc__)
    parser.add_argument("prefix", type=Path, help="where the release is installed")
    prefix = parser.parse_args().prefix.resolve()
    if not (prefix / "bin/tensorc").exists():
        parser.error(f"there is no {prefix}/bin/tensorc")
    release = HERE / ask(prefix / "bin/tensorc", "--version").split()[1]
    if subprocess.check_output(["git", "ls-files", release / "stored"], cwd=HERE):
        parser.error(f"the samples of {release.name} are committed, and must not change")
    if not (release / "project").exists():
        shutil.copytree(releases()[-1] / "project", release / "project")
    with tempfile.TemporaryDirectory() as scratch:
        write_samples(prefix, release, Path(scratch))
    print(f"Wrote test/releases/{release.name}.")


if __name__ == "__main__":
    main()
