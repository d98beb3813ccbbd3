"""Models with the layers of published networks, and random weights."""

import numpy as np

from tests.oracle.tensors import F32, PER_CHANNEL, Tensor
from tests.tflite.models import Fed, Net, bias_for, i32, s8

_LEAST_QUANTIZED = 1024  # the converter leaves smaller weights as floats
RELU, RELU6 = 1, 3


class Network(Net):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def start(self, *shape):
        return self.place(Fed(Tensor(F32, np.zeros(shape, np.float32))))

    def shape(self, x):
        return tuple(self.graph.tensors[x].shape)

    def op(self, name, inputs, shape=None, options=None, **fields):
        like = Tensor(F32, np.empty(shape or self.shape(inputs[0]), np.float32))
        return self.add(name, inputs, like, options, **fields)

    def weights(self, shape, axis=0):
        """With their bias."""
        real = self.rng.normal(0, (2 * shape[axis] / np.prod(shape)) ** 0.5, shape)
        bias = Tensor(F32, np.float32(self.rng.normal(0, 0.1, shape[axis])))
        if real.size < _LEAST_QUANTIZED:
            return Tensor(F32, np.float32(real)), bias
        others = tuple(i for i in range(len(shape)) if i != axis)
        scales = np.abs(real).max(others, keepdims=True) / 127
        levels = np.rint(real / scales).astype(np.int8)
        return Tensor(PER_CHANNEL, levels, 0.0, 0, tuple(scales.ravel().tolist()), axis), bias

    def conv(self, x, channels, taps=1, strides=(1, 1), activation=0):
        """Depthwise if `channels` is None."""
        _, height, width, depth = self.shape(x)
        shape = 1, -(-height // strides[0]), -(-width // strides[1]), channels or depth
        fields = {
            "strideH": strides[0],
            "strideW": strides[1],
            "fusedActivationFunction": activation,
        }
        if channels:
            inputs = [x, *self.weights((channels, taps, taps, depth))]
            return self.op("CONV_2D", inputs, shape, "Conv2D", **fields)
        inputs = [x, *self.weights((1, taps, taps, depth), 3)]
        return self.op(
            "DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", depthMultiplier=1, **fields
        )

    def dense(self, x, units):
        *leading, depth = self.shape(x)
        inputs, fields = [x, *self.weights((units, depth))], {"asymmetricQuantizeInputs": True}
        shape = (*leading, units)
        return self.op(
            "FULLY_CONNECTED", inputs, shape, "FullyConnected", keepNumDims=True, **fields
        )

    def pool(self, x, size, strides):
        _, height, width, depth = self.shape(x)
        shape = 1, -(-height // strides[0]), -(-width // strides[1]), depth
        fields = {
            "filterHeight": size,
            "filterWidth": size,
            "strideH": strides[0],
            "strideW": strides[1],
        }
        return self.op("MAX_POOL_2D", [x], shape, "Pool2D", **fields)

    def join(self, *parts):
        shape = (*self.shape(parts[0])[:3], sum(self.shape(x)[3] for x in parts))
        return self.op("CONCATENATION", parts, shape, "Concatenation", axis=3)


def yolo_v8n(size=640):
    """Up to the boxes' and classes' maps, which are decoded after that."""
    net = Network()

    def conv(x, channels, taps=1, stride=1):
        y = net.conv(x, channels, taps, (stride, stride))
        return net.op("MUL", [y, net.op("LOGISTIC", [y])], options="Mul")

    def stage(x, channels, repeats=1, *, residual=False):
        both, half = conv(x, channels), channels // 2
        shape = (*net.shape(both)[:3], half)
        parts = [net.op("SLICE", [both, i32([0, 0, 0, at]), i32(shape)], shape) for at in (0, half)]
        for _ in range(repeats):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(net.op("ADD", [parts[-1], y], options="Add") if residual else y)
        return conv(net.join(*parts), channels)

    def doubled(x):
        _, height, width, depth = net.shape(x)
        shape = 1, 2 * height, 2 * width, depth
        return net.op(
            "RESIZE_NEAREST_NEIGHBOR", [x, i32(shape[1:3])], shape, "ResizeNearestNeighbor"
        )

    maps = [conv(net.start(1, size, size, 3), 16, 3, 2)]
    for channels, repeats in (32, 1), (64, 2), (128, 2), (256, 1):
        maps.append(stage(conv(maps[-1], channels, 3, 2), channels, repeats, residual=True))
    pools = [conv(maps[4], 128)]
    for _ in range(3):
        pools.append(net.pool(pools[-1], 5, (1, 1)))
    top = conv(net.join(*pools), 256)
    middle = stage(net.join(doubled(top), maps[3]), 128)
    heads = [stage(net.join(doubled(middle), maps[2]), 64)]
    for other, channels in (middle, 128), (top, 256):
        heads.append(stage(net.join(conv(heads[-1], channels // 2, 3, 2), other), channels))
    return net.giving([net.conv(conv(conv(x, n, 3), n, 3), n) for x in heads for n in (64, 80)])


def text_recognizer():
    """CRNN's convolutions over a line of text, and a class for each column."""
    net = Network()
    x = net.start(1, 32, 200, 1)
    for channels, strides in (
        (64, (2, 2)),
        (128, (2, 2)),
        (256, None),
        (256, (2, 1)),
        (512, None),
        (512, (2, 1)),
    ):
        x = net.conv(x, channels, 3, activation=RELU)
        x = net.pool(x, 2, strides) if strides else x
    columns = net.conv(x, 512, 2, (2, 1), RELU)
    return net.giving(
        net.op("SOFTMAX", [net.dense(net.dense(columns, 256), 97)], None, "Softmax", beta=1.0)
    )


def mobilenet_v2():
    net = Network()
    x = net.conv(net.start(1, 224, 224, 3), 32, 3, (2, 2), RELU6)
    x = net.conv(net.conv(x, None, 3, activation=RELU6), 16)
    for channels, repeats, stride in (
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ):
        for index in range(repeats):
            wide = net.conv(x, 6 * net.shape(x)[3], activation=RELU6)
            y = net.conv(
                net.conv(wide, None, 3, (1, 1) if index else (stride, stride), RELU6), channels
            )
            x = net.op("ADD", [x, y], options="Add") if index else y
    x = net.op("MEAN", [net.conv(x, 1280, activation=RELU6), i32([1, 2])], (1, 1280), "Reducer")
    return net.giving(net.dense(x, 1000))


def anomaly_detector():
    """MLPerf Tiny's: an autoencoder of int8 layers, on one row."""
    net, like = Net(), s8(1, 640)
    x = net.place(Fed(like))
    for units in 128, 128, 128, 128, 8, 128, 128, 128, 128, 640:
        weights = s8(units, like.shape[1], scale=0.002, zero_point=0)
        inputs, like = [x, weights, bias_for(like, weights, units)], s8(1, units)
        activation = RELU * (units < 640)
        x = net.add(
            "FULLY_CONNECTED", inputs, like, "FullyConnected", fusedActivationFunction=activation
        )
    return net.giving(x)


NETWORKS = yolo_v8n, text_recognizer, mobilenet_v2  # with dynamic-range weights
