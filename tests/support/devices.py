"""Devices simulated with LiteRT, with and without faults. Nothing here uses opserve."""

import copy
import warnings
from typing import NamedTuple

import flatbuffers
import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.litert import interpreter, invoke

OPS, TYPES = schema.BuiltinOperator, schema.TensorType
WEIGHTED = OPS.CONV_2D, OPS.DEPTHWISE_CONV_2D, OPS.FULLY_CONNECTED
ROUNDING_STEPS = {OPS.MEAN: 2, OPS.SOFTMAX: 2}  # by which LiteRT and NNAPI disagree; otherwise 1


def litert_dump(model, arrays, arithmetic, only=None):
    """Every tensor by index, as people save them: constants and LiteRT's scratch among them."""
    with warnings.catch_warnings(action="ignore"):
        litert = interpreter(model, arithmetic, keep_tensors=True)
    invoke(litert, arrays)
    indices = [x["index"] for x in litert.get_tensor_details()] if only is None else only
    return {index: litert.get_tensor(index) for index in indices}


def random_inputs(model, rng):
    def draw(shape, dtype):
        if np.dtype(dtype).kind == "f":
            return rng.random(shape).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return [draw(x["shape"], x["dtype"]) for x in interpreter(model).get_input_details()]


class Fault(NamedTuple):
    kind: str
    position: int


