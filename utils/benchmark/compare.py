"""Check tensorc's results, and time it beside ONNX Runtime and OpenVINO.

The three take turns in one process, so that a noisy machine slows them alike. A ratio
is the faster peer's median time over tensorc's: above 1, tensorc is ahead.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import engines
import numpy as np
import zoo

TOLERANCE = 1e-4
CALLS_PER_TURN = 5
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.1
PEERS = ["ONNX Runtime", "OpenVINO"]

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


def relative_error(engine: engines.Engine, reference: engines.Engine) -> float:
    """The largest relative L2 error among the outputs."""
    errors: list[float] = []
    for got, wanted in zip(engine(), reference(), strict=True):
        difference = got - wanted if got.shape == wanted.shape else np.inf
        errors.append(float(np.linalg.norm(difference) / np.linalg.norm(wanted)))
    return float(np.max(errors))


def race(competitors: dict[Entry, engines.Engine], rounds: int) -> dict[Entry, float]:
    """Median milliseconds. Each turn starts with an untimed call, which refills the caches."""
    times: dict[Entry, list[float]] = {key: [] for key in competitors}
    for _ in range(rounds):
        for key, call in competitors.items():
            time.sleep(PAUSE_SECONDS)
            call()
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                call()
                times[key].append((time.perf_counter() - start) * 1e3)
    return {key: statistics.median(samples) for key, samples in times.items()}


def measure(name: str, options: argparse.Namespace, scratch: Path) -> list[Row]:
    model = zoo.obtain(name, options.cache)
    feeds = zoo.MODELS[name].feeds(np.random.default_rng(0))
    library = scratch / f"lib{name}.so"
    flags = shlex.split(options.flags)
    seconds = engines.compile_model(options.tensorc, flags, model, feeds, library)
    competitors: dict[Entry, engines.Engine] = {}
    for threads in options.threads:
        competitors["tensorc", threads] = engines.load_tensorc(library, feeds, threads)
        competitors["ONNX Runtime", threads] = engines.load_onnxruntime(model, feeds, threads)
        competitors["OpenVINO", threads] = engines.load_openvino(model, feeds, threads)
    errors = {}
    for (engine, threads), call in competitors.items():
        error = errors[engine, threads] = relative_error(call, competitors["ONNX Runtime", threads])
        if not error <= TOLERANCE:
            sys.exit(f"{name}: {engine} is {error:.1e} from ONNX Runtime at {threads} threads")
    medians = race(competitors, options.rounds)
    return [
        Row(name, n, seconds, errors["tensorc", n], {e: medians[e, n] for e in ["tensorc", *PEERS]})
        for n in options.threads
    ]


def print_tables(rows: list[Row], counts: list[int]) -> None:
    print("| Model | Threads | tensorc | ONNX Runtime | OpenVINO | Ratio | Error | Compile |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in rows:
        times = " | ".join(f"{ms:.2f} ms" for ms in row.milliseconds.values())
        print(
            f"| {row.model} | {row.threads} | {times} | {row.ratio:.2f} "
            f"| {row.error:.0e} | {row.compile_seconds:.1f} s |"
        )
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
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--tensorc", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.models) - set(zoo.MODELS):
        parser.error(f"unknown model {min(unknown)}; the models are {', '.join(zoo.MODELS)}")

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or zoo.MODELS:
            print(f"Measuring {name}", file=sys.stderr)
            rows += measure(name, options, Path(scratch))
    rows.sort(key=lambda row: options.threads.index(row.threads))
    if options.json:
        print(json.dumps([{**asdict(row), "ratio": row.ratio} for row in rows], indent=2))
    else:
        print_tables(rows, options.threads)


if __name__ == "__main__":
    main()
