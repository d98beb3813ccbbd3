"""Operations on the bits of integers."""

from core_ops.blocks.broadcasting import Binary, on_integers
from core_ops.blocks.widening import NARROW_INTEGERS
from core_ops.kernels.elementwise.integer_pairs import Function
from core_ops.model.types import I32, I64
from core_ops.schema import Elementwise, Example, Row, sample


def _rows(function: Function) -> tuple[Row]:
    return (Row(T=(I32, I64, *NARROW_INTEGERS), level=None, prepare=on_integers(function)),)


class _Bitwise(Binary):
    error = Elementwise()
    example = Example({"a": sample(I32, [[12, -7], [5, 64]]), "b": sample(I32, [2, 5])})


class BitwiseAnd(_Bitwise, name="BITWISE_AND"):
    """Keeps the bits that are set in both `a` and `b`.

    The inputs broadcast.
    """

    types = _rows(Function.AND)


class BitwiseXor(_Bitwise, name="BITWISE_XOR"):
    """Keeps the bits that are set in just one of `a` and `b`.

    The inputs broadcast.
    """

    types = _rows(Function.XOR)


class LeftShift(_Bitwise, name="LEFT_SHIFT"):
    """Shifts each element of `a` left by `b` bits.

    The inputs broadcast. As in StableHLO, a count that is negative, or not less than the type's
    width, gives 0.
    """

    types = _rows(Function.LEFT_SHIFT)


class RightShift(_Bitwise, name="RIGHT_SHIFT"):
    """Shifts each element of `a` right by `b` bits, keeping its sign.

    The inputs broadcast. As in LiteRT, the count is first clamped to lie from 0 to one less than
    the type's width.
    """

    types = _rows(Function.RIGHT_SHIFT)
