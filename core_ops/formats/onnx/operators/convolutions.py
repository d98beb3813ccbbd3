"""Convolutions. ONNX has the channels first, and the kernels have them last."""

import math
from collections.abc import Callable, Sequence

from core_ops.blocks.window import WindowAxis
from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx import windows
from core_ops.formats.onnx.context import OnnxContext, Value, in_float32, translates
from core_ops.formats.onnx.operators.movement import sliced

_MOST_SLICES = 64  # of a window with more than two axes, each of which is a node


def _taps(op: OnnxContext, weights: Value) -> Sequence[int]:
    taps, stated = op.sizes(weights)[2:], op.option("kernel_shape")
    if stated and stated != taps:
        raise Invalid(f"its `kernel_shape` is {list(stated)}, but its weights have {list(taps)}")
    return taps


def _groups(op: OnnxContext, channels: int) -> int:
    groups: int = op.option("group")
    if groups < 1 or channels % groups:
        raise Invalid(f"its `group` is {groups}, which does not divide its {channels} filters")
    return groups


def _zeros(op: OnnxContext, channels: int, like: Value) -> Value:
    return op.compute("BROADCAST_TO", op.tensor(0, like), ints([channels]))


def window_of(op: OnnxContext, x: Value, weights: Value) -> tuple[list[WindowAxis], int]:
    """The spatial axes and the number of groups, for any operator with Conv's attributes."""
    axes = windows.window_axes(op, op.shape(x)[2:], _taps(op, weights))
    return axes, _groups(op, op.sizes(weights)[0])


@translates("Conv")
@in_float32
def conv(op: OnnxContext) -> Value:
    x, weights = op.input(0), op.input(1)
    axes, groups = window_of(op, x, weights)
    bias = op.optional(2) or _zeros(op, op.sizes(weights)[0], x)
    last = op.channels_last(x), op.channels_last(weights)
    return op.channels_first(convolve(op, *last, bias, axes, groups))


def convolve(
    op: OnnxContext, x: Value, filters: Value, bias: Value, axes: list[WindowAxis], groups: int,
    typed: Callable[[Value, int], Value] = lambda filters, axis: filters, like: Value | None = None,
) -> str:  # fmt: skip
    """The input, the filters and the result have their channels last.

    A quantized layer gives its filters their type once the axis of their channels is settled.
    """
    if len(axes) > 2:
        return _by_slices(op, x, filters, bias, axes, groups)
    if any(max(axis.before, axis.after) >= axis.extent for axis in axes):
        x = windows.padded(op, x, [(axis.before, axis.after) for axis in axes])
        axes = [axis._replace(before=0, after=0) for axis in axes]
    x, (rows, columns) = windows.as_images(op, x, axes)
    filters = windows.as_images(op, filters, axes)[0]
    window, tail = windows.explicit(rows, columns), (0, False, columns.dilation, rows.dilation)
    channels, *_, depth = op.sizes(filters)
    if groups == 1:
        y = op.compute("CONV_2D", x, typed(filters, 0), bias, *window, *tail, like=like)
    elif depth == 1:
        filters, times = typed(op.transpose(filters, [3, 1, 2, 0]), 3), channels // groups
        y = op.compute("DEPTHWISE_CONV_2D", x, filters, bias, *window, times, *tail, like=like)
    else:
        filters = typed(filters, 0)
        y = op.compute("GROUPED_CONV_2D", x, filters, bias, *window, groups, *tail, like=like)
    return windows.from_images(op, y, axes)


