"""Running several layers depth first: all of them on a few rows, and then on the next few.

The tensors between them never exist as a whole. Each has a buffer that stays in the cache, in which
the rows that two slices share move to the top. Threads take a region of the images each, and
compute the rows that their regions share twice, which costs less than passing them on.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.pieces import Piece
from core_ops.blocks.recording import RECORDER
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.jit import Launch
from core_ops.model import Array, Operand
from core_ops.model.launch import Branches, Label
from core_ops.schema import Launches, Step


class Role(Enum):
    """Of an input of a stage."""

    SOURCE = auto()  # what its windows move over: the result of the stage before, if there is one
    BESIDE = auto()  # it has the shape of the result
    WHOLE = auto()


class Stage(NamedTuple):
    rows: WindowAxis
    result: Operand  # NHWC
    roles: Sequence[Role]
    prepare: Callable[[WindowAxis], Step]  # for such rows of one image; sliced arrays are flat

    @property
    def row_size(self) -> int:
        return self.result.shape[2] * self.result.shape[3]


class _Cut(NamedTuple):
    """A stage's part of a slice, wherever that lies."""

    rows: WindowAxis
    kept: int  # rows of its source that the slice before left in the buffer
    dropped: int  # rows above those


class _Slice(NamedTuple):
    cuts: tuple[_Cut, ...]
    source: int  # the first stage's first row of input, counted through all images
    results: tuple[int, ...]  # each stage's first row of output, likewise


def fewest_rows(stages: Sequence[Stage]) -> int:
    """In a slice, so that every tap of every stage meets more than padding."""
    axes = [stage.rows for stage in stages]
    return 1 + sum(max(x.before, x.after, x.extent - x.stride - x.before) for x in axes)


def _slices(stages: Sequence[Stage], image: int, region: range, height: int) -> Iterator[_Slice]:
    """Of those rows of the last result. The last slice takes what is left over."""
    starts = region[: max(len(region) - fewest_rows(stages), 0) + 1 : height]
    held = [range(0)] * len(stages)  # the rows of each stage's source that are in its buffer
    for first, end in pairwise([*starts, region.stop]):
        cuts, results = [], []
        for index in reversed(range(len(stages))):
            axis, old = stages[index].rows, held[index]
            top, bottom = axis.start(first), axis.start(end - 1) + axis.extent
            new = held[index] = range(max(top, 0), min(bottom, axis.size))
            rows = axis._replace(size=len(new), before=new.start - top, after=bottom - new.stop)
            kept = max(old.stop - new.start, 0) if index else 0
            cuts.append(_Cut(rows, kept, len(old) - kept if kept else 0))
            results.append(image * axis.outputs + first)
            first, end = new.start + kept, new.stop
        yield _Slice(tuple(cuts[::-1]), image * stages[0].rows.size + first, tuple(results[::-1]))


def _slice_step(stages: Sequence[Stage], cuts: Sequence[_Cut]) -> Step:
    """On the outer inputs of each stage in turn, the buffers, and the output."""

    def step(*arrays: Array) -> Launches:
        outer, (*buffers, out) = iter(arrays), arrays[-len(stages) :]
        source = None
        for stage, cut, buffer, reader in zip(
            stages, cuts, [*buffers, out], [*cuts[1:], _Cut(cuts[-1].rows, 0, 0)], strict=True
        ):
            rows = buffer.reshape(-1, stage.row_size)
            for row in range(reader.kept):  # one at a time, as they may overlap
                yield copying(bits(rows[reader.dropped + row]), bits(rows[row]))
            inputs = [
                source if role is Role.SOURCE and source is not None else next(outer)
                for role in stage.roles
            ]
            end = reader.kept + cut.rows.outputs
            yield from stage.prepare(cut.rows)(*inputs, rows[reader.kept : end].reshape(-1))
            source = rows[:end].reshape(-1)

    return step


def _outer_parts(
    stages: Sequence[Stage], inputs: Sequence[Sequence[Array | None]], part: _Slice
) -> Iterator[Array]:
    for stage, arrays, cut, first in zip(stages, inputs, part.cuts, part.results, strict=True):
        for role, x in zip(stage.roles, arrays, strict=True):
            if x is None:
                continue
            if role is Role.SOURCE:
                x = _rows_of(x, part.source, cut.rows.size)
            yield _rows_of(x, first, cut.rows.outputs) if role is Role.BESIDE else x


def _rows_of(images: Array, first: int, count: int) -> Array:
    size = images.shape[-2] * images.shape[-1]
    return images.reshape(-1)[first * size : (first + count) * size]


def _regions(images: int, rows: int, threads: int) -> list[list[tuple[int, range]]]:
    """For each thread: its images, and its rows of each."""
    if images >= threads:
        shares = np.array_split(np.arange(images), threads)
        return [[(image, range(rows)) for image in share.tolist()] for share in shares]
    parts = threads // images
    edges = [-(-rows * part // parts) for part in range(parts + 1)]
    return [[(image, range(*ends))] for image in range(images) for ends in pairwise(edges)]


def in_slices(
    stages: Sequence[Stage], height: int, threads: int, inputs: Sequence[Sequence[Array | None]],
    out: Array,
) -> Launches:  # fmt: skip
    """`height` is in rows of the last result. It and each thread's part have the `fewest_rows`.

    Every `WHOLE` input that is packed must be a constant.
    """
    branches = [
        [part for image, rows in region for part in _slices(stages, image, rows, height)]
        for region in _regions(len(out), stages[-1].rows.outputs, threads)
    ]
    kinds = dict.fromkeys(part.cuts for parts in branches for part in parts)
    sizes = [max(cuts[i].rows.size for cuts in kinds) for i in range(1, len(stages))]
    pieces: dict[tuple[_Cut, ...], Piece] = {}
    labels = tuple(Label() for _ in range(len(branches) + 1))
    if len(branches) > 1:
        yield Launch(Branches(labels), ())
    for label, parts in zip(labels, branches, strict=False):
        if len(branches) > 1:
            RECORDER.get().next_thread()
        pairs = zip(sizes, stages, strict=False)
        buffers = [scratch(size * x.row_size, x.result.type.dtype) for size, x in pairs]
        jobs = []
        for part in parts:
            results = _rows_of(out, part.results[-1], part.cuts[-1].rows.outputs)
            arrays = [*_outer_parts(stages, inputs, part), *buffers, results]
            if part.cuts not in pieces:
                pieces[part.cuts] = Piece(_slice_step(stages, part.cuts), arrays)
            jobs.append((pieces[part.cuts], arrays))
        working = scratch(max(piece.scratch_bytes for piece, _ in jobs), np.uint8)
        yield label.here()
        yield from (piece.on(working, arrays) for piece, arrays in jobs)
    yield labels[-1].here()
