"""Seeded one-layer models of 8-bit operators, with random shapes and options."""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from tests.cases.elementwise.arithmetic import broadcasting_shapes
from tests.operations.test_elementwise_litert import ALL_AND_A_TAIL, every_pair, quantized
from tests.operations.test_linear_litert import operands, stored_bias, window
from tests.oracle.tensors import F32, PER_CHANNEL, QS8, QU8, Tensor
from tests.support.drawing import Draw
from tests.support.litert import run_litert
from tests.tflite.models import Fed, i32, ours, single

DEPTHS = [1, 2, 3, 4, 7, 8, 8, 12, 16, 24]


def _weighted(draw, type, shape, filter_shape, axis=0):
    """Input, filter and bias; then the output, at times with a factor well above 1."""
    types = type, PER_CHANNEL if type == QS8 and draw.chance(0.7) else type
    x, filter, bias, y = operands(draw, types, shape, filter_shape, axis)
    if draw.chance(0.3):
        y = replace(y, scale=float(np.float32(y.scale / draw.rng.uniform(2, 12))))
    return [x, filter, stored_bias(x, filter, bias)], y


def convolution(draw, type, groups=1):
    (size, taps, options), depth, batches = window(draw), draw.choice(DEPTHS), draw.int(1, 2)
    if draw.chance(0.3):  # a single pixel
        size, batches = taps, 1
        options |= {"padding": 1, "dilationHFactor": 1, "dilationWFactor": 1}
    shapes = (batches, *size, groups * depth), (groups * draw.choice(DEPTHS), *taps, depth)
    return single("CONV_2D", *_weighted(draw, type, *shapes), "Conv2D", **options)


def depthwise(draw, type, *, is_3x3=False):
    (size, taps, options), depth = window(draw), draw.choice(DEPTHS)
    times = draw.choice([1, 1, 1, 2, 8])
    if is_3x3:
        stride, padding = draw.int(1, 2), draw.choice([0, 0, 1])
        size = [draw.int(1 + 2 * padding, 9) for _ in "yx"]
        taps, depth, times = (3, 3), 8 * draw.int(1, 3), 1
        options = {"strideH": stride, "strideW": stride, "padding": padding}
    elif draw.chance(0.2):
        size, taps, options = (9, 9), (draw.int(4, 7), draw.int(4, 7)), {"strideH": 1, "strideW": 1}
    shapes = (draw.int(1, 2), *size, depth), (1, *taps, depth * times)
    layer = _weighted(draw, type, *shapes, axis=3)
    return single("DEPTHWISE_CONV_2D", *layer, "DepthwiseConv2D", depthMultiplier=times, **options)


def transposed(draw, type):
    size, taps, strides = ([draw.int(1, most) for _ in "yx"] for most in (7, 4, 2))
    padding, depth, channels = draw.int(0, 1), draw.choice(DEPTHS), draw.choice(DEPTHS)
    (x, filter, bias), y = _weighted(draw, type, (1, *size, depth), (channels, *taps, depth))
    spread = np.multiply(size, strides) + padding * np.maximum(np.subtract(taps, strides), 0)
    inputs = [i32([1, *spread, channels]), filter, Fed(x), bias]
    options = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    return single("TRANSPOSE_CONV", inputs, y, "TransposeConv", **options)


def fully_connected(draw, type):
    rows, depth = draw.choice([1, 1, 2, 9]), draw.length()
    layer = _weighted(draw, type, (rows, depth), (draw.length(), depth))
    activation = draw.choice([0, 0, 1, 3])
    return single("FULLY_CONNECTED", *layer, "FullyConnected", fusedActivationFunction=activation)


def batch_matmul(draw, type):
    rows, depth, columns = (draw.choice(DEPTHS) for _ in range(3))
    right = (*draw.choice([(), (2,)]), depth, columns)
    a, b, _, y = operands(draw, (type, type), (2, rows, depth), right)
    return single("BATCH_MATMUL", [Fed(a), Fed(b) if draw.chance() else b], y, "BatchMatMul")


def binary(op, draw, type):
    shapes = [(4099,)] * 2 if draw.chance() else broadcasting_shapes(draw)
    pair = zip(every_pair(draw, type), shapes, strict=True)
    a, b = (x.holding(draw.tensor(type, shape).data) for x, shape in pair)
    square = a.scale * b.scale * 2200
    y = quantized(draw, type, 0, square if op in ("MUL", "SQUARED_DIFFERENCE") else 4)
    if op not in ("ADD", "SUB", "MUL"):
        return single(op, [Fed(a), Fed(b)], y)
    activation = draw.choice([0, 0, 1, 3])
    return single(op, [Fed(a), Fed(b)], y, op.title(), fusedActivationFunction=activation)


def prelu(draw, type):
    x, alpha = draw.tensor(type, (1, 9, 9, 19)), quantized(draw, type, np.arange(19) * 13)
    return single("PRELU", [x, alpha], replace(x, scale=draw.scale()))


def unary(op, draw, type):
    x, y = quantized(draw, type, ALL_AND_A_TAIL), quantized(draw, type, 0, draw.choice([1, 4]))
    usual = {"LOGISTIC": (1 / 256, x.range[0]), "TANH": (1 / 128, x.range[0] + 128)}
    if op in usual:
        x, y = replace(x, scale=x.scale * draw.choice([1, 4])), Tensor(type, x.data, *usual[op])
    if op == "LEAKY_RELU":
        return single(op, [x], y, "LeakyRelu", alpha=draw.choice([0.01, 0.1, 0.2, 0.5]))
    return single(op, [x], x if op.startswith("RELU") and draw.chance() else y)