def _by_slices(
    op: OnnxContext, x: Value, filters: Value, bias: Value, axes: list[WindowAxis], groups: int
) -> str:
    """A sum of convolutions with one axis fewer, one for each tap along the first."""
    if math.prod(axis.taps for axis in axes[:-2]) > _MOST_SLICES:
        raise Invalid(f"its window may have {_MOST_SLICES} planes at most")
    batches, size, *rest = op.sizes(x)
    first, others = axes[0]._replace(size=size), axes[1:]
    if first.outputs < 1:
        raise Invalid("its window does not fit into the padded input")
    x = windows.padded(op, x, [(first.before, first.after), *[(0, 0)] * len(others)])
    terms = []
    for tap in range(first.taps):
        start = tap * first.dilation
        planes = sliced(op, x, {1: (start, start + first.outputs * first.stride, first.stride)})
        planes = op.reshape(planes, [batches * first.outputs, *rest])
        plane = op.compute("SQUEEZE", sliced(op, filters, {1: (tap, tap + 1, 1)}), ints([1]))
        own = _zeros(op, op.sizes(bias)[0], bias) if tap else bias
        terms.append(convolve(op, planes, plane, own, others, groups))
    total = terms[0]
    for term in terms[1:]:
        total = op.compute("ADD", total, term, 0)
    return op.reshape(total, [batches, first.outputs, *op.sizes(total)[1:]])


@translates("ConvTranspose")
@in_float32
def conv_transpose(op: OnnxContext) -> Value:
    x, weights = op.input(0), op.input(1)
    axes = _cropped_axes(op, op.shape(x)[2:], _taps(op, weights))
    depth, share, *taps = op.sizes(weights)
    groups = _groups(op, depth)
    bias = op.optional(2) or _zeros(op, share * groups, x)
    grouped = op.reshape(weights, [groups, depth // groups, share, *taps])
    filters = op.transpose(grouped, [0, 2, *range(3, 3 + len(taps)), 1])
    filters = op.reshape(filters, [groups * share, *taps, depth // groups])
    x = op.channels_last(x)
    if groups > 1 or len(axes) > 2 or any(axis.dilation > 1 or axis.before < 0 for axis in axes):
        return op.channels_first(_spread_and_convolve(op, x, filters, bias, axes, groups))
    images, window = windows.as_images(op, x, axes)
    inputs = images, windows.as_images(op, filters, axes)[0], bias
    y = op.compute("TRANSPOSE_CONV_2D", *inputs, *windows.explicit(*window), 0, False)
    return op.channels_first(windows.from_images(op, y, axes))


def _cropped_axes(op: OnnxContext, sizes: Sequence[int], taps: Sequence[int]) -> list[WindowAxis]:
    """`before` and `after` are what is cut off the full result. Fewer than 0 extend it."""
    axes, mode = windows.stated_axes(op, sizes, taps), windows.auto_pad(op)
    extras = windows.per_axis(op, "output_padding", len(axes), 0)
    shape = (op.option("output_shape") or ())[-len(axes) :]
    if shape and len(shape) < len(axes):
        raise Invalid(f"its `output_shape` has {len(shape)} sizes for {len(axes)} axes")
    for index, (axis, extra) in enumerate(zip(axes, extras, strict=True)):
        before, after = axis.before, axis.after
        if shape:
            total = int(axis.size - 1) * axis.stride + axis.extent + extra - shape[index]
            before, after = windows.halves(total, mode) if total > 0 else (0, total)
        elif mode.startswith("SAME"):
            before, after = windows.halves(max(axis.extent + extra - axis.stride, 0), mode)
        axes[index] = axis._replace(before=before, after=after - extra)
    return axes


def _spread_and_convolve(
    op: OnnxContext, x: Value, filters: Value, bias: Value, axes: list[WindowAxis], groups: int
) -> str:
    """Zeros between the input's elements, and an ordinary convolution with mirrored filters."""
    margins = [(axis.extent - 1 - axis.before, axis.extent - 1 - axis.after) for axis in axes]
    strides = ints([1, *(axis.stride for axis in axes), 1])
    x = op.compute("DILATE", x, strides, op.tensor(0, x), ints([(0, 0), *margins, (0, 0)]))
    for index in range(len(axes)):
        filters = op.compute("REVERSE", filters, ints([1 + index]))
    plain = [axis._replace(stride=1, before=0, after=0) for axis in axes]
    return convolve(op, x, filters, bias, plain, groups)
