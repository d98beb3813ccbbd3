"""The attributes that convolutions and pools share, for any number of spatial axes."""

from collections.abc import Sequence

from core_ops.blocks.window import WindowAxis
from core_ops.errors import Invalid, quote
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value

_LARGEST = 2**31 - 1


def per_axis(op: OnnxContext, name: str, count: int, least: int) -> list[int]:
    """A list attribute. If it is omitted, each entry is the least that it may be."""
    values = list(op.option(name) or [least] * count)
    if len(values) != count or not all(least <= value <= _LARGEST for value in values):
        raise Invalid(f"its `{name}` are {values[:8]}; it needs {count}, each {least} or more")
    return values


def auto_pad(op: OnnxContext) -> str:
    mode: str = op.option("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Invalid(f"its `auto_pad` is {quote(mode)}, which ONNX does not have")
    return mode


def halves(total: int, mode: str) -> tuple[int, int]:
    """The padding before and after."""
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def stated_axes(op: OnnxContext, sizes: Sequence[int], taps: Sequence[int]) -> list[WindowAxis]:
    """With the padding that `pads` gives. A size may be UNKNOWN."""
    count = len(taps)
    if not count or len(sizes) != count or min(taps) < 1:
        raise Invalid(f"its window {list(taps[:8])} does not suit {len(sizes)} spatial axes")
    strides, dilations = (per_axis(op, name, count, 1) for name in ("strides", "dilations"))
    pads = per_axis(op, "pads", 2 * count, 0)
    if auto_pad(op) != "NOTSET":
        pads = [0] * 2 * count
    return list(map(WindowAxis, sizes, taps, strides, dilations, pads[:count], pads[count:]))


def window_axes(op: OnnxContext, sizes: Sequence[int], taps: Sequence[int]) -> list[WindowAxis]:
    """With `auto_pad` worked out, which waits for a size only if there is a stride."""
    axes, mode = stated_axes(op, sizes, taps), auto_pad(op)
    if not mode.startswith("SAME"):
        return axes
    for index, axis in enumerate(axes):
        same = (axis if axis.stride > 1 else axis._replace(size=1)).padded_to_same()
        before, after = halves(same.before + same.after, mode)
        axes[index] = axis._replace(before=before, after=after)
    return axes


def padded(op: OnnxContext, x: Value, margins: Sequence[Sequence[int]]) -> Value:
    """Zeros round the spatial axes, with the channels last."""
    if not any(map(any, margins)):
        return x
    return op.compute("PAD", x, ints([(0, 0), *margins, (0, 0)]))


def as_images(op: OnnxContext, x: Value, axes: list[WindowAxis]) -> tuple[Value, list[WindowAxis]]:
    """A sequence becomes an image one pixel wide, with the channels last."""
    if len(axes) > 1:
        return x, axes
    return op.compute("EXPAND_DIMS", x, 2), [*axes, WindowAxis(1, 1, 1, 1, 0, 0)]


def from_images(op: OnnxContext, y: str, axes: Sequence[WindowAxis]) -> str:
    return y if len(axes) > 1 else op.compute("SQUEEZE", y, ints([2]))


def explicit(rows: WindowAxis, columns: WindowAxis) -> tuple[int, ...]:
    """The padding and the strides, in the order of NNAPI's explicit form."""
    return columns.before, columns.after, rows.before, rows.after, columns.stride, rows.stride
