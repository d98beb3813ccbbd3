"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx import tensors
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.quantized.scaled import U8, Scaled, microsoft
from core_ops.model import Operand, OperandType
from core_ops.model.quantization import Quantization, Scheme, per_block, per_channel
from core_ops.model.types import F32, I32

_WEIGHT_TYPES = {(type.storage, type.scheme): type for type in OperandType if type.scheme.per}


def _axis(op: OnnxContext, x: Scaled) -> int | None:
    """That which the scales go along, or None for one scale."""
    axis, block = op.option("axis", 1), op.option("block_size", 0)
    if not block and x.has_one_scale(op):
        return None
    shape = op.shape(x.data)
    axis = op.axis(axis, len(shape))
    wanted = shape[axis : axis + 1]
    if block > 0:
        wanted = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])
    for given in [op.shape(own) for own in (x.scale, x.zero_point) if own]:
        if block < 0 or len(given) != len(wanted) or any(a != b for a, b in zip(given, wanted)):  # noqa: B905
            cause = f"its scales or zero points have the shape {list(given)}"
            raise Invalid(f"{cause}; its input, axis and block size need {list(wanted)}")
    return axis


def _spread(op: OnnxContext, x: Scaled) -> Scaled:
    """With a scale and a zero point that broadcast to the data."""
    axis, block = _axis(op, x), op.option("block_size")

    def spread(numbers: Value) -> str:
        if axis is None:
            return op.reshape(numbers, [])
        if not block:
            return op.reshape(numbers, [-1, *[1] * (op.rank(x.data) - axis - 1)])
        places = op.compute("RANGE", *(op.tensor(n, I32) for n in (0, op.sizes(x.data)[axis], 1)))
        return op.compute("GATHER", numbers, axis, op.compute("DIV", places, ints(block), 0))

    return Scaled(x.data, spread(x.scale), x.zero_point and spread(x.zero_point))


def quantized(op: OnnxContext, real: Value, y: Scaled) -> Value:
    """float32 to the type of `y`, whose scale and zero point broadcast to it."""
    if y.is_simple(op):
        return y.plain(op, op.compute("QUANTIZE", real, like=y.quantization(op)))
    return rounded(op, op.compute("DIV", real, op.cast(y.scale, F32), 0), y)


def rounded(op: OnnxContext, steps: Value, y: Scaled) -> Value:
    """To whole steps with ties to even, above the zero point of `y`. NaN gives the lowest."""
    type = op.type(y.data)
    if type.is_float or type.scheme.per or type.dtype.itemsize > 2:
        raise Invalid(f"its result is {type}; it must be an integer of 8 or 16 bits")
    levels = op.compute("ROUND", steps)
    if y.zero_point:
        levels = op.compute("ADD", levels, op.cast(y.zero_point, F32), 0)
    lowest = op.tensor(type.range[0], F32)
    return op.cast(op.onnx("Where", op.compute("GREATER", levels, lowest), levels, lowest), type)


def quantized_type(op: OnnxContext) -> OperandType:
    """Of a QuantizeLinear's result."""
    code = op.option("output_dtype")
    return op.type(2) if op.has(2) else tensors.operand_type(code) if code else U8


@translates("QuantizeLinear")
@microsoft("QuantizeLinear", axis=int, block_size=int, output_dtype=int, precision=int)
def quantize_linear(op: OnnxContext) -> Value:
    op.no_effect("saturate")  # only for 8-bit floats
    op.result_type = type = quantized_type(op)
    if type.storage.is_packed:
        raise Invalid("its result has 4 bits, which only stored weights may have")
    x = _spread(op, Scaled.at(op, 0))
    y = x._replace(data=op.tensor(0, type))
    precision = tensors.operand_type(op.option("precision") or tensors.type_code(F32))
    if precision is F32:
        return quantized(op, op.cast(x.data, F32), y)
    steps = op.onnx("Div", op.cast(x.data, precision), op.cast(x.scale, precision))
    return rounded(op, op.cast(steps, F32), y)


def stored_weights(data: Operand, quantization: Quantization) -> Operand:
    """Constant integers of 4 or 8 bits, in the core's type for that quantization."""
    scheme = Scheme.ASYMMETRIC
    if not quantization.scale:
        is_blocked = not quantization.channel_scales
        scheme = Scheme.ASYMMETRIC_PER_BLOCK if is_blocked else Scheme.ASYMMETRIC_PER_CHANNEL
    type = _WEIGHT_TYPES[data.type.storage, scheme]
    return Operand(type, data.shape, data.data, quantization=quantization)


def _weights(op: OnnxContext, x: Scaled) -> Operand | None:
    """If the core can keep them as narrow as they are stored."""
    data = op.operand(x.data)
    if data.data is None or data.type.dtype.itemsize > 1 or data.type.dtype == np.bool_:
        return None
    if not x.is_constant(op):
        return None
    axis, scales, zero_points = _axis(op, x), x.scales(op), x.zero_points(op)
    if axis is None:
        return stored_weights(data, Quantization(scales.item(), zero_points.item()))
    if block := op.option("block_size"):
        return stored_weights(data, per_block(scales, block, axis, zero_points))
    return stored_weights(data, per_channel(scales, axis, zero_points))


def _unpacked(op: OnnxContext, x: Value) -> Value:
    is_packed = op.type(x).storage.is_packed and op.constant(x) is not None
    return tensors.constant(np.asarray(op.operand(x))) if is_packed else x


@translates("DequantizeLinear")
@microsoft("DequantizeLinear", axis=int, block_size=int, output_dtype=int)
def dequantize_linear(op: OnnxContext) -> Value:
    code, x = op.option("output_dtype"), Scaled.at(op, 0)
    op.result_type = type = tensors.operand_type(code) if code else op.type(1)
    if weights := _weights(op, x):
        return op.cast(op.compute("DEQUANTIZE", weights, like=F32), type)
    x = _spread(
        op, Scaled(_unpacked(op, x.data), x.scale, x.zero_point and _unpacked(op, x.zero_point))
    )
    if x.is_simple(op):
        return op.cast(op.compute("DEQUANTIZE", x.typed(op), like=F32), type)
    steps = op.cast(x.data, I32)
    if x.zero_point:
        steps = op.compute("SUB", steps, op.cast(x.zero_point, I32), 0)
    return op.cast(op.compute("MUL", op.cast(steps, F32), op.cast(x.scale, F32), 0), type)


@translates("DynamicQuantizeLinear")
def dynamic_quantize_linear(op: OnnxContext) -> list[str]:
    return dynamically_quantized(op, op.input(0))


def dynamically_quantized(op: OnnxContext, real: Value) -> list[str]:
    """The bytes, their scale and their zero point."""
    return op.emit("DYNAMIC_QUANTIZE", real, like=[U8, F32, U8])
