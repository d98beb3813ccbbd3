"""A file's elements as its tensor's type and shape."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from core_ops.errors import Invalid
from core_ops.model import UNKNOWN, Array, Operand, Shape, show_shape
from core_ops.model.storage import parts
from core_ops.model.types import F32
from core_ops.trace.files import Content
from core_ops.wire.elements import convert

_GRID_TOLERANCE = 0.02  # steps; dequantizing in float32 moves a 16-bit element by up to 0.008
_MOST_STEPS = 2**24  # steps; where a real number far outside its type's range is put


class Assumption(StrEnum):
    """Each continues "These files ..."."""

    DEQUANTIZED = "hold real numbers for a quantized tensor, and were quantized again"
    ROUNDED = "hold real numbers between their tensor's steps, and were rounded to the nearest"
    STORED_AS_FLOATS = "hold a quantized tensor's integers as floats"
    OTHER_SIGN = "hold uint8 for int8 or the reverse, and were moved by 128"
    NCHW = "are NCHW, and were transposed to NHWC"
    FLOAT16 = "hold float16 for a float32 tensor"
    INTEGERS = "hold integers for a float tensor"


class Conventions(NamedTuple):
    """How a device writes its tensors, where a file cannot show it."""

    nchw: bool = False
    unsigned: bool = False  # headerless int8 tensors are uint8, 128 higher
    float16: bool = False  # headerless float32 tensors are float16


@dataclass(slots=True)
class Dumped:
    file: str
    operand: Operand
    values: Array  # the elements before they were clamped to their type
    assumptions: list[Assumption] = field(default_factory=list)


def decode(file: str, content: Content, like: Operand, conventions: Conventions) -> Dumped:
    """`like` may have unknown dimensions. A refusal continues the file's name."""
    if like.type.storage.is_packed:
        raise Invalid(f"cannot be compared, as {like.type} has several elements in a byte")
    assumptions: list[Assumption] = []
    is_raw = isinstance(content, bytes)
    array = _from_raw(content, like, conventions) if isinstance(content, bytes) else content
    array = _shaped(array, like, conventions, assumptions)
    dtype = like.type.dtype
    if like.type.is_quantized and array.dtype.kind == "f":
        values = _steps(array, like, assumptions)
        stored = np.asarray(np.clip(values, *like.type.range), dtype)
        return Dumped(file, like.holding(stored), values, assumptions)
    is_moved = is_raw and conventions.unsigned and dtype == np.int8
    if like.type.is_quantized and (is_moved or {array.dtype.char, dtype.char} == {"b", "B"}):
        array = (array.view(np.uint8) ^ 0x80).view(dtype)
        assumptions.append(Assumption.OTHER_SIGN)
    if like.type is F32 and array.dtype == np.float16:
        assumptions.append(Assumption.FLOAT16)
    if like.type.is_float and array.dtype.kind in "iu":
        assumptions.append(Assumption.INTEGERS)
    try:
        stored = convert(array, like.type)
    except Invalid as error:
        raise Invalid(f"holds {array.dtype}, and {error.detail}") from None
    return Dumped(file, like.holding(stored), parts(stored), assumptions)


