"""Joining tensors along an axis, and taking one apart."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import half_away, table_step
from core_ops.blocks.quantization.rescaling import multiply_add
from core_ops.blocks.regions import Move, Region, byte_offsets
from core_ops.errors import Invalid, TooLarge
from core_ops.model import UNKNOWN, Array, Operand, Shape, is_known
from core_ops.model.operand import merge_shapes
from core_ops.model.types import F32, I32, QS8, QU8
from core_ops.ops.movement.base import checked_axis, from_level, movement_rows, require_at_least
from core_ops.profiles import Profile, rules
from core_ops.schema import (
    Axis,
    Example,
    Int,
    Ints,
    Launches,
    Operation,
    Output,
    Outputs,
    Proportional,
    Step,
    Tensor,
    Tensors,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

_MOST_UNDECLARED_OUTPUTS = 4096
_MATRIX = sample(F32, [[1, 2, 3, 4], [5, 6, 7, 8]])
_PAIR = [sample(F32, [[1, 2], [3, 4]]), sample(F32, [[5, 6], [7, 8]])]


def _resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _parts(shape: Shape, axis: int, sizes: Sequence[int]) -> dict[int, Region]:
    """The consecutive parts of a tensor along an axis, by position. Empty ones are left out."""
    whole, bounds = Region.whole(shape), pairwise(accumulate(sizes, initial=0))
    return {i: whole.along(axis, range(*ends)) for i, ends in enumerate(bounds) if sizes[i]}


def _requantized(input: Operand, output: Operand, profile: Profile) -> Array:
    """The output's element for each byte of the input. Signed elements go by way of unsigned."""
    low = input.type.range[0]
    unsigned = ((np.arange(256) - low) % 256).astype(np.float32)
    with np.errstate(all="ignore"):
        scale = np.float32(input.scale) * (np.float32(1) / np.float32(output.scale))
        offset = np.float32(low - input.zero_point) * scale
        steps = half_away(multiply_add(unsigned, scale, offset, profile.multiply_add))
    if profile.overflow is rules.Overflow.LOWEST:
        steps = np.where(steps < 2**31, steps, -np.inf)
    stored = np.clip(np.nan_to_num(steps).astype(np.float64) + output.zero_point, low, low + 255)
    return np.asarray(stored, output.type.dtype)


def prepare_join(call: "Join") -> Step:
    output, axis = call.output, call.joined_axis
    moves = {
        index: Move(output.type.dtype.itemsize, Region.whole(part.shape), part)
        for index, part in _parts(output.shape, axis, call.lengths()).items()
    }
    requantized = {x.quantization: x for x in call.inputs if call.is_requantized(x)}
    tables = {k: table_step(_requantized(x, output, call.profile)) for k, x in requantized.items()}
    largest = max((x.size for x in call.inputs if call.is_requantized(x)), default=0)
    requantizers = [tables.get(x.quantization) for x in call.inputs]

    def step(inputs: list[Array], out: Array) -> Launches:
        spare = scratch(largest, out.dtype) if largest else out
        for index, move in moves.items():
            x = inputs[index]
            if requantize := requantizers[index]:
                yield from requantize(x, spare[: x.size])
                x = spare
            yield move(x, out)

    return step


class Join(Operation):
    inputs = Tensors("T", "The tensors to join.")
    axis = Int("The output's axis along which the inputs lie; NNAPI takes no negative axis.")
    output = Output("T", "The joined tensor.", like="inputs")
    error = Proportional()

    @property
    def joined_axis(self) -> int:
        raise NotImplementedError

    def lengths(self) -> list[int]:
        """How far each input reaches along the axis."""
        raise NotImplementedError

    def is_requantized(self, input: Operand) -> bool:
        return input.type in (QU8, QS8) and input.quantization != self.output.quantization

    def common_shape(self, free_axis: int | None = None) -> Shape:
        """All that the inputs say of the shape that they must share, but for one axis."""
        common: Shape = UNKNOWN
        for index, x in enumerate(self.inputs):
            shape = tuple(UNKNOWN if axis == free_axis else n for axis, n in enumerate(x.shape))
            merged = merge_shapes(common, shape)
            if merged is None:
                cause = f"has shape {list(x.shape)} at position {index}; it must be {list(common)}"
                raise Invalid(f"`inputs` {cause}", operand="inputs")
            common = merged
        return common

    @nnapi_rule
    def axis_is_not_negative(self) -> None:
        require(self.axis >= 0, "axis", f"is {self.axis}; it must be 0 or more")

    def work(self) -> float:
        return self.output.size + 64 * len(self.inputs)


