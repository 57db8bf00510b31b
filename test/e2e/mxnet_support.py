"""Makes MXNet checkpoints, with MXNet or without it, and compares tensorc's results with its."""

import json
import struct
import subprocess
from pathlib import Path

import numpy as np
from support import CACHE, assert_close

PYTHON = CACHE / "mxnet-venv/bin/python"
SYMBOL, PARAMS = "m-symbol.json", "m-0000.params"


class Mxnet:
    """The `mxnet` package, in a process of its own."""

    def __init__(self):
        # MXNet's own kernels are the reference, not oneDNN's.
        settings = {"MXNET_MKLDNN_ENABLED": "0", "MXNET_SUBGRAPH_BACKEND": "NONE"}
        settings |= {"MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0", "MXNET_SUBGRAPH_VERBOSE": "0"}
        self.process = subprocess.Popen(
            [PYTHON, "-B", Path(__file__).with_name("mxnet_server.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**settings, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "MXNet stopped"}')
        assert "error" not in answer, answer["error"]
        return answer["result"]

    def build(self, work, expressions, shapes, dtype="f4"):
        """Each line of `expressions` is Python that makes outputs from the inputs in `shapes`."""
        lines = [line.strip() for line in expressions.strip().splitlines()]
        self.ask("build", str(work / "m"), lines, shapes, dtype)

    def run(self, work, feeds):
        np.savez(work / "m-inputs.npz", **feeds)
        names = self.ask("run", str(work / "m"))
        with np.load(work / "m-outputs.npz") as outputs:
            return names, [outputs[f"arr_{i}"] for i in range(len(names))]

    def compare(self, work, model, feeds):
        names, expected = self.run(work, feeds)
        np.testing.assert_equal([port["name"] for port in model.outputs], names)
        for name, got, wanted in zip(names, model.run(**feeds), expected, strict=True):
            try:
                assert_close([got], [wanted])
            except AssertionError as error:
                error.add_note(f"in the output {name}")
                raise

    def check(self, work, expressions, dtype="f4", **shapes):
        self.build(work, expressions, shapes, dtype)
        self.compare(work, load(work, **shapes), normal(dtype, **shapes))


def normal(dtype="f4", **shapes):
    random = np.random.default_rng(1)
    return {name: random.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}


def load(work, *flags, **shapes):
    written = " ".join(f"{name}:[{','.join(map(str, shape))}]" for name, shape in shapes.items())
    return work.load(work / SYMBOL, "--input-shapes", written, *flags)


def encode_params(arrays, version=2):
    """Version 0 is the record from before the magic numbers. None is an array with no value."""
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    for array in arrays.values():
        shape = () if array is None else array.shape
        if version > 0:
            parts.append(struct.pack("<I", 0xF993FAC7 + version))
        if version > 1:
            parts.append(struct.pack("<i", -1 if array is None else 0))
        rank = -1 if array is None and version == 3 else len(shape)
        parts.append(struct.pack(f"<i{len(shape)}{'q' if version else 'I'}", rank, *shape))
        if array is not None:
            flag = ["float32", "float64", "float16", "uint8"].index(array.dtype.name)
            parts += [struct.pack("<3i", 1, 0, flag), array.tobytes()]
    parts.append(struct.pack("<Q", len(arrays)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in arrays]
    return b"".join(parts)


def encode_symbol(*nodes, key="attrs", heads=None):
    """A node is (operator, name, its inputs' names, attributes). New names become variables."""
    written, positions = [], {}

    def add(operator, name, inputs, attributes):
        entries = [[positions[source], 0, 0][: 2 if key == "param" else 3] for source in inputs]
        positions[name] = len(written)
        written.append({"op": operator, "name": name, "inputs": entries, key: attributes})

    for operator, name, inputs, attributes in nodes:
        for source in inputs.split():
            if source not in positions:
                add("null", source, [], {})
        add(operator, name, inputs.split(), attributes)
    variables = [i for i, node in enumerate(written) if node["op"] == "null"]
    heads = heads or [[len(written) - 1, 0]]
    return json.dumps({"nodes": written, "arg_nodes": variables, "heads": heads})
