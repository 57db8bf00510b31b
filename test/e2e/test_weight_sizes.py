"""A weight is stored once, and its rearranged form is not much larger."""

import json

import numpy as np
import pytest
from support import Net, assert_close, reference

SMALL_TARGETS = [["--target=thumbv7em-none-eabihf"], ["--target=wasm32"]]


def stored(work, model, *flags):
    work.tensorc(work.save(model), "-o", "libm.a", *flags)
    return json.loads(work.tensorc("inspect", "libm.a", "--json").stdout)["memory"]["weights_size"]


def given(net):
    return sum(len(weight.raw_data) for weight in net.weights)


def test_forty_products_with_one_matrix(work):
    net = Net()
    weights = net.operand(net.normal(512, 512, scale=0.04))
    y = net.input(130, 512)
    for _ in range(40):
        y = net.Tanh(net.MatMul(y, weights))
    model = net.model(y)
    assert work.compile(model).stat().st_size <= 1.2 * model.ByteSize()
    assert_close(work.load(model).run(**net.feeds), reference(model, net.feeds))


def at_many_heights(net):
    weights = net.operand(net.normal(200, 333))
    return [net.MatMul(net.input(rows, 200), weights) for rows in (1, 3, 14, 100)]


def transposed_too(net):
    weights = net.operand(net.normal(200, 333))
    outputs = [net.MatMul(net.input(rows, 200), weights) for rows in (1, 40)]
    return [
        net.MatMul(outputs[0], net.Transpose(weights)),
        net.Gemm(outputs[1], weights, transB=1),
    ]


def tied_embedding(net):
    table = net.operand(net.normal(1003, 70))
    ids = net.input(data=np.array([[0, 1002, 517, -1, 959, 960, 64]]), names={1: "length"})
    rows = net.Gather(table, ids)
    return [rows, net.MatMul(net.Tanh(rows), net.Transpose(table))]


def looked_up_by_column(net):
    table = net.operand(net.normal(70, 1003))
    columns = net.Gather(table, net.input(data=np.array([0, 1002, 517, 999])), axis=1)
    return [columns, net.MatMul(net.input(9, 70), table)]


def also_an_operand(net):
    weights = net.operand(net.normal(200, 333))
    return [net.MatMul(net.input(30, 200), weights), net.Add(net.input(200, 333), weights)]


def a_head_on_a_pyramid(net):
    weights = net.operand(net.normal(96, 64, 3, 3, scale=0.05))
    outputs = []
    for side in (40, 9, 3, 1):
        y = net.Conv(net.input(1, 64, side, side), weights, pads=[1] * 4)
        scale, shift, mean = (net.normal(96) for _ in range(3))
        outputs.append(net.BatchNormalization(y, scale, shift, mean, np.abs(net.normal(96)) + 1))
    return outputs


def scaled_differently(net):
    weights = net.operand(net.normal(200, 333))
    x = net.input(20, 200)
    return [net.MatMul(x, net.Mul(weights, float(scale))) for scale in range(2, 8)]


@pytest.mark.parametrize(
    "build",
    [
        at_many_heights,
        transposed_too,
        tied_embedding,
        looked_up_by_column,
        also_an_operand,
        a_head_on_a_pyramid,
        scaled_differently,
    ],
)
def test_a_shared_weight_is_stored_once(work, build):
    net = Net()
    outputs = build(net)
    assert stored(work, net.model(*outputs)) <= 1.1 * given(net)
    work.check(net, *outputs, cpus=["native", "x86-64"])


def convolutions(net):
    y = net.input(1, 128, 28, 28)
    for _ in range(4):
        y = net.Relu(net.Conv(y, net.normal(128, 128, 3, 3, scale=0.04), pads=[1] * 4))
    return y


def few_columns(net):
    return net.MatMul(net.input(8, 100_000), net.normal(100_000, 3, scale=0.01))


def upsampling(net):
    return net.ConvTranspose(net.input(1, 96, 9, 9), net.normal(96, 130, 3, 3), strides=[2, 2])


@pytest.mark.parametrize("build", [convolutions, few_columns, upsampling])
def test_rearranged_weights_are_bounded(work, build):
    net = Net()
    model = net.model(build(net))
    expected = reference(model, net.feeds)
    sizes = {}
    for level in ["-O2", "-Os"]:
        sizes[level] = work.compile(model, level).stat().st_size
        assert_close(work.load(model, level).run(**net.feeds), expected)
    assert sizes["-Os"] <= sizes["-O2"] <= 2 * model.ByteSize()
    # Each constant starts at a multiple of 64 bytes.
    for flags in SMALL_TARGETS:
        assert stored(work, model, *flags) <= given(net) + 256
