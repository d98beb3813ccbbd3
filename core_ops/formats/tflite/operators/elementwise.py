"""Operators that work element by element."""

import numpy as np

from core_ops.blocks.quantization.conversion import half_away
from core_ops.blocks.quantization.words import power_of_two
from core_ops.errors import Invalid
from core_ops.formats.context import ints, real
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import DELEGATED_RANK, fused_activation
from core_ops.formats.tflite.operators.retyping import (
    AS_FLOAT32,
    AS_STORED,
    emit_retyped,
    require_quantization,
)
from core_ops.model import Operand
from core_ops.model.types import BOOL8, C64, F16, F32, SYMM16

_WRAP = 1
_RENAMED = {"RELU_N1_TO_1": "RELU1", "SELECT_V2": "SELECT"}
_BELOW_HALF = 0.5 - 2**-25  # adding 0.5 itself would carry this number up to 1
# The operation for numbers, and that for booleans.
_STABLEHLO = {
    "STABLEHLO_ADD": ("ADD", "LOGICAL_OR"),
    "STABLEHLO_MULTIPLY": ("MUL", "LOGICAL_AND"),
    "STABLEHLO_MAXIMUM": ("MAXIMUM", "LOGICAL_OR"),
    "STABLEHLO_MINIMUM": ("MINIMUM", "LOGICAL_AND"),
    "STABLEHLO_AND": ("BITWISE_AND", "LOGICAL_AND"),
    "STABLEHLO_SHIFT_LEFT": ("LEFT_SHIFT", None),
}


def _decline_high_ranks(context: TfliteContext) -> None:
    context.decline(any(len(context.shape(i)) > DELEGATED_RANK for i in range(len(context.inputs))))


