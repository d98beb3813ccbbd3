"""How elements lie in memory, whatever they stand for."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]  # a dimension, or the whole shape, may be UNKNOWN


class Storage:
    """An element and its width. Those of 4 bits are packed two to a byte, the low half first,
    with no padding between rows."""

    def __init__(self, element: Any, bits: int | None = None) -> None:
        self.element: np.dtype[Any] = np.dtype(element)  # what holds one, once it is unpacked
        self.bits = bits or 8 * self.element.itemsize
        self.is_packed = self.bits < 8
        self.dtype: np.dtype[Any] = np.dtype(np.uint8) if self.is_packed else self.element
        self.is_float = element in (np.float32, np.float16, ml_dtypes.bfloat16)
        self.range = (0, 255)  # of an integer; a boolean is any byte
        if self.element.kind in "iu":
            low = -(2 ** (self.bits - 1)) if self.element.kind == "i" else 0
            self.range = (low, low + 2**self.bits - 1)

    def nbytes(self, count: int) -> int:
        return (count * self.bits + 7) // 8

    def pack(self, elements: Array) -> Array:
        """The array that stores these elements, which must be in range."""
        if not self.is_packed:
            return elements
        halves = elements.reshape(-1).view(np.uint8) & 15
        packed = halves[::2].copy()
        packed[: halves.size // 2] |= halves[1::2] << 4
        return packed

    def unpack(self, data: Array, shape: Shape) -> Array:
        if not self.is_packed:
            return data
        halves: Array = np.stack([data << 4, data], axis=1).view(self.element) >> 4
        return halves.reshape(-1)[: math.prod(shape)].reshape(shape)


def parts(array: Array) -> Array:
    """Complex elements as float32, with a last axis for the real and the imaginary part.

    Other arrays stay as they are.
    """
    return array[..., None].view(np.float32) if array.dtype == np.complex64 else array


INT4, UINT4 = Storage(np.int8, 4), Storage(np.uint8, 4)
INT8, UINT8 = Storage(np.int8), Storage(np.uint8)
