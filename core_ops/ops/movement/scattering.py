"""Writing parts of a tensor, at places that may come from data; and reading such a part."""

import math

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.regions import Move, Region, as_bytes
from core_ops.blocks.steps import bits, clearing, copy_step, storage
from core_ops.kernels.movement import scattering
from core_ops.kernels.movement.scattering import Combine
from core_ops.model import Array, Shape
from core_ops.model.types import BOOL8, F32, I32
from core_ops.ops.movement.base import (
    Movement,
    movement_rows,
    require_at_least,
    require_one_for_each_axis,
)
from core_ops.ops.movement.indices import FROM_END_DOC, guarded, located, require_places
from core_ops.schema import (
    Bool,
    Choice,
    Elementwise,
    Example,
    Ints,
    Launches,
    Step,
    Tensor,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 6]])
_SOURCE, _TARGET = 1, 2  # the columns of a strided copy's table
_START_DOC = "The box's first index on each axis."


def _box_step(whole: Shape, box: Shape, itemsize: int, side: int, *, clamps: bool) -> Step:
    """The step `(source, start, target)`, where the box lies within the array on that side."""
    outer = Region.whole(whole)
    regions = outer.sliced(map(range, box)), Region.whole(box)
    move = Move(itemsize, *(regions if side == _SOURCE else reversed(regions)))
    highest = np.subtract(whole, box, dtype=np.int64) if whole else np.zeros(0, np.int64)
    axes = np.stack([highest, np.array(outer.strides, np.int64) * itemsize], 1)

    def step(source: Array, start: Array, target: Array) -> Launches:
        table = scratch(move.table.shape, np.int64)
        shift = scattering.shift_window.on(start, axes, move.table, side, table)
        yield from guarded(shift, "start", start, tuple(highest + 1), refuses=not clamps)
        yield move(source, target, table)

    return step


def _require_box(call: "DynamicSlice | DynamicUpdateSlice", name: str, box: Shape) -> None:
    require_equal("start", "length", call.start.shape[0], call.input.rank, "the input's rank")
    for axis, (size, length) in enumerate(zip(box, call.input.shape, strict=False)):
        require(size <= length, name, f"is {size} long on axis {axis}; it may be {length} at most")


class DynamicSlice(Movement, name="DYNAMIC_SLICE"):
    """Takes a box of a fixed size out of a tensor, at a place that may change from run to run.

    NNAPI has no such operation. Unlike `SLICE`, it is prepared once for every place, so a loop that
    holds it stays in machine code. A box that is not empty must lie inside the input.
    """

    start = Tensor("I", _START_DOC, rank=1)
    size = Ints("The box's length on each axis.", type="I")
    types = movement_rows(
        lambda call: _box_step(call.input.shape, call.size, call.itemsize, _SOURCE, clamps=False),
        {},
        indexed=True,
    )
    example = Example({"input": _MATRIX, "start": sample(I32, [0, 1]), "size": sample(I32, [1, 2])})

    @rule
    def box_fits(self) -> None:
        require_one_for_each_axis(self, "size")
        require_at_least("size", self.size, 0)
        _require_box(self, "size", self.size)

    def shapes(self) -> list[Shape]:
        return [self.size]


def prepare_update(call: "DynamicUpdateSlice") -> Step:
    def step(x: Array, update: Array, start: Array, out: Array) -> Launches:
        yield from copy_step(x, out)
        if update.size:
            write = _box_step(x.shape, update.shape, x.itemsize, _TARGET, clamps=True)
            yield from write(update, start, out)

    return step


class DynamicUpdateSlice(Movement, name="DYNAMIC_UPDATE_SLICE"):
    """Gives a tensor with a box of it replaced.

    NNAPI has no such operation; it is LiteRT's. `start` is clamped so that the box lies inside the
    input. As in LiteRT, the update's elements are copied as they are stored.
    """

    update = Tensor("T", "The box's new elements, at the input's rank.")
    start = Tensor("I", _START_DOC, rank=1)
    types = movement_rows(prepare_update, {}, indexed=True)
    example = Example(
        {"input": _MATRIX, "update": sample(F32, [[8, 9]]), "start": sample(I32, [1, 5])}
    )

    @rule
    def box_fits(self) -> None:
        require_equal("update", "rank", self.update.rank, self.input.rank, "the input's rank")
        _require_box(self, "update", self.update.shape)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]


