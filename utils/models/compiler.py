"""Runs tensorc's compiler."""

import subprocess
import sys
import time
from pathlib import Path

from models.ports import Feeds

PRECISIONS = ["f32", "bf16x3", "bf16", "f16", "tf32", "fast"]
# The precisions that are held to f32's tolerance.
ACCURATE = ["f32", "bf16x3"]


class Refused(Exception):
    """A compiler failed. The argument is its message."""


def size_over_model(library: Path, model: Path) -> float:
    """The model's weights may lie in a file beside it, whose name starts with its own."""
    parts = model.parent.glob(f"{model.name}*")
    return library.stat().st_size / sum(part.stat().st_size for part in parts)


def fixed_shapes(feeds: Feeds) -> list[str]:
    """The flags that fix a model's shapes to those of `feeds`."""
    shapes = " ".join(f"{name}:{list(array.shape)}" for name, array in feeds.items())
    return ["--input-shapes", shapes]


def precision_flags(precision: str) -> list[str]:
    """There are none for the default, so that a release without the flag can be measured."""
    return [] if precision == "f32" else ["--precision", precision]


def compile_model(binary: Path, flags: list[str], model: Path, out: Path) -> float:
    """Returns the seconds that it took."""
    return invoke(binary, model, "-o", out, *flags)


def invoke(*command: str | Path) -> float:
    """Returns the seconds that it took. PATH is empty, as tensorc starts no other program."""
    start = time.perf_counter()
    result = subprocess.run(command, env={"PATH": ""}, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    if result.returncode < 0:
        raise Refused(f"{result.stderr}tensorc died of signal {-result.returncode}")
    if result.returncode:
        raise Refused(result.stderr.rstrip())
    print(result.stderr, end="", file=sys.stderr)
    return seconds
