"""Whole networks as MXNet symbols. Only MXNet's own Python imports this."""

from mxnet import sym
from mxnet.gluon.model_zoo import vision


def conv(x, filters, size=3, stride=1, **options):
    options.setdefault("pad", (size // 2,) * 2)
    options.setdefault("no_bias", True)
    return sym.Convolution(
        x, num_filter=filters, kernel=(size, size), stride=(stride, stride), **options
    )


def norm(x):
    return sym.BatchNorm(x, fix_gamma=False, eps=2e-5)


def prelu(x):
    return sym.LeakyReLU(x, act_type="prelu")


def from_pixels(x):
    return (sym.identity(x) - 127.5) * 0.0078125


def embedding(x, size):
    x = sym.BatchNorm(sym.FullyConnected(x, num_hidden=size), fix_gamma=True, eps=2e-5, name="fc1")
    return sym.Group([x, sym.L2Normalization(x)])


def arcface(x, units=(2, 2, 2, 2)):
    """IResNet-18; (3, 13, 30, 3) makes IResNet-100."""
    x = prelu(norm(conv(from_pixels(x), 64)))
    for count, filters in zip(units, (64, 128, 256, 512), strict=True):
        for stride in [2] + [1] * (count - 1):
            y = norm(conv(prelu(norm(conv(norm(x), filters))), filters, stride=stride))
            x = y + (x if stride == 1 else norm(conv(x, filters, 1, stride)))
    return embedding(sym.Dropout(norm(x), p=0.4), 512)


def mobilefacenet(x):
    def bottleneck(x, filters, wide, stride):
        x = prelu(norm(conv(x, wide, 1)))
        x = prelu(norm(conv(x, wide, 3, stride, num_group=wide)))
        return norm(conv(x, filters, 1))

    x = prelu(norm(conv(from_pixels(x), 64, stride=2)))
    x = prelu(norm(conv(x, 64, num_group=64)))
    for filters, first, count in [(64, 128, 4), (128, 256, 6), (128, 512, 2)]:
        x = bottleneck(x, filters, first, 2)
        for _ in range(count):
            x = x + bottleneck(x, filters, 2 * filters, 1)
    x = prelu(norm(conv(x, 512, 1)))
    return embedding(norm(conv(x, 512, 7, num_group=512, pad=(0, 0))), 128)


def zoo(name, x):
    return vision.get_model(name, classes=10)(x)


def mtcnn_trunk(x, *layers):
    for filters, size, pool in layers:
        x = prelu(conv(x, filters, size, pad=(0, 0), no_bias=False))
        if pool:
            x = sym.Pooling(x, kernel=(pool, pool), stride=(2, 2), pooling_convention="full")
    return x


def mtcnn_heads(x, width, *sizes):
    x = prelu(sym.FullyConnected(x, num_hidden=width))
    face = sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=2), name="prob1")
    return sym.Group([*(sym.FullyConnected(x, num_hidden=size) for size in sizes), face])


def pnet(x):
    x = mtcnn_trunk(x, (10, 3, 2), (16, 3, 0), (32, 3, 0))
    face = sym.SoftmaxActivation(conv(x, 2, 1, no_bias=False), mode="channel")
    return sym.Group([conv(x, 4, 1, no_bias=False), face])


def rnet(x):
    return mtcnn_heads(mtcnn_trunk(x, (28, 3, 3), (48, 3, 3), (64, 2, 0)), 128, 4)


def onet(x):
    return mtcnn_heads(mtcnn_trunk(x, (32, 3, 3), (64, 3, 3), (64, 3, 2), (128, 2, 0)), 256, 10, 4)
