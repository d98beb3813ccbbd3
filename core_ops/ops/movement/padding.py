"""Surrounding a tensor with a constant, or with its own reflection."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice

from core_ops.blocks.empty import filling
from core_ops.blocks.regions import Move, PaddedCopy, Region, inner_ranges, padded_shape
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.window import Windowed
from core_ops.model import Array, Shape
from core_ops.model.types import F32, I32, I64, QU8
from core_ops.ops.movement.base import (
    Movement,
    element,
    from_level,
    movement_rows,
    require_at_least,
    require_margins,
    require_one_for_each_axis,
)
from core_ops.schema import (
    Choice,
    Example,
    Float,
    Fusion,
    Ints,
    Launches,
    Member,
    Step,
    Tensor,
    require,
    require_equal,
    rule,
    sample,
)

_INPUTS = {"input": sample(F32, [[1, 2, 3], [4, 5, 6]]), "paddings": sample(I32, [[1, 0], [0, 2]])}


class _Padded(Movement):
    paddings = Ints("[rank, 2]: how many to add before and after, on each axis.", type="I", rank=2)

    @rule
    def a_pair_for_each_axis(self) -> None:
        require_margins(self, "paddings", self.input.rank)

    def shapes(self) -> list[Shape]:
        return [padded_shape(self.input.shape, self.paddings)]


class _ConstantPadded(_Padded):
    def padding_value(self) -> float:
        raise NotImplementedError

    def zero_margins(self) -> Sequence[Sequence[int]] | None:
        is_zero = self.padding_value() == self.input.zero_point
        is_same = self.output.quantization == self.input.quantization
        return self.paddings if is_zero and is_same and self.input.rank == 4 else None

    def fusion(self, members: Iterator[Member]) -> Fusion | None:
        """An operation with windows may count the margins as padding of its own."""
        pair = list(islice(members, 2))
        if not isinstance(reader := pair[-1].call, Windowed):
            return None
        return reader.fusion(chain(pair, members))


def _prepare_constant(call: _ConstantPadded) -> Step:
    value = call.padding_value()
    if not call.input.size:
        return filling(value)
    pad = PaddedCopy(call.input.shape, call.paddings, element(value, call.output))
    return lambda x, out: (pad(x, out),)


class Pad(_ConstantPadded, name="PAD"):
    """Surrounds a tensor with zeros.

    A quantized tensor is padded with its zero point. If that is not 0, feature level 3 is needed.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    types = movement_rows(_prepare_constant, from_level(2), indexed=True)
    example = Example(_INPUTS)

    def padding_value(self) -> float:
        return self.output.zero_point

    def extra_level(self) -> int:
        return 3 if self.input.type is QU8 and self.input.zero_point else 1