def prepare_scatter(call: "ScatterNd") -> Step:
    depth, count = call.indices.shape[-1], math.prod(call.indices.shape[:-1])
    limits, how = call.input.shape[:depth], call.combine
    if call.input.type is BOOL8 and how:
        how = Combine.MAXIMUM if how in (Combine.ADD, Combine.MAXIMUM) else Combine.MINIMUM

    def step(x: Array, indices: Array, updates: Array, out: Array) -> Launches:
        yield from copy_step(x, out)
        if not count:
            return
        if depth:
            rows = yield from located(
                "indices", indices, limits, refuses=not call.skip_outside, from_end=call.from_end
            )
        else:
            yield clearing(rows := scratch(count, np.int64))
        view = storage if how else as_bytes
        parts, whole = view(updates).reshape(count, -1), view(out).reshape(math.prod(limits), -1)
        if how:
            yield scattering.combine_rows.on(parts, rows, int(how), whole)
        else:
            yield scattering.put_rows.on(parts, rows, whole)

    return step


class ScatterNd(Movement, name="SCATTER_ND"):
    """Gives a tensor with the slices that rows of indices name replaced, or combined with others.

    NNAPI has no such operation. `updates` has the shape that `GATHER_ND` would give, and they are
    applied in order, as they are stored. LiteRT's operator is an `ADD` to zeros.

    Any type can be replaced. The other ways take float32, booleans, and integers of 8, 32 or 64
    bits, which wrap. `MINIMUM` and `MAXIMUM` keep the old element if either is NaN. An index
    outside its axis refuses the call, unless it is to be skipped.
    """

    indices = Tensor("I", "Coordinates, along the last axis.")
    updates = Tensor("T", "A slice for each row of indices.")
    combine = Choice(Combine, "What an update does to an element.", default=Combine.REPLACE)
    skip_outside = Bool("Whether an update outside the input is left out.", default=False)
    from_end = Bool(FROM_END_DOC, default=False)
    types = movement_rows(prepare_scatter, {}, indexed=True)
    error = Elementwise(cancels=True)
    example = Example(
        {"input": _MATRIX, "indices": sample(I32, [[1, 0], [0, 2]]), "updates": sample(F32, [8, 9])}
    )

    @rule
    def updates_fit(self) -> None:
        require_rank("indices", self.indices, 1)
        (*leading, depth), rank = self.indices.shape, self.input.rank
        cause = f"has a last dimension of {depth}; it may be {rank} at most, the input's rank"
        require(depth <= rank, "indices", cause)
        wanted = (*leading, *self.input.shape[depth:])
        require_equal("updates", "shape", tuple(self.updates.shape), wanted)
        if not self.skip_outside:
            require_places("indices", self.indices, math.prod(self.input.shape[:depth]))

    @rule
    def elements_can_combine(self) -> None:
        is_number = self.input.type.dtype in (np.bool_, *scattering.NUMBERS)
        cause = f"cannot combine elements of {self.input.type}; it must be 0 (REPLACE)"
        require(is_number or self.combine == Combine.REPLACE, "combine", cause)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def work(self) -> float:
        return self.output.size + self.updates.size + self.indices.size


def _onto_diagonals(diagonals: Array, out: Array) -> Launches:
    (*_, rows, columns), length = out.shape, diagonals.shape[-1]
    shape = diagonals.size // length, length
    places = Region(shape, (rows * columns, columns + 1))
    yield Move(out.itemsize, Region.whole(shape), places)(diagonals, out)


def _diagonal_step(x: Array, out: Array) -> Launches:
    yield clearing(bits(out.reshape(-1)))
    yield from _onto_diagonals(x, out)


class MatrixDiag(Movement, name="MATRIX_DIAG"):
    """Makes a square matrix of each vector along the last axis, with that vector on its diagonal.

    NNAPI has no such operation; it is LiteRT's. As there, the other elements are stored as 0,
    whatever the zero point.
    """

    types = movement_rows(lambda call: _diagonal_step, {})
    example = Example({"input": _MATRIX})

    @rule
    def has_vectors(self) -> None:
        require_rank("input", self.input, 1)

    def shapes(self) -> list[Shape]:
        return [(*self.input.shape, self.input.shape[-1])]


def _set_diagonal_step(x: Array, diagonals: Array, out: Array) -> Launches:
    yield from copy_step(x, out)
    yield from _onto_diagonals(diagonals, out)


class MatrixSetDiag(Movement, name="MATRIX_SET_DIAG"):
    """Gives the matrices on the last two axes with their main diagonals replaced.

    NNAPI has no such operation; it is LiteRT's. The elements are copied as they are stored.
    """

    diagonals = Tensor("T", "A vector for each matrix, as long as its shorter side.")
    types = movement_rows(lambda call: _set_diagonal_step, {})
    example = Example({"input": _MATRIX, "diagonals": sample(F32, [8, 9])})

    @rule
    def a_diagonal_for_each_matrix(self) -> None:
        require_rank("input", self.input, 2)
        wanted = (*self.input.shape[:-2], min(self.input.shape[-2:]))
        require_equal("diagonals", "shape", tuple(self.diagonals.shape), wanted)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]
