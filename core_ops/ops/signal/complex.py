"""From complex numbers to real ones."""

from core_ops.blocks.steps import copying
from core_ops.blocks.unary import Unary
from core_ops.kernels.signal import fourier
from core_ops.model import Array
from core_ops.model.storage import parts
from core_ops.model.types import C64, F32
from core_ops.schema import Elementwise, Example, Launches, Output, Row, Step, sample


def _rows(step: Step) -> tuple[Row]:
    return (Row(T=C64, level=None, prepare=lambda call: step),)


def _magnitudes(x: Array, out: Array) -> Launches:
    yield fourier.magnitudes.on(parts(x.reshape(-1)), out.reshape(-1))


class _FromComplex(Unary):
    output = Output(F32, "The result for each element.")

    error = Elementwise()
    example = Example({"input": sample(C64, [3 + 4j, -2j])})


class Real(_FromComplex, name="REAL"):
    """Takes the real part of each element.

    Its bits are copied.
    """

    types = _rows(lambda x, out: (copying(parts(x)[..., 0], out),))


class Imag(_FromComplex, name="IMAG"):
    """Takes the imaginary part of each element.

    Its bits are copied.
    """

    types = _rows(lambda x, out: (copying(parts(x)[..., 1], out),))


class ComplexAbs(_FromComplex, name="COMPLEX_ABS"):
    """Computes the magnitude of each element.

    It is computed in float64 and rounded once. An infinite part gives +∞, even beside NaN.
    """

    types = _rows(_magnitudes)
