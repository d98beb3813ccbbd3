"""Spectra and complex numbers."""

from core_ops.formats.tflite.context import TfliteContext, translates


@translates("RFFT2D", "REAL", "IMAG", "COMPLEX_ABS")
def _same_inputs(context: TfliteContext) -> None:
    context.emit(context.name, *context.inputs)
