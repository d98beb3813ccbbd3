"""Networks at the sizes where algorithms change and operations are fused, for any batch size."""

import numpy as np

from tests.onnx.building import floats
from tests.onnx.networks import ALL, Net


def residual_blocks():
    """The four stages of a ResNet. The sides are odd, so that tiles overhang."""
    net, depth = Net(image=floats(1, 3, 57, 53)), 64
    x = net.Relu(net.conv("image", 3, depth))
    for channels in 64, 128, 256, 512:
        if channels > depth:
            x = net.Relu(net.conv(x, depth, channels, strides=[2, 2]))
        y = net.conv(net.Relu(net.conv(x, channels, channels)), channels, channels)
        x, depth = net.Relu(net.Add(x, y)), channels
    return net


def inverted_residuals():
    """MobileNet's, with the paddings as operators and channels that fill no whole vector."""
    net, depth = Net(image=floats(1, 3, 45, 50)), 20
    x = net.Clip(net.conv("image", 3, depth), 0.0, 6.0)
    for channels, taps, stride in (20, 3, 1), (24, 3, 2), (24, 5, 1), (3, 5, 2):
        wide, margins = 6 * depth, [0, 0, taps // 2, taps // 2] * 2
        y = net.Pad(net.Clip(net.conv(x, depth, wide, taps=1), 0.0, 6.0), margins)
        y = net.conv(y, wide, wide, taps, group=wide, pads=[0] * 4, strides=[stride] * 2)
        y = net.conv(net.HardSwish(y), wide, channels, taps=1)
        x, depth = net.Add(x, y) if channels == depth else y, channels
    net.PRelu(x, floats(depth, 1, 1))
    return net


def attention():
    net, heads = Net(tokens=floats(1, 67, 96), mask=floats(1, 1, 1, 67)), [0, 0, 3, 32]
    q, k, v = (
        net.Transpose(net.Reshape(net.MatMul("tokens", weights / 9), heads), perm=order)
        for weights, order in zip(
            floats(3, 96, 96), ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True
        )
    )
    x = net.MatMul(net.Softmax(net.Add(net.Mul(net.MatMul(q, k), 0.18), "mask")), v)
    x = net.Add(net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, 96]), "tokens")
    net.Gelu(net.MatMul(net.LayerNormalization(x, *floats(2, 96)), floats(96, 200)))
    return net


def elementwise_chain():
    """Fused products and sums would round once. Some sines are of huge angles."""
    net = Net(x=floats(1, 70001), exponents=np.rint(floats(1, 70001) + 2))
    y = net.Add(net.Mul(net.Sub(net.Mul("x", "x"), floats(70001)), 0.3), "x")
    y = net.Mul(net.Pow(y, "exponents"), net.Sigmoid(y))
    net.Add(net.Sin(net.Exp(net.Mul("x", 9.0))), net.Cos(y))
    return net


def long_sums():
    net = Net(x=floats(1, 2048, 5))
    rows = net.Flatten("x")
    sums = net.ReduceSum("x", [1], keepdims=0), net.ReduceMean(rows, [1])
    net.Concat(*sums, net.Gemm(rows, floats(10240, 37)), net.LogSoftmax(rows), axis=1)
    return net


LARGE = residual_blocks, inverted_residuals, attention, elementwise_chain, long_sums
NETWORKS = *ALL, *LARGE
