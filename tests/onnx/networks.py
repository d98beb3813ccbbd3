"""Small networks as exporters write them, for the passes, the tools and the fuzzer."""

import numpy as np

from tests.onnx.building import floats, model, node


class Net:
    """`net.Relu(x)` adds a node, and gives its output's name. An array becomes an initializer."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.constants = inputs, [], {}

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{op}_{len(self.nodes)}" + f"_{i}" * (outputs > 1) for i in range(outputs)]
            self.nodes.append(node(op, list(map(self._name, inputs)), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def _name(self, x):
        if isinstance(x, str):
            return x
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.float32(x) if isinstance(x, float) else np.asarray(x)
        return name

    def conv(self, x, depth, channels, taps=3, rank=2, group=1, **attributes):
        weights = floats(channels, depth // group, *[taps] * rank, seed=len(self.nodes)) / taps
        attributes.setdefault("pads", [taps // 2] * 2 * rank)
        return self.Conv(x, weights, floats(channels), group=group, **attributes)

    def norm(self, x, channels):
        scale, bias, mean, deviation = floats(4, channels, seed=len(self.nodes))
        return self.BatchNormalization(x, scale, bias, mean, deviation**2 + 0.5)

    def file(self, *outputs, **options):
        """By default its output is the last node's."""
        outputs = outputs or self.nodes[-1].output
        return model(self.nodes, self.inputs, outputs, self.constants, **options)


def classifier():
    """With a residual, squeeze and excitation, a split, a padding and an upsampling."""
    net = Net(image=floats(1, 3, 12, 10))
    x = net.Relu(net.norm(net.conv("image", 3, 8), 8))
    y = net.Clip(net.conv(x, 8, 8, group=8), 0.0, 6.0)
    gate = net.HardSigmoid(net.conv(net.GlobalAveragePool(y), 8, 8, taps=1))
    x = net.Relu(net.Add(x, net.Mul(y, gate)))
    left, right = net.Split(
        net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), [2, 6], outputs=2, axis=1
    )
    right = net.conv(net.Pad(right, [0, 0, 1, 2, 0, 0, 1, 0]), 6, 4, pads=[0] * 4)
    x = net.Concat(net.PRelu(left, floats(2, 1, 1)), net.Slice(right, [1], [4], [1]), axis=1)
    x = net.conv(net.Resize(x, "", np.float32([1, 1, 2, 2])), 5, 6)
    net.Softmax(net.Gemm(net.ReduceMean(x, [2, 3], keepdims=0), floats(4, 6), floats(4), transB=1))
    return net


def shuffler():
    net = Net(image=floats(2, 3, 4, 5))
    x = net.Reshape(net.conv("image", 3, 6), [2, 2, 3, 4, 5])
    x = net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), [2, -1, 4, 5])
    net.Transpose(net.conv(x, 6, 4), perm=[0, 2, 3, 1])
    return net


def listener():
    net = Net(sound=floats(2, 2, 30))
    x = net.Relu(net.norm(net.conv("sound", 2, 4, rank=1, strides=[2]), 4))
    net.AveragePool(net.Tanh(net.conv(x, 4, 4, rank=1, dilations=[2])), kernel_shape=[3])
    return net


def encoder():
    """A transformer's layer as PyTorch exports it in opset 11, with its shape arithmetic."""
    net = Net(tokens=floats(2, 5, 8))

    def dense(x):
        return net.Add(
            floats(8, seed=len(net.nodes)), net.MatMul(x, floats(8, 8, seed=len(net.nodes)) / 3)
        )

    def reshaped(x, *last):
        sizes = [net.Unsqueeze(net.Gather(net.Shape(x), axis), [0]) for axis in (0, 1)]
        return net.Reshape(x, net.Concat(*sizes, last, axis=0))

    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (net.Transpose(reshaped(dense("tokens"), 2, 4), perm=order) for order in orders)
    x = net.MatMul(net.Softmax(net.Div(net.MatMul(q, k), 2.0)), v)
    x = net.Add(dense(reshaped(net.Transpose(x, perm=orders[0]), 8)), "tokens")
    centred = net.Sub(x, net.ReduceMean(x, [-1]))
    x = net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), [-1]), 1e-5)))
    x = dense(net.Add(net.Mul(x, floats(8)), floats(8, seed=1)))
    net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5)
    return net


ALL = classifier, shuffler, listener, encoder