class Concatenation(Join, name="CONCATENATION"):
    """Joins tensors along an axis that they already have.

    Their other dimensions must agree. Any of them may be empty. The output's quantization must be
    declared unless all the inputs share one.

    An input quantized otherwise than the output is requantized, at feature level 3 or above. With
    every step rounded to float32, `s = input_scale × (1 ÷ output_scale)`, and an element `q`
    becomes `q × s + (−input_zero_point × s)`, rounded half away from zero, plus the output's zero
    point, clamped. Signed elements and zero points are raised by 128 first, and lowered afterwards.

    The profiles differ only where extreme scales take that sum past int32, which C++ leaves
    undefined. LiteRT itself requantizes only uint8.

    Symmetric and 16-bit elements are copied as they are stored, as LiteRT copies int16.
    """

    inputs = Tensors("T", "The tensors to join.", nnapi_rank=4)
    output = Output("T", "The joined tensor.")
    forms = ("*inputs axis",)
    types = movement_rows(prepare_join, from_level(1))
    nnapi_empty = True
    profile_fields = ("overflow", "multiply_add")
    example = Example({"inputs": _PAIR, "axis": 1})

    @property
    def joined_axis(self) -> int:
        return checked_axis("axis", self.axis, self.inputs[0].rank)

    def lengths(self) -> list[int]:
        axis = self.joined_axis
        return [x.shape[axis] for x in self.inputs]

    def implied_output(self, index: int) -> Operand | None:
        shared = len({x.quantization for x in self.inputs}) == 1
        return self.inputs[0].shaped(UNKNOWN) if shared else None

    @rule
    def ranks_agree(self) -> None:
        rank = self.inputs[0].rank
        for index, x in enumerate(self.inputs):
            cause = f"has rank {x.rank} at position {index}; it must be {rank}, as the first has"
            require(x.rank == rank, "inputs", cause)

    @rule
    def one_axis_differs(self) -> None:
        """Whichever `axis` turns out to be."""
        if self.axis is UNKNOWN:
            sizes = zip(*(x.shape for x in self.inputs), strict=True)
            differing = sum(len({n for n in along if is_known(n)}) > 1 for along in sizes)
            require(differing <= 1, "inputs", f"differ on {differing} axes; only `axis` may")

    def extra_level(self) -> int:
        return 3 if self.output.type is QU8 and any(map(self.is_requantized, self.inputs)) else 1

    def shapes(self) -> list[Shape]:
        axis = int(self.joined_axis)
        return [_resized(self.common_shape(axis), axis, sum(self.lengths()))]


class Pack(Join, name="PACK"):
    """Stacks tensors of one shape along a new axis.

    The inputs and the output share one quantization.
    """

    forms = ("axis *inputs",)
    types = movement_rows(prepare_join, from_level(6, I32))
    example = Example({"axis": 0, "inputs": _PAIR})

    @property
    def joined_axis(self) -> int:
        return checked_axis("axis", self.axis, self.inputs[0].rank + 1)

    def lengths(self) -> list[int]:
        return [1] * len(self.inputs)

    @rule
    def one_quantization(self) -> None:
        for index, x in enumerate(self.inputs):
            cause = f"is {x} at position {index}; it must be quantized as the output is"
            is_alike = not x.type.is_quantized or x.quantization == self.output.quantization
            require(is_alike, "inputs", cause)

    def shapes(self) -> list[Shape]:
        axis, shape = self.joined_axis, self.common_shape()
        return [(*shape[:axis], len(self.inputs), *shape[axis:])]