def quantize(draw, type):
    y = quantized(draw, type, 0)
    halves = Tensor(F32, np.float32(draw.rng.integers(-400, 400, 271) / 2 * y.scale))
    other = quantized(draw, draw.choice([type, QS8]), ALL_AND_A_TAIL)
    return single("QUANTIZE", [halves if draw.chance() else other], y)


def dequantize(draw, type):
    return single(
        "DEQUANTIZE", [quantized(draw, type, ALL_AND_A_TAIL)], Tensor(F32, np.zeros(1, "f"))
    )


def softmax(op, draw, type):
    x = draw.tensor(type, (40, draw.length()), scale=draw.scale() / 4)
    if op == "LOG_SOFTMAX":
        return single(op, [x], Tensor(type, x.data, 1 / 16, x.range[1]))
    y = Tensor(type, x.data, 1 / 256, x.range[0])
    return single(op, [x], y, "Softmax", beta=draw.choice([1.0, 1.0, 0.7]))


def _image(draw, type):
    return draw.tensor(type, (draw.int(1, 2), draw.int(4, 9), draw.int(4, 9), draw.choice(DEPTHS)))


def pool(op, draw, type):
    fields = {
        name: draw.int(1, 4) for name in ("strideW", "strideH", "filterWidth", "filterHeight")
    }
    fields |= {"padding": draw.int(0, 1), "fusedActivationFunction": draw.choice([0, 0, 1, 3])}
    return single(op, [_image(draw, type)], None, "Pool2D", **fields)


def resize(op, draw, type):
    x, flags = _image(draw, type), draw.choice([{}, {"alignCorners": 1}, {"halfPixelCenters": 1}])
    size = draw.choice([np.multiply(x.shape[1:3], 2), *draw.rng.integers(1, 25, (3, 2))])
    return single(op, [x, i32(size)], x, op.title().replace("_", ""), **flags)


def reduction(op, draw, type):
    x, axes = quantized(draw, type, 0), i32(draw.choice([[1, 2], [1, 2], [1, 2], [0], [1]]))
    steps = draw.rng.integers(-60, 60, (draw.int(1, 2), draw.int(1, 3), draw.int(1, 6), 499))
    x = x.holding(np.clip(x.zero_point + steps, *x.range))
    y = x if draw.chance(0.3) else quantized(draw, type, 0, 4)
    return single(op, [x, axes], y, "Reducer", keepDims=draw.chance())


def concatenation(draw, type):
    x = quantized(draw, type, np.arange(256).reshape(2, 4, 4, 8))
    other = quantized(draw, type, x.data) if type == QU8 else x  # only uint8 is requantized
    return single("CONCATENATION", [Fed(x), Fed(other)], x, "Concatenation", axis=draw.int(0, 3))


def l2_normalization(draw, type):
    x = _image(draw, type)
    return single(
        "L2_NORMALIZATION", [x], Tensor(type, x.data, 1 / 128, x.range[0] + 128), "L2Norm"
    )


def _each(make, ops):
    return {op: partial(make, op) for op in ops.split()}


WEIGHTED = {
    "CONV_2D": convolution,
    "grouped CONV_2D": partial(convolution, groups=2),
    "DEPTHWISE_CONV_2D": depthwise,
    "3x3 DEPTHWISE_CONV_2D": partial(depthwise, is_3x3=True),
    "TRANSPOSE_CONV": transposed,
    "FULLY_CONNECTED": fully_connected,
    "BATCH_MATMUL": batch_matmul,
}
LAYERS = WEIGHTED | {
    **_each(binary, "ADD SUB MUL SQUARED_DIFFERENCE"),
    **_each(unary, "RELU RELU6 LOGISTIC TANH HARD_SWISH LEAKY_RELU ELU"),
    **_each(softmax, "SOFTMAX LOG_SOFTMAX"),
    **_each(pool, "AVERAGE_POOL_2D MAX_POOL_2D"),
    **_each(resize, "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
    **_each(reduction, "MEAN SUM"),
    "PRELU": prelu,
    "QUANTIZE": quantize,
    "DEQUANTIZE": dequantize,
    "CONCATENATION": concatenation,
    "L2_NORMALIZATION": l2_normalization,
}
_SIGNED_ONLY = "BATCH_MATMUL", "SQUARED_DIFFERENCE", "ELU"
KINDS = [(x, type) for x in LAYERS for type in (QU8, QS8) if type == QS8 or x not in _SIGNED_ONLY]


def built(net):
    """The file, with its output's true shape, which XNNPACK and TFLite Micro rely on."""
    (y,) = run_litert(net.build(), net.feed)
    net.graph.tensors[net.graph.outputs[0]].shape = list(y.shape)
    return net.build(), net.feed


def drawn(name, type, count):
    seed = zlib.crc32(f"{name} {type}".encode())
    return [built(LAYERS[name](Draw([seed, index]), type)) for index in range(count)]


def mismatches(layers, results, arithmetic):
    """How many elements differ, by the position of each layer that has any."""
    counts = (
        np.count_nonzero(ours(model, feed, arithmetic)[0] != want)
        for (model, feed), want in zip(layers, results, strict=True)
    )
    return {index: int(count) for index, count in enumerate(counts) if count}