class Device:
    """Runs a model on a back end, a stretch of operators at a time, so that it can go wrong."""

    def __init__(self, model, arithmetic):
        self.model, self.arithmetic = schema.ModelT.InitFromPackedBuf(model), arithmetic
        self.graph = self.model.subgraphs[0]
        self.operators = self.graph.operators
        self.outputs = [int(operator.outputs[0]) for operator in self.operators]

    def code(self, position):
        code = self.model.operatorCodes[self.operators[position].opcodeIndex]
        return max(code.builtinCode, code.deprecatedBuiltinCode)

    def run(self, arrays):
        """The inputs and every operator's outputs, by index."""
        return self.resume(dict(zip(map(int, self.graph.inputs), arrays, strict=True)), 0)

    def resume(self, tensors, start):
        rest = self.operators[start:]
        return tensors | (self._run(rest, tensors) if rest else {})

    def _run(self, operators, tensors, changed=None, buffers=()):
        """`changed` replaces entries of the tensor table; `buffers` are added to the model's."""
        written = [int(index) for operator in operators for index in operator.outputs]
        read = {int(index) for operator in operators for index in operator.inputs}
        graph, model = copy.copy(self.graph), copy.copy(self.model)
        graph.operators, graph.outputs = operators, written
        graph.inputs = sorted(read.intersection(tensors).difference(written))
        graph.tensors = [(changed or {}).get(i, x) for i, x in enumerate(self.graph.tensors)]
        model.subgraphs, model.buffers = [graph], [*self.model.buffers, *buffers]
        model.signatureDefs = model.metadata = None
        builder = flatbuffers.Builder(2**20)
        builder.Finish(model.Pack(builder), b"TFL3")
        arrays = [tensors[index] for index in graph.inputs]
        return litert_dump(bytes(builder.Output()), arrays, self.arithmetic, written)

    def places(self, kind):
        """The operators that can have this kind of fault."""
        return [i for i in range(len(self.operators)) if FAULTS[kind][0](self, i)]

    def plant(self, tensors, fault, rng):
        """The dump with this fault added, or None if it changes no more than rounding could."""
        index = self.outputs[fault.position]
        wrong = FAULTS[fault.kind][1](self, fault.position, tensors, rng)
        change = np.abs(wrong.astype(np.float64) - tensors[index]).max()
        if change <= ROUNDING_STEPS.get(self.code(fault.position), 1) * self._step(index, tensors):
            return None
        return self.resume(tensors | {index: wrong}, fault.position + 1)

    def _step(self, index, tensors):
        """Floats count in the steps that they would have in 8 bits."""
        return np.ptp(tensors[index]) / 255 if tensors[index].dtype.kind == "f" else 1

    def _entry(self, index):
        return copy.deepcopy(self.graph.tensors[index])

    def _alone(self, position, tensors, operator=None, **changes):
        results = self._run([operator or self.operators[position]], tensors, **changes)
        return results[self.outputs[position]]

    def has_bias(self, position):
        inputs = self.operators[position].inputs
        return self.code(position) in WEIGHTED and len(inputs) > 2 and inputs[2] >= 0

    def with_wrong_bias(self, position, tensors, rng):
        """One channel moves by 4 to 12 output steps."""
        x, weights, bias = (self._entry(index) for index in self.operators[position].inputs)
        dtype = {TYPES.INT32: np.int32, TYPES.INT64: np.int64, TYPES.FLOAT32: np.float32}[bias.type]
        values = np.frombuffer(self.model.buffers[bias.buffer].data, dtype).copy()
        channel, output = rng.integers(len(values)), self.outputs[position]
        step = self._step(output, tensors)
        if dtype != np.float32:
            scale = x.quantization.scale[0] * weights.quantization.scale.take(channel, mode="wrap")
            step = np.ceil(self.graph.tensors[output].quantization.scale[0] / float(scale))
        moved = values[channel] + rng.choice([-1, 1]) * rng.integers(4, 13) * step
        values[channel] = np.clip(moved, -(2**30), 2**30) if dtype == np.int32 else moved
        buffer, bias.buffer = schema.BufferT(), len(self.model.buffers)
        buffer.data = values.view(np.uint8)
        changed = {self.operators[position].inputs[2]: bias}
        return self._alone(position, tensors, changed=changed, buffers=[buffer])

    def is_requantizing(self, position):
        has_zero_point = self.graph.tensors[self.outputs[position]].type in (
            TYPES.INT8,
            TYPES.UINT8,
        )
        return has_zero_point and self.code(position) in (*WEIGHTED, OPS.ADD)

    def with_wrong_zero_point(self, position, tensors, rng):
        """That of the output or of the input, by 2 to 8."""
        index = rng.choice([self.outputs[position], self.operators[position].inputs[0]])
        entry, limits = self._entry(index), np.iinfo(tensors[index].dtype)
        zero_point, offset = (
            entry.quantization.zeroPoint[0],
            rng.choice([-1, 1]) * rng.integers(2, 9),
        )
        offset *= 1 if limits.min <= zero_point + offset <= limits.max else -1
        entry.quantization.zeroPoint = [zero_point + offset]
        return self._alone(position, tensors, changed={index: entry})

    def has_clamp(self, position):
        return bool(getattr(self.operators[position].builtinOptions, "fusedActivationFunction", 0))

    def without_clamp(self, position, tensors, _):
        operator = copy.deepcopy(self.operators[position])
        operator.builtinOptions.fusedActivationFunction = 0
        return self._alone(position, tensors, operator)

    def _paddings(self, position):
        """Rows and columns in all."""
        operator = self.operators[position]
        options = operator.builtinOptions
        if self.code(position) not in WEIGHTED[:2] or options.padding != schema.Padding.SAME:
            return [0, 0]
        sizes, taps = (self.graph.tensors[index].shape[1:3] for index in operator.inputs[:2])
        strides = options.strideH, options.strideW
        extents = (taps - 1) * (options.dilationHFactor, options.dilationWFactor) + 1
        return np.maximum((sizes - 1) // strides * strides + extents - sizes, 0).tolist()

    def has_padding(self, position):
        return any(self._paddings(position))

    def with_padding_before(self, position, tensors, _):
        """All of it goes above and to the left."""
        operator = copy.deepcopy(self.operators[position])
        operator.builtinOptions.padding = schema.Padding.VALID
        index = int(operator.inputs[0])
        entry, margins = self._entry(index), [(total, 0) for total in self._paddings(position)]
        fill = 0 if entry.type == TYPES.FLOAT32 else entry.quantization.zeroPoint[0]
        padded = np.pad(tensors[index], [(0, 0), *margins, (0, 0)], constant_values=fill)
        entry.shape, entry.shapeSignature = padded.shape, None
        return self._alone(position, {index: padded}, operator, changed={index: entry})

    def has_channels(self, position):
        shape = self.graph.tensors[self.outputs[position]].shape
        return shape is not None and len(shape) > 1 and shape[-1] > 1

    def with_channels_swapped(self, position, tensors, rng):
        result = tensors[self.outputs[position]].copy()
        pair = rng.choice(result.shape[-1], 2, replace=False)
        result[..., pair] = result[..., pair[::-1]]
        return result


class HalfDevice(Device):
    """Runs a float32 model in float16. Convolutions add up in it too, a term at a time."""

    def run(self, arrays):
        given = dict(zip(map(int, self.graph.inputs), arrays, strict=True))
        tensors = dict(given)
        for position, index in enumerate(self.outputs):
            if self.code(position) in WEIGHTED[:2]:
                operands = (self._half(i, tensors) for i in self.operators[position].inputs)
                result = self._convolve(position, *operands)
            else:
                result = self._alone(position, tensors)
            tensors[index] = result.astype(np.float16).astype(np.float32)
        return tensors

    def _half(self, index, tensors):
        entry = self.graph.tensors[index]
        if index in tensors:
            return tensors[index].astype(np.float16)
        stored = np.frombuffer(self.model.buffers[entry.buffer].data, np.float32)
        return stored.reshape(entry.shape).astype(np.float16)

    def _convolve(self, position, x, filter, bias):
        operator = self.operators[position]
        options = operator.builtinOptions
        margins = [(total // 2, total - total // 2) for total in self._paddings(position)]
        x, shape = (
            np.pad(x, [(0, 0), *margins, (0, 0)]),
            self.graph.tensors[operator.outputs[0]].shape,
        )
        sums = np.broadcast_to(bias, shape).copy()
        for i, j in np.ndindex(*filter.shape[1:3]):
            seen = x[:, i :: options.strideH, j :: options.strideW][:, : shape[1], : shape[2]]
            if self.code(position) == OPS.DEPTHWISE_CONV_2D:
                sums += seen * filter[0, i, j]
                continue
            for k in range(filter.shape[3]):
                sums += seen[..., k, None] * filter[:, i, j, k]
        return np.clip(
            sums,
            *{0: (-np.inf, np.inf), 1: (0, np.inf), 3: (0, 6)}[options.fusedActivationFunction],
        )


class BfloatDevice(HalfDevice):
    """Runs a quantized model's convolutions on bfloat16 operands, as OpenVINO does by default.

    The dump has each sum quantized. The next layer reads it quantized from its bfloat16.
    """

    def run(self, arrays):
        dump = dict(zip(map(int, self.graph.inputs), arrays, strict=True))
        read = dict(dump)
        for position, index in enumerate(self.outputs):
            if self.code(position) not in WEIGHTED[:2]:
                dump[index] = read[index] = self._alone(position, read)
                continue
            inputs = self.operators[position].inputs
            x, filter, bias = (self._real(i, read) for i in inputs)
            sums = self._convolve(position, _bfloat(x), _bfloat(filter), bias)
            dtype = read[inputs[0]].dtype
            dump[index], read[index] = (self._steps(index, y, dtype) for y in (sums, _bfloat(sums)))
        return dump

    def _real(self, index, tensors):
        entry = self.graph.tensors[index]
        steps = tensors[index] if index in tensors else constant(self.model, entry)
        shape = [1] * steps.ndim
        shape[entry.quantization.quantizedDimension % steps.ndim] = -1
        scale, zero_point = entry.quantization.scale, entry.quantization.zeroPoint
        return ((steps - zero_point.reshape(shape)) * scale.reshape(shape)).astype(np.float32)

    def _steps(self, index, reals, dtype):
        quantization, limits = self.graph.tensors[index].quantization, np.iinfo(dtype)
        steps = np.rint(reals / quantization.scale[0]) + quantization.zeroPoint[0]
        return np.clip(steps, limits.min, limits.max).astype(dtype)


def _bfloat(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def constant(model, entry):
    names = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}
    data = model.buffers[entry.buffer].data
    return np.frombuffer(data, names[entry.type].lower()).reshape(entry.shape)


def with_bias_moved(data, dump, rng):
    """For a dump from a device that is not at hand: a model whose one bias differs from the
    device's, and the position of its layer. That is by 4 to 12 steps, or 5 to 15% of a float
    tensor's largest, downward in a channel that the device has well above its least."""
    device = Device(data, "litert-reference")
    places = [i for i in device.places("bias") if device.outputs[i] in dump]
    position = int(rng.choice(places))
    operator, tensors = device.operators[position], device.graph.tensors
    result = dump[device.outputs[position]].astype(np.float64)
    rows = result.reshape(-1, result.shape[-1])
    channel = rng.choice(np.flatnonzero(rows.max(0) >= rows.min() + np.ptp(rows) / 6))
    writers = dict(zip(device.outputs, device.operators, strict=True))
    index = operator.inputs[2]
    bias = tensors[writers[index].inputs[0] if index in writers else index]  # past a DEQUANTIZE
    values, amount = constant(device.model, bias).copy(), int(rng.integers(4, 13))
    if values.dtype.kind == "f":
        values[channel] -= amount / 80 * np.abs(result).max()
    else:
        step = tensors[operator.outputs[0]].quantization.scale[0]
        values[channel] -= amount * np.ceil(
            step / bias.quantization.scale.take(channel, mode="wrap")
        )
    bias.buffer = len(device.model.buffers)
    device.model.buffers.append(schema.BufferT())
    device.model.buffers[-1].data = values.view(np.uint8)
    builder = flatbuffers.Builder(2**20)
    builder.Finish(device.model.Pack(builder), b"TFL3")
    return bytes(builder.Output()), position


FAULTS = {
    "bias": (Device.has_bias, Device.with_wrong_bias),
    "zero point": (Device.is_requantizing, Device.with_wrong_zero_point),
    "missing clamp": (Device.has_clamp, Device.without_clamp),
    "padding side": (Device.has_padding, Device.with_padding_before),
    "swapped channels": (Device.has_channels, Device.with_channels_swapped),
}


def with_faults(device, clean, kinds, rng, attempts=8):
    """A dump with a fault of each kind in a layer of its own, and the faults; or None."""
    if not all(places := [device.places(kind) for kind in kinds]):
        return None
    for _ in range(attempts):
        faults = [Fault(kind, int(rng.choice(at))) for kind, at in zip(kinds, places, strict=True)]
        faults.sort(key=lambda fault: fault.position)
        tensors = clean if len({fault.position for fault in faults}) == len(faults) else None
        for fault in faults:
            tensors = tensors and device.plant(tensors, fault, rng)
        if tensors:
            return tensors, faults
    return None
