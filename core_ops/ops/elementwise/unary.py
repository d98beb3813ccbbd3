"""Mathematical functions of one tensor."""

from collections.abc import Callable
from typing import Any

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.quantization.conversion import lookup_table
from core_ops.blocks.steps import flat, mapping
from core_ops.blocks.unary import Pointwise
from core_ops.blocks.widening import INT8, INT16, via_wider_integers
from core_ops.kernels.elementwise import unary
from core_ops.kernels.jit import Kernel
from core_ops.model import Array, OperandType
from core_ops.model.types import F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.elementwise import tables
from core_ops.ops.elementwise.steps import tabulated
from core_ops.profiles import rules
from core_ops.schema import Computed, Elementwise, Example, Output, Row, Step, Tensor, sample

_SIGNED = Example({"input": sample(F32, [[-1.5, 0.0], [0.5, 2.0]])})
_FRACTIONS = Example({"input": sample(F32, [[-1.5, 0.0], [0.5, 2.25]])})
_POSITIVE = Example({"input": sample(F32, [[0.25, 1.0], [4.0, 16.0]])})


def _floats(f32: Kernel, f16: Kernel, f32_level: int = 3) -> tuple[Row, ...]:
    return (
        Row(T=F32, level=f32_level, prepare=mapping(f32)),
        Row(T=F16, level=3, prepare=mapping(f16)),
    )


def _quantized(table: Callable[[Any], Array]) -> Row:
    return Row(T=(QU8, QS8, SYMM16), level=None, prepare=tabulated(table))


def _narrow_integers(kernel: Kernel, *quantized: OperandType) -> Row:
    step = via_wider_integers(lambda x, out: (kernel.on(flat(x), flat(out)),))
    return Row(T=(INT8, INT16, *quantized), level=None, prepare=lambda call: step)


def _quantized_rsqrt(call: Pointwise) -> Step | Computed:
    if call.profile.reciprocal_root is rules.ReciprocalRoot.FLOAT32:
        return lookup_table(unary.rsqrt_f32)(call)
    return tabulated(tables.reciprocal_root)(call)


def _word_rsqrt_table(call: Pointwise) -> Array:
    if call.profile.reciprocal_root is rules.ReciprocalRoot.ALWAYS_FIXED_POINT:
        return tables.reciprocal_root(call)
    return tables.word_reciprocal_root(call)


class Abs(Pointwise, name="ABS"):
    """Computes the absolute value of each element.

    The lowest integer of a type stays as it is. A scale on `TENSOR_INT32` is ignored: the output
    has the one declared for it, or else the input's.

    Outside NNAPI, a quantized result is rescaled in fixed point, with two roundings.
    """

    output = Output("T", "The result for each element.", like="input")
    types = (
        *_floats(unary.abs_f32, unary.abs_f16),
        Row(T=I32, level=4, prepare=mapping(unary.abs_i32)),
        _narrow_integers(unary.abs_i32),
        _quantized(tables.absolute),
    )
    error = Elementwise()
    example = _SIGNED


