"""Arithmetic, comparisons, logic and casts."""

import math
from functools import reduce

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.onnx import tensors
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import UINT64, Term, float_formula, formula
from core_ops.model.types import BOOL8, F32, I64

_DIRECT = {
    "Add": "ADD",
    "Sub": "SUB",
    "Mul": "MUL",
    "Neg": "NEG",
    "Equal": "EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "And": "LOGICAL_AND",
    "Or": "LOGICAL_OR",
    "Xor": "NOT_EQUAL",
    "Not": "LOGICAL_NOT",
    "BitwiseAnd": "BITWISE_AND",
    "BitwiseXor": "BITWISE_XOR",
}
_RECTIFIERS: dict[object, str] = {(0, math.inf): "RELU", (-1, 1): "RELU1", (0, 6): "RELU6"}
_FOLDED = {"Sum": "ADD", "Max": "MAXIMUM", "Min": "MINIMUM"}


@formula(*_DIRECT)
def direct(op: OnnxContext, x: Term, *others: Term) -> Term:
    return x.apply(_DIRECT[op.name], *others)


@formula(*_FOLDED)
def folded(op: OnnxContext, *terms: Term) -> Term:
    return reduce(lambda a, b: a.apply(_FOLDED[op.name], b), terms)


@float_formula("Mean")
def mean(op: OnnxContext, *terms: Term) -> Term:
    return reduce(Term.__add__, terms) / len(terms)


def _shifted_right(x: Term, count: Term) -> Term:
    """By less than the type's width."""
    if x.type is not UINT64:
        return x >> count
    signed, count = x.cast(I64), count.cast(I64)
    return ((signed >> count) & ~(signed.like(-2) << 63 - count)).cast(UINT64)


@formula("Div")
def quotient(op: OnnxContext, a: Term, b: Term) -> Term:
    if a.type is not UINT64:
        return a / b
    # Half of `a` fits int64. Twice its quotient is right, or one short.
    half = _shifted_right(a, a.like(1)).cast(I64) / b.cast(I64)
    even = (half.cast(UINT64) * 2).where(b < 2**63, 0)
    return even + (a - even * b >= b).cast(UINT64)


@formula("Mod")
def remainder(op: OnnxContext, a: Term, b: Term) -> Term:
    if not op.flag("fmod") and a.type is not UINT64:
        return a % b
    if not a.type.is_float:
        return a - Term(op, op.onnx("Div", a.value, b.value)) * b
    size = abs(a) % abs(b)
    return (-size).where(a < 0, size)


@formula("Pow")
def power(op: OnnxContext, base: Term, exponent: Term) -> Term:
    stated = op.constant(1)
    is_whole = not exponent.type.is_float or (
        stated is not None and np.all(np.trunc(stated) == stated)
    )
    common = I64 if is_whole and not base.type.is_float else F32
    return (base.cast(common) ** exponent.cast(common)).cast(base.type)


@formula("Abs")
def absolute(op: OnnxContext, x: Term) -> Term:
    return abs(x)


@formula("Sign")
def sign(op: OnnxContext, x: Term) -> Term:
    if x.type.is_float:
        return x.apply("SIGN")
    return x.minimum(1).maximum(-1) if x.type.range[0] else x.minimum(1)


def _stated(bound: Term | None, default: float) -> float | None:
    """A bound that is one constant number, or is omitted."""
    data = bound.op.constant(bound.value) if bound else np.array(default)
    return None if data is None or data.size != 1 else float(data.item())


@formula("Clip")
def clip(op: OnnxContext, x: Term, low: Term | None = None, high: Term | None = None) -> Term:
    if op.opset < 11:
        low, high = x.like(op.option("min")), x.like(op.option("max"))
    bounds = _stated(low, -math.inf), _stated(high, math.inf)
    if x.type.is_float and None not in bounds:
        return x.apply(_RECTIFIERS[bounds]) if bounds in _RECTIFIERS else x.apply("CLAMP", *bounds)
    raised = x.maximum(low) if low else x
    return raised.minimum(high) if high else raised


@formula("Where")
def where(op: OnnxContext, condition: Term, a: Term, b: Term) -> Term:
    return a.where(condition, b)


@formula("IsNaN")
def is_nan(op: OnnxContext, x: Term) -> Term:
    return x.apply("NOT_EQUAL", x)


@formula("IsInf")
def is_infinite(op: OnnxContext, x: Term) -> Term:
    upward, downward = op.flag("detect_positive"), op.flag("detect_negative")
    if upward and downward:
        return abs(x).equals(math.inf)
    return x.equals(math.inf if upward else -math.inf if downward else math.nan)


@formula("BitwiseOr")
def bitwise_or(op: OnnxContext, a: Term, b: Term) -> Term:
    return a ^ b ^ (a & b)


@formula("BitwiseNot")
def bitwise_not(op: OnnxContext, x: Term) -> Term:
    return ~x


@formula("BitShift")
def shift(op: OnnxContext, x: Term, count: Term) -> Term:
    if op.choice("direction", {"LEFT": True, "RIGHT": False}):
        return x << count
    last = x.type.storage.bits - 1
    beyond = x >> last if x.type.range[0] else 0
    return _shifted_right(x, count).where((count & last).equals(count), beyond)


@translates("Cast", "CastLike")
def cast(op: OnnxContext) -> Value:
    op.no_effect("saturate", "round_mode")  # they are for 8-bit floats
    type = tensors.operand_type(op.option("to")) if op.name == "Cast" else op.type(1)
    # With its policy stated, a CAST is one that no pass skips.
    return op.input(0) if op.type(0) is type else op.compute("CAST", op.input(0), 1, like=type)


@translates("BitCast")
def bit_cast(op: OnnxContext) -> Value:
    x, type = op.input(0), tensors.operand_type(op.option("to"))
    if BOOL8 in (type, op.type(x)):
        return op.cast(x, type)
    return op.compute("BITCAST", x, like=type)


@translates("Dropout")
def dropout(op: OnnxContext) -> list[Value | None]:
    op.no_effect("ratio", "seed")
    if op.has(2) and op.number(2) and (not op.has(1) or op.number(1)):
        raise Invalid("`training_mode` drops elements at random, which opserve does not do")
    if not op.wants(1):
        return [op.input(0)]
    kept = op.tensor(1, BOOL8 if op.opset >= 10 else op.type(0))
    return [op.input(0), op.compute("BROADCAST_TO", kept, op.onnx("Shape", op.input(0)))]
