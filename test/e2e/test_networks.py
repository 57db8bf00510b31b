"""Whole networks against ONNX Runtime, with fixed and with dynamic shapes."""

import networks
import numpy as np
import onnx
import pytest
from support import EXAMPLES, Net, assert_close, reference, tensorc


@pytest.mark.parametrize("build", [networks.residual_network, networks.transformer])
def test_fixed_shapes(work, build):
    net, outputs = build()
    work.check(net, *outputs)


def test_any_image_size(work):
    net, outputs = networks.residual_network(dynamic=True)
    feeds = [{"x0": net.normal(n, 3, h, w)} for n, h, w in [(1, 61, 57), (3, 8, 1), (2, 100, 33)]]
    work.check(net, *outputs, feeds=feeds, cpus=["native"])


def test_any_sequence_length(work):
    net, outputs = networks.transformer(dynamic=True)
    feeds = [
        {"x0": net.random.integers(0, 50, shape), "x1": np.ones(shape, "i8")}
        for shape in [(1, 1), (3, 80), (2, 17)]
    ]
    work.check(net, *outputs, feeds=feeds, cpus=["native"])
    too_long = np.zeros((1, 81), "i8")
    with pytest.raises(tensorc.Error, match=r"node 'add\d+' \(Add\).*length = 81"):
        work.load(net.model(*outputs)).run(too_long, too_long)


@pytest.mark.parametrize(
    "name",
    ["cse", "dce", "recognize-layer-norm", "fold-batch-norm", "fold-constants", "fuse", "layout"],
)
def test_any_pass_can_be_left_out(work, name):
    for net, outputs in (networks.residual_network(), networks.transformer()):
        model = net.model(*outputs)
        results = work.load(model, "--disabled-pass", name).run(**net.feeds)
        assert_close(results, reference(model, net.feeds))


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: net.Slice(x, [1], [-1], [2]),
        lambda net, x: net.Slice(x, [-2], [0], [2], [-1]),
        lambda net, x: net.Conv(x, net.normal(1, 1, 2), auto_pad="SAME_UPPER"),
        lambda net, x: net.MaxPool(x, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
    ],
    ids=["crop", "reverse", "same", "ceil"],
)
def test_a_long_chain_of_dynamic_sizes_stays_small(work, layer):
    net = Net()
    x = net.input(1, 1, 1, names={2: "n"})
    for _ in range(24):
        x = layer(net, x)
    work.check(net, x, feeds=[{"x0": net.normal(1, 1, n)} for n in (3, 101)], cpus=["native"])


def test_the_trained_example(work):
    path = EXAMPLES / "digits/digits.onnx"
    seven = np.load(EXAMPLES / "digits/seven.npy")
    images = np.concatenate([seven, np.random.default_rng(0).random((4, 1, 8, 8), "f4")])
    results = work.load(path).run(images)
    assert_close(results, reference(onnx.load(path), {"image": images}))
    assert results[0][0].argmax() == 7


def test_external_data(work):
    net, outputs = networks.residual_network()
    model = net.model(*outputs)
    expected = reference(model, net.feeds)
    (work / "a folder").mkdir()
    path = work / "a folder/m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_close(work.load(path).run(**net.feeds), expected)


def test_onnx_if(work):
    net = Net()
    x = net.input(5)
    branches = {}
    for key, operator in [("then_branch", "Neg"), ("else_branch", "Abs")]:
        branch = Net()
        result = getattr(branch, operator)(x)
        branches[key] = branch.graph(
            result if operator == "Neg" else branch.Concat(result, x, axis=0)
        )
    y = net.Relu(net.If(net.input(data=True), **branches))
    work.check(
        net, y, feeds=[{**net.feeds, "x1": np.array(taken)} for taken in (True, False, True)]
    )