def prepare_split(call: "Splitting") -> Step:
    parts = _parts(call.input.shape, call.axis, call.lengths())
    moves = {index: Move(call.input.type.dtype.itemsize, part) for index, part in parts.items()}

    def step(x: Array, outputs: list[Array]) -> Launches:
        return [move(x, outputs[index]) for index, move in moves.items()]

    return step


class Splitting(Operation):
    input = Tensor("T", "A tensor of any rank.")
    axis = Axis("The axis to cut.", of="input")
    outputs = Outputs("T", "The parts in order, quantized as the input is.", like="input")
    error = Proportional()

    @property
    def length(self) -> int:
        return self.input.shape[self.axis]

    def count(self) -> int:
        raise NotImplementedError

    def lengths(self) -> list[int]:
        """How far each part reaches along the axis."""
        raise NotImplementedError

    def output_count(self, declared: int | None) -> int:
        count = self.count()
        if declared is None and is_known(count) and count > _MOST_UNDECLARED_OUTPUTS:
            raise TooLarge(
                f"there would be {count:,} outputs; declare them in `outputs`, as any number past"
                f" {_MOST_UNDECLARED_OUTPUTS:,} must be",
                operand="outputs",
            )
        return count

    def shapes(self) -> list[Shape]:
        return [_resized(self.input.shape, self.axis, size) for size in self.lengths()]

    def views(self) -> list[int] | None:
        if 0 in (lengths := self.lengths()):
            return None
        parts = _parts(self.input.shape, self.axis, lengths)
        return byte_offsets(parts.values(), self.input.type.dtype.itemsize)

    def work(self) -> float:
        return self.input.size + 64 * len(self.outputs)


class Split(Splitting, name="SPLIT"):
    """Cuts a tensor into equal parts along an axis.

    There are `num_splits` outputs, and that number must divide the axis's length.
    """

    num_splits = Int("The number of parts.", minimum=1)
    types = movement_rows(prepare_split, from_level(3, I32))
    example = Example({"input": _MATRIX, "axis": 1, "num_splits": 2})

    def count(self) -> int:
        length = UNKNOWN if self.axis is UNKNOWN else self.length
        cause = f"is {self.num_splits}; it must divide {length}, the length of the axis"
        require(length % self.num_splits == 0, "num_splits", cause)
        return self.num_splits

    def lengths(self) -> list[int]:
        return [self.length // len(self.outputs)] * len(self.outputs)


class SplitV(Splitting, name="SPLIT_V"):
    """Cuts a tensor into parts of given sizes along an axis.

    NNAPI has no such operation; it is LiteRT's. The sizes add up to the axis's length. One of them
    may be −1, which stands for the rest, and any may be 0.
    """

    sizes = Ints("The length of each part; one may be -1.", type="I")
    forms = ("input sizes axis",)
    types = movement_rows(prepare_split, {}, indexed=True)
    example = Example({"input": _MATRIX, "sizes": sample(I32, [1, -1]), "axis": 1})

    @property
    def _stated(self) -> int:
        return sum(size for size in self.sizes if size != -1)

    def count(self) -> int:
        return self.length_of("sizes")

    @rule
    def sizes_add_up(self) -> None:
        require_at_least("sizes", self.sizes, -1)
        cause = "holds -1 more than once; only one may be -1"
        require(list(self.sizes).count(-1) <= 1, "sizes", cause)
        if -1 not in self.sizes:
            require_equal("sizes", "the sum", self._stated, self.length, "the axis's length")
        cause = f"adds up to {self._stated}; it may reach {self.length}, the axis's length"
        require(self._stated <= self.length, "sizes", cause)

    def lengths(self) -> list[int]:
        return [self.length - self._stated if size == -1 else size for size in self.sizes]


class Unpack(Splitting, name="UNPACK"):
    """Takes a tensor apart into its slices along an axis, which they then lack.

    NNAPI has no such operation; it is LiteRT's.
    """

    types = movement_rows(prepare_split, {})
    example = Example({"input": _MATRIX, "axis": 0})

    def count(self) -> int:
        return self.length

    def lengths(self) -> list[int]:
        return [1] * len(self.outputs)

    def shapes(self) -> list[Shape]:
        return [_resized(self.input.shape, self.axis)] * len(self.outputs)
