"""Check tensorc's results, and time it beside ONNX Runtime and OpenVINO.

The three take turns in one process, so that a noisy machine slows them alike. A ratio
is the faster peer's median time over tensorc's: above 1, tensorc is ahead.
MiniLM is also compiled with dynamic shapes, and that build takes turns with them.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import accuracy
import compiler
import engines
import gpu
import numpy as np
import timing
import zoo

PEERS = ["ONNX Runtime", "OpenVINO"]
DYNAMIC = "tensorc, dynamic"

Entry = tuple[str, int]  # An engine and its threads.


@dataclass
class Row:
    model: str
    threads: int
    compile_seconds: float
    error: float
    milliseconds: dict[str, float]

    @property
    def ratio(self) -> float:
        return min(self.milliseconds[peer] for peer in PEERS) / self.milliseconds["tensorc"]

    @property
    def dynamic_ratio(self) -> float | None:
        if DYNAMIC not in self.milliseconds:
            return None
        return self.milliseconds[DYNAMIC] / self.milliseconds["tensorc"]


def measure(name: str, options: argparse.Namespace, scratch: Path) -> list[Row]:
    recipe = zoo.MODELS[name]
    model = zoo.obtain_model(name, options.cache)
    feeds = recipe.feeds(np.random.default_rng(0))
    library, dynamic_library = scratch / f"lib{name}.so", scratch / f"lib{name}_dynamic.so"
    flags = shlex.split(options.flags)
    fixed = compiler.fixed_shapes(feeds)
    seconds = compiler.compile_model(options.tensorc, [*fixed, *flags], model, library)
    if recipe.dynamic:
        compiler.compile_model(options.tensorc, flags, model, dynamic_library)
    competitors: dict[Entry, engines.Engine] = {}
    for threads in options.threads:
        competitors["tensorc", threads] = engines.load_tensorc(library, feeds, threads)
        if recipe.dynamic:
            competitors[DYNAMIC, threads] = engines.load_tensorc(dynamic_library, feeds, threads)
        competitors["ONNX Runtime", threads] = engines.load_onnxruntime(model, feeds, threads)
        competitors["OpenVINO", threads] = engines.load_openvino(model, feeds, threads)
    errors = {}
    for (engine, threads), call in competitors.items():
        wanted = competitors["ONNX Runtime", threads]()
        error = errors[engine, threads] = accuracy.worst_distance(call(), wanted)
        if error > accuracy.TOLERANCE:
            sys.exit(f"{name}: {engine} is {error:.1e} from ONNX Runtime at {threads} threads")
    medians = timing.race(competitors, options.rounds)
    return [
        Row(name, n, seconds, errors["tensorc", n], {e: medians[e, n] for e, _ in medians})
        for n in options.threads
    ]


def print_dynamic_table(rows: list[Row]) -> None:
    if rows:
        print("\n| Model | Threads | Fixed shapes | Dynamic shapes | Dynamic over fixed |")
        print("|---|--:|--:|--:|--:|")
    for row in rows:
        times = " | ".join(f"{row.milliseconds[e]:.2f} ms" for e in ["tensorc", DYNAMIC])
        print(f"| {row.model} | {row.threads} | {times} | {row.dynamic_ratio:.2f} |")


def print_tables(rows: list[Row], counts: list[int]) -> None:
    print("| Model | Threads | tensorc | ONNX Runtime | OpenVINO | Ratio | Error | Compile |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in rows:
        times = " | ".join(f"{row.milliseconds[e]:.2f} ms" for e in ["tensorc", *PEERS])
        print(
            f"| {row.model} | {row.threads} | {times} | {row.ratio:.2f} "
            f"| {row.error:.0e} | {row.compile_seconds:.1f} s |"
        )
    print_dynamic_table([row for row in rows if row.dynamic_ratio])
    for count in counts:
        chosen = [row for row in rows if row.threads == count]
        mean = statistics.geometric_mean(row.ratio for row in chosen)
        print(f"\n{count} thread(s): the ratios' geometric mean is {mean:.2f}.")
        if count == counts[0]:
            continue
        pairs = list(zip((row for row in rows if row.threads == counts[0]), chosen, strict=True))
        for engine in ["tensorc", *PEERS]:
            gain = statistics.geometric_mean(
                few.milliseconds[engine] / many.milliseconds[engine] for few, many in pairs
            )
            print(f"{engine} is {gain:.2f} times as fast as on {counts[0]}.")
    print(f"\n{engines.VERSIONS}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(zoo.MODELS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=12, help="turns that each engine takes")
    parser.add_argument("--flags", default="", help="more flags for tensorc compile")
    parser.add_argument("--gpu", action="store_true", help="time OpenCL kernels instead")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--tensorc", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.models) - set(zoo.MODELS):
        parser.error(f"unknown model {min(unknown)}; the models are {', '.join(zoo.MODELS)}")

    if options.gpu:
        gpu.print_table(options.tensorc, options.rounds)
        return
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or zoo.MODELS:
            print(f"Measuring {name}", file=sys.stderr)
            try:
                rows += measure(name, options, Path(scratch))
            except compiler.Refused as refusal:
                sys.exit(str(refusal))
    rows.sort(key=lambda row: options.threads.index(row.threads))
    if options.json:
        records = [{**asdict(r), "ratio": r.ratio, "dynamic_ratio": r.dynamic_ratio} for r in rows]
        print(json.dumps(records, indent=2))
    else:
        print_tables(rows, options.threads)


if __name__ == "__main__":
    main()
