"""Resizing any axes of a tensor."""

import math
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.memory import scratch
from core_ops.blocks.regions import as_bytes
from core_ops.blocks.steps import bits, copy_step, copying
from core_ops.kernels.image import resample, resize
from core_ops.model import UNKNOWN, Array, Shape, is_known
from core_ops.model.types import F16, F32, I32, I64, PER_CHANNEL, TENSOR_TYPES
from core_ops.ops.image.interpolation import (
    Coordinates,
    Filter,
    Interpolation,
    ResampledAxis,
    Rounding,
)
from core_ops.schema import (
    Bool,
    Choice,
    Example,
    Float,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    require,
    require_equal,
    rule,
    sample,
)

_COPIED = [type for type in TENSOR_TYPES if type.dtype.kind in "iub" and type is not PER_CHANNEL]


class Fit(IntEnum):
    STRETCH = 0
    NOT_LARGER = 1
    NOT_SMALLER = 2


def _copy_nearest(tables: dict[int, Array], x: Array, out: Array) -> Launches:
    """Two neighbouring axes at a time, from the last."""
    waiting = dict(tables)
    while waiting:
        axis = max(waiting)
        columns, rows = waiting.pop(axis), waiting.pop(axis - 1, None)
        first = axis - (rows is not None)
        sizes = (columns.size,) if rows is None else (rows.size, columns.size)
        shape = *x.shape[:first], *sizes, *x.shape[axis + 1 :]
        result = scratch(shape, x.dtype) if waiting else out
        rows = np.zeros(1, np.intp) if rows is None else rows
        outer, depth = math.prod(x.shape[:first]), math.prod(x.shape[axis + 1 :]) * x.itemsize
        source = as_bytes(x).reshape(outer, -1, x.shape[axis], depth)
        target = as_bytes(result).reshape(outer, rows.size, columns.size, depth)
        yield resize.nearest.over(outer * rows.size, target.size / 8, source, rows, columns, target)
        x = result


def _interpolate(tables: dict[int, tuple[Array, Array]], x: Array, out: Array) -> Launches:
    """From the last axis, so that the pass which writes the most has the longest rows."""
    for axis in sorted(tables, reverse=True):
        shape = *x.shape[:axis], out.shape[axis], *x.shape[axis + 1 :]
        result = out if axis == min(tables) else scratch(shape, np.float32)
        outer = math.prod(shape[:axis])
        source, target = (y.reshape(outer, y.shape[axis], -1) for y in (x, result))
        yield resample.interpolate.on(source, *tables[axis], target)
        x = result


def _fill_outside(places: Array, size: int, axis: int, value: float, out: Array) -> Launches:
    """Places rise or fall, so those inside the input are one run."""
    inside = np.flatnonzero((places >= 0) & (places <= size - 1))
    bounds = [inside[0], inside[-1] + 1] if inside.size else [0, 0]
    before, _, after = np.split(bits(out), bounds, axis)
    filler = bits(np.array(value).astype(out.dtype))
    return [copying(filler, part) for part in (before, after) if part.size]


@np.errstate(all="ignore")
def prepare_resample(call: "Resample") -> Step:
    axes = {axis: own for axis, own in call.resampled().items() if not own.is_unchanged}
    if not axes:
        return copy_step
    places = {axis: own.places(call.coordinates) for axis, own in axes.items()}
    if call.mode is Interpolation.NEAREST:
        indices = {axis: own.nearest(places[axis], call.rounding) for axis, own in axes.items()}
        resize_axes = partial(_copy_nearest, indices)
    else:
        filter = Filter(call.mode, call.cubic_coefficient, call.exclude_outside, call.antialias)
        terms = {axis: own.weighted(places[axis], filter) for axis, own in axes.items()}
        resize_axes = partial(_interpolate, terms)

    def step(x: Array, out: Array) -> Launches:
        yield from resize_axes(x, out)
        if call.coordinates is Coordinates.TF_CROP_AND_RESIZE:
            for axis, own in axes.items():
                yield from _fill_outside(places[axis], own.size, axis, call.outside, out)

    return step


