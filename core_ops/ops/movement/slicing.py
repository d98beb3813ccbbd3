"""Taking a regular part of a tensor."""

from typing import NamedTuple

from core_ops.blocks.regions import Region
from core_ops.model import UNKNOWN, Operand, Shape
from core_ops.model.types import F32, I32
from core_ops.ops.movement.base import (
    Movement,
    from_level,
    movement_rows,
    prepare_selection,
    require_at_least,
    require_one_for_each_axis,
)
from core_ops.schema import (
    Bool,
    Example,
    Int,
    Ints,
    Output,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 6]])


class Slice(Movement, name="SLICE"):
    """Takes a box out of a tensor.

    The box must lie inside the input, and either may be empty. The elements are copied as they
    are stored: NNAPI's code lets the output declare another quantization, and ignores it.
    """

    begin = Ints("The first index on each axis.", type="I")
    size = Ints("The length on each axis; -1 takes the rest.", type="I")
    output = Output("T", "The box.")
    types = movement_rows(prepare_selection, from_level(3, I32), indexed=True)
    nnapi_empty = True
    example = Example(
        {"input": _MATRIX, "begin": sample(I32, [0, 1]), "size": sample(I32, [1, -1])}
    )

    def implied_output(self, index: int) -> Operand:
        return self.input.shaped(UNKNOWN)

    @rule
    def lies_inside(self) -> None:
        for name, values, lowest in (("begin", self.begin, 0), ("size", self.size, -1)):
            require_one_for_each_axis(self, name)
            require_at_least(name, values, lowest)
        for axis, length in enumerate(self.input.shape):
            begin, size = self.begin[axis], self.size[axis]
            cause = f"is {begin} on axis {axis}; it may be {length} at most"
            require(begin <= length, "begin", cause)
            cause = f"is {size} on axis {axis}; from {begin} on it may be {length - begin} at most"
            require(size <= length - begin, "size", cause)

    def shapes(self) -> list[Shape]:
        rests = [length - self.begin[axis] for axis, length in enumerate(self.input.shape)]
        if self.size is UNKNOWN:
            return [(UNKNOWN,) * len(rests)]
        return [tuple(rest if n == -1 else n for n, rest in zip(self.size, rests, strict=True))]

    def selection(self) -> Region:
        box = zip(self.begin, self.output.shape, strict=True)
        return Region.whole(self.input.shape).sliced(range(at, at + size) for at, size in box)


class _Cut(NamedTuple):
    """What a strided slice does with one axis of the input, or a new one."""

    axis: int | None
    kept: slice = slice(None)
    shrinks: bool = False


