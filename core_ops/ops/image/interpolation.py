"""For RESAMPLE: where each output of one axis lies in the input, and what it weights there."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from core_ops.blocks.quantization.conversion import half_away
from core_ops.model import Array
from core_ops.model.limits import check_bytes
from core_ops.ops.image.sampling import metered_copy

_HALF = np.float32(0.5)


class Interpolation(IntEnum):
    NEAREST = 0
    LINEAR = 1
    CUBIC = 2


class Coordinates(IntEnum):
    HALF_PIXEL = 0
    HALF_PIXEL_SYMMETRIC = 1
    PYTORCH_HALF_PIXEL = 2
    ALIGN_CORNERS = 3
    ASYMMETRIC = 4
    TF_HALF_PIXEL_FOR_NN = 5
    TF_CROP_AND_RESIZE = 6


class Rounding(IntEnum):
    ROUND_PREFER_FLOOR = 0
    ROUND_PREFER_CEIL = 1
    FLOOR = 2
    CEIL = 3
    CEIL_IF_SHRINKING = 4


class Filter(NamedTuple):
    mode: Interpolation
    cubic_coefficient: float
    exclude_outside: bool
    antialias: bool

    def response(self, distances: Array) -> Array:
        if self.mode is Interpolation.LINEAR:
            return np.asarray(np.maximum(1 - distances, 0))
        a, d = self.cubic_coefficient, distances
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        return np.where(d <= 1, near, np.where(d < 2, far, 0))


class ResampledAxis(NamedTuple):
    size: int
    outputs: int
    scale: np.float32
    crop: tuple[float, float] = 0, 1

    @property
    def is_unchanged(self) -> bool:
        return self.size == self.outputs and self.scale == 1 and self.crop == (0, 1)

    def places(self, coordinates: Coordinates) -> Array:
        """In float32, since its rounding decides which element is the nearest."""
        check_bytes(64 * self.outputs, "the tables for resampling")  # with their temporaries
        steps, scale = np.arange(self.outputs).astype(np.float32), self.scale
        span, gaps = np.float32(self.size - 1), np.float32(max(self.outputs - 1, 1))
        start, end = np.array(self.crop, np.float32)
        match coordinates:
            case Coordinates.ALIGN_CORNERS:
                places = steps * span / gaps
            case Coordinates.ASYMMETRIC:
                places = steps / scale
            case Coordinates.TF_HALF_PIXEL_FOR_NN:
                places = (steps + _HALF) / scale
            case Coordinates.TF_CROP_AND_RESIZE if self.outputs == 1:
                places = steps + _HALF * (start + end) * span
            case Coordinates.TF_CROP_AND_RESIZE:
                places = start * span + steps * (end - start) * span / gaps
            case Coordinates.PYTORCH_HALF_PIXEL if self.outputs == 1:
                places = steps
            case Coordinates.HALF_PIXEL_SYMMETRIC:
                offset = self.size / 2 * (1 - self.outputs / (scale * self.size))
                places = offset + (steps + _HALF) / scale - _HALF
            case _:
                places = (steps + _HALF) / scale - _HALF
        return np.asarray(places)

    def nearest(self, places: Array, rounding: Rounding) -> Array:
        match rounding:
            case Rounding.ROUND_PREFER_FLOOR:
                whole = np.where(places % 1 == 0.5, np.floor(places), half_away(places))
            case Rounding.ROUND_PREFER_CEIL:
                whole = half_away(places)
            case Rounding.CEIL:
                whole = np.ceil(places)
            case Rounding.CEIL_IF_SHRINKING if self.scale < 1:
                whole = np.ceil(places)
            case _:
                whole = np.floor(places)
        return metered_copy(self._inside(whole), np.intp)

    def weighted(self, places: Array, filter: Filter) -> tuple[Array, Array]:
        """The indices and the weights, both [terms, outputs]."""
        narrowing = min(float(self.scale), 1) if filter.antialias else 1
        reach = math.ceil((1 if filter.mode is Interpolation.LINEAR else 2) / narrowing)
        check_bytes(128 * reach * self.outputs, "the tables for resampling")
        taps = np.floor(places) + np.arange(1 - reach, reach + 1, dtype=np.float64)[:, None]
        weights = filter.response(np.abs(taps - places) * narrowing)
        if filter.exclude_outside:
            weights = np.where((taps >= 0) & (taps < self.size), weights, 0)
        if filter.exclude_outside or filter.antialias:
            totals = weights.sum(axis=0)
            weights = weights / np.where(totals == 0, 1, totals)
        return metered_copy(self._inside(taps), np.int32), metered_copy(weights, np.float32)

    def _inside(self, whole: Array) -> Array:
        return np.asarray(np.nan_to_num(whole.astype(np.float64)).clip(0, self.size - 1))
