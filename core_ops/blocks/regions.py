"""Strided parts of tensors, and copies between them that are planned before there is any data."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from core_ops.kernels.jit import Launch
from core_ops.kernels.movement import strided, transpose
from core_ops.kernels.movement.runs import BLOCK, ELEMENT_SIZES
from core_ops.model import Array, Shape

_CACHE_LINE = 64
_SHORT_LOOP = 8  # fewer turns than this cost more to start than to make


class Region(NamedTuple):
    """Like a NumPy view without its array. Strides and the offset count elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def whole(cls, shape: Shape) -> "Region":
        return cls(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, Region.whole(self.shape).strides, strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    def permuted(self, order: Sequence[int]) -> "Region":
        shape = tuple(self.shape[axis] for axis in order)
        return Region(shape, tuple(self.strides[axis] for axis in order), self.offset)

    def along(self, axis: int, kept: range) -> "Region":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(kept), strides[axis] * kept.step
        return Region(tuple(shape), tuple(strides), self.offset + kept.start * self.strides[axis])

    def sliced(self, kept: Iterable[range]) -> "Region":
        region = self
        for axis, indices in enumerate(kept):
            region = region.along(axis, indices)
        return region


def byte_offsets(regions: Collection[Region], itemsize: int) -> list[int] | None:
    """Where each starts, if all are contiguous and none is empty."""
    if all(x.is_contiguous and 0 not in x.shape for x in regions):
        return [x.offset * itemsize for x in regions]
    return None


class _Loop(NamedTuple):
    turns: int
    stride: int
    out_stride: int


_IDLE = _Loop(1, 0, 0)


def as_bytes(array: Array) -> Array:
    return np.frombuffer(array, np.uint8)


class _Walk:
    """Two regions of one shape, neither empty, as runs of bytes under the fewest loops."""

    def __init__(self, source: Region, target: Region, itemsize: int) -> None:
        self.at, self.to = source.offset * itemsize, target.offset * itemsize
        loops = [_Loop(itemsize, 1, 1)]
        axes = zip(source.shape, source.strides, target.strides, strict=True)
        for turns, stride, out_stride in reversed([axis for axis in axes if axis[0] != 1]):
            inner, loop = loops[-1], _Loop(turns, stride * itemsize, out_stride * itemsize)
            if loop[1:] == (inner.turns * inner.stride, inner.turns * inner.out_stride):
                loops[-1] = inner._replace(turns=inner.turns * turns)
            else:
                loops.append(loop)
        self.length, self.loops = loops[0].turns, loops[1:]

    @property
    def work(self) -> tuple[int, float]:
        """Its units and cycles."""
        runs = math.prod(loop.turns for loop in self.loops)
        return runs, runs * (2 + self.length / 16)

    def table(self) -> Array:
        idle = [_IDLE] * (2 - len(self.loops))
        return np.array([(self.length, self.at, self.to), *self.loops, *idle], np.int64)

    def as_matrices(self) -> Shape | None:
        """[count, rows, columns], if all this does is transpose matrices that lie end to end."""
        size = self.length
        if size not in ELEMENT_SIZES or len(self.loops) not in (2, 3):
            return None
        rows, columns, count = [*(loop.turns for loop in self.loops), 1][:3]
        matrix = rows * columns * size
        wanted = [
            (rows, columns * size, size),
            (columns, size, rows * size),
            (count, matrix, matrix),
        ]
        return (count, rows, columns) if self.loops == wanted[: len(self.loops)] else None

    def tune(self) -> None:
        """Reorder the loops, which walk the target in order, where short runs gain by it."""
        loops = self.loops
        if self.length >= _CACHE_LINE or len(loops) < 2:
            return
        # The loop that walks the source in order goes second, to use a line while it is cached.
        if abs(loops[0].stride) >= _CACHE_LINE:
            nearest = min(range(1, len(loops)), key=lambda index: abs(loops[index].stride))
            loops.insert(1, loops.pop(nearest))
        if loops[0].turns < _SHORT_LOOP <= loops[1].turns:
            loops[:2] = loops[1], loops[0]


class Move:
    """Copies a region of one array to a region of another; by default, to all of it.

    The regions have one shape, which is not empty. Calling it with the arrays gives the launch.
    """

    def __init__(self, itemsize: int, source: Region, target: Region | None = None) -> None:
        self._walk = walk = _Walk(source, target or Region.whole(source.shape), itemsize)
        self._matrices = walk.as_matrices()
        size, (turns, stride, out_stride) = walk.length, (walk.loops or [_IDLE])[0]
        if not walk.loops:
            self._kernel = strided.copy_one_run
        elif (size, stride) in strided.FILL_RUNS and out_stride == size and turns * size >= BLOCK:
            self._kernel = strided.FILL_RUNS[size, stride]
            walk.length, walk.loops = turns * size, walk.loops[1:]
        else:
            self._kernel = strided.COPY_ELEMENTS.get(size, strided.copy_runs)
            walk.tune()
        self.table = walk.table()

    def __call__(self, x: Array, out: Array, table: Array | None = None) -> Launch:
        """For two boxes, `table` may be a copy of its own that a kernel has moved."""
        walk = self._walk
        if self._matrices:
            (count, rows, columns), element = self._matrices, f"u{walk.length}"
            return transpose.swapping(
                np.ndarray((count, rows, columns), element, x, walk.at),
                np.ndarray((count, columns, rows), element, out, walk.to),
            )
        arguments = as_bytes(x), self.table if table is None else table, as_bytes(out)
        if self._kernel is strided.copy_one_run:
            return self._kernel.on(*arguments)
        return self._kernel.over(*walk.work, *arguments)


class PaddedCopy:
    """Copies an array into a larger one, with `filler` before and after it on each axis."""

    def __init__(self, shape: Shape, margins: Sequence[Sequence[int]], filler: Array) -> None:
        self.shape = padded_shape(shape, margins)
        inside = Region.whole(self.shape).sliced(inner_ranges(shape, margins))
        walk = _Walk(Region.whole(shape), inside, filler.itemsize)
        self._table, self._work = walk.table(), walk.work
        self._filler = as_bytes(np.full(BLOCK // filler.itemsize, filler))

    def __call__(self, x: Array, out: Array) -> Launch:
        arguments = as_bytes(x), self._table, self._filler, as_bytes(out)
        return strided.copy_and_fill.over(*self._work, *arguments)


def padded_shape(shape: Shape, margins: Sequence[Sequence[int]]) -> Shape:
    return tuple(margins[axis][0] + size + margins[axis][1] for axis, size in enumerate(shape))


def inner_ranges(shape: Shape, margins: Sequence[Sequence[int]]) -> list[range]:
    """Where a tensor of `shape` lies once it has its margins."""
    return [range(before, before + size) for size, (before, _) in zip(shape, margins, strict=True)]