class StridedSlice(Movement, name="STRIDED_SLICE"):
    """Takes `input[begin:end:stride]` on each axis, as Python slices do.

    Negative indices count from the end, indices past either end are clamped, and the result may be
    empty. Bit `i` of a mask concerns entry `i` of `begin`, `end` and `strides`.

    An axis that shrinks needs a positive stride, and gives the element at its `begin`. NNAPI also
    insists that its slice has exactly one element.

    Outside NNAPI there may be fewer entries than axes, and the other axes are taken whole. An entry
    may also stand for `...` or for a new axis of size 1, as in TensorFlow and NumPy.

    With `offset`, each `end` is a distance from the first element taken, and `end_mask` has no
    effect. Such a slice is not clamped at its end: it must lie inside the input.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    begin = Ints("The first index on each axis.", type="I")
    end = Ints("The index to stop before, on each axis.", type="I")
    strides = Ints("The step on each axis; not 0.", type="I")
    begin_mask = Int("A set bit starts from the very first element, whatever `begin` says.")
    end_mask = Int("A set bit runs to the very last element, whatever `end` says.")
    shrink_axis_mask = Int("A set bit removes the axis from the output.")
    ellipsis_mask = Int("A set bit takes whole all the axes left over.", default=0, since=None)
    new_axis_mask = Int("A set bit inserts an axis of size 1.", default=0, since=None)
    offset = Bool("Whether `end` counts from `begin`.", default=False, since=None)
    types = movement_rows(prepare_selection, from_level(2), indexed=True)
    example = Example(
        {
            "input": _MATRIX,
            "begin": sample(I32, [0, -1]),
            "end": sample(I32, [2, 0]),
            "strides": sample(I32, [1, -2]),
            "begin_mask": 0,
            "end_mask": 2,
            "shrink_axis_mask": 0,
        }
    )

    def _cuts(self) -> list[_Cut]:
        slices = [slice(*entry) for entry in zip(self.begin, self.end, self.strides, strict=True)]
        entries, rank = range(len(slices)), len(self.input.shape)
        ellipses = [i for i in entries if self.ellipsis_mask >> i & 1]
        require(len(ellipses) <= 1, "ellipsis_mask", "has several bits set; it may have one")
        slicing = [i for i in entries if not (self.ellipsis_mask | self.new_axis_mask) >> i & 1]
        spare = rank - len(slicing)
        require(spare >= 0, "begin", f"slices {len(slicing)} axes; the input has only {rank}")
        axes, cuts = iter(range(rank)), []
        for i in entries:
            if i in ellipses:
                cuts += [_Cut(next(axes)) for _ in range(spare)]
            elif i in slicing:
                begin = None if self.begin_mask >> i & 1 else slices[i].start
                end = None if self.end_mask >> i & 1 and not self.offset else slices[i].stop
                kept = slice(begin, end, slices[i].step)
                cuts.append(_Cut(next(axes), kept, bool(self.shrink_axis_mask >> i & 1)))
            else:
                cuts.append(_Cut(None))
        return cuts + [_Cut(axis) for axis in axes]

    def _indices(self, cut: _Cut) -> range:
        indices = range(1 if cut.axis is None else self.input.shape[cut.axis])[cut.kept]
        if self.offset and cut.kept.stop is not None:
            return range(indices.start, indices.start + cut.kept.stop, indices.step)
        return indices

    @rule
    def entries_agree(self) -> None:
        for name in "end", "strides":
            lengths = self.length_of(name), self.length_of("begin")
            require_equal(name, "length", *lengths, "as `begin` has")
        require(0 not in self.strides, "strides", "holds 0; each must be above or below 0")

    @nnapi_rule
    def an_entry_for_each_axis(self) -> None:
        require_one_for_each_axis(self, "begin")

    @rule
    def shrinks_to_an_element(self) -> None:
        for cut in self._cuts():
            if cut.shrinks and cut.axis is not None:
                where = f"on axis {cut.axis}, which shrinks"
                cause = f"is {cut.kept.step} {where}; it must be above 0"
                require(cut.kept.step > 0, "strides", cause)
                length = self.input.shape[cut.axis]
                require(length > 0, "input", f"is empty {where}; it needs an element there")
                cause = f"is {cut.kept.start} {where}; it must be below {length}"
                require((cut.kept.start or 0) < length, "begin", cause)

    @rule
    def offsets_lie_inside(self) -> None:
        for cut in self._cuts() if self.offset else ():
            if cut.axis is not None and not cut.shrinks and (kept := self._indices(cut)):
                length = self.input.shape[cut.axis]
                cause = f"reaches index {kept[-1]} on axis {cut.axis}, whose length is {length}"
                require(
                    0 <= min(kept[0], kept[-1]) <= max(kept[0], kept[-1]) < length, "end", cause
                )

    @nnapi_rule
    def shrinks_only_single_elements(self) -> None:
        for cut in self._cuts():
            if cut.shrinks:
                count = len(self._indices(cut))
                cause = f"removes axis {cut.axis}, whose slice has {count} elements; it must have 1"
                require(count == 1, "shrink_axis_mask", cause)

    def shapes(self) -> list[Shape]:
        shape = [
            UNKNOWN
            if cut.axis is not None and self.input.shape[cut.axis] is UNKNOWN
            else len(self._indices(cut))
            for cut in self._cuts()
            if not cut.shrinks
        ]
        return [tuple(shape)]

    def selection(self) -> Region:
        region = Region.whole(self.input.shape)
        for cut in self._cuts():
            if cut.axis is not None:
                kept = self._indices(cut)
                region = region.along(
                    cut.axis, range(kept.start, kept.start + 1) if cut.shrinks else kept
                )
        return region
