"""Putting a tensor's elements in another order, or repeating them."""

import math

from core_ops.blocks.regions import Region
from core_ops.model import UNKNOWN, Shape
from core_ops.model.types import F32, I32
from core_ops.ops.movement.base import (
    Movement,
    checked_axis,
    from_level,
    movement_rows,
    prepare_selection,
    require_at_least,
    require_one_for_each_axis,
)
from core_ops.schema import (
    Axis,
    Example,
    Int,
    Ints,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 6]])


def _distinct_axes(parameter: str, axes: tuple[int, ...], rank: int) -> list[int]:
    resolved = [checked_axis(parameter, axis, rank) for axis in axes]
    if rank is not UNKNOWN:
        require(len(set(resolved)) == len(axes), parameter, "names an axis twice; name each once")
    return resolved


class Transpose(Movement, name="TRANSPOSE"):
    """Permutes a tensor's axes.

    Axis `i` of the output is axis `permutation[i]` of the input, which may be empty. Without a
    permutation the axes are reversed; NNAPI's code allows that at rank 2 only. NNAPI takes no
    negative axis. It leaves the result of a repeated axis undefined, and here that is refused.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    permutation = Ints("The input's axes, in the output's order.", default=None)
    forms = ("input permutation",)
    types = movement_rows(prepare_selection, from_level(2))
    nnapi_empty = True
    example = Example({"input": _MATRIX, "permutation": sample(I32, [1, 0])})

    def _order(self) -> list[int]:
        if self.permutation is None:
            return list(reversed(range(self.input.rank)))
        return _distinct_axes("permutation", self.permutation, len(self.permutation))

    @rule
    def an_entry_for_each_axis(self) -> None:
        if self.permutation is not None:
            require_one_for_each_axis(self, "permutation")

    @nnapi_rule
    def axes_are_spelt_out(self) -> None:
        if self.permutation is None:
            cause = (
                f"is omitted, but an input of rank {self.input.rank} needs it; only rank 2 does not"
            )
            require(self.input.rank == 2, "permutation", cause)
        else:
            require_at_least("permutation", self.permutation, 0)

    def shapes(self) -> list[Shape]:
        if self.permutation is UNKNOWN:
            return [(UNKNOWN,) * len(self.input.shape)]
        return [tuple(self.input.shape[axis] for axis in self._order())]

    def selection(self) -> Region:
        return Region.whole(self.input.shape).permuted(self._order())


class Reverse(Movement, name="REVERSE"):
    """Reverses the order of the elements along an axis.

    NNAPI takes one axis, which is not negative. Outside it there may be several.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=8)
    axis = Ints("The axis to reverse, as a tensor of shape [1].")
    types = movement_rows(prepare_selection, from_level(7, I32))
    example = Example({"input": _MATRIX, "axis": sample(I32, [1])})

    @rule
    def axes_exist(self) -> None:
        if self.axis is not UNKNOWN:
            _distinct_axes("axis", self.axis, self.input.rank)

    @nnapi_rule
    def one_axis_from_the_front(self) -> None:
        require_equal("axis", "length", self.length_of("axis"), 1)
        require_at_least("axis", self.axis, 0)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def selection(self) -> Region:
        region = Region.whole(self.input.shape)
        for axis in self.axis:
            region = region.along(axis, range(region.shape[axis])[::-1])
        return region


class ChannelShuffle(Movement, name="CHANNEL_SHUFFLE"):
    """Interleaves equal groups of channels.

    With `n` channels in each group, output channel `k × num_groups + g` is input channel
    `g × n + k`.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    num_groups = Int("The number of groups; it divides the number of channels.", minimum=1)
    axis = Axis("The axis of the channels.", of="input")
    types = movement_rows(prepare_selection, from_level(3))
    example = Example({"input": sample(F32, [[1, 2, 3, 4, 5, 6]]), "num_groups": 2, "axis": -1})

    @rule
    def groups_are_equal(self) -> None:
        channels = UNKNOWN if self.axis is UNKNOWN else self.input.shape[self.axis]
        cause = f"is {self.num_groups}; it must divide {channels}, the number of channels"
        require(channels % self.num_groups == 0, "num_groups", cause)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def selection(self) -> Region:
        shape, axis, groups = self.input.shape, self.axis, self.num_groups
        grouped = (
            math.prod(shape[:axis]),
            groups,
            shape[axis] // groups,
            math.prod(shape[axis + 1 :]),
        )
        return Region.whole(grouped).permuted((0, 2, 1, 3))


class Tile(Movement, name="TILE"):
    """Repeats a whole tensor along each axis.

    `[a, b]` tiled twice is `[a, b, a, b]`. A multiple of 0, which NNAPI leaves undefined, gives an
    empty output.
    """

    multiples = Ints("How many copies lie along each axis.", type="I")
    types = movement_rows(prepare_selection, from_level(3, I32), indexed=True)
    example = Example({"input": _MATRIX, "multiples": sample(I32, [1, 2])})

    @rule
    def a_multiple_for_each_axis(self) -> None:
        require_one_for_each_axis(self, "multiples")
        require_at_least("multiples", self.multiples, 0)

    def shapes(self) -> list[Shape]:
        return [tuple(size * self.multiples[axis] for axis, size in enumerate(self.input.shape))]

    def selection(self) -> Region:
        whole = Region.whole(self.input.shape)
        shape = tuple(n for pair in zip(self.multiples, whole.shape, strict=True) for n in pair)
        return Region(shape, tuple(n for stride in whole.strides for n in (0, stride)))


class BroadcastTo(Movement, name="BROADCAST_TO"):
    """Repeats a tensor's dimensions of size 1 to reach a shape.

    NNAPI has no such operation; it is LiteRT's. The shapes are aligned at their last axes, and each
    dimension of the input is 1 or the output's.
    """

    shape = Ints("The output's dimensions.", type="I")
    types = movement_rows(prepare_selection, {}, indexed=True)
    example = Example({"input": sample(F32, [[1], [2]]), "shape": sample(I32, [2, 2, 3])})

    @rule
    def broadcasts(self) -> None:
        require_at_least("shape", self.shape, 0)
        given = self.input.shape
        shown = "?" if self.shape is UNKNOWN else list(self.shape[:32])
        cause = f"is {shown}; it must end in {list(given)}, but for the ones in that"
        require(len(given) <= self.length_of("shape"), "shape", cause)
        for size, wanted in zip(reversed(given), reversed(self.shape), strict=False):
            require((size == 1) | (size == wanted), "shape", cause)

    def shapes(self) -> list[Shape]:
        return [self.shape]

    def selection(self) -> Region:
        whole = Region.whole((1,) * (len(self.shape) - self.input.rank) + self.input.shape)
        axes = zip(whole.shape, whole.strides, strict=True)
        return Region(self.shape, tuple(0 if size == 1 else stride for size, stride in axes))
