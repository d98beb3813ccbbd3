"""Single convolutions and matrix products beside XNNPACK, in shapes that real models have.

python -m benchmarks.layers [WORD ...]   # only the layers whose line has every word
"""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import core_ops
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from tests.oracle.tensors import DTYPES, F32, I32, PER_CHANNEL, QS8, QU8, Tensor
from tests.support.drawing import Draw
from tests.support.litert import interpreter, invoke, one_operator

KINDS = {"float32": (F32, F32), "int8": (QS8, PER_CHANNEL), "uint8": (QU8, QU8)}
KINDS["dynamic range"] = F32, PER_CHANNEL
RELU6 = 3


class Layer(NamedTuple):
    op: str
    size: int  # of the square image, or the rows of a product
    depth: int
    channels: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    activation: int = RELU6

    def __str__(self):
        window = f" {self.taps}x{self.taps}" * (self.op != "product")
        window += f" stride {self.stride}" * (self.stride > 1)
        window += f" dilation {self.dilation}" * (self.dilation > 1)
        return f"{self.op}{window}, {self.size}: {self.depth} to {self.channels}"


LAYERS = [
    Layer("conv", 224, 3, 32, 3, 2),
    Layer("conv", 128, 3, 24, 5, 2),
    Layer("conv", 112, 32, 16, activation=0),
    Layer("conv", 112, 16, 96),
    Layer("conv", 56, 24, 144),
    Layer("conv", 56, 144, 24, activation=0),
    Layer("conv", 14, 64, 384),
    Layer("conv", 14, 576, 96, activation=0),
    Layer("conv", 7, 160, 960),
    Layer("conv", 7, 960, 320, activation=0),
    Layer("conv", 33, 256, 21, activation=0),
    Layer("conv", 32, 36, 42),
    Layer("conv", 128, 16, 2, activation=0),
    Layer("conv", 32, 16, 16, 3),
    Layer("conv", 64, 8, 8, 3),
    Layer("conv", 28, 128, 128, 3),
    Layer("conv", 7, 512, 512, 3),
    Layer("conv", 33, 64, 64, 3, dilation=6),
    Layer("depthwise", 112, 32, 32, 3),
    Layer("depthwise", 112, 96, 96, 3, 2),
    Layer("depthwise", 56, 144, 144, 3),
    Layer("depthwise", 64, 24, 24, 3),
    Layer("depthwise", 128, 8, 8, 3),
    Layer("depthwise", 32, 42, 42, 3),
    Layer("depthwise", 14, 384, 384, 3),
    Layer("depthwise", 7, 960, 960, 3),
    Layer("depthwise", 28, 240, 240, 5),
    Layer("depthwise", 14, 672, 672, 5, 2),
    Layer("depthwise", 33, 480, 480, 3, dilation=4),
    Layer("depthwise", 64, 3, 24, 3),
    Layer("transposed", 32, 64, 32, 2, 2),
    Layer("transposed", 32, 32, 16, 3, 2),
    Layer("transposed", 16, 128, 64, 4, 2),
    Layer("transposed", 128, 16, 1, 2, 2, activation=0),
    Layer("product", 1, 1280, 1001, activation=0),
    Layer("product", 1, 4096, 2048),
    Layer("product", 4, 1024, 1024),
    Layer("product", 128, 512, 512),
]


def operands(layer, kind):
    """Input, filter and bias, and the output with a scale that uses its range."""
    (type, filter_type), draw = KINDS[kind], Draw(0)
    axis, window = 3 * (layer.op == "depthwise"), (layer.taps, layer.taps)
    shape, filter_shape = (1, layer.size, layer.size), (layer.channels, *window, layer.depth)
    size = layer.size * layer.stride if layer.op == "transposed" else -(-layer.size // layer.stride)
    result = 1, size, size, layer.channels
    if layer.op == "depthwise":
        filter_shape = 1, *window, layer.channels
    elif layer.op == "product":
        shape, filter_shape, result = (size,), (layer.channels, layer.depth), (size, layer.channels)
    x, y = (draw.tensor(type, s, special=False) for s in ((*shape, layer.depth), result))
    if type == F32:
        weights = (draw.tensor(F32, s, special=False) for s in (filter_shape, (layer.channels,)))
        filter, bias = weights
        if filter_type == PER_CHANNEL:
            filter = draw.tensor(PER_CHANNEL, filter_shape, channel_dim=axis)
        return x, filter, bias, y
    x, y = (replace(t, scale=6 / 255, zero_point=t.range[0]) for t in (x, y))
    y = y if layer.activation else replace(y, zero_point=y.zero_point + 128)
    scale = 0.01 / (np.prod(filter_shape) / layer.channels) ** 0.5
    weights = draw.rng.integers(-127, 128, filter_shape)
    filter = Tensor(QU8, (weights + 128).astype(np.uint8), scale, 131)
    if filter_type == PER_CHANNEL:
        scales = (scale,) * layer.channels
        filter = Tensor(filter_type, weights.astype(DTYPES[QS8]), 0.0, 0, scales, axis)
    return x, filter, Tensor(I32, np.zeros(layer.channels, np.int32), x.scale * filter.scale), y


def model_file(layer, x, filter, bias, y):
    if filter.channel_scales and x.is_quantized:
        bias = replace(bias, channel_scales=tuple(x.scale * s for s in filter.channel_scales))
    fields, inputs = {"fusedActivationFunction": layer.activation}, [x, filter, bias]
    if layer.op == "product":
        return one_operator("FULLY_CONNECTED", inputs, [y], "FullyConnectedOptions", **fields)
    fields |= {"strideH": layer.stride, "strideW": layer.stride}
    if layer.op == "transposed":
        inputs = [Tensor(I32, np.array(y.shape, np.int32)), filter, x, bias]
        fields["variable"] = (2,)
        return one_operator("TRANSPOSE_CONV", inputs, [y], "TransposeConvOptions", **fields)
    fields |= {"dilationHFactor": layer.dilation, "dilationWFactor": layer.dilation}
    if layer.op == "conv":
        return one_operator("CONV_2D", inputs, [y], "Conv2DOptions", **fields)
    fields["depthMultiplier"] = layer.channels // layer.depth
    return one_operator("DEPTHWISE_CONV_2D", inputs, [y], "DepthwiseConv2DOptions", **fields)


def ratio(layer, kind):
    x, *rest = operands(layer, kind)
    file = model_file(layer, x, *rest)
    model, peer = core_ops.load(file), interpreter(file, "xnnpack")
    contestants = {"ours": lambda: model.run([x.data]), "peer": lambda: invoke(peer, [x.data])}
    times = best_times(contestants, rounds=7)
    return times["peer"] / times["ours"]


def main(words):
    layers = [layer for layer in LAYERS if all(word in str(layer) for word in words)]
    ratios = [[ratio(layer, kind) for kind in KINDS] for layer in layers]
    ratios.append([geometric_mean(column) for column in zip(*ratios, strict=True)])
    print(f"XNNPACK's time / ours, one thread, on {machine()}\n")
    lines = zip([*layers, "geometric mean"], ratios, strict=True)
    print_table(["layer", *KINDS], [[name, *(f"{r:.2f}x" for r in row)] for name, row in lines])


if __name__ == "__main__":
    main(sys.argv[1:])
