"""What the operations that move elements, without computing any, have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from core_ops.blocks.regions import Move, Region, byte_offsets
from core_ops.model import UNKNOWN, Array, Operand, OperandType
from core_ops.model.types import (
    BOOL,
    BOOL8,
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    I32,
    I64,
    INT32,
    PER_CHANNEL,
    QS8,
    QU8,
    TENSOR_TYPES,
)
from core_ops.schema import (
    ErrorBound,
    Launches,
    Operation,
    Output,
    Prepare,
    Proportional,
    Row,
    Step,
    Tensor,
    require,
    require_equal,
)

# Kernels move bytes, so a type costs nothing. Scales for each channel would have to move too.
MOVABLE = tuple(type for type in TENSOR_TYPES if type is not PER_CHANNEL)
_SCALAR_OF = {type: INT32 for type in MOVABLE if type.dtype.kind in "iu"}
_SCALAR_OF |= {F32: FLOAT32, F16: FLOAT16, BOOL8: BOOL}

Levels = Mapping[OperandType, int]


def from_level(first: int, *also: OperandType) -> dict[OperandType, int]:
    """The float and 8-bit quantized types, and `also`, in an operation new at level `first`."""
    return {type: max(first, type.level or 1) for type in (F32, QU8, *also, F16, QS8)}


def movement_rows(
    prepare: Prepare, levels: Levels, *, indexed: bool = False, scalar: bool = False
) -> list[Row]:
    """Rows for every movable T: at its level, or else outside NNAPI.

    `indexed` adds I, the type of indices and shapes, which outside NNAPI may be int64. `scalar`
    adds S, the scalar type that holds an element of T, and leaves out each T that has none.
    """
    groups: dict[tuple[int | None, OperandType, OperandType], list[OperandType]] = defaultdict(list)
    for index in (I32, I64) if indexed else (I32,):
        for type in dict.fromkeys((*levels, *(_SCALAR_OF if scalar else MOVABLE))):
            level = levels.get(type) if index is I32 else None
            groups[level, index, _SCALAR_OF[type] if scalar else INT32].append(type)
    rows = []
    for (level, index, value), types in groups.items():
        variables = ({"I": index} if indexed else {}) | ({"S": value} if scalar else {})
        rows.append(Row(level=level, prepare=prepare, T=types, **variables))
    return rows


class Movement(Operation):
    """One tensor in, and some or all of its elements out."""

    input = Tensor("T", "A tensor of any rank.")
    output = Output("T", "The result, quantized as the input is.", like="input")
    error: ClassVar[ErrorBound] = Proportional()
    keeps_quantization = True

    @property
    def itemsize(self) -> int:
        return self.input.type.dtype.itemsize

    def selection(self) -> Region:
        """For `prepare_selection`: the input's elements in the order that the output has them."""
        raise NotImplementedError

    def views(self) -> list[int] | None:
        if self.row.prepare is prepare_selection and self.output.size:
            return byte_offsets([self.selection()], self.itemsize)
        return super().views()

    def work(self) -> float:
        return self.output.size


def prepare_selection(call: Movement) -> Step:
    move = Move(call.itemsize, call.selection())

    def step(x: Array, out: Array) -> Launches:
        return (move(x, out),)

    return step


def element(value: float, tensor: Operand) -> Array:
    """A scalar as an element of the tensor's type. An integer keeps its low bits."""
    return np.array(value).astype(tensor.type.dtype)


def checked_axis(parameter: str, axis: int, rank: int) -> int:
    """As 0 or more, where an `Axis` will not do: in a tensor, or if its sign matters to a rule."""
    require(rank != 0, parameter, f"names axis {axis}, but a tensor of rank 0 has none")
    require(
        (axis >= -rank) & (axis < rank),
        parameter,
        f"names axis {axis}; it must lie from {-rank} to {rank - 1}",
    )
    return axis % rank


def require_at_least(parameter: str, values: Sequence[int], lowest: int) -> None:
    if values is not UNKNOWN:
        for value in values:
            require(value >= lowest, parameter, f"holds {value}; each must be {lowest} or more")


def require_one_for_each_axis(call: Movement, parameter: str) -> None:
    length = call.length_of(parameter)
    require_equal(parameter, "length", length, call.input.rank, "the input's rank")


def require_margins(call: Movement, parameter: str, axes: int) -> None:
    """A count before and a count after, for each of so many axes."""
    require_equal(parameter, "shape", call.list_shapes[parameter], (axes, 2))
    if (margins := getattr(call, parameter)) is not UNKNOWN:
        require_at_least(parameter, [count for pair in margins for count in pair], 0)
