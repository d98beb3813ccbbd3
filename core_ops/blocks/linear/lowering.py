"""A convolution or a matrix product as the kernels see it, and how it is cut into bands."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from core_ops.blocks.layout import Image
from core_ops.blocks.memory import PackedArray
from core_ops.blocks.quantization.conversion import Activation
from core_ops.blocks.quantization.requantization import plan_requantization
from core_ops.blocks.steps import bits
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.jit import Launch
from core_ops.kernels.linear.bands import Bands
from core_ops.kernels.linear.dense import Tail, sum_rows
from core_ops.kernels.linear.requantize import Requantization
from core_ops.kernels.movement.transpose import swap_inner_axes
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.targets import TARGET
from core_ops.model import Array, Operand, OperandType, Shape
from core_ops.model.limits import LIMITS, allocate
from core_ops.profiles.rules import Rounding

# From the filter's array to `[..., channels, height, width, depth]`. Pickle can write it.
FilterView = Callable[[Array], Array]
Packed = Generator[Launch, None, Array]  # in a step: `array = yield from ...`


class Lanes(Protocol):
    """Any way in which output channels fill vectors."""

    @property
    def lanes(self) -> int: ...

    def lane_channels(self) -> Array: ...

    def __hash__(self) -> int: ...


class Columns(NamedTuple):
    """How output channels fill vectors. Each set has `extra` columns before its own."""

    channels: int  # in each set
    sets: int = 1
    extra: int = 0

    @property
    def per_set(self) -> int:
        return self.extra + -(-self.channels // LANES)

    @property
    def lanes(self) -> int:
        return self.sets * self.per_set * LANES

    def lane_channels(self) -> Array:
        """The channel in each `[column, lane]`. Spare lanes repeat one."""
        starts = np.arange(-self.extra * LANES, self.channels, LANES)
        starts = np.maximum(np.minimum(starts, self.channels - LANES), 0)
        own = np.minimum(starts[:, None] + np.arange(LANES), self.channels - 1)
        return np.reshape(np.arange(self.sets)[:, None, None] * self.channels + own, (-1, LANES))


class DynamicRange(NamedTuple):
    """How a float input is quantized, and how sums are scaled: see `kernels.linear.dynamic`."""

    method: int
    order: int
    per_pixel: bool  # or for each image


@dataclass(frozen=True)
class Convolution:
    """The operands give types, quantization and constants; `image` and the rest give the shapes.

    A bias or per-channel scales that are shorter than `channels` repeat.
    """

    input: Operand
    filter: Operand
    bias: Operand | None
    output: Operand
    image: Image
    rows: WindowAxis
    columns: WindowAxis
    channels: int
    activation: Activation
    bounds: tuple[float, float]  # of results that are not quantized
    rounding: Rounding
    view: FilterView = np.asarray
    groups: int = 1
    per_image: bool = False  # whether the view has `channels` filters for each image in turn
    dynamic: DynamicRange | None = None
    dot_flip: int = 0  # 128 where the kernel's dot product takes signed inputs
    is_reduced: bool = False  # the weights are within ±64. Only `integer_step` takes it
    # Only for the dense float kernels, whose step may then take a residual before `out`.
    tail: Tail = Tail()  # noqa: RUF009 (a tuple)
    multiplies_padding: bool = False  # so that an infinite weight gives NaN there, as over any 0

    @property
    def is_depthwise(self) -> bool:
        return 1 < self.groups == self.image.depth and math.prod(self.image) > 0

    @property
    def takes_bytes(self) -> bool:
        return self.input.type.dtype.itemsize == 1

    @property
    def staged_type(self) -> np.dtype[Any]:
        """Of the input, as the dense kernels multiply it."""
        if not self.takes_bytes:
            return self.input.type.dtype
        return np.dtype(TARGET.reduced_dot_input if self.is_reduced else TARGET.dot_input)

    @property
    def flip(self) -> int:
        """What the input's bytes are XORed with, to be what the dot product takes."""
        return -self.input.type.range[0] ^ self.dot_flip

    @property
    def zero_point(self) -> int:
        """The input's, once it is flipped."""
        return self.input.zero_point - self.input.type.range[0] - self.dot_flip

    def trimmed(self) -> "Convolution":
        """Without the taps that meet nothing but padding, which a huge dilation leaves."""
        (rows, down), (columns, across) = _trim(self.rows), _trim(self.columns)
        is_whole = (rows.taps, columns.taps) == (self.rows.taps, self.columns.taps)
        view = self.view if is_whole else _Taps(self.view, down, across)
        return replace(self, rows=rows, columns=columns, view=view)

    def stacked(self) -> "Convolution":
        """With the images as one tall one, if no window reaches from a row to another."""
        image, height = self.image, self.image.batches * self.image.height
        if self.per_image or self.rows != WindowAxis(image.height, 1, 1, self.rows.dilation, 0, 0):
            return self
        rows = self.rows._replace(size=height)
        return replace(self, image=image._replace(batches=1, height=height), rows=rows)

    def laid_flat(self) -> "Convolution":
        """With images one column wide as one row each. They and the taps keep their order."""
        image = self.image
        if self.columns != WindowAxis(1, 1, 1, self.columns.dilation, 0, 0):
            return self
        image = image._replace(height=1, width=image.height)
        return replace(self, image=image, rows=self.columns, columns=self.rows)

    def requantization(self, columns: Lanes) -> tuple[Requantization, Array]:
        operands = self.input, self.filter, self.output
        depth = self.bias.size if self.bias else self.channels
        return plan_requantization(
            *operands, self.activation, self.rounding, columns.lane_channels(), depth
        )


