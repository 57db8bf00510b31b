"""Runs in MXNet's own Python, and answers a request on each line: MXNet is slow to import."""

import json
import os
import sys
import traceback

import mxnet as mx
import mxnet_networks
import numpy as np

SCOPE = {**vars(mx.sym._internal), **vars(mx.sym), **vars(mxnet_networks)}


def seeded(random, name, shape):
    """Values that carry the input through a deep network, and make every weight matter."""
    if name.endswith("_var"):
        return random.uniform(0.5, 3, shape)
    if name.endswith("gamma"):
        return random.uniform(*((-0.1, 0.5) if "leakyrelu" in name else (0.5, 1.5)), shape)
    scale = 1.5 / np.prod(shape[1:]) ** 0.5 if name.endswith("weight") else 0.1
    return random.standard_normal(shape, "f4") * scale


def build(prefix, expressions, shapes, dtype):
    """Saves a checkpoint whose outputs are these expressions of the inputs."""
    inputs = {name: mx.sym.var(name) for name in shapes}
    with mx.name.NameManager():
        net = mx.sym.Group([eval(text, SCOPE | inputs) for text in expressions])
    random = np.random.default_rng(0)
    arguments, _, states = net.infer_shape(**{name: tuple(shapes[name]) for name in shapes})
    groups = [
        {
            name: mx.nd.array(seeded(random, name, shape), dtype=dtype)
            for name, shape in zip(names, found, strict=True)
            if name not in shapes and not name.endswith("label")
        }
        for names, found in [
            (net.list_arguments(), arguments),
            (net.list_auxiliary_states(), states),
        ]
    ]
    mx.model.save_checkpoint(prefix, 0, net, *groups)


def run(prefix):
    """Reads the checkpoint as it now is, and returns the outputs' names."""
    net = mx.sym.load(f"{prefix}-symbol.json")
    saved = mx.nd.load(f"{prefix}-0000.params") or {}
    feeds = dict(np.load(f"{prefix}-inputs.npz"))
    arrays = {name.split(":")[-1]: array for name, array in saved.items()} | feeds
    executor = net.simple_bind(
        mx.cpu(),
        grad_req="null",
        type_dict={name: array.dtype for name, array in feeds.items()},
        **{name: array.shape for name, array in feeds.items()},
    )
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        if not name.endswith("label"):
            array[:] = arrays[name]
    np.savez(f"{prefix}-outputs.npz", *(y.asnumpy() for y in executor.forward(is_train=False)))
    return net.list_outputs()


# MXNet prints remarks of its own on standard output.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    job, *arguments = json.loads(line)
    try:
        answer = {"result": {"build": build, "run": run}[job](*arguments)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)
