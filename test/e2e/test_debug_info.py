"""-g leads from an address to the model's node."""

import re

import pytest
from machines import output_of
from support import DIGITS, Net, assert_close, reference


def twins():
    """Two nodes with equal kernels."""
    net = Net()
    outputs = [net.MatMul(net.input(64, 96), net.normal(96, 80)) for _ in range(2)]
    net.nodes[0].name, net.nodes[1].name = "/encoder/query", 'key "\n'
    return net, net.model(*outputs)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_each_kernels_addresses_name_its_node(work, target):
    library = work.compile(twins()[1], "-g", "--target", target)
    symbols = re.findall(r"(?m)^(\w+) t \S*matmul\S*\.(\w+)$", output_of("llvm-nm-22", library))
    assert {node for _, node in symbols} == {"_encoder_query", "key___"}
    for address, node in symbols:
        place = output_of("llvm-addr2line-22", "-e", library, hex(int(address, 16) + 8))
        assert re.search(
            "MatMul 'key .*:2" if "key" in node else "MatMul '/encoder/query':1", place
        )
    output_of("llvm-dwarfdump-22", "--verify", library)


def test_each_cpus_symbols_keep_its_name(work):
    symbols = output_of("llvm-nm-22", work.compile(twins()[1], "-g", "--cpu=x86-64-v2,x86-64-v3"))
    assert {*re.findall(r"\.(x86\w+)\._encoder_query", symbols)} == {"x86_64_v2", "x86_64_v3"}


def test_results_frames_and_stages(work):
    net, model = twins()
    work.tensorc(work.save(model), "-g", "-o", "m.graph")
    work.tensorc("m.graph", "-o", "m.ll")
    assert '"frame-pointer"="all"' in (work / "m.ll").read_text()
    assert_close(work.load(work / "m.ll").run(**net.feeds), reference(model, net.feeds))
    work.tensorc("m.graph", "-g0", "-o", "plain.ll")
    assert "without -g" in work.tensorc("plain.ll", "-g", "-o", "m.so", status=2).stderr
    assert "with -g" in work.tensorc("m.ll", "-g0", "-o", "m.so", status=2).stderr


@pytest.mark.parametrize(
    "target, output", [("x86_64-windows-msvc", "m.dll"), ("wasm", "m.wasm"), ("cortex-m4f", "m.o")]
)
def test_other_formats_keep_it(work, target, output):
    work.tensorc(DIGITS, "-g", "--target", target, "-o", output)
    assert "Conv '" in output_of("llvm-dwarfdump-22", "--debug-line", work / output)
