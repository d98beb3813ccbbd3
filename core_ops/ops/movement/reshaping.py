"""Operations that change a tensor's shape, or report it, and leave its elements as they are."""

import math

import numpy as np

from core_ops.blocks.steps import copy_elements, copying
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import BOOL8, F32, I32, I64, INT32, PER_CHANNEL, QU16, SYMM8, SYMM16
from core_ops.ops.movement.base import MOVABLE, Movement, checked_axis, from_level, movement_rows
from core_ops.schema import (
    Axis,
    Elementwise,
    Example,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 6]])


class _Reshaping(Movement):
    def is_copy(self) -> bool:
        return True


class Reshape(_Reshaping, name="RESHAPE"):
    """Gives a tensor another shape with as many elements.

    The elements keep their row-major order. One entry of `shape` may be −1, which stands for
    whatever makes the counts agree; beside a 0, the counts leave the zeros out, as in LiteRT. NNAPI
    limits the rank of the input, but not of the output.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    shape = Ints("The output's dimensions; one may be -1.", type="I")
    types = movement_rows(copy_elements, from_level(1) | {I32: 6}, indexed=True)
    example = Example({"input": _MATRIX, "shape": sample(I32, [3, -1])})

    def _sizes(self) -> Shape:
        stated = math.prod(size for size in self.shape if size > 0)
        count = self.input.size
        if 0 in self.shape:
            count = math.prod(size or 1 for size in self.input.shape)
        return tuple(count // stated if size == -1 else size for size in self.shape)

    @rule
    def holds_every_element(self) -> None:
        for size in self.shape:
            require(size >= -1, "shape", f"holds {size}; each must be 0 or more, or -1")
        require(self.shape.count(-1) <= 1, "shape", "holds -1 more than once; only one may be -1")
        count = self.input.size
        cause = f"is {list(self.shape[:32])}; it must hold the input's {count} elements exactly"
        require(math.prod(self._sizes()) == count, "shape", cause)

    def shapes(self) -> list[Shape]:
        return [self._sizes()]


class Squeeze(_Reshaping, name="SQUEEZE"):
    """Removes dimensions of size 1.

    Those at `axes` go, or all of them if `axes` is omitted or empty. An axis may be negative, or be
    named twice.
    """

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    axes = Ints("The dimensions to remove.", default=None)
    forms = ("input axes",)
    types = movement_rows(copy_elements, from_level(2))
    example = Example({"input": sample(F32, [[[1], [2]]]), "axes": sample(I32, [-1])})

    @rule
    def removes_only_ones(self) -> None:
        for axis in self.axes or ():
            size = self.input.shape[checked_axis("axes", axis, self.input.rank)]
            require(size == 1, "axes", f"names axis {axis}, of size {size}; its size must be 1")

    def shapes(self) -> list[Shape]:
        shape = self.input.shape
        if not self.axes:
            return [tuple(size for size in shape if size != 1)]
        removed = {axis % len(shape) for axis in self.axes}
        return [tuple(size for axis, size in enumerate(shape) if axis not in removed)]


class ExpandDims(_Reshaping, name="EXPAND_DIMS"):
    """Inserts a dimension of size 1.

    `axis` is its place in the output, so −1 appends it.
    """

    axis = Axis("Where the new dimension goes.", of="input", extra=1)
    types = movement_rows(copy_elements, from_level(3, I32))
    example = Example({"input": _MATRIX, "axis": 0})

    def shapes(self) -> list[Shape]:
        return [(*self.input.shape[: self.axis], 1, *self.input.shape[self.axis :])]


def _answering(answer: object) -> Step:
    def step(x: Array, out: Array) -> Launches:
        return (copying(np.array(answer, out.dtype), out),)

    return step


class Rank(Operation, name="RANK"):
    """Gives the number of a tensor's dimensions, as a scalar.

    The elements are not read.
    """

    input = Tensor("T", "A tensor of any rank.")
    output = Output(INT32, "Its rank.")
    types = movement_rows(
        lambda call: _answering(call.input.rank),
        from_level(4, I32, BOOL8, SYMM8, PER_CHANNEL, QU16, SYMM16),
    )
    error = Elementwise()
    example = Example({"input": _MATRIX})

    def shapes(self) -> list[Shape]:
        return [()]

    def work(self) -> float:
        return 1


class ShapeOf(Operation, name="SHAPE"):
    """Gives a tensor's dimensions.

    NNAPI has no such operation; it is LiteRT's. The output is `TENSOR_INT32` unless it is
    declared as `TENSOR_INT64`.
    """

    input = Tensor("T", "A tensor of any rank.")
    output = Output((I32, I64), "Its dimensions.")
    types = (Row(T=MOVABLE, level=None, prepare=lambda call: _answering(call.input.shape)),)
    reads_elements = False
    error = Elementwise()
    example = Example({"input": _MATRIX})

    def implied_output(self, index: int) -> Operand:
        return Operand(I32, UNKNOWN)

    @rule
    def dimensions_fit(self) -> None:
        for size in self.input.shape:
            cause = f"cannot hold the dimension {size}; declare it as {I64}"
            require(size <= self.output.type.range[1], "output", cause)

    def shapes(self) -> list[Shape]:
        return [(self.input.rank,)]

    def work(self) -> float:
        return self.input.rank
