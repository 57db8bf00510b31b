"""Runs libFuzzer on each reader, under ASan and UBSan, one core for each.

The inputs that it finds interesting stay in FOLDER/NAME for the next run, and those that fail go
to FOLDER/NAME-*.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tflite_models
from mxnet_support import encode_params, encode_symbol, normal
from support import ROOT, TENSORC
from test_onnx_suites import CASES, PASSING

FUZZER = ROOT / "build/sanitized/bin/fuzz-readers"
LARGEST_INPUT = 8192


def onnx_models():
    """One test of each kind that ONNX has."""
    kinds = {tuple(name.split("_")[:3]): name for name in PASSING if "expanded" not in name}
    paths = [CASES[name] / "model.onnx" for name in kinds.values()]
    return [path for path in paths if path.stat().st_size <= LARGEST_INPUT]


def texts(extension, *stages):
    """The lit tests, and ONNX's models at each of these stages in turn."""
    for path in (ROOT / "test").rglob(f"*.{extension}"):
        yield re.sub(rb"(?m)^\s*//.*\n", b"", path.read_bytes())
    for number, path in enumerate(onnx_models()):
        command = [TENSORC, path, "-o-", *stages[number % len(stages)].split()]
        yield subprocess.run(command, capture_output=True, check=True).stdout


def checkpoints():
    window = {"kernel": "(3, 3)", "stride": "(1, 2)", "pad": "(1, 1)"}
    filters = window | {"num_filter": "2", "dilate": "(1, 1)", "num_group": "1"}
    layers = [
        ("Convolution", "x w b", filters),
        ("Deconvolution", "x w b", filters | {"adj": "(0, 1)", "no_bias": "False"}),
        ("Pooling", "x", window | {"pool_type": "avg", "pooling_convention": "full"}),
        ("BatchNorm", "x b b b b", {"eps": "1e-3", "axis": "1", "fix_gamma": "True"}),
        ("FullyConnected", "x m b", {"num_hidden": "2", "flatten": "False"}),
        ("LeakyReLU", "x b", {"act_type": "prelu"}),
        ("Activation", "x", {"act_type": "softrelu"}),
        ("Reshape", "x", {"shape": "(0, -4, 1, -1, -3)", "reverse": "False"}),
        ("transpose", "x", {"axes": "(0, 2, 3, 1)"}),
        ("Concat", "x x", {"dim": "1", "num_args": "2"}),
        ("slice_axis", "x", {"axis": "2", "begin": "1", "end": "None"}),
        ("slice", "x", {"begin": "(0, 1)", "end": "(None, 2)", "step": "(1, 1)"}),
        ("SliceChannel", "x", {"num_outputs": "2", "squeeze_axis": "True"}),
        ("Pad", "x", {"mode": "edge", "pad_width": "(0, 0, 0, 0, 1, 1, 2, 2)"}),
        ("UpSampling", "x", {"scale": "2", "sample_type": "nearest", "num_args": "1"}),
        ("Crop", "x", {"h_w": "(2, 3)", "offset": "(1, 1)", "num_args": "1"}),
        ("L2Normalization", "x", {"mode": "channel"}),
        ("LRN", "x", {"nsize": "3"}),
        ("softmax", "x", {"axis": "-1"}),
        ("mean", "x", {"axis": "(2, 3)", "keepdims": "1"}),
        ("broadcast_mul", "x x", {}),
        ("_plus_scalar", "x", {"scalar": "0.5"}),
    ]
    weights = normal(w=(2, 2, 3, 3), b=2, m=(2, 5))
    for number, (operator, inputs, attributes) in enumerate(layers):
        symbol = encode_symbol((operator, "y", inputs, attributes))
        yield f"x:[{'1N'[number % 2]},2,4,5]\0{symbol}\0".encode() + encode_params(
            weights, number % 4
        )


def tflite_files():
    """Each operator on its own, and the models whose operators belong together."""
    whole = [tflite_models.streaming("i1"), tflite_models.control_flow()]
    yield from (g.encode() for g in whole)
    families = tflite_models.layers, tflite_models.arithmetic, tflite_models.movement
    graphs = [family(dtype) for family in families for dtype in ["i1", "i2", "f4"]]
    graphs += [tflite_models.recurrent("i1"), tflite_models.recurrent_variants()]
    graphs += [tflite_models.rarely_used(), tflite_models.detection()]
    graphs += [tflite_models.bidirectional()]
    for g in [*graphs, tflite_models.beyond_micro(), tflite_models.conversions()]:
        for number, alone in enumerate(g.each_operator()):
            yield alone.encode() + bytes(number % 2)


def saved(save):
    for dtype in ["?", "u1", ">i2", "f2", ">f4", "f8"]:
        array = np.arange(12).reshape(2, 3, 2).astype(dtype)
        for form in [array, np.asfortranarray(array), array[0, 0, 0]]:
            save(file := io.BytesIO(), form)
            yield file.getvalue()


def records():
    record = {"format": 1, "target": "a target", "kernel": "00ff", "name": "n", "ratio": 0.9}
    for result in ["best", "chosen", "hung"]:
        line = json.dumps(record | {"choices": {"rows": 4}, "result": result})
        yield f"{line}\n{line}\n{line[:30]}".encode()


SEEDS = {
    "onnx": lambda: map(Path.read_bytes, onnx_models()),
    "mxnet": checkpoints,
    "tflite": tflite_files,
    "graph": lambda: texts("graph", "--emit=graph", "--emit=graph", "--emit=opt-graph"),
    "loops": lambda: texts(
        "loops", "--emit=loops", "--emit=opt-loops", "--emit=opt-loops --device=opencl"
    ),
    "npy": lambda: saved(np.save),
    "npz": lambda: [*saved(np.savez), *saved(lambda f, a: np.savez_compressed(f, a, b=a))],
    "records": records,
}


def fuzz(options, name):
    corpus = options.keep / name
    if not corpus.exists():
        seeds = list(SEEDS[name]())
        corpus.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            if len(seed) <= LARGEST_INPUT:
                (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", f"-max_len={LARGEST_INPUT}", "-timeout=30"]
    command = [FUZZER, f"--reader={name}", corpus, f"-artifact_prefix={corpus}-", *limits]
    log = corpus.with_suffix(".log")
    with log.open("w") as file:
        status = subprocess.run([*command, "-close_fd_mask=2"], stderr=file).returncode
    summary = f"FAILED, see {log}" if status else log.read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {summary}", flush=True)
    return status


def main():
    parser = argparse.ArgumentParser(prog="utils/fuzz-readers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    parser.add_argument("--keep", type=Path, default=ROOT / "build/fuzz", metavar="FOLDER")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SEEDS):
        parser.error(f"there is no reader named {unknown.pop()}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(any(list(pool.map(lambda name: fuzz(options, name), options.names or SEEDS))))


if __name__ == "__main__":
    main()
