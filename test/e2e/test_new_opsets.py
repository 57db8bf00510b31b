"""Opsets that are newer than the onnx package's tests."""

import numpy as np
import pytest
from onnx_text import ramp
from support import Net, assert_close, reference, tensorc


def run(work, net, *outputs):
    return work.load(net.model(*outputs)).run(**net.feeds)


@pytest.mark.parametrize("opset", [28, 29, 30])
def test_only_an_unknown_opset_is_a_warning(work, opset):
    net = Net(20)
    result = net.Relu(net.MatMul(net.input(2, 4), net.normal(4, 3)))
    expected = reference(net.model(result), net.feeds)
    net.opset = opset
    message = work.tensorc(work.save(net.model(result)), "-o", "libm.so").stderr
    assert "warning: the model uses opset 30" in message if opset == 30 else not message
    assert_close(tensorc.load(work / "libm.so").run(**net.feeds), expected)


def test_opset_28(work):
    net = Net(28)
    x, y = net.input(2, 3, 4, 6), net.input(2, 3, 4, 6)
    whole = net.input(data=np.array([-128, -5, -1, 0, 5, 127], "i1")[:, None])
    counts = net.input(data=np.array([-1, 0, 1, 7, 8, 100], "i1"))
    edges = np.array([-np.inf, -3, -0.0, 0, 1.5, 3, np.inf], "f4")
    results = [
        net.Mod(x, y),
        net.Mod(net.input(data=edges[:, None]), net.input(data=edges)),
        net.SpaceToDepth(x, blocksize=2, mode="CRD"),
        *(net.BitShift(whole, counts, direction=way) for way in ("LEFT", "RIGHT")),
    ]
    work.check(net, *results, cpus=["native"])


# ONNX Runtime does not run the rest, so these state it in older operators or in NumPy.


def test_functions_of_opset_29(work):
    net = Net(29)
    x = np.array([-0.9, -1e-9, 0, 1e-20, 1e-3, 2, 80], "f4")
    given = net.input(data=x)
    results = net.Expm1(given), net.Log1p(given), net.LogCumSumExp(given), net.HammingWindow(7)
    wanted = np.expm1(x), np.log1p(x), np.logaddexp.accumulate(x), np.hamming(8)[:7]
    for got, right in zip(run(work, net, *results), wanted, strict=True):
        np.testing.assert_allclose(got, right, rtol=2e-6)


def test_gated_activations(work):
    old, new = Net(20), Net(29)
    gate, x = old.input(3, 19), old.input(3, 19)
    gates = old.Gelu(gate, approximate="tanh"), old.Mul(gate, old.Sigmoid(old.Mul(gate, 0.5)))
    expected = reference(old.model(*(old.Mul(one, x) for one in gates)), old.feeds)
    gate, x = new.input(3, 19), new.input(3, 19)
    results = new.GeGLU(gate, x, approximate="tanh"), new.SwiGLU(gate, x, alpha=0.5)
    assert_close(run(work, new, *results), expected)


def test_products_of_opset_29(work):
    net = Net(29)
    x, weights, bias = net.normal(5, 7), net.normal(3, 7, 19), net.normal(3, 19)
    groups = np.array([[0, 2], [1, 1], [2, 0], [0, 0], [2, 1]])
    batch = net.normal(2, 7, 5)
    model = net.model(
        net.GroupedMatMul(net.input(data=x), weights, net.input(data=groups), bias),
        net.Gemm(net.input(data=batch), weights[0], bias[0], transA=1),
    )
    compiled = work.load(model)
    grouped = np.einsum("mk,mjkn->mjn", x, weights[groups]) + bias[groups]
    assert_close(compiled.run(x, groups, batch), [grouped, batch.mT @ weights[0] + bias[0]])
    with pytest.raises(tensorc.Error, match="a group is out of range"):
        compiled.run(x, groups + 1, batch)


def test_new_attributes_of_opset_29(work):
    net = Net(29)
    x, taps = ramp(1, 2, 6), net.normal(2, 1, 2)
    given = net.input(data=x)
    whole = net.input(data=np.array([1, -4, 5]))
    convolved, state = net.CausalConvWithState(given, taps, dilation=2, outputs=2)
    results = [
        convolved,
        state,
        net.MeanVarianceNormalization(given, axes=[2], epsilon=0.5),
        net.ScatterElements(whole, [0, 0, 1], [2, 6, 1], reduction="mean"),
    ]
    earlier = np.pad(x, [(0, 0), (0, 0), (2, 0)])[..., :6]
    expected = [
        earlier * taps[:, :, 0] + x * taps[:, :, 1],
        x[..., 4:],
        (x - x.mean(2, keepdims=True)) / (x.std(2, keepdims=True) + 0.5),
        np.array([3, -2, 5]),
    ]
    assert_close(run(work, net, *results), expected)


def test_linear_attention_with_more_heads_of_values(work):
    net = Net(29)
    q, k, v = net.normal(1, 5, 2, 3), net.normal(1, 5, 2, 3), net.normal(1, 5, 4, 6)
    inputs = [net.input(data=one.reshape(1, 5, -1)) for one in (q, k, v)]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    results = net.LinearAttention(*inputs, update_rule="linear", scale=0.5, outputs=3, **heads)
    states = np.cumsum(np.einsum("bthd,bthm->bthdm", k.repeat(2, 2), v), axis=1)
    output = np.einsum("bthd,bthdm->bthm", q.repeat(2, 2) * 0.5, states).reshape(1, 5, -1)
    assert_close(run(work, net, *results), [output, states[:, -1], states])