@translates(
    *("RSQRT", "LOGISTIC", "TANH", "RELU", "RELU6", "HARD_SWISH", "PRELU", *_RENAMED),
    *("ABS", "EXP", "LOG", "SQRT", "SIN", "COS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND"),
    *("MAXIMUM", "MINIMUM", "POW", "ATAN2", "SQUARED_DIFFERENCE"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"),
)
def _same_inputs(context: TfliteContext) -> None:
    _decline_high_ranks(context)
    emit_retyped(context, AS_FLOAT32, _RENAMED.get(context.name, context.name), *context.inputs)


@translates("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT")
def _on_stored_elements(context: TfliteContext) -> None:
    emit_retyped(context, AS_STORED, context.name, *context.inputs)


@translates(*_STABLEHLO)
def _stablehlo(context: TfliteContext) -> None:
    """LiteRT computes these on the stored elements, whatever their scales."""
    op, logical = _STABLEHLO[context.name]
    a, b = context.input(0), context.input(1)
    context.decline()
    if context.type(0) is BOOL8 and logical:
        context.emit(logical, a, b)
    elif op in ("MAXIMUM", "MINIMUM"):
        emit_retyped(context, AS_STORED, op, b, a)  # here it is `a` that wins against NaN
    else:
        emit_retyped(context, AS_STORED, op, a, b, *[0] * (op in ("ADD", "MUL")))


@translates("BUCKETIZE")
def _bucketize(context: TfliteContext) -> None:
    boundaries = np.array(context.option("boundaries") or (), np.float32)
    if not (boundaries[:-1] <= boundaries[1:]).all():
        raise Invalid("its option `boundaries` is not in ascending order")
    context.emit("BUCKETIZE", context.input(0), Operand(F32).holding(boundaries))


@translates("FAKE_QUANT")
@np.errstate(all="ignore")
def _fake_quantize(context: TfliteContext) -> None:
    """The range is moved so that 0 is one of its levels."""
    low, high = np.array([context.option("min"), context.option("max")], np.float32)
    bits = context.option("num_bits")
    if not (0 < high - low < np.inf and 1 <= bits <= 16):
        raise Invalid("its `min` must be less than its `max`, and `num_bits` lie from 1 to 16")
    top = np.float32(2**bits - 1)
    scale = (high - low) / top
    zero_point = half_away(np.clip(-low / scale, 0, top))
    low, high = -zero_point * scale, (top - zero_point) * scale
    context.rewrite("it becomes a clamp, and arithmetic around a FLOOR")
    x = context.compute("MAXIMUM", context.input(0), real(low), like=F32)
    x = context.compute("MINIMUM", x, real(high), like=F32)
    for op, operand in ("SUB", low), ("MUL", 1 / scale), ("ADD", _BELOW_HALF):
        x = context.compute(op, x, real(operand), 0, like=F32)
    x = context.compute("MUL", context.compute("FLOOR", x, like=F32), real(scale), 0, like=F32)
    context.emit("ADD", x, real(low), 0)


@translates("SQUARE")
def _square(context: TfliteContext) -> None:
    if context.type(0) is F32:
        context.rewrite("it becomes a POW")  # a MUL would clamp infinities
        context.emit("POW", context.input(0), real(2))
    else:
        context.rewrite("it becomes a MUL")
        context.emit("MUL", context.input(0), context.input(0), 0)


@translates("RELU_0_TO_1")
def _clamp_to_unit(context: TfliteContext) -> None:
    context.rewrite("it becomes a RELU1 and a RELU")
    context.emit("RELU", context.compute("RELU1", context.input(0), like=context.output))


@translates("ADD", "SUB", "MUL", "DIV")
def _arithmetic(context: TfliteContext) -> None:
    require_quantization(context, "INT8", "UINT8", *["INT16"] * (context.name in ("SUB", "DIV")))
    _decline_high_ranks(context)
    inputs = [context.input(0), context.input(1)]
    if context.flag("pot_scale_int16") and context.type(0) is SYMM16:
        inputs = _shifted_to_output(context, inputs)
    context.emit(context.name, *inputs, fused_activation(context))


def _shifted_to_output(context: TfliteContext, inputs: list[str]) -> list[str]:
    """Where all three scales are powers of two, LiteRT rounds an input before it adds."""
    output = context.operand(context.output)
    scales = [context.operand(x).scale for x in (*inputs, context.output)]
    *powers, last = [power_of_two(scale) if scale else None for scale in scales]
    shifts = [last - power for power in powers if power is not None and last is not None]
    if len(shifts) < 2 or min(shifts) != 0 or len(set(scales)) == 1:
        return inputs
    context.rewrite("its finer input is first rounded to the output's scale, by a MUL")
    two_halves = Operand(SYMM16, scale=0.5).holding(np.array(2, np.int16))  # so it rounds once
    shifted = []
    for x, shift in zip(inputs, shifts, strict=True):
        x = context.compute("CAST", x, like=Operand(SYMM16, scale=output.scale / 2**shift))
        shifted.append(context.compute("MUL", x, two_halves, 0, like=output) if shift else x)
    return shifted


@translates("ADD_N")
def _sum_of_many(context: TfliteContext) -> None:
    if len(context.inputs) < 2:
        raise Invalid("it has fewer than 2 inputs")
    context.rewrite("it becomes a chain of ADD")
    total, *middle, last = context.inputs
    for term in middle:
        total = context.compute("ADD", total, term, 0, like=context.output)
    context.emit("ADD", total, last, 0)


@translates("ELU")
def _elu(context: TfliteContext) -> None:
    _decline_high_ranks(context)
    context.emit("ELU", context.input(0), 1.0)


@translates("LEAKY_RELU")
def _leaky_relu(context: TfliteContext) -> None:
    _decline_high_ranks(context)
    context.emit("LEAKY_RELU", context.input(0), float(context.option("alpha")))


@translates("GELU")
def _gelu(context: TfliteContext) -> None:
    context.emit("GELU", context.input(0), context.flag("approximate"))


@translates("SELECT")
def _select(context: TfliteContext) -> None:
    condition, rank = context.input(0), len(context.shape(1))
    if len(context.shape(0)) == 1 < rank:
        context.rewrite("the condition is reshaped, as it chooses along the first axis")
        condition = context.compute(
            "RESHAPE", condition, ints([-1] + [1] * (rank - 1)), like=condition
        )
    context.emit("SELECT", condition, context.input(1), context.input(2))


@translates("CAST")
def _cast(context: TfliteContext) -> None:
    context.no_effect("in_data_type", "out_data_type")  # LiteRT goes by the tensors' types too
    source, target = context.type(0), context.operand(context.output).type
    if source is not target and C64 in (source, target) and (source, target) != (F32, C64):
        context.rewrite("it goes by way of float32")
        first = "REAL" if source is C64 else "CAST"
        context.emit("CAST", context.compute(first, context.input(0), like=F32))
        return
    fits = target.range[0] <= source.range[0] and source.range[1] <= target.range[1]
    narrows = {source.dtype.kind, target.dtype.kind} <= {"i", "u"} and not fits
    context.emit("CAST", context.input(0), *[_WRAP] * narrows)


@translates("QUANTIZE")
def _quantize(context: TfliteContext) -> None:
    """An int32 operand has no zero point, so the file's is applied apart."""
    _decline_high_ranks(context)
    x, output = context.input(0), context.output
    before, after = (
        tensor.zero_points[0] if tensor.type == "INT32" and tensor.zero_points else 0
        for tensor in (context.stored(0), context.tensors[context.operator.outputs[0]])
    )
    if before or after:
        context.rewrite("the zero point of its int32 tensor becomes a SUB or an ADD")
    if before:
        x = context.compute("SUB", x, ints(before), 0, like=x)
    if after:
        context.emit("ADD", context.compute("QUANTIZE", x, like=output), ints(after), 0)
    else:
        emit_retyped(context, AS_FLOAT32, "QUANTIZE", x)


@translates("DEQUANTIZE")
def _dequantize(context: TfliteContext) -> None:
    _decline_high_ranks(context)
    if context.type(0) is F16:
        context.rewrite("widening float16 is a CAST in NNAPI")
    context.emit("CAST" if context.type(0) is F16 else "DEQUANTIZE", context.input(0))
