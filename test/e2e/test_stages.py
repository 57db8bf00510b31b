"""Stopping at a stage, and resuming from it."""

import json
import subprocess

import networks
import pytest
from support import tensorc

STAGES = {"graph": "graph", "opt-graph": "graph", "loops": "loops", "opt-loops": "loops"}
LATER = {"llvm": "ll", "bc": "bc", "obj": "o"}
NETWORKS = {
    "residual": networks.residual_network,
    "dynamic residual": lambda: networks.residual_network(dynamic=True),
    "transformer": networks.transformer,
    "dynamic transformer": lambda: networks.transformer(dynamic=True),
}


def bits(library, feeds):
    return [result.tobytes() for result in tensorc.load(library).run(**feeds)]


@pytest.mark.parametrize("name", ["residual", "dynamic transformer"])
def test_resuming_gives_the_same_bits(work, name):
    net, outputs = NETWORKS[name]()
    model = work.save(net.model(*outputs))
    straight = bits(work.compile(model), net.feeds)
    for stage, extension in (STAGES | LATER).items():
        path = work / f"{stage}.{extension}"
        work.tensorc(model, "--emit", stage, "-o", path)
        assert bits(work.compile(path), net.feeds) == straight, stage


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", NETWORKS)
def test_printing_and_parsing_is_the_identity(work, name, stage):
    net, outputs = NETWORKS[name]()
    (work / "again").mkdir()
    work.tensorc(work.save(net.model(*outputs)), "--emit", stage, "-o", "ir")
    work.tensorc("opt", "ir", "-o", "again/ir")
    assert (work / "again/ir").read_text() == (work / "ir").read_text()
    assert (work / "again/ir.data").read_bytes() == (work / "ir.data").read_bytes()


def test_a_pipe_through_every_stage_remembers_the_flags(work):
    net, outputs = networks.transformer()
    model = net.model(*outputs)
    flags = ["--module-name", "piped", "--cpu", "x86-64-v2", "-Os"]
    straight = work.compile(model, *flags)
    contents = model.SerializeToString()
    for stage in [*STAGES, *LATER, "shared"]:
        contents = work.tensorc("-", "--emit", stage, "-o", "-", *flags, stdin=contents).stdout
        flags = []
    (work / "piped.so").write_bytes(contents)
    assert bits(work / "piped.so", net.feeds) == bits(straight, net.feeds)
    about = json.loads(work.tensorc("inspect", "piped.so", "--json").stdout)
    assert (about["module"], about["target"]["cpu"]) == ("piped", "x86-64-v2")


def test_the_assembly_is_complete(work):
    net, outputs = networks.transformer()
    model = work.save(net.model(*outputs))
    work.tensorc(model, "-o", "net.s")
    subprocess.run(["clang-22", "-shared", "net.s", "-o", "net.so"], cwd=work.folder, check=True)
    assert bits(work / "net.so", net.feeds) == bits(work.compile(model), net.feeds)


def test_the_same_input_gives_the_same_bytes(work):
    net, outputs = networks.residual_network()
    for folder in ("a", "b b"):
        (work / folder).mkdir()
        work.tensorc(work.save(net.model(*outputs)), "-o", f"{folder}/libnet.so")
    assert (work / "a/libnet.so").read_bytes() == (work / "b b/libnet.so").read_bytes()
