"""Small networks with the structure of real ones, written as exporters write them."""

import math

import numpy as np
from support import Net


def conv_bn(net, x, channels, filters, size, stride=1, group=1):
    depth = channels // group
    weights = net.normal(filters, depth, size, size, scale=(depth * size * size) ** -0.5)
    y = net.Conv(x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
    variance = np.abs(net.normal(filters)) + np.float32(0.5)
    return net.BatchNormalization(y, *(net.normal(filters) for _ in range(3)), variance)


def residual_network(dynamic=False):
    net = Net()
    x = net.input(1, 3, 61, 57, names={0: "batch", 2: "height", 3: "width"} if dynamic else None)
    x = net.Relu(conv_bn(net, x, 3, 48, 7, 2))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.Relu(net.Add(x, conv_bn(net, net.Relu(conv_bn(net, x, 48, 48, 3)), 48, 48, 3)))
    wide = net.Clip(conv_bn(net, x, 48, 100, 1), 0.0, 6.0)
    wide = conv_bn(net, wide, 100, 100, 3, 2, group=100)
    wide = net.Mul(
        wide,
        net.Sigmoid(net.Conv(net.GlobalAveragePool(wide), net.normal(100, 100, 1, 1, scale=0.1))),
    )
    x = net.Add(conv_bn(net, wide, 100, 40, 1), conv_bn(net, x, 48, 40, 1, 2))
    features = net.Flatten(net.GlobalAveragePool(x))
    return net, [net.Gemm(features, net.normal(10, 40), net.normal(10), transB=1), x]


def layer_norm(net, x, width):
    centred = net.Sub(x, net.ReduceMean(x, axes=[-1]))
    deviation = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return net.Add(net.Mul(net.Div(centred, deviation), net.normal(width)), net.normal(width))


def linear(net, x, width, outputs):
    return net.Add(
        net.normal(outputs), net.MatMul(x, net.normal(width, outputs, scale=width**-0.5))
    )


def transformer(dynamic=False):
    heads, width = 3, 60
    net = Net(opset=11)
    names = {0: "batch", 1: "length"} if dynamic else None
    ids = net.input(data=net.random.integers(0, 50, (2, 21)), names=names)
    mask = net.input(data=np.tile(np.arange(21) < 17, (2, 1)).astype("i8"), names=names)
    bias = net.Mul(net.Sub(1.0, net.Cast(net.Unsqueeze(mask, axes=[1, 2]), to=1)), -10000.0)

    def size(value, axis):
        return net.Unsqueeze(net.Gather(net.Shape(value), axis), axes=[0])

    def regroup(value, *tail):
        return net.Reshape(value, net.Concat(size(value, 0), size(value, 1), list(tail), axis=0))

    positions = net.Slice(np.arange(80)[None], [0], size(ids, 1), [1])
    x = net.Add(
        net.Gather(net.normal(50, width), ids), net.Gather(net.normal(80, width), positions)
    )
    x = layer_norm(net, x, width)
    q, k, v = (
        net.Transpose(regroup(linear(net, x, width, width), heads, width // heads), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    weights = net.Softmax(net.Add(net.Div(net.MatMul(q, k), math.sqrt(20)), bias), axis=3)
    mixed = regroup(net.Transpose(net.MatMul(weights, v), perm=[0, 2, 1, 3]), width)
    x = layer_norm(net, net.Add(linear(net, mixed, width, width), x), width)
    h = linear(net, x, width, 130)
    h = net.Mul(net.Mul(h, net.Add(net.Erf(net.Div(h, math.sqrt(2))), 1.0)), 0.5)
    return net, [layer_norm(net, net.Add(linear(net, h, 130, width), x), width)]
