"""Functions of two tensors that broadcast, without a fused activation."""

from typing import ClassVar

import numpy as np

from core_ops.blocks.broadcasting import (
    Binary,
    Broadcasting,
    collapsed_axes,
    on_integers,
    pair_step,
    pair_table_step,
    pairing,
)
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.quantization.rescaling import factor, moved_bytes, rescale, steps, stored
from core_ops.blocks.steps import bits
from core_ops.blocks.widening import NARROW_INTEGERS
from core_ops.kernels.elementwise import binary, logic, power
from core_ops.kernels.elementwise.integer_pairs import Function
from core_ops.model import Array
from core_ops.model.types import F32, I32, I64, QS8, QU8, SYMM16
from core_ops.profiles import rules
from core_ops.schema import Elementwise, Example, Row, Step, Tensor, sample

_EXAMPLE = Example({"a": sample(F32, [[1, -7], [8, 4]]), "b": sample(F32, [3, 2])})


class Pow(Broadcasting, name="POW"):
    """Raises each element of `base` to the power of `exponent`.

    The inputs broadcast. Results are within 1 ULP of the correctly rounded ones, and special values
    are those of C's `pow`: a negative base with a fractional exponent gives NaN, and `x⁰` and `1ˣ`
    are 1 even for NaN. float16 is computed in float32 and rounded once.

    Integers wrap. With a negative exponent, which LiteRT refuses, they give 0 unless the base is 1
    or −1.
    """

    base = Tensor("T", "A tensor.")
    exponent = Tensor("T", "A tensor that broadcasts with `base`.")
    types = (
        *float_rows(pairing(power.power), level=3),
        Row(T=(I32, I64), level=None, prepare=on_integers(Function.POWER)),
    )
    error = Elementwise()
    example = Example({"base": sample(F32, [[1, 2], [3, 4]]), "exponent": sample(F32, [2, 0.5])})


def _quantized_extreme(call: "_Extreme") -> Step:
    a_table, b_table = (moved_bytes(x, call.output, call.profile.copy) for x in call.pair)
    if a_table is None and b_table is None:
        order = logic.Order(-call.a.type.range[0] ^ (0 if call.is_maximum else 255))
        return pair_step(logic.highest_byte, call.a, call.b, order)

    def extreme(a: Array, b: Array) -> Array:
        x, y = (q if t is None else t[bits(q)] for q, t in ((a, a_table), (b, b_table)))
        return np.asarray(np.maximum(x, y) if call.is_maximum else np.minimum(x, y))

    return pair_table_step(extreme, call.a, call.b)


def _float_extreme(call: "_Extreme") -> Step:
    _, a_stride, b_stride = collapsed_axes(call.a.shape, call.b.shape)[0]
    prefers_a = {
        rules.Extreme.FIRST: True,
        rules.Extreme.SECOND: False,
        rules.Extreme.STRETCHED: call.b.size == 1 or (a_stride < b_stride and call.a.size > 1),
        rules.Extreme.NAN_PASSES: True,
    }[call.profile.extreme]
    settings = call.is_maximum, prefers_a, call.profile.extreme is rules.Extreme.NAN_PASSES
    return pair_step(binary.extreme, call.a, call.b, settings)


def _extreme_rows(function: Function) -> list[Row]:
    return [
        *float_rows(_float_extreme, level=3),
        Row(T=I32, level=3, prepare=on_integers(function)),
        Row(T=QU8, level=3, prepare=_quantized_extreme),
        Row(T=QS8, level=4, prepare=_quantized_extreme),
        Row(T=(I64, *NARROW_INTEGERS, SYMM16), level=None, prepare=on_integers(function)),
    ]


_EXTREME = """The inputs broadcast. The rule for `extreme` settles a tie, or a NaN on either side.

    With `REQUANTIZED`, quantized inputs are first brought to the output's quantization: dequantized
    in float32, divided by its scale, offset, rounded half away from zero and clamped. With `STORED`
    they are compared and copied as they are, as in LiteRT. So are 16-bit ones, always."""


