"""Fourier transforms."""

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext
from core_ops.formats.onnx.operators.movement import arange
from core_ops.formats.onnx.operators.terms import Term, formula
from core_ops.model.types import F32


def _resized(x: Term, length: int, parts: int) -> Term:
    """Its last two axes, cropped or padded with zeros."""
    *leading, own_length, own_parts = x.op.shape(x.value)
    if (own_length, own_parts) == (length, parts):
        return x
    margins = [(0, 0)] * len(leading) + [(0, length - own_length), (0, parts - own_parts)]
    return x.move("DILATE", ints([1] * len(margins)), x.like(0).value, ints(margins))


def _transform(x: Term, length: int, *, inverse: bool, onesided: bool) -> Term:
    """Along the axis before the last, which has a real part, and perhaps an imaginary one."""
    op, half = x.op, length // 2 + 1
    if length < 1 or op.shape(x.value)[-1] not in (1, 2):
        raise Invalid("its length must be 1 or more, and its input's last dimension 1 or 2")
    if not inverse:
        spectrum = _resized(x, length, 2).move("DFT")
        return _resized(spectrum, half, 2) if onesided else spectrum
    conjugating = Term(op, op.tensor([1, -1], F32))
    spectrum = _resized(x, half if onesided else length, 2) * conjugating
    if not onesided:
        return spectrum.move("DFT") * (conjugating / length)
    # Each bin between the ends stands for its mirror image too, which adds as much real part.
    weights = 2 - (arange(op, half, 1) * 2 % length).equals(0).cast(F32)
    return _resized(_resized(spectrum * weights, length, 2).move("DFT"), length, 1) / length


@formula("DFT")
def dft(op: OnnxContext, x: Term, *_: Term | None) -> Term:
    inverse, onesided, order = op.flag("inverse"), op.flag("onesided"), list(range(op.rank(0)))
    axis = op.axis(op.number(2) if op.has(2) else op.option("axis", -2), len(order))
    if axis == len(order) - 1:
        raise Invalid("its axis is the last one, which holds the real and imaginary parts")
    size = int(op.shape(0)[axis])
    length = op.number(1) if op.has(1) else 2 * (size - 1) if inverse and onesided else size
    order[axis], order[-2] = order[-2], order[axis]
    signals = Term(op, op.transpose(x.widened().value, order))
    result = _transform(signals, length, inverse=inverse, onesided=onesided)
    return Term(op, op.transpose(result.value, order)).cast(x.type)


@formula("STFT")
def stft(
    op: OnnxContext, x: Term, _: Term, window: Term | None = None, __: Term | None = None
) -> Term:
    if op.rank(0) not in (2, 3) or (window and op.rank(2) != 1):
        raise Invalid("its signal must have rank 2 or 3, and its window rank 1")
    if op.rank(0) == 2:
        x = x.move("EXPAND_DIMS", 2)
    step, size = op.number(1), int(op.shape(0)[1])
    length = op.number(3) if op.has(3) else int(op.shape(2)[0]) if window else size
    if step < 1 or not 1 <= length <= size:
        raise Invalid(f"its frames of {length}, {step} apart, do not fit a signal of {size}")
    places = arange(op, (size - length) // step + 1, 1) * step + arange(op, length)
    frames = x.widened().move("GATHER", 1, places.value)
    if window:
        frames *= window.widened().move("RESHAPE", ints([length, 1]))
    return _transform(frames, length, inverse=False, onesided=op.flag("onesided")).cast(x.type)
