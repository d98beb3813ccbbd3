"""An operand: a type, a shape, quantization, and perhaps its elements."""

import math
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from core_ops.model.quantization import UNQUANTIZED, PerAxis, Quantization, revised
from core_ops.model.storage import Array as Array
from core_ops.model.storage import Shape as Shape
from core_ops.model.types import OperandType
from core_ops.model.unknown import UNKNOWN, is_known

_UNKNOWN_COUNT: int = UNKNOWN
_new = object.__new__

Value = TypeVar("Value")


class _View(Generic[Value]):
    """A field of an operand's quantization, as an attribute of the operand."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, operand: "Operand | None", owner: type | None = None) -> Value:
        value: Value = getattr(operand.quantization if operand else UNQUANTIZED, self._name)
        return value

    def __set__(self, operand: "Operand", value: Value) -> None:
        operand.quantization = revised(operand.quantization, **{self._name: value})


@dataclass(init=False, eq=False, repr=False)
class Operand:
    """A tensor or a scalar. `numpy.asarray(operand)` gives its elements.

    `data` is C-contiguous, aligned, of the type's dtype and of `array_shape`; without it this is
    metadata. Making one checks nothing: it is checked when it is passed in.
    """

    __slots__ = ("__weakref__", "data", "quantization", "shape", "type")

    type: OperandType
    shape: Shape
    data: Array | None
    scale: _View[float] = _View()
    zero_point: _View[int] = _View()
    channel_scales: _View[tuple[float, ...]] = _View()
    channel_dim: _View[int] = _View()
    _: KW_ONLY
    quantization: Quantization

    def __init__(
        self,
        type: OperandType,
        shape: Shape = UNKNOWN,
        data: Array | None = None,
        scale: float | None = None,
        zero_point: int | None = None,
        channel_scales: tuple[float, ...] | None = None,
        channel_dim: int | None = None,
        *,
        quantization: Quantization = UNQUANTIZED,
    ) -> None:
        self.type, self.shape, self.data = type, shape, data
        if not (
            scale is None and zero_point is None and channel_scales is None and channel_dim is None
        ):
            given = zip(Quantization._fields, (scale, zero_point, channel_scales, channel_dim))  # noqa: B905
            quantization = revised(quantization, **{k: v for k, v in given if v is not None})
        self.quantization = quantization

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Older pickles hold the quantization's fields in its place."""
        Operand.__init__(self, **state[1])

    @property
    def rank(self) -> int:
        return _UNKNOWN_COUNT if self.shape is UNKNOWN else len(self.shape)

    @property
    def size(self) -> int:
        return _UNKNOWN_COUNT if self.shape is UNKNOWN else math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.type.storage.nbytes(self.size)

    @property
    def array_shape(self) -> Shape:
        """The shape of `data`, which for a packed type is flat bytes."""
        return (self.nbytes,) if self.type.storage.is_packed else self.shape

    @property
    def is_shaped(self) -> bool:
        return is_known(self.shape)

    # Everything but the data, as a cache key. Every call reads it, so it has no Python frame.
    signature = property(attrgetter("type", "shape", "quantization"))

    def shaped(self, shape: Shape, data: Array | None = None) -> "Operand":
        """The same type and quantization with another shape."""
        other = _new(Operand)  # a third of the constructor's time, several times in every call
        other.type, other.quantization = self.type, self.quantization
        other.shape, other.data = shape, data
        return other

    def holding(self, data: Array) -> "Operand":
        """The same type and quantization with this data. Packed data leaves the shape as it is."""
        other, type = _new(Operand), self.type
        other.type, other.quantization, other.data = type, self.quantization, data
        other.shape = self.shape if type.storage.is_packed else data.shape
        return other

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.data is None:
            raise TypeError(f"{self!r} is metadata and has no elements")
        return np.array(self.type.storage.unpack(self.data, self.shape), dtype=dtype, copy=copy)

    def __str__(self) -> str:
        text = f"{self.type} {show_shape(self.shape)}" if self.type.is_tensor else str(self.type)
        if self.scale:
            text += f" with scale {np.float32(self.scale)!s} and zero_point {self.zero_point}"
        elif self.type.level is None and isinstance(self.quantization, PerAxis):
            text += f" with {self.quantization!r}"
        return text

    def __repr__(self) -> str:
        return f"Operand({self})"


def show_shape(shape: Shape) -> str:
    return "of unknown rank" if shape is UNKNOWN else str(list(shape))


def unknown_as_1(shape: Shape) -> Shape:
    """A shape to try a model on. An unknown rank becomes [1]."""
    return (1,) if shape is UNKNOWN else tuple(1 if size is UNKNOWN else size for size in shape)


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