class Floor(Pointwise, name="FLOOR"):
    """Rounds each element down to a whole number.

    The result is exact, and −0 stays −0.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4, rule="F1")
    types = _floats(unary.floor_f32, unary.floor_f16, f32_level=1)
    error = Elementwise()
    example = _SIGNED


class Sqrt(Pointwise, name="SQRT"):
    """Computes the square root of each element.

    The IEEE square root in float32; float16 is widened first and rounded once. A negative input
    gives NaN.

    Outside NNAPI, a quantized input is dequantized, and the result is divided by the output's scale
    and truncated. A negative input, which LiteRT refuses, gives 0.
    """

    types = (*_floats(unary.sqrt_f32, unary.sqrt_f16), _quantized(tables.square_root))
    error = Elementwise()
    example = _POSITIVE


class Rsqrt(Pointwise, name="RSQRT"):
    """Computes 1 / sqrt(x) for each element.

    The square root is rounded to float32, and then the quotient is: two roundings, bit for bit.
    A quantized input is dequantized in float32, and the result divided by the output's scale,
    rounded half away from zero, offset and clamped. Zero and negative inputs then give the type's
    maximum.

    That is the rule `FLOAT32`. `FIXED_POINT` takes a quantized root in fixed point, as LiteRT does.
    A 16-bit result is interpolated between 513 breakpoints, except with `ALWAYS_FIXED_POINT`.
    """

    types = (
        *_floats(unary.rsqrt_f32, unary.rsqrt_f16),
        Row(T=(QU8, QS8), level=7, prepare=_quantized_rsqrt),
        Row(T=SYMM16, level=None, prepare=tabulated(_word_rsqrt_table)),
    )
    profile_fields = ("reciprocal_root",)
    error = Elementwise()
    example = _POSITIVE


class Exp(Pointwise, name="EXP"):
    """Computes e to the power of each element.

    Within 1 ULP of the correctly rounded result, subnormal results included. Over all float32
    inputs, on a CPU with FMA, the largest error is 1.01 ULP of the exact value. float16 is computed
    in float32 and rounded once.

    Outside NNAPI, a quantized input is dequantized, and the result rounded half away from zero. A
    16-bit result is interpolated between 513 such breakpoints.
    """

    types = (*_floats(unary.exp_f32, unary.exp_f16), _quantized(tables.exponential))
    error = Elementwise()
    example = _SIGNED


class Log(Pointwise, name="LOG"):
    """Computes the natural logarithm of each element.

    Within 1 ULP of the correctly rounded result, subnormal inputs included. Over all float32
    inputs, on a CPU with FMA, the largest error is 0.94 ULP of the exact value. Zero gives −∞ and a
    negative input NaN. On such a CPU, every float16 result is correctly rounded.

    Outside NNAPI, a quantized input is dequantized, and the result rounded half away from zero.
    Zero and negative inputs then give the type's minimum. A 16-bit result is interpolated between
    513 such breakpoints.
    """

    types = (*_floats(unary.log_f32, unary.log_f16), _quantized(tables.logarithm))
    error = Elementwise(absolute=True)
    example = _POSITIVE


class Sin(Pointwise, name="SIN"):
    """Computes the sine of each element, in radians.

    Within 2 ULP of the correctly rounded result, up to the largest float32. Over all float32
    inputs, on a CPU with FMA, the largest error is 2.19 ULP of the exact value. Inputs beyond 2¹⁷
    take a slower path. float16 is computed in float32 and rounded once.
    """

    types = _floats(unary.sin_f32, unary.sin_f16)
    error = Elementwise(absolute=True)
    example = _SIGNED


class Neg(Pointwise, name="NEG"):
    """Negates each element.

    0 becomes −0 for floats. The lowest integer stays as it is.

    Outside NNAPI, a quantized element is negated as it is stored, as in LiteRT.
    """

    types = (
        *float_rows(mapping(unary.negate), level=3),
        Row(T=I32, level=3, prepare=mapping(unary.negate)),
        Row(T=I64, level=None, prepare=mapping(unary.negate)),
        _narrow_integers(unary.negate, QS8, SYMM16),
    )
    error = Elementwise()
    example = _FRACTIONS


class Sign(Pointwise, name="SIGN"):
    """Gives 1 for each positive element, −1 for each negative one, and 0 for 0.

    −0 gives +0, and NaN stays NaN.
    """

    types = (
        *float_rows(mapping(unary.sign), level=None),
        Row(T=I32, level=None, prepare=mapping(unary.sign)),
    )
    error = Elementwise()
    example = _FRACTIONS


class Square(Pointwise, name="SQUARE"):
    """Multiplies each element by itself.

    float16 is computed in float32 and rounded once.
    """

    types = float_rows(mapping(unary.square), level=None)
    error = Elementwise()
    example = _FRACTIONS


class Ceil(Pointwise, name="CEIL"):
    """Rounds each element up to a whole number.

    The result is exact, and keeps the sign: −0.5 gives −0.
    """

    types = float_rows(mapping(unary.ceil), level=None)
    error = Elementwise()
    example = _FRACTIONS


class Round(Pointwise, name="ROUND"):
    """Rounds each element to the nearest whole number.

    Ties go to the even one. As in LiteRT, −0.5 gives +0, and only −0 gives −0.
    """

    types = float_rows(mapping(unary.round_to_even), level=None)
    error = Elementwise()
    example = _FRACTIONS


class Cos(Pointwise, name="COS"):
    """Computes the cosine of each element, in radians.

    Within 3 ULP or 10⁻¹⁰ of the correctly rounded result, up to the largest float32. An infinity
    gives NaN. float16 is computed in float32 and rounded once.
    """

    types = float_rows(mapping(unary.cos), level=None)
    error = Elementwise(absolute=True)
    example = _FRACTIONS
