"""The error function, Swish, a clamp, and a logarithm and exponential that are accurate near 0."""

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.steps import mapping
from core_ops.blocks.unary import Pointwise
from core_ops.kernels.elementwise import activations, special
from core_ops.model.types import F32
from core_ops.ops.elementwise.steps import adjusted
from core_ops.schema import Elementwise, Example, Float, Step, sample

_EXAMPLE = Example({"input": sample(F32, [[-0.5, 0.0], [0.001, 2.0]])})


class Erf(Pointwise, name="ERF"):
    """Computes the error function of each element.

    Within 6 ULP of the correctly rounded result, and never beyond ±1. float16 is computed in
    float32 and rounded once.
    """

    types = float_rows(mapping(special.erf), level=None)
    error = Elementwise(absolute=True)
    example = _EXAMPLE


class Log1p(Pointwise, name="LOG1P"):
    """Computes the natural logarithm of 1 + x for each element, without rounding the sum.

    Within 2 ULP of the correctly rounded result. −1 gives −∞, and a lower input NaN. float16 is
    computed in float32 and rounded once.
    """

    types = float_rows(mapping(special.log1p), level=None)
    error = Elementwise()
    example = _EXAMPLE


class Expm1(Pointwise, name="EXPM1"):
    """Computes exp(x) − 1 for each element, without rounding the power.

    Within 3 ULP of the correctly rounded result. float16 is computed in float32 and rounded once.
    """

    types = float_rows(mapping(special.expm1), level=None)
    error = Elementwise()
    example = _EXAMPLE


def _prepare_clamp(call: "Clamp") -> Step:
    return adjusted(special.clamp, (call.low, call.high, call.slope, call.offset))


class Clamp(Pointwise, name="CLAMP"):
    """Clamps each element, or a linear function of it, between any two bounds.

    The result is min(max(x × slope + offset, low), high), with each step rounded to float32. NaN
    passes, and a bound that is NaN has no effect. float16 is rounded once.
    """

    low = Float("The least result, unless `high` is lower.")
    high = Float("The greatest result.")
    slope = Float("The factor of each element.", default=1.0)
    offset = Float("What is then added.", default=-0.0)

    types = float_rows(_prepare_clamp, level=None)
    error = Elementwise(absolute=True)
    example = Example({"input": sample(F32, [-2, 0.5, 2]), "low": 0.0, "high": 1.0})


class Swish(Pointwise, name="SWISH"):
    """Multiplies each element by its logistic function. It is also called SiLU.

    In float32, the result is that of LOGISTIC and then MUL. float16 is computed in float32 and
    rounded once.
    """

    types = float_rows(mapping(activations.swish), level=None)
    error = Elementwise(absolute=True)
    example = _EXAMPLE