class _Extreme(Binary):
    is_maximum: ClassVar[bool]
    profile_fields = ("copy", "extreme")
    error = Elementwise()
    example = _EXAMPLE


class Maximum(_Extreme, name="MAXIMUM"):
    __doc__ = f"""Takes the greater of each pair of elements.

    {_EXTREME}
    """
    is_maximum = True
    types = _extreme_rows(Function.MAXIMUM)


class Minimum(_Extreme, name="MINIMUM"):
    __doc__ = f"""Takes the lesser of each pair of elements.

    {_EXTREME}
    """
    is_maximum = False
    types = _extreme_rows(Function.MINIMUM)


def _quantized_squared_difference(call: Binary) -> Step:
    common = 2 * max(call.a.scale, call.b.scale)

    def function(a: Array, b: Array) -> Array:
        x = rescale(steps(a, call.a), factor(call.a.scale / common, 7))
        y = rescale(steps(b, call.b), factor(call.b.scale / common, 7))
        by = factor(common * common / (2**14 * call.output.scale))
        return stored(rescale((x - y) ** 2, by), call.output)

    return pair_table_step(function, call.a, call.b)


class SquaredDifference(Binary, name="SQUARED_DIFFERENCE"):
    """Computes (a − b)² for each pair of elements.

    The inputs broadcast. float16 is computed in float32 and rounded once; integers wrap.

    Quantized inputs lose their zero points, gain 7 bits, and are rescaled in fixed point to twice
    the larger of their scales. The square of their difference is rescaled to the output's scale.
    Every profile follows LiteRT's reference kernel in that.
    """

    types = (
        *float_rows(pairing(binary.squared_difference), level=None),
        Row(T=(I32, I64), level=None, prepare=on_integers(Function.SQUARED_DIFFERENCE)),
        Row(T=(QU8, QS8), level=None, prepare=_quantized_squared_difference),
    )
    error = Elementwise(cancels=True)
    example = _EXAMPLE


class FloorDiv(Binary, name="FLOOR_DIV"):
    """Divides `a` by `b` and rounds each quotient down to a whole number.

    The inputs broadcast. Floats are divided in float64. An integer divided by 0, which LiteRT
    refuses, gives 0, and the lowest integer divided by −1 stays as it is.
    """

    types = (
        *float_rows(pairing(binary.floor_divide), level=None),
        Row(
            T=(I32, I64, *NARROW_INTEGERS),
            level=None,
            prepare=on_integers(Function.FLOORED_QUOTIENT),
        ),
    )
    error = Elementwise()
    example = _EXAMPLE


class FloorMod(Binary, name="FLOOR_MOD"):
    """Computes the remainder of FLOOR_DIV, which has the sign of `b`.

    The inputs broadcast. For floats it is C's `fmod`, plus `b` if that is not 0 and the signs
    differ. An integer modulo 0, which LiteRT refuses, gives 0.
    """

    types = (
        *float_rows(pairing(binary.floor_modulo), level=None),
        Row(
            T=(I32, I64, *NARROW_INTEGERS),
            level=None,
            prepare=on_integers(Function.FLOORED_REMAINDER),
        ),
    )
    error = Elementwise()
    example = _EXAMPLE


class Atan2(Broadcasting, name="ATAN2"):
    """Computes the angle of each point (x, y), in radians from −π to π.

    The inputs broadcast. Results are within 1 ULP, and special values are those of C's `atan2`.
    float16 is computed in float32 and rounded once.
    """

    y = Tensor("T", "A tensor.")
    x = Tensor("T", "A tensor that broadcasts with `y`.")
    types = float_rows(pairing(binary.arctangent), level=None)
    error = Elementwise()
    example = Example({"y": sample(F32, [[1], [-1]]), "x": sample(F32, [1, 0, -1])})