class PadV2(_ConstantPadded, name="PAD_V2"):
    """Surrounds a tensor with a given value.

    For a quantized tensor `value` is a stored element, not a real number. As in NNAPI's code, an
    8-bit tensor takes the low byte of `value`, and −0 pads as +0.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    value = Float("The element to pad with.", type="S", counted_in=("input",))
    types = movement_rows(_prepare_constant, from_level(3), indexed=True, scalar=True)
    example = Example({**_INPUTS, "value": 9.0})

    def padding_value(self) -> float:
        return self.value or 0


class Mirror(IntEnum):
    REFLECT = 0
    SYMMETRIC = 1


def prepare_mirror(call: "MirrorPad") -> Step:
    whole, kept = Region.whole(call.output.shape), inner_ranges(call.input.shape, call.paddings)
    place = Move(call.itemsize, Region.whole(call.input.shape), whole.sliced(kept))
    mirrors = []
    # The output mirrors itself, last axis first, so that each axis copies the margins within it.
    for axis, (before, after) in reversed(list(enumerate(call.paddings))):
        filled, inside = whole.sliced(kept[:axis]), kept[axis]
        first, last = inside[0] + call.skipped, inside[-1] - call.skipped
        for source, target in (
            (range(first + before - 1, first - 1, -1), range(before)),
            (range(last, last - after, -1), range(inside.stop, inside.stop + after)),
        ):
            if target:
                regions = filled.along(axis, source), filled.along(axis, target)
                mirrors.append(Move(call.itemsize, *regions))

    def step(x: Array, out: Array) -> Launches:
        return [place(x, out), *(mirror(out, out) for mirror in mirrors)]

    return step


class MirrorPad(_Padded, name="MIRROR_PAD"):
    """Surrounds a tensor with its own mirror image.

    Padding `[1, 2, 3]` by two in front gives `[3, 2, 1, 2, 3]` with `REFLECT`, and
    `[2, 1, 1, 2, 3]` with `SYMMETRIC`, which repeats the edge. So a padding may be as long as its
    axis with `SYMMETRIC`, and one less with `REFLECT`.
    """

    mode = Choice(Mirror, "Whether the edge is repeated.")
    types = movement_rows(prepare_mirror, from_level(7, I32), indexed=True)
    example = Example({**_INPUTS, "mode": 0})

    @property
    def skipped(self) -> int:
        """How many elements at the edge the mirror image leaves out."""
        return 1 - self.mode

    @rule
    def one_reflection_is_enough(self) -> None:
        for axis, pair in enumerate(self.paddings):
            most = self.input.shape[axis] - self.skipped
            cause = f"is {list(pair)} on axis {axis}; in this mode each may be {most} at most"
            require(not any(pair) or max(pair) <= most, "paddings", cause)


def prepare_dilate(call: "Dilate") -> Step:
    source, target = Region.whole(call.input.shape), Region.whole(call.output.shape)
    for axis, (factor, (before, _)) in enumerate(zip(call.dilations, call.margins, strict=True)):
        first, stop = max(-(before // factor), 0), -((before - target.shape[axis]) // factor)
        kept = range(first, min(stop, source.shape[axis]))
        places = range(before + kept.start * factor, before + kept.stop * factor, factor)
        source, target = source.along(axis, kept), target.along(axis, places)

    def step(x: Array, value: Array, out: Array) -> Launches:
        yield copying(bits(value.reshape(1)), bits(out.reshape(-1)))
        if 0 not in source.shape:
            yield Move(call.itemsize, source, target)(x, out)

    return step


class Dilate(Movement, name="DILATE"):
    """Spreads a tensor's elements apart, pads or trims the result, and fills the gaps with a value.

    NNAPI has no such operation. It is LiteRT's, and with `paddings` also StableHLO's pad. An axis
    of `n` elements spreads over `(n − 1) × dilation + 1`. `value` is copied as it is stored.
    """

    dilations = Ints("The distance between elements on each axis; 1 leaves no gap.")
    value = Tensor("T", "The one element to fill with.")
    paddings = Ints(
        "[rank, 2]: how many to add before and after; a negative number trims.",
        type=(I32, I64),
        rank=2,
        default=None,
    )
    types = movement_rows(prepare_dilate, {})
    example = Example(
        {"input": _INPUTS["input"], "dilations": sample(I32, [1, 2]), "value": sample(F32, [9])}
    )

    @property
    def margins(self) -> list[tuple[int, int]]:
        return [(0, 0)] * self.input.rank if self.paddings is None else list(self.paddings)

    @rule
    def an_entry_for_each_axis(self) -> None:
        require_equal("value", "size", self.value.size, 1)
        require_one_for_each_axis(self, "dilations")
        require_at_least("dilations", self.dilations, 1)
        if self.paddings is not None:
            require_equal("paddings", "shape", self.list_shapes["paddings"], (self.input.rank, 2))
        for axis, size in enumerate(self.shapes()[0]):
            require(size >= 0, "paddings", f"trims {-size} more than there are on axis {axis}")

    def shapes(self) -> list[Shape]:
        axes = zip(self.input.shape, self.dilations, strict=True)
        spread = tuple((size - 1) * factor + 1 if size else 0 for size, factor in axes)
        return [padded_shape(spread, self.margins)]
