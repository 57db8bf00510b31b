"""What `--cpu all` costs beside a build for this machine's CPU."""

from functools import partial
from pathlib import Path

import numpy as np
import tensorc
from models import compiler, zoo

from benchmarks.timing import milliseconds, paired_ratio

NAMES = ["minilm", "minilm-quantised", "resnet50"]
PAIRS = 100


def create(library: Path) -> None:
    tensorc.load(library, threads=1).close()


def print_table(binary: Path, cache: Path, rounds: int, scratch: Path) -> None:
    print("| Model | Size over the model's | Call over native's | `create` | Compile |")
    print("|---|--:|--:|--:|--:|")
    for name in NAMES:
        model = zoo.obtain_model(name, cache)
        feeds = zoo.MODELS[name].feeds(np.random.default_rng(0))
        libraries = {cpu: scratch / f"lib{cpu}.so" for cpu in ["native", "all"]}
        seconds = {
            cpu: compiler.compile_model(
                binary, [*compiler.fixed_shapes(feeds), "--cpu", cpu], model, path
            )
            for cpu, path in libraries.items()
        }
        start = min(milliseconds(partial(create, libraries["all"])) for _ in range(rounds))
        calls = {
            cpu: partial(tensorc.load(path, threads=1).run, **feeds)
            for cpu, path in libraries.items()
        }
        ratio = paired_ratio(calls["all"], calls["native"], PAIRS)
        size = compiler.size_over_model(libraries["all"], model)
        print(f"| {name} | {size:.3f} | {ratio:.3f} | {start:.0f} ms | {seconds['all']:.1f} s |")
