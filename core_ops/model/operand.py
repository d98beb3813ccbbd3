"""An operand: a type, a shape, quantization, and perhaps its elements."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from core_ops.model.types import OperandType
from core_ops.model.unknown import UNKNOWN, is_known

Array = NDArray[Any]
Shape = tuple[int, ...]  # a dimension, or the whole shape, may be UNKNOWN

_UNKNOWN_COUNT: int = UNKNOWN


# Never changed once made; `frozen` would triple the cost of making one, on every call.
@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Operand:
    """A tensor or a scalar. `numpy.asarray(operand)` gives its elements.

    `data` is C-contiguous, of the type's dtype and of `shape`; without it this is metadata.
    """

    type: OperandType
    shape: Shape = UNKNOWN
    data: Array | None = None
    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple[float, ...] = ()
    channel_dim: int = 0

    @property
    def rank(self) -> int:
        return _UNKNOWN_COUNT if self.shape is UNKNOWN else len(self.shape)

    @property
    def size(self) -> int:
        return _UNKNOWN_COUNT if self.shape is UNKNOWN else math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.type.dtype.itemsize

    @property
    def is_shaped(self) -> bool:
        return is_known(self.shape)

    @property
    def quantization(self) -> tuple[float, int, tuple[float, ...], int]:
        return self.scale, self.zero_point, self.channel_scales, self.channel_dim

    @property
    def signature(self) -> Hashable:
        """Everything but the data, as a cache key."""
        return (
            self.type,
            self.shape,
            self.scale,
            self.zero_point,
            self.channel_scales,
            self.channel_dim,
        )

    def shaped(self, shape: Shape, data: Array | None = None) -> "Operand":
        """The same type and quantization with another shape."""
        return Operand(
            self.type,
            shape,
            data,
            self.scale,
            self.zero_point,
            self.channel_scales,
            self.channel_dim,
        )

    def holding(self, data: Array) -> "Operand":
        """The same type and quantization with these elements."""
        return self.shaped(data.shape, data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.data is None:
            raise TypeError(f"{self!r} is metadata and has no elements")
        return np.array(self.data, dtype=dtype, copy=copy)

    def __str__(self) -> str:
        text = f"{self.type} {show_shape(self.shape)}" if self.type.is_tensor else str(self.type)
        if self.scale:
            text += f" with scale {np.float32(self.scale)!s} and zero_point {self.zero_point}"
        return text

    def __repr__(self) -> str:
        return f"Operand({self})"


def show_shape(shape: Shape) -> str:
    return "of unknown rank" if shape is UNKNOWN else str(list(shape))


def merge_shapes(first: Shape, second: Shape) -> Shape | None:
    """All that the two say together, or None if they disagree."""
    if first is UNKNOWN or second is UNKNOWN:
        return second if first is UNKNOWN else first
    if len(first) != len(second):
        return None
    pairs = list(zip(first, second, strict=True))
    if any(a is not UNKNOWN and b is not UNKNOWN and a != b for a, b in pairs):
        return None
    return tuple(b if a is UNKNOWN else a for a, b in pairs)
