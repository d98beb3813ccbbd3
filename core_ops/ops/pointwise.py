"""Negation, and the functions of one tensor that LiteRT has and NNAPI lacks."""

from core_ops.blocks.element_steps import tabulated
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.quantization import every_byte
from core_ops.blocks.steps import mapping
from core_ops.blocks.unary import Unary
from core_ops.kernels import pointwise
from core_ops.kernels.jit import Kernel
from core_ops.model.types import F16, F32, I32, I64, QS8
from core_ops.schema import Example, Row, sample


def _floats(kernel: Kernel, level: int | None = None) -> list[Row]:
    return [
        Row(T=F32, level=level, prepare=mapping(kernel)),
        Row(T=F16, level=level, prepare=via_float32(mapping(kernel))),
    ]


class _Pointwise(Unary):
    example = Example({"input": sample(F32, [[-1.5, 0.0], [0.5, 2.25]])})


class Neg(_Pointwise, name="NEG"):
    """Negates each element.

    0 becomes −0 for floats. The lowest integer stays as it is.

    Outside NNAPI, int8 is negated as it is stored, whatever its quantization, as in LiteRT.
    """

    types = (
        *_floats(pointwise.negate, level=3),
        Row(T=I32, level=3, prepare=mapping(pointwise.negate)),
        Row(T=I64, level=None, prepare=mapping(pointwise.negate)),
        Row(T=QS8, level=None, prepare=tabulated(lambda call: -every_byte(call.input))),
    )


class Sign(_Pointwise, name="SIGN"):
    """Gives 1 for each positive element, −1 for each negative one, and 0 for 0.

    −0 gives +0, and NaN stays NaN.
    """

    types = (*_floats(pointwise.sign), Row(T=I32, level=None, prepare=mapping(pointwise.sign)))


class Square(_Pointwise, name="SQUARE"):
    """Multiplies each element by itself.

    float16 is computed in float32 and rounded once.
    """

    types = _floats(pointwise.square)


class Ceil(_Pointwise, name="CEIL"):
    """Rounds each element up to a whole number.

    The result is exact, and keeps the sign: −0.5 gives −0.
    """

    types = _floats(pointwise.ceil)


class Round(_Pointwise, name="ROUND"):
    """Rounds each element to the nearest whole number.

    Ties go to the even one. As in LiteRT, −0.5 gives +0, and only −0 gives −0.
    """

    types = _floats(pointwise.round_to_even)


class Cos(_Pointwise, name="COS"):
    """Computes the cosine of each element, in radians.

    Within 3 ULP or 10⁻¹⁰ of the correctly rounded result, up to the largest float32. An infinity
    gives NaN. float16 is computed in float32 and rounded once.
    """

    types = _floats(pointwise.cos)
