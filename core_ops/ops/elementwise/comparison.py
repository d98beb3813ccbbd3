"""Comparing elements with those of another tensor, or with boundaries."""

from typing import ClassVar

import numpy as np

from core_ops.blocks.broadcasting import Binary, pair_step, pair_table_step
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import dequantize
from core_ops.blocks.quantization.rescaling import factor, rescale, steps
from core_ops.blocks.quantization.words import rescaling_step
from core_ops.blocks.steps import mapping
from core_ops.blocks.unary import Unary
from core_ops.blocks.widening import NARROW_INTEGERS, via_wider_integers
from core_ops.kernels.elementwise import logic
from core_ops.kernels.elementwise.logic import Relation
from core_ops.model import Array, Operand
from core_ops.model.types import BOOL8, F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.profiles import rules
from core_ops.schema import Elementwise, Example, Launches, Output, Row, Step, Tensor, sample

_RULES = """

    The inputs broadcast. NaN is unequal to everything, itself included, and −0 equals +0. A
    `TENSOR_BOOL8` byte other than 0 counts as 1.

    Quantized inputs may differ in scale and zero point. With `FIXED_POINT`, numbers less than 1/256
    apart can count as equal. LiteRT tests 16-bit tensors for equality in that way, but orders them
    as they are stored, whatever their scales. Every profile follows it.
    """

# Of each test, what the kernel asks and whether it takes the inputs in reverse.
_RELATIONS: dict[np.ufunc, tuple[Relation, bool]] = {
    np.equal: (Relation(less=False, equal=True, inverted=False), False),
    np.not_equal: (Relation(less=False, equal=True, inverted=True), False),
    np.less: (Relation(less=True, equal=False, inverted=False), False),
    np.less_equal: (Relation(less=True, equal=True, inverted=False), False),
    np.greater: (Relation(less=True, equal=False, inverted=False), True),
    np.greater_equal: (Relation(less=True, equal=True, inverted=False), True),
}


def _numbers(call: "_Comparison") -> Step:
    relation, is_reversed = _RELATIONS[call.test]
    if not is_reversed:
        return pair_step(logic.compare, call.a, call.b, relation)
    step = pair_step(logic.compare, call.b, call.a, relation)
    return lambda a, b, out: step(b, a, out)


def _integers(call: "_Comparison") -> Step:
    return via_wider_integers(_numbers(call))


def _words(call: "_Comparison") -> Step:
    if call.test not in (np.equal, np.not_equal):
        return _integers(call)
    compare = _numbers(call)
    to_a, to_b = (rescaling_step(0, factor(x.scale, 8), Operand(I32)) for x in call.pair)

    def step(a: Array, b: Array, out: Array) -> Launches:
        x, y = scratch(a.shape, np.int32), scratch(b.shape, np.int32)
        return *to_a(a, x), *to_b(b, y), *compare(x, y, out)

    return step


def _bytes(call: "_Comparison") -> Step:
    def value(stored: Array, operand: Operand) -> Array:
        if operand.type is BOOL8:
            return np.asarray(stored.view(np.uint8) != 0)
        if call.profile.compare is rules.Compare.FLOAT32:
            return dequantize(stored, operand)
        return rescale(steps(stored, operand) << 8, factor(operand.scale))

    def compare(a: Array, b: Array) -> Array:
        return np.asarray(call.test(value(a, call.a), value(b, call.b)))

    return pair_table_step(compare, call.a, call.b)


class _Comparison(Binary):
    test: ClassVar[np.ufunc]

    output = Output(BOOL8, "Whether the comparison holds, for each pair of elements.")
    types = (
        Row(T=(F32, I32), level=3, prepare=_numbers),
        Row(T=F16, level=3, prepare=via_float32(_numbers)),
        Row(T=(BOOL8, QU8), level=3, prepare=_bytes),
        Row(T=QS8, level=4, prepare=_bytes),
        Row(T=(I64, *NARROW_INTEGERS), level=None, prepare=_integers),
        Row(T=SYMM16, level=None, prepare=_words),
    )
    profile_fields = ("compare",)
    error = Elementwise()
    example = Example({"a": sample(F32, [[1, 2], [3, 4]]), "b": sample(F32, [3, 2])})


class Equal(_Comparison, name="EQUAL"):
    __doc__ = "Tells where `a` equals `b`." + _RULES
    test = np.equal


class NotEqual(_Comparison, name="NOT_EQUAL"):
    __doc__ = "Tells where `a` differs from `b`." + _RULES
    test = np.not_equal


class Less(_Comparison, name="LESS"):
    __doc__ = "Tells where `a` is less than `b`." + _RULES
    test = np.less


class LessEqual(_Comparison, name="LESS_EQUAL"):
    __doc__ = "Tells where `a` is less than or equal to `b`." + _RULES
    test = np.less_equal


class Greater(_Comparison, name="GREATER"):
    __doc__ = "Tells where `a` is greater than `b`." + _RULES
    test = np.greater


class GreaterEqual(_Comparison, name="GREATER_EQUAL"):
    __doc__ = "Tells where `a` is greater than or equal to `b`." + _RULES
    test = np.greater_equal


class Bucketize(Unary, name="BUCKETIZE"):
    """Counts, for each element, the boundaries that are not above it.

    Integers are first rounded to float32. NaN lies beyond every boundary.
    """

    boundaries = Tensor(F32, "In ascending order.", rank=1)
    output = Output(I32, "The bucket of each element.")

    types = (Row(T=(F32, I32, I64), level=None, prepare=mapping(logic.bucketize)),)
    error = Elementwise()
    example = Example({"input": sample(F32, [-3, 0, 4, 10]), "boundaries": sample(F32, [0, 5])})
