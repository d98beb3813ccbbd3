"""People's arrays and raw files, as the operands that a model wants."""

import math

import numpy as np

from core_ops.errors import Invalid
from core_ops.model import UNKNOWN, Array, Operand, Shape, show_shape
from core_ops.model.operand import merge_shapes
from core_ops.wire import elements


def from_raw(raw: bytes, wanted: Operand) -> Operand:
    """Headerless little-endian elements. One unknown dimension follows from the length."""
    shape = completed(wanted.shape or (UNKNOWN,), len(raw) // wanted.type.dtype.itemsize)
    try:
        return as_wanted(elements.from_bytes(bytearray(raw), wanted.type, shape), wanted)
    except Invalid as error:
        raise Invalid(error.detail.replace("`data`", "it")) from None


def completed(shape: Shape, count: int) -> Shape:
    known = [size for size in shape if size is not UNKNOWN]
    if len(shape) - len(known) > 1:
        raise Invalid(f"shape {show_shape(shape)} is open in two places; add one as in shape=2x3")
    missing = max(count // max(math.prod(known), 1), 1 if count else 0)
    return tuple(missing if size is UNKNOWN else size for size in shape)


def as_wanted(array: Array, wanted: Operand, batch_axis: int = 0) -> Operand:
    """The array with this type and quantization. A value that does not fit is refused."""
    data = elements.convert(array, wanted.type)
    if wanted.type.is_float and array.dtype != data.dtype:
        overflowed = np.isinf(data) & np.isfinite(array)
        if overflowed.any():
            raise Invalid(f"element {int(overflowed.argmax())} is too large for {wanted.type}")
    if not wanted.type.is_tensor:
        if data.size != 1:
            raise Invalid(f"it has {data.size} elements; {wanted.type} takes one number")
        return wanted.holding(data.reshape(()))
    batched = *data.shape[:batch_axis], 1, *data.shape[batch_axis:]
    for shape in data.shape, batched:  # people leave out a batch of one
        if shape and merge_shapes(wanted.shape, shape) is not None:
            return wanted.holding(data.reshape(shape))
    raise Invalid(f"it has shape {list(data.shape)}; it must be {wanted}")