@dataclass(frozen=True)
class MatrixFilters:
    """Matrices as filters, repeated to fill `batches`."""

    batches: Shape = ()
    by_column: bool = False

    def __call__(self, matrices: Array) -> Array:
        rows = matrices.swapaxes(-1, -2) if self.by_column else matrices
        if self.batches:
            rows = np.broadcast_to(rows, (*self.batches, *rows.shape[-2:]))
        return rows[..., None, None, :]


@dataclass(frozen=True)
class _Taps:
    view: FilterView
    down: range
    across: range

    def __call__(self, filter: Array) -> Array:
        down, across = self.down, self.across
        return self.view(filter)[..., down.start : down.stop, across.start : across.stop, :]


@dataclass(frozen=True)
class _Unpacked:
    view: FilterView
    type: OperandType
    shape: Shape

    def __call__(self, filter: Array) -> Array:
        return self.view(self.type.storage.unpack(filter, self.shape))


def unpacking(filter: Operand, view: FilterView) -> FilterView:
    """The view, from the array that holds the filter even if its type is packed."""
    return _Unpacked(view, filter.type, filter.shape) if filter.type.storage.is_packed else view


def _trim(axis: WindowAxis) -> tuple[WindowAxis, range]:
    stride = axis.stride if axis.outputs > 1 else 1
    travel = (axis.outputs - 1) * stride
    first = max(-((travel - axis.before) // axis.dilation), 0)
    taps = range(first, min((axis.size - 1 + axis.before) // axis.dilation + 1, axis.taps))
    if not taps:
        return WindowAxis(axis.size, 0, 1, 1, 0, axis.outputs - 1 - axis.size), range(0)
    before = axis.before - first * axis.dilation
    after = travel + (len(taps) - 1) * axis.dilation + 1 - before - axis.size
    return WindowAxis(axis.size, len(taps), stride, axis.dilation, before, after), taps


def shared_rows(conv: Convolution, rows: int) -> int:
    """About that many rows in a band, such that each thread has the same part of every layer."""
    threads, outputs = LIMITS.get().threads, conv.rows.outputs
    if threads == 1 or conv.image.batches % threads == 0:
        return rows
    part = -(-outputs // threads)
    fitting = [n for n in range(-(-rows // 2), min(2 * rows, part) + 1) if part % n == 0]
    return min(fitting, key=lambda n: max(n / rows, rows / n), default=min(rows, part))


def residual_and_output(ends: Sequence[Array]) -> tuple[Array, Array]:
    """From a float step's last arrays, flat. Without a residual, that is empty."""
    out = ends[-1].reshape(-1)
    return ends[0].reshape(-1) if len(ends) > 1 else out[:0], out


def padded_width(columns: WindowAxis) -> int:
    return max(columns.before, 0) + columns.size + max(columns.after, 0)


def plan_bands(conv: Convolution, rows: int, steps: int) -> Bands:
    """Bands of about that many output rows, evened out."""
    down, across = conv.rows, conv.columns
    rows = math.ceil(down.outputs / math.ceil(down.outputs / rows))
    return Bands(
        *conv.image,
        out_height=down.outputs,
        out_width=across.outputs,
        out_depth=conv.channels,
        rows=rows,
        stride=down.stride,
        extent=down.extent,
        top=down.before,
        left=max(across.before, 0),
        pitch=padded_width(across),
        steps=steps,
    )


def staged_pixels(bands: Bands) -> int:
    return ((bands.rows - 1) * bands.stride + bands.extent) * bands.pitch


def pixel_grid(rows: int, pitch: int, columns: Array) -> Array:
    """Those columns in each of the rows, as flat positions."""
    grid = allocate((rows, columns.size), np.intp)
    return np.reshape(np.add(np.arange(rows)[:, None] * pitch, columns, out=grid), -1)


def plan_offsets(conv: Convolution, bands: Bands, unit: int, run: range) -> Array:
    """The kernels' `offsets` for pixels of `unit` elements.

    The steps go through `run` from each tap on, or from each row's first tap if they are fewer.
    """
    down, across = conv.rows, conv.columns
    offsets = allocate(bands.steps + bands.rows * bands.out_width, np.intp)

    if bands.steps:
        runs = bands.steps // (down.taps * len(run))
        taps = (
            pixel_grid(down.taps, down.dilation * bands.pitch, np.arange(runs) * across.dilation)
            * unit
        )
        offsets[: bands.steps] = (taps[:, None] + np.arange(0, run.stop, run.step)).reshape(-1)
    lefts = np.arange(bands.out_width) * across.stride + bands.left - across.before
    offsets[bands.steps :] = pixel_grid(bands.rows, down.stride * bands.pitch, lefts) * unit
    return offsets


def filter_rows(filter: Array, view: FilterView) -> Array:
    """`[channels, weights]`, contiguous."""
    filters = view(filter)
    *sets, channels = filters.shape[:-3]
    rows = filters.reshape(math.prod(sets), channels, math.prod(filters.shape[-3:]))
    if not rows.flags.c_contiguous and (stored := rows.swapaxes(1, 2)).flags.c_contiguous:
        rows = np.empty(rows.shape, rows.dtype)
        swap_inner_axes(bits(stored), bits(rows))
    return np.ascontiguousarray(rows).reshape(len(rows) * channels, rows.shape[2])


def weight_totals(filter: Array, view: FilterView, zero_points: ArrayLike) -> Array:
    """The sum of each channel's 8-bit weights, less their zero point, in an int32 that wraps."""
    rows = filter_rows(filter, view)
    totals = np.empty(len(rows), np.int32)
    sum_rows(rows, totals)
    totals -= np.resize(np.asarray(zero_points, np.int32), totals.size) * rows.shape[1]
    return totals


def lane_numbers(numbers: Array, columns: Lanes) -> Array:
    """Each lane's, of those that the channels have."""
    return np.take(numbers, columns.lane_channels().reshape(-1), mode="wrap")


def repeat_into(numbers: Array, out: Array) -> None:
    out[...] = np.resize(numbers, out.size)


def _pack_lanes(numbers: Array, columns: Lanes, out: Array) -> None:
    out[...] = lane_numbers(numbers, columns)


def in_lanes(numbers: Array | None, columns: Lanes, dtype: DTypeLike) -> Packed:
    """`lane_numbers` in a step, or zeros."""
    if numbers is None:
        return np.zeros(columns.lanes, dtype)
    return (yield from PackedArray(_pack_lanes, columns.lanes, dtype, columns)(numbers))


def _pack_biases(
    filter: Array,
    bias: Array | None,
    view: FilterView,
    columns: Lanes,
    zero_points: tuple[int, int],
    out: Array,
) -> None:
    input_zero, filter_zero = zero_points
    totals = weight_totals(filter, view, filter_zero) * -input_zero
    out[...] = lane_numbers(
        totals if bias is None else totals + np.resize(bias, totals.size), columns
    )


def byte_biases(conv: Convolution, columns: Lanes, filter: Array, bias: Array | None) -> Packed:
    """What each lane's sum starts from, as the kernels leave the input's zero point in it."""
    options = conv.view, columns, (conv.zero_point, conv.filter.zero_point)
    return PackedArray(_pack_biases, columns.lanes, np.int32, *options)(filter, bias)
