"""Joining, cutting, padding and repeating tensors."""

from collections.abc import Sequence

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import Term, formula
from core_ops.model import Array
from core_ops.model.types import I32, I64

_END = I32.range[1]
_CHANNELS_OUTERMOST = {None: False, "DCR": False, "CRD": True}  # within the depth of a block


def _distinct_axes(op: OnnxContext, axes: Sequence[int], rank: int) -> list[int]:
    """As 0 or more."""
    found = [op.axis(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise Invalid(f"its axes {list(axes[:32])} name one twice")
    return found


def arange(op: OnnxContext, size: int, following: int = 0) -> Term:
    """0 to size - 1 as int64, on an axis that so many of size 1 follow."""
    numbers = op.compute("RANGE", *(op.tensor(end, I64) for end in (0, int(size), 1)))
    return Term(op, op.reshape(numbers, [size, *[1] * following]))


def sliced(op: OnnxContext, x: Value, kept: dict[int, tuple[int, int, int]]) -> str:
    """By the start, end and step of some axes, as in Python."""
    entries = [kept.get(axis, (0, _END, 1)) for axis in range(op.rank(x))]
    return op.compute("STRIDED_SLICE", x, *map(ints, np.reshape(entries, (-1, 3)).T), 0, 0, 0)


@translates("Concat")
def concat(op: OnnxContext) -> Value:
    return op.compute("CONCATENATION", *op.inputs, op.axis(op.option("axis"), op.rank(0)))


@translates("Split")
def split(op: OnnxContext) -> Sequence[Value]:
    x, axis, count = op.input(0), op.axis(op.option("axis"), op.rank(0)), op.output_count
    sizes, like = op.listed("split", 1), [x] * count
    if op.option("num_outputs", count) != count:
        raise Invalid(f"its `num_outputs` is not {count}, the number of its outputs")
    if not sizes and op.opset < 18:
        return op.emit("SPLIT", x, axis, count, like=like)
    if not sizes:
        length = int(op.shape(x)[axis])
        each = -(-length // count)
        sizes = [each] * (count - 1) + [length - each * (count - 1)]
    if min(sizes) < 0:
        raise Invalid(f"its parts would have the sizes {sizes[:32]}; none may be negative")
    return op.emit("SPLIT_V", x, ints(sizes), axis, like=like)


@translates("Slice")
def slice_(op: OnnxContext) -> Value:
    starts, ends = op.listed("starts", 1) or [], op.listed("ends", 2) or []
    axes = _distinct_axes(op, op.listed("axes", 3) or range(len(starts)), op.rank(0))
    steps = op.listed("steps", 4) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise Invalid("its starts, ends, axes and steps differ in length")
    kept = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backward from before the first element, ONNX starts at that element.
        lowest = -op.shape(0)[axis] if step < 0 and start < -1 else start
        kept[axis] = max(start, lowest), end, step
    return sliced(op, op.input(0), kept)


@translates("Pad")
def pad(op: OnnxContext) -> Value:
    x, rank, counts = op.input(0), op.rank(0), op.listed("pads", 1) or []
    axes = _distinct_axes(op, op.integers(3) if op.has(3) else range(rank), rank)
    if len(counts) != 2 * len(axes):
        raise Invalid(f"it has {len(counts)} pads for {len(axes)} axes; each takes two")
    margins = np.zeros((rank, 2), np.int64)
    margins[axes] = np.reshape(counts, (2, -1)).T.clip(-_END, _END)
    mode = op.choice("mode", {name: name for name in ("constant", "reflect", "edge", "wrap")})
    value = op.optional(2) or op.tensor(op.option("value", 0), x)
    if mode == "constant":
        stated = op.constant(value)
        if stated is not None and not any(stated.tobytes()) and margins.min(initial=0) >= 0:
            return op.compute("PAD", x, ints(margins))
        return op.compute("DILATE", x, ints([1] * rank), value, ints(margins))
    crops = enumerate(np.minimum(margins, 0).tolist())
    if kept := {axis: (-front, back or _END, 1) for axis, (front, back) in crops if front or back}:
        x, margins = sliced(op, x, kept), np.maximum(margins, 0)
    if mode == "reflect":
        return op.compute("MIRROR_PAD", x, ints(margins), 0)
    if mode == "edge":
        return _repeat_edges(op, x, margins)
    for axis, (before, after) in enumerate(margins.tolist()):
        if before or after:
            x = _wrap_into_margins(op, x, axis, before, after)
    return x


def _repeat_edges(op: OnnxContext, x: str, margins: Array) -> str:
    """By mirroring the edge, and then it and its copies, which doubles them."""
    copies = 1
    while (step := np.minimum(margins, copies)).any():
        x = op.compute("MIRROR_PAD", x, ints(step), 1)
        margins, copies = margins - step, 2 * copies
    return x


def _wrap_into_margins(op: OnnxContext, x: str, axis: int, before: int, after: int) -> str:
    if not (size := int(op.shape(x)[axis])):
        raise Invalid(f"it pads axis {axis}, which has no element to repeat")
    places = arange(op, before + size + after) - before
    return op.compute("GATHER", x, axis, (places % size).value)


@translates("Tile")
def tile(op: OnnxContext) -> Value:
    return op.compute("TILE", op.input(0), op.input(1))


@translates("Expand")
def expand(op: OnnxContext) -> Value:
    own, wanted = op.shape(0), op.integers(1)
    wanted = [1] * (len(own) - len(wanted)) + wanted
    own = (1,) * (len(wanted) - len(own)) + own
    sizes = [int(mine) if size == 1 else size for mine, size in zip(own, wanted, strict=True)]
    return op.compute("BROADCAST_TO", op.input(0), op.tensor(sizes, I64))


@translates("DepthToSpace")
def depth_to_space(op: OnnxContext) -> Value:
    x, side = op.channels_last(op.input(0)), op.option("blocksize")
    if op.choice("mode", _CHANNELS_OUTERMOST) and side > 0:
        x = op.compute("CHANNEL_SHUFFLE", x, int(op.shape(x)[-1]) // side**2, -1)
    return op.channels_first(op.compute("DEPTH_TO_SPACE", x, side))


@translates("SpaceToDepth")
def space_to_depth(op: OnnxContext) -> Value:
    side = op.option("blocksize")
    x = op.compute("SPACE_TO_DEPTH", op.channels_last(op.input(0)), side)
    if op.choice("mode", _CHANNELS_OUTERMOST):
        x = op.compute("CHANNEL_SHUFFLE", x, side**2, -1)
    return op.channels_first(x)


@translates("ReverseSequence")
def reverse_sequence(op: OnnxContext) -> Value:
    axes = op.option("time_axis"), op.option("batch_axis")
    return op.compute("REVERSE_SEQUENCE", op.input(0), op.input(1), *axes)


@formula("Trilu")
def triangle(op: OnnxContext, x: Term, k: Term | None = None) -> Term:
    if op.rank(0) < 2:
        raise Invalid("its input must have rank 2 or more")
    rows, columns = op.shape(0)[-2:]
    diagonals = arange(op, columns) - arange(op, rows, 1)
    last = k.move("RESHAPE", ints([])) if k else 0
    return x.where(diagonals >= last if op.flag("upper") else diagonals <= last, 0)
