"""Operators that work element by element."""

from core_ops.errors import Invalid
from core_ops.model.types import F16, F32
from core_ops.tflite.operators.common import fused_activation
from core_ops.tflite.site import Site, ints, real, translates

_WRAP = 1
_RENAMED = {"RELU_N1_TO_1": "RELU1", "SELECT_V2": "SELECT"}


@translates(
    *("RSQRT", "LOGISTIC", "TANH", "RELU", "RELU6", "HARD_SWISH", "PRELU", "QUANTIZE", *_RENAMED),
    *("ABS", "EXP", "LOG", "SQRT", "SIN", "COS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND"),
    *("MAXIMUM", "MINIMUM", "POW", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"),
)
def _same_inputs(site: Site) -> None:
    site.emit(_RENAMED.get(site.name, site.name), *site.inputs)


@translates("SQUARE")
def _square(site: Site) -> None:
    site.rewrite("it becomes a MUL")
    site.emit("MUL", site.input(0), site.input(0), 0)


@translates("RELU_0_TO_1")
def _clamp_to_unit(site: Site) -> None:
    site.rewrite("it becomes a MAXIMUM with 0 and a MINIMUM with 1")
    x, is_quantized = site.input(0), site.type(0).is_quantized
    if is_quantized:
        x = site.compute("DEQUANTIZE", x, like=F32)
    for op, bound in ("MAXIMUM", 0), ("MINIMUM", 1):
        result = site.temporary(F32) if is_quantized or op == "MAXIMUM" else site.output
        site.emit(op, x, real(bound), to=[result])
        x = result
    if is_quantized:
        site.emit("QUANTIZE", x)


@translates("ADD", "SUB", "MUL", "DIV")
def _arithmetic(site: Site) -> None:
    site.emit(site.name, site.input(0), site.input(1), fused_activation(site))


@translates("ADD_N")
def _sum_of_many(site: Site) -> None:
    if len(site.inputs) < 2:
        raise Invalid("it has fewer than 2 inputs")
    site.rewrite("it becomes a chain of ADD")
    total, *middle, last = site.inputs
    for term in middle:
        total = site.compute("ADD", total, term, 0, like=site.output)
    site.emit("ADD", total, last, 0)


@translates("ELU")
def _elu(site: Site) -> None:
    site.emit("ELU", site.input(0), 1.0)


@translates("LEAKY_RELU")
def _leaky_relu(site: Site) -> None:
    site.emit("LEAKY_RELU", site.input(0), float(site.option("alpha")))


@translates("GELU")
def _gelu(site: Site) -> None:
    site.emit("GELU", site.input(0), site.flag("approximate"))


@translates("SELECT")
def _select(site: Site) -> None:
    condition, rank = site.input(0), len(site.shape(1))
    if len(site.shape(0)) == 1 < rank and not site.is_scalar(0):
        site.rewrite("the condition is reshaped, as it chooses along the first axis")
        condition = site.compute(
            "RESHAPE", condition, ints([-1] + [1] * (rank - 1)), like=condition
        )
    site.emit("SELECT", condition, site.input(1), site.input(2))


@translates("CAST")
def _cast(site: Site) -> None:
    source, target = site.type(0), site.operand(site.output).type
    fits = target.range[0] <= source.range[0] and source.range[1] <= target.range[1]
    narrows = {source.dtype.kind, target.dtype.kind} <= {"i", "u"} and not fits
    site.emit("CAST", site.input(0), *[_WRAP] * narrows)


@translates("DEQUANTIZE")
def _dequantize(site: Site) -> None:
    if site.type(0) is F16:
        site.rewrite("widening float16 is a CAST in NNAPI")
    site.emit("CAST" if site.type(0) is F16 else "DEQUANTIZE", site.input(0))