class Resample(Operation, name="RESAMPLE"):
    """Resizes any axes, by the nearest element or by linear or cubic interpolation.

    This is ONNX's Resize. Give `scales` or `sizes`; an empty one counts as omitted. An axis of n
    elements gets m = floor(n × s), with the product in float32, or else s is m ÷ n. Output i lies
    at this place in the input, worked out in float32:

    | `coordinates` | Place |
    |---|---|
    | `HALF_PIXEL` | (i + 0.5) ÷ s − 0.5 |
    | `HALF_PIXEL_SYMMETRIC` | The same, plus (n − m ÷ s) ÷ 2 |
    | `PYTORCH_HALF_PIXEL` | As `HALF_PIXEL`, but 0 if m is 1 |
    | `ALIGN_CORNERS` | i × (n − 1) ÷ (m − 1), or 0 if m is 1 |
    | `ASYMMETRIC` | i ÷ s |
    | `TF_HALF_PIXEL_FOR_NN` | (i + 0.5) ÷ s |
    | `TF_CROP_AND_RESIZE` | Evenly from start × (n − 1) to end × (n − 1), or midway if m is 1 |

    Neighbours outside the input are replaced by its edge. Axes are interpolated one after another
    in float32, from the last. Types other than floats take only `NEAREST`.
    """

    input = Tensor("T", "A tensor of any rank.")
    axes = Ints("The axes that the lists describe; by default, all.", type=(I32, I64), default=None)
    scales = Ints("The factor of each.", type=F32, default=None)
    sizes = Ints("The output's dimension on each.", type=(I32, I64), default=None)
    mode = Choice(Interpolation, "How outputs are made.", default=Interpolation.NEAREST)
    coordinates = Choice(Coordinates, "Where they lie.", default=Coordinates.HALF_PIXEL)
    rounding = Choice(Rounding, "Which element is nearest.", default=Rounding.ROUND_PREFER_FLOOR)
    fit = Choice(
        Fit,
        "Unless `STRETCH`, all axes take the least or greatest s of `sizes`.",
        default=Fit.STRETCH,
    )
    cubic_coefficient = Float("The slope of the cubic filter at 1.", default=-0.75)
    exclude_outside = Bool(
        "Whether neighbours outside lose their weight to the rest.", default=False
    )
    antialias = Bool("Whether the filter widens by 1 ÷ s on an axis that shrinks.", default=False)
    crop = Ints("For `TF_CROP_AND_RESIZE`: each start, then each end.", type=F32, default=None)
    outside = Float("For `TF_CROP_AND_RESIZE`: the result outside the input.", default=0.0)
    output = Output("T", "The resized tensor.", like="input")

    types = (
        Row(T=(F32, *_COPIED), level=None, prepare=prepare_resample),
        Row(T=F16, level=None, prepare=via_float32(prepare_resample)),
    )
    error = SumOfProducts(absolute=True)
    keeps_quantization = True
    example = Example(
        {"input": sample(F32, [[1, 2], [3, 4]]), "sizes": sample(I32, [2, 4]), "mode": 0}
    )

    def _has(self, name: str) -> bool:
        return name in self.list_shapes and bool(self.length_of(name))

    def _axes(self) -> list[int]:
        rank = len(self.input.shape)
        return list(range(rank)) if self.axes is None else [axis % rank for axis in self.axes]

    @rule
    def mode_suits_the_type(self) -> None:
        if not self.input.type.is_float:
            cause = f"is {self.mode:d}; with {self.input.type} it must be 0 (NEAREST)"
            require(self.mode == Interpolation.NEAREST, "mode", cause)

    @rule
    def an_entry_for_each_axis(self) -> None:
        has_one = self._has("scales") != self._has("sizes")
        require(has_one, "scales", "or `sizes` is needed, but not both")
        count = self.input.rank if self.axes is None else self.length_of("axes")
        name = "scales" if self._has("scales") else "sizes"
        require_equal(name, "length", self.length_of(name), count, "one for each axis")
        if self.coordinates == Coordinates.TF_CROP_AND_RESIZE and self._has("crop"):
            require_equal("crop", "length", self.length_of("crop"), 2 * count, "two for each axis")

    @rule
    def axes_exist(self) -> None:
        rank = self.input.rank
        for axis in self.axes or ():
            cause = f"has {axis}; each must lie from {-rank} to {rank - 1}"
            require(-rank <= axis < rank, "axes", cause)
        require(len(set(self._axes())) == len(self._axes()), "axes", "names an axis twice")

    def resampled(self) -> dict[int, ResampledAxis]:
        axes, found = self._axes(), {}
        sizes = [self.input.shape[axis] for axis in axes]
        is_cropped = self.coordinates is Coordinates.TF_CROP_AND_RESIZE and self._has("crop")
        for entry, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
            if self._has("scales"):
                outputs, scale = self._scaled(entry, size)
            else:
                outputs, scale = self._fitted(entry, sizes)
            cause = f"is empty on axis {axis}; there is no element to resize"
            require((size > 0) | (outputs == 0), "input", cause)
            crop = (self.crop[entry], self.crop[len(axes) + entry]) if is_cropped else (0, 1)
            found[axis] = ResampledAxis(size, outputs, scale, crop)
        return found

    def _scaled(self, entry: int, size: int) -> tuple[int, Any]:
        scale = self.scales[entry]
        require(scale > 0, "scales", f"holds {scale}; each must be above 0")
        if not is_known((size, scale)):
            return UNKNOWN, UNKNOWN
        with np.errstate(all="ignore"):
            product = size if scale == 1 else np.float32(size) * np.float32(scale)
        cause = f"turns {size} into {product:.9g}; 2**31 - 1 is the most"
        require(product < 2**31, "scales", cause)
        return math.floor(product), np.float32(scale)

    def _fitted(self, entry: int, sizes: list[int]) -> tuple[int, Any]:
        size, outputs = sizes[entry], self.sizes[entry]
        require(outputs >= 0, "sizes", f"holds {outputs}; each must be 0 or more")
        if self.fit == Fit.STRETCH:
            return outputs, _ratio(outputs, size) if is_known((size, outputs)) else UNKNOWN
        if not is_known((sizes, self.sizes)):
            return UNKNOWN, UNKNOWN
        scale = (min if self.fit is Fit.NOT_LARGER else max)(map(_ratio, self.sizes, sizes))
        return math.floor(float(scale * np.float32(size)) + 0.5), scale

    def shapes(self) -> list[Shape]:
        outputs = {axis: own.outputs for axis, own in self.resampled().items()}
        return [tuple(outputs.get(axis, size) for axis, size in enumerate(self.input.shape))]


def _ratio(outputs: int, size: int) -> np.float32:
    return np.float32(int(outputs)) / np.float32(int(size)) if size else np.float32(1)
