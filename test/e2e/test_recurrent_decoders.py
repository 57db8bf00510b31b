"""ONNX Runtime's operators for the recurrent layers of LFM2 and Qwen3.5."""

import numpy as np
from support import CPUS, Net
from test_quantized_operators import Microsoft


def test_causal_convolution(work):
    net = Net()
    convolve, x = Microsoft(net).CausalConvWithState, net.input(2, 6, 5, names={2: "N"})
    weights, past = net.normal(6, 1, 3), net.input(2, 6, 4)
    outputs = convolve(x, weights, outputs=2, ndim=1, state_window=0)
    outputs += convolve(x, weights, net.normal(6), past, outputs=2, activation="silu", dilation=2)
    step = net.feeds | {x: net.normal(2, 6, 1)}
    work.check(net, *outputs, cpus=CPUS[:1], feeds=[net.feeds, step])


def test_linear_attention_with_any_numbers_of_heads(work):
    net, outputs = Net(), []
    for queries, keys, values in [(2, 2, 4), (4, 2, 2), (4, 1, 4)]:
        q, v = net.input(2, 5, queries * 8), net.input(2, 5, values * 6)
        k = net.input(data=net.normal(2, 5, keys * 8, scale=0.3))
        decay = net.input(data=-np.abs(net.normal(2, 5, values)))
        operands = q, k, v, net.input(2, values, 8, 6), decay, net.Sigmoid(net.input(2, 5, values))
        outputs += Microsoft(net).LinearAttention(
            *operands, outputs=2, q_num_heads=queries, kv_num_heads=values
        )
    work.check(net, *outputs, cpus=CPUS[:1])


def test_gates(work):
    net = Net()
    ms, x, gate = Microsoft(net), net.input(2, 5, 12), net.input(2, 5, 12)
    outputs = ms.LinearAttentionGate(x, net.normal(12), net.normal(12), gate, outputs=2)
    outputs += [
        ms.LinearAttentionGate(x, net.normal(12), net.normal(12)),
        ms.GatedRMSNorm(x, net.normal(4), gate, epsilon=0.1),
        ms.GatedRMSNorm(net.Mul(x, 0.003), net.normal(12), gate, activation="sigmoid"),
    ]
    work.check(net, *outputs, cpus=CPUS[:1])
