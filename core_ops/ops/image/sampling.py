"""Where each row or column of a resized image comes from, as each arithmetic works it out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from core_ops.blocks.quantization.conversion import half_away
from core_ops.kernels.image.resize import FRACTION_BITS
from core_ops.model import Array
from core_ops.model.limits import allocate, check_bytes

_HALF = np.float32(0.5)


class Sampling(NamedTuple):
    """One axis. Every index that it gives lies inside the input."""

    size: int
    outputs: int
    align_corners: bool
    half_pixel_centers: bool

    def nearest(self) -> Array:
        places = (self._steps(np.float32) + _HALF * self.half_pixel_centers) * self._scale
        return self._indices(half_away(places) if self.align_corners else np.floor(places))

    def nearest_in_16_bits(self) -> Array:
        """LiteRT's optimized kernel, which takes neither flag."""
        return self._indices(self._steps(np.int64) * ((self.size << 16) // self.outputs + 1) >> 16)

    def linear(self, precision: DTypeLike = np.float32) -> tuple[Array, Array]:
        """Each output's two neighbours, and the float32 weight of the second."""
        offset = _HALF * self.half_pixel_centers
        places = ((self._steps(precision) + offset) * self._scale - offset).astype(np.float32)
        pairs = self._indices(np.stack([np.floor(places), np.ceil(places)], axis=1))
        return pairs, metered_copy(places - pairs[:, 0].astype(np.float32), np.float32)

    def linear_fused(self) -> tuple[Array, Array]:
        """With each position rounded once, as by a fused multiply-add."""
        return self.linear(np.float64)

    def linear_in_10_bits(self) -> tuple[Array, Array]:
        """LiteRT's own kernels for int8. The weights are in fixed point."""
        span, steps = self._ratio
        scale = ((span << 10) + steps // 2) // steps
        places = self._steps(np.int64) * scale + (scale // 2 - 512) * self.half_pixel_centers
        return self._fixed(places.clip(0) << FRACTION_BITS - 10)

    def linear_in_11_bits(self) -> tuple[Array, Array]:
        """XNNPACK's kernels for 8 bits. The weights are in fixed point."""
        offset = (_HALF * self._scale - _HALF) * self.half_pixel_centers
        places = (self._steps(np.float32) * self._scale + offset).clip(0)
        return self._fixed(np.rint(places * 2**FRACTION_BITS).astype(np.int64))

    def _fixed(self, places: Array) -> tuple[Array, Array]:
        first, weights = np.divmod(places, 2**FRACTION_BITS)
        return self._indices(np.stack([first, first + 1], axis=1)), metered_copy(weights, np.int32)

    @property
    def _ratio(self) -> tuple[int, int]:
        ends = self.align_corners and self.outputs > 1
        return self.size - ends, self.outputs - ends

    @property
    def _scale(self) -> np.float32:
        span, steps = self._ratio
        return np.float32(span) / np.float32(steps)

    def _steps(self, dtype: DTypeLike) -> Array:
        check_bytes(64 * self.outputs, "the tables for resizing")  # with their temporaries
        return np.arange(self.outputs).astype(dtype)

    def _indices(self, whole: Array) -> Array:
        return metered_copy(whole.astype(np.int64).clip(0, self.size - 1), np.intp)


def metered_copy(values: Array, dtype: DTypeLike) -> Array:
    """In memory that counts toward the size of the prepared call."""
    table = allocate(values.shape, dtype)
    table[...] = values
    return table
