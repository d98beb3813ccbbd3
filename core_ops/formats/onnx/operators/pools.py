"""Maxima and averages of windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core_ops.blocks.window import WindowAxis
from core_ops.errors import Invalid, TooLarge
from core_ops.formats.context import ints
from core_ops.formats.onnx import windows
from core_ops.formats.onnx.context import OnnxContext, Value, in_float32, translates
from core_ops.formats.onnx.operators.quantized.scaled import QUANTIZED
from core_ops.model import Array, Operand
from core_ops.model.types import BOOL8, I64

_MOST_TAPS = 2**24  # of all windows together, where they are gathered


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(op: OnnxContext) -> Value:
    fold = "MEAN" if op.name == "GlobalAveragePool" else "REDUCE_MAX"
    keep_dims = 1 if fold == "MEAN" else True
    return op.compute(fold, op.input(0), ints(range(2, op.rank(0))), keep_dims)


def pool_axes(op: OnnxContext) -> tuple[list[WindowAxis], list[WindowAxis]]:
    """As the padding is stated, and with more after it where `ceil_mode` adds a window."""
    stated = windows.window_axes(op, op.shape(0)[2:], op.option("kernel_shape") or ())
    if not op.flag("ceil_mode"):
        return stated, stated
    return stated, [_rounded_up(axis) if axis.stride > 1 else axis for axis in stated]


def _rounded_up(axis: WindowAxis) -> WindowAxis:
    """No window may start in the padding after the input."""
    count = axis._replace(after=axis.after + axis.stride - 1).outputs
    if axis.start(count - 1) >= axis.size:
        count -= 1
    return axis._replace(after=max(axis.start(count - 1) + axis.extent - axis.size, 0))


def _has_kernel(axes: Sequence[WindowAxis]) -> bool:
    fit = all(x.dilation == 1 and max(x.before, x.after) < x.taps for x in axes)
    return fit and len(axes) <= 2


def _pool(op: OnnxContext, name: str, x: Value, axes: list[WindowAxis]) -> str:
    """`x` has its channels last, and the result has them first."""
    images, (rows, columns) = windows.as_images(op, x, axes)
    y = op.compute(name, images, *windows.explicit(rows, columns), columns.taps, rows.taps, 0)
    return op.channels_first(windows.from_images(op, y, axes))


class Taps(NamedTuple):
    """Every window's elements as `[windows, taps]`, for what the kernels lack."""

    places: Array  # in a flattened channel; a tap in the padding repeats one that is not
    inside: Array
    shape: tuple[int, ...]  # of the windows

    @classmethod
    def of(cls, axes: Sequence[WindowAxis]) -> "Taps":
        shape = tuple(int(axis.outputs) for axis in axes)
        if min(shape) < 1 or min(axis.size for axis in axes) < 1:
            raise Invalid("its window does not fit into the padded input")
        if math.prod(shape) * math.prod(axis.taps for axis in axes) > _MOST_TAPS:
            raise TooLarge(f"a pool of this kind may read {_MOST_TAPS:,} elements of a channel")
        places, inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
        for axis in axes:
            starts = np.arange(axis.outputs)[:, None] * axis.stride - axis.before
            own = starts + np.arange(axis.taps) * axis.dilation
            size = len(places) * axis.outputs, -1
            places = (places[:, None, :, None] * axis.size + own[:, None]).reshape(size)
            fits = (own >= 0) & (own < axis.size)
            inside = (inside[:, None, :, None] & fits[:, None]).reshape(size)
        first = np.take_along_axis(places * inside, inside.argmax(axis=1)[:, None], 1)
        return cls(np.where(inside, places, first), inside, shape)

    def gathered(self, op: OnnxContext, x: Value) -> str:
        """`[batches, channels, windows, taps]`."""
        shape = op.sizes(x)
        flat = op.reshape(x, [*shape[:2], math.prod(shape[2:])])
        return op.compute("GATHER", flat, 2, ints(self.places))


@translates("MaxPool")
@in_float32
def max_pool(op: OnnxContext) -> list[Value]:
    x, axes, is_by_column = op.input(0), pool_axes(op)[1], op.flag("storage_order")
    if _has_kernel(axes) and not op.wants(1):
        if type := QUANTIZED.get(op.type(x)):  # the kernel takes bytes only with a scale
            x = op.compute("CAST", x, like=Operand(type, scale=1.0))
        return [op.cast(_pool(op, "MAX_POOL_2D", op.channels_last(x), axes), op.type(0))]
    taps, (batches, channels, *sizes) = Taps.of(axes), op.sizes(x)
    if not taps.inside.any(axis=1).all():
        raise Invalid("one of its windows covers nothing but padding")
    gathered, shape = taps.gathered(op, x), [batches, channels, *taps.shape]
    greatest = op.reshape(op.compute("REDUCE_MAX", gathered, ints([3]), False), shape)
    if not op.wants(1):
        return [greatest]
    places = taps.places
    if is_by_column:
        places = np.ravel_multi_index(np.unravel_index(places, sizes), sizes, order="F")
    tap = op.onnx("ArgMax", gathered, axis=3, keepdims=0)
    chosen = op.compute("ADD", tap, op.tensor(np.arange(0, places.size, places.shape[1]), I64), 0)
    within = op.compute("GATHER", op.tensor(places.reshape(-1), I64), 0, chosen)
    size = math.prod(sizes)
    starts = op.compute("RANGE", *(op.tensor(n, I64) for n in (0, batches * channels * size, size)))
    indices = op.compute("ADD", within, op.reshape(starts, [batches, channels, 1]), 0)
    return [greatest, op.reshape(indices, shape)]


@translates("AveragePool")
@in_float32
def average_pool(op: OnnxContext) -> Value:
    x, (stated, axes) = op.input(0), pool_axes(op)
    if op.flag("count_include_pad"):  # but not what `ceil_mode` adds
        if any(b.after > a.after and a.dilation > 1 for a, b in zip(stated, axes, strict=True)):
            cause = "ONNX and ONNX Runtime disagree on the divisor"
            raise Invalid(
                f"`ceil_mode` lets a dilated window pass the counted padding, where {cause}"
            )
        margins = [(a.before, min(a.after, b.after)) for a, b in zip(stated, axes, strict=True)]
        x = op.channels_first(windows.padded(op, op.channels_last(x), margins))
        axes = [
            axis._replace(size=before + axis.size + after, before=0, after=axis.after - after)
            for axis, (before, after) in zip(axes, margins, strict=True)
        ]
    if _has_kernel(axes):
        return _pool(op, "AVERAGE_POOL_2D", op.channels_last(x), axes)
    taps = Taps.of(axes)
    terms = op.compute(
        "SELECT", op.tensor(taps.inside, BOOL8), taps.gathered(op, x), op.tensor(0, x)
    )
    sums = op.compute("REDUCE_SUM", terms, ints([3]), False)
    means = op.compute("DIV", sums, op.tensor(taps.inside.sum(axis=1), x), 0)
    return op.reshape(means, [*op.sizes(x)[:2], *taps.shape])
