"""Seeded one-layer models with weights, in every quantization that LiteRT has for them."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.oracle.tensors import F16, F32, I32, I64, PER_CHANNEL, QS8, SYMM16, Tensor
from tests.tflite.models import Fed, Net, i32

SIZES = [1, 2, 3, 8, 9, 17, 32, 40]
INT32, INT64 = schema.TensorType.INT32, schema.TensorType.INT64


@dataclass(frozen=True)
class Kind:
    input: str
    bits: int = 8  # of the weights
    bias: str = F32
    block: int = 0
    is_dequantized: bool = False


KINDS = {
    "float": Kind(F32),
    "dynamic": Kind(F32),
    "dynamic int4": Kind(F32, 4),
    "blockwise": Kind(F32, 4, block=32),
    "weight-only": Kind(F32, is_dequantized=True),
    "weight-only int4": Kind(F32, 4, is_dequantized=True),
    "int8": Kind(QS8, 8, I32),
    "int8 by int4": Kind(QS8, 4, I32),
    "16x8": Kind(SYMM16, 8, I64),
    "16x8 with int32 bias": Kind(SYMM16, 8, I32),
    "16x4": Kind(SYMM16, 4, I64),
    "16x16": Kind(SYMM16, 16, I64),
}


class Layer(Net):
    def __init__(self, draw, kind):
        super().__init__()
        self.draw, self.kind, self.terms = draw, kind, 1
        self.input_scale = 0.0 if kind.input == F32 else draw.scale()

    def x(self, *shape):
        draw = self.draw
        if self.kind.input != F32:
            return Fed(draw.tensor(self.kind.input, shape, scale=self.input_scale))
        # Rows of unlike ranges tell a range for each row from one for all.
        data = draw.rng.normal(draw.choice([0, 0, 1, -3]), 1, shape)
        data *= draw.rng.choice([0, 0.3, 1, 1, 5], (*shape[:-1], 1))
        return Fed(Tensor(F32, (np.round(data * 4) if draw.chance(0.2) else data).astype("f4")))

    def weights(self, shape, axis, *, per_channel=None):
        draw, kind, top = self.draw, self.kind, 2 ** (self.kind.bits - 1)
        data = draw.rng.integers(1 - top, top, shape).astype(np.int16 if top > 128 else np.int8)
        per_channel = top <= 128 and draw.chance(0.7) if per_channel is None else per_channel
        self.scales = np.float32(draw.rng.uniform(0.5, 2, shape[axis] if per_channel else 1) / top)
        self.terms = data.size // shape[axis]
        tensor = Tensor(SYMM16 if top > 128 else QS8, data, float(self.scales[0]))
        if per_channel:
            tensor = Tensor(PER_CHANNEL, data, 0.0, 0, tuple(self.scales.tolist()), axis)
        index = self.constant(tensor)
        entry = self.graph.tensors[index]
        if kind.bits == 4:
            halves = np.append(data.ravel() & 15, [0] * (data.size % 2)).astype(np.uint8)
            entry.type, self.model.buffers[-1].data = (
                schema.TensorType.INT4,
                halves[::2] | halves[1::2] << 4,
            )
        if kind.block:
            self._add_blocks(entry, (shape[0], shape[1] // kind.block))
        if not kind.is_dequantized:
            return index
        if draw.chance():
            entry.quantization.zeroPoint = draw.rng.integers(-top, top, self.scales.size).tolist()
        return self.add("DEQUANTIZE", [index], Tensor(F32, np.zeros(shape, np.float32)))

    def _add_blocks(self, entry, counts):
        details = schema.BlockwiseQuantizationT()
        scales = self.draw.rng.uniform(0.05, 0.3, counts).astype(np.float16)
        details.scales, details.zeroPoints = self.constant(Tensor(F16, scales)), -1
        details.blockSize, entry.quantization = self.kind.block, schema.QuantizationParametersT()
        entry.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        entry.quantization.details = details

    def bias(self, channels):
        if self.kind.bias == F32:
            return self.draw.tensor(F32, (channels,), special=False, spread=1)
        reach = 2**20 if self.kind.input == SYMM16 else 2**10
        data = self.draw.rng.integers(-reach, reach, channels)
        scales = tuple((self.scales * np.float32(self.input_scale)).tolist())
        return Tensor(self.kind.bias, data, 0.0, 0, scales, 0).holding(data)

    def finish(self, op, inputs, shape, options=None, **fields):
        scale = self.input_scale * self.terms**0.5 * self.draw.choice([0.01, 0.4, 0.5, 1.3])
        quantization = {"scale": float(np.float32(scale))} if scale else {}
        like = self.draw.tensor(self.kind.input, shape, **quantization)
        return self.giving(self.add(op, inputs, like, options, **fields))

    def options(self):
        fields = {"fusedActivationFunction": self.draw.choice([0, 0, 0, 1, 2, 3])}
        if self.kind.input == SYMM16:
            fields["quantizedBiasType"] = INT32 if self.kind.bias == I32 else INT64
        return fields

    def window(self):
        strides = [self.draw.choice([1, 1, 2]) for _ in "yx"]
        return {"padding": self.draw.int(0, 1), "strideH": strides[0], "strideW": strides[1]}


def fully_connected(net):
    draw = net.draw
    depth = draw.choice([32, 64, 160] if net.kind.block else [*SIZES, 700])
    units = draw.choice([*SIZES[3 if net.kind.block else 0 :], 201])
    x = net.x(draw.int(1, 2), draw.choice([1, 2, 7, 70]), depth)
    inputs = [x, net.weights((units, depth), 0), net.bias(units) if draw.chance(0.7) else None]
    fields = {"keepNumDims": draw.chance(), "asymmetricQuantizeInputs": draw.chance()}
    shape = (*x.tensor.shape[:2], units) if fields["keepNumDims"] else (1, units)
    return net.finish("FULLY_CONNECTED", inputs, shape, "FullyConnected", **fields, **net.options())


def _convolution(net, op, options, depth, filter, axis, per_channel, **fields):
    draw = net.draw
    x = net.x(draw.int(1, 2), draw.int(5, 12), draw.int(5, 12), depth)
    inputs = [x, net.weights(filter, axis, per_channel=per_channel), net.bias(filter[axis])]
    fields |= {f"dilation{side}Factor": draw.choice([1, 1, 2]) for side in "HW"} | net.window()
    return net.finish(op, inputs, (1, 1, 1, filter[axis]), options, **fields)


def convolution(net):
    draw = net.draw
    taps = (1, 1) if draw.chance(0.4) else (draw.int(1, 3), draw.int(1, 3))
    groups, depth = draw.choice([1, 1, 1, 2]), draw.choice(SIZES)
    filter, per_channel = (groups * draw.choice(SIZES), *taps, depth), groups > 1 or None
    return _convolution(
        net, "CONV_2D", "Conv2D", groups * depth, filter, 0, per_channel, **net.options()
    )


def depthwise(net):
    draw = net.draw
    depth, times = draw.choice(SIZES), draw.choice([1, 1, 2])
    filter = 1, draw.int(1, 3), draw.int(1, 3), depth * times
    fields = {"depthMultiplier": times, "fusedActivationFunction": draw.int(0, 3)}
    return _convolution(
        net, "DEPTHWISE_CONV_2D", "DepthwiseConv2D", depth, filter, 3, True, **fields
    )


def transposed(net):
    draw, window = net.draw, net.window()
    taps, strides = [draw.int(1, 4) for _ in "yx"], (window["strideH"], window["strideW"])
    x, channels = (
        net.x(draw.int(1, 2), draw.int(1, 6), draw.int(1, 6), draw.choice(SIZES)),
        draw.choice(SIZES),
    )
    batches, *size, depth = x.tensor.shape
    size = (np.array(size) - 1) * strides + (taps if window["padding"] else strides)
    shape = (batches, *size.tolist(), channels)
    weights = net.weights((channels, *taps, depth), 0, per_channel=True)
    inputs = [Fed(i32(shape)) if draw.chance(0.3) else i32(shape), weights, x, net.bias(channels)]
    return net.finish("TRANSPOSE_CONV", inputs, shape, "TransposeConv", **window, **net.options())


def _volumes(net, op, is_transposed):
    draw, padding = net.draw, net.draw.int(0, 1)
    taps, strides, dilations = (np.array([draw.int(1, 3) for _ in "dhw"]) for _ in range(3))
    size = np.array([draw.int(7, 9) for _ in "dhw"])
    windows = (size - 1 - padding * (taps - 1) * dilations) // strides + 1
    depth, channels = draw.choice(SIZES[:5]), draw.choice(SIZES[:5])
    shapes = [(2, *own.tolist()) for own in (size, windows)[:: -1 if is_transposed else 1]]
    filter = draw.tensor(
        F32, (*taps, *(depth, channels)[:: -1 if is_transposed else 1]), special=False, spread=0.5
    )
    inputs, shape, net.terms = (
        [net.x(*shapes[0], depth), filter],
        (*shapes[1], channels),
        taps.prod() * depth,
    )
    inputs = [i32(shape), *inputs[::-1]] if is_transposed else inputs
    inputs += [net.bias(channels)] * draw.chance()
    fields = {f"stride{axis}": step for axis, step in zip("DHW", strides, strict=True)}
    fields |= {f"dilation{axis}Factor": step for axis, step in zip("DHW", dilations, strict=True)}
    return net.finish(op, inputs, shape, "Conv3D", padding=padding, **fields, **net.options())


def volumes(net):
    return _volumes(net, "CONV_3D", False)


def transposed_volumes(net):
    return _volumes(net, "CONV_3D_TRANSPOSE", True)


def batch_matmul(net):
    draw = net.draw
    (rows, depth, columns), count = (draw.choice(SIZES) for _ in range(3)), draw.int(1, 3)
    fields = {name: draw.chance() for name in ("adjX", "adjY", "asymmetricQuantizeInputs")}
    x = net.x(count, *(rows, depth)[:: -1 if fields["adjX"] else 1])
    shape = (*draw.choice([(), (count,)]), *(depth, columns)[:: -1 if fields["adjY"] else 1])
    per_channel = net.kind.input == F32 and draw.chance()
    weights = net.weights(shape, len(shape) - 1 - fields["adjY"], per_channel=per_channel)
    return net.finish("BATCH_MATMUL", [x, weights], (count, rows, columns), "BatchMatMul", **fields)


def embedding(net):
    draw = net.draw
    rows, length = draw.choice(SIZES), draw.choice([32, 96] if net.kind.block else [2, 8, 34])
    inputs = [Fed(i32(draw.rng.integers(0, rows, 5))), net.weights((rows, length), 0)]
    return net.finish("EMBEDDING_LOOKUP", inputs, (5, length))


_EVERYWHERE = ["dynamic", "weight-only", "weight-only int4", "int8", "16x8"]
_INT4 = ["dynamic int4", "int8 by int4", "16x4"]
LAYERS = {
    fully_connected: list(KINDS)[1:],
    convolution: [*_EVERYWHERE, *_INT4, "16x8 with int32 bias"],
    depthwise: [*_EVERYWHERE, "int8 by int4"],
    transposed: [*_EVERYWHERE, "16x8 with int32 bias"],
    batch_matmul: [*_EVERYWHERE, "16x16"],
    volumes: ["float"],
    transposed_volumes: ["float"],
    embedding: ["dynamic", "dynamic int4", "blockwise"],
}