def _resolved(shape: Shape, count: int) -> Shape | None:
    """The shape with that many elements, if there is just one."""
    if shape is UNKNOWN:
        return None
    known = math.prod(size for size in shape if size is not UNKNOWN)
    unknowns = sum(size is UNKNOWN for size in shape)
    if not unknowns:
        return shape if known == count else None
    if unknowns > 1 or not known or count % known:
        return None
    return tuple(count // known if size is UNKNOWN else size for size in shape)


def _from_raw(raw: bytes, like: Operand, conventions: Conventions) -> Array:
    def as_type(dtype: np.dtype[np.generic]) -> Array | None:
        count, rest = divmod(len(raw), dtype.itemsize)
        return None if rest or _resolved(like.shape, count) is None else np.frombuffer(raw, dtype)

    if like.type is F32 and conventions.float16 and (halves := as_type(np.dtype("f2"))) is not None:
        return halves
    reals = as_type(np.dtype("f4")) if like.type.is_quantized or like.type.is_float else None
    # Four samples of bytes are as long as one of float32, but are no sensible floats.
    if reals is not None and reals.size and _is_plausible(reals, like):
        return reals
    if (stored := as_type(like.type.dtype)) is not None:
        return stored
    raise Invalid(_wrong_length(len(raw), like))


def _is_plausible(reals: Array, like: Operand) -> bool:
    if not like.type.is_quantized:
        return like.is_shaped
    low, high = like.type.range
    with np.errstate(all="ignore"):
        sizes = np.abs(reals.astype(np.float64))
    reach = 16 * (high - low) * max(like.scale, 1)
    is_sensible = (sizes == 0) | ((sizes > like.scale * 2.0**-20) & (sizes < reach))
    return bool(is_sensible.mean() >= 0.9)


def _wrong_length(length: int, like: Operand) -> str:
    if not like.is_shaped:
        shape = show_shape(like.shape)
        return f"has {length:,} bytes, which give {like.type} {shape} no one shape; save it as .npy"
    text = f"has {length:,} bytes, but {like.type} {list(like.shape)} takes {like.nbytes:,}"
    if like.type.is_quantized:
        text += f", or {4 * like.size:,} as float32"
    if like.type.is_quantized and length == 4 * like.size:
        return f"{text}; as float32 its numbers are far from the tensor's range"
    if like.type is F32 and 2 * length == like.nbytes:
        return f"{text}; if the device writes float16, set the precision to float16"
    if length > like.nbytes > 0 and length % like.nbytes == 0:
        return f"{text}; if it holds {length // like.nbytes} samples, keep one in each dump"
    return text


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _shaped(
    array: Array, like: Operand, conventions: Conventions, assumptions: list[Assumption]
) -> Array:
    if (shape := _resolved(like.shape, array.size)) is None:
        shape = _shape_from_file(array, like)
    if shape is None:
        cause = f"has shape {list(array.shape)}, but the tensor has shape {show_shape(like.shape)}"
        raise Invalid(cause)
    given = _squeezed(array.shape)
    first = (shape[0], shape[-1], *shape[1:-1]) if len(shape) > 2 else shape
    is_last = array.ndim <= 1 or given == _squeezed(shape)
    is_first = array.ndim <= 1 or given == _squeezed(first)
    if array.ndim == len(shape) and (array.shape == shape) != (array.shape == first):
        is_last, is_first = array.shape == shape, array.shape == first
    if is_first and (not is_last or (conventions.nchw and len(shape) == 4)):
        if shape[-1] > 1 and math.prod(shape[1:-1]) > 1:
            assumptions.append(Assumption.NCHW)
        return np.ascontiguousarray(np.moveaxis(array.reshape(first), 1, -1))
    if not is_last:
        cause = f"the tensor has shape {list(shape)}"
        cause += f", or {list(first)} with its channels first" if first != shape else ""
        raise Invalid(f"has shape {list(array.shape)}, but {cause}")
    return np.asarray(array.reshape(shape), order="C")


def _shape_from_file(array: Array, like: Operand) -> Shape | None:
    """Where the model leaves several dimensions open, the file's own shape says what they are."""
    shape = array.shape
    if like.shape is UNKNOWN:
        return shape or ((1,) if like.type.is_tensor else ())
    for option in shape, (*shape[:1], *shape[2:], *shape[1:2]):
        pairs = zip(like.shape, option, strict=False)
        if len(option) == like.rank and all(a is UNKNOWN or a == b for a, b in pairs):
            return option
    return None


def _steps(reals: Array, like: Operand, assumptions: list[Assumption]) -> Array:
    if not np.isfinite(reals).all():
        raise Invalid(f"holds NaN or an infinity, which {like.type} cannot")
    wide = reals.astype(np.float64)
    steps = np.clip(wide / like.scale + like.zero_point, -_MOST_STEPS, _MOST_STEPS)
    nearest = np.rint(steps)
    tolerance = _GRID_TOLERANCE + np.finfo(reals.dtype).eps * np.abs(steps - like.zero_point)
    is_on_grid = bool((np.abs(steps - nearest) <= tolerance).all())
    low, high = like.type.range
    is_inside = bool(((low <= nearest) & (nearest <= high)).all())
    are_integers = bool(((wide == np.rint(wide)) & (low <= wide) & (wide <= high)).all())
    if are_integers and not (is_on_grid and is_inside):
        assumptions.append(Assumption.STORED_AS_FLOATS)
        return wide.astype(np.int32)
    assumptions.append(Assumption.DEQUANTIZED if is_on_grid else Assumption.ROUNDED)
    return np.asarray(nearest, np.int32)
