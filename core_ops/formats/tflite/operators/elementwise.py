"""Operators that work element by element."""

from core_ops.errors import Invalid
from core_ops.formats.context import ints, real
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import fused_activation, only_for_int16
from core_ops.model.types import F16, F32

_WRAP = 1
_RENAMED = {"RELU_N1_TO_1": "RELU1", "SELECT_V2": "SELECT"}


@translates(
    *("RSQRT", "LOGISTIC", "TANH", "RELU", "RELU6", "HARD_SWISH", "PRELU", "QUANTIZE", *_RENAMED),
    *("ABS", "EXP", "LOG", "SQRT", "SIN", "COS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND"),
    *("MAXIMUM", "MINIMUM", "POW", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"),
)
def _same_inputs(context: TfliteContext) -> None:
    context.emit(_RENAMED.get(context.name, context.name), *context.inputs)


@translates("SQUARE")
def _square(context: TfliteContext) -> None:
    context.rewrite("it becomes a MUL")
    context.emit("MUL", context.input(0), context.input(0), 0)


@translates("RELU_0_TO_1")
def _clamp_to_unit(context: TfliteContext) -> None:
    context.rewrite("it becomes a MAXIMUM with 0 and a MINIMUM with 1")
    x, is_quantized = context.input(0), context.type(0).is_quantized
    if is_quantized:
        x = context.compute("DEQUANTIZE", x, like=F32)
    for op, bound in ("MAXIMUM", 0), ("MINIMUM", 1):
        result = context.temporary(F32) if is_quantized or op == "MAXIMUM" else context.output
        context.emit(op, x, real(bound), to=[result])
        x = result
    if is_quantized:
        context.emit("QUANTIZE", x)


@translates("ADD", "SUB", "MUL", "DIV")
def _arithmetic(context: TfliteContext) -> None:
    only_for_int16(context, "pot_scale_int16")
    context.emit(context.name, context.input(0), context.input(1), fused_activation(context))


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
    context.emit("ELU", context.input(0), 1.0)


@translates("LEAKY_RELU")
def _leaky_relu(context: TfliteContext) -> None:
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
    fits = target.range[0] <= source.range[0] and source.range[1] <= target.range[1]
    narrows = {source.dtype.kind, target.dtype.kind} <= {"i", "u"} and not fits
    context.emit("CAST", context.input(0), *[_WRAP] * narrows)


@translates("DEQUANTIZE")
def _dequantize(context: TfliteContext) -> None:
    if context.type(0) is F16:
        context.rewrite("widening float16 is a CAST in NNAPI")
    context.emit("CAST" if context.type(0) is F16 else "DEQUANTIZE", context.input(0))
