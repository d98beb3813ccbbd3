"""Operations that change a tensor's shape, or report it, and leave its elements as they are."""

import math
from itertools import zip_longest

import numpy as np

from core_ops.blocks.regions import as_bytes
from core_ops.blocks.steps import copy_elements, copying
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import BOOL8, F32, I32, I64, INT32, PER_CHANNEL, QU16, SYMM8, SYMM16
from core_ops.ops.movement.base import (
    MOVABLE,
    Movement,
    checked_axis,
    from_level,
    movement_rows,
    require_at_least,
)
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
    require_equal,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 6]])
_NUMBERS = tuple(type for type in MOVABLE if type is not BOOL8)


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


def _copy_bytes(x: Array, out: Array) -> Launches:
    yield copying(as_bytes(x), as_bytes(out))


class Bitcast(Operation, name="BITCAST"):
    """Reads a tensor's bytes as elements of the type that the output declares.

    NNAPI has no such operation; it is LiteRT's. Narrower elements get a new last axis. For wider
    ones, the input's last axis must fill one element, and goes. Bytes are little-endian.
    """

    input = Tensor(_NUMBERS, "A tensor of any rank.")
    output = Output(_NUMBERS, "The same bytes.")
    types = (Row(level=None, prepare=lambda call: _copy_bytes),)
    error = Elementwise()
    example = Example({"input": _MATRIX}, outputs=[Operand(I32)])

    @property
    def _sizes(self) -> tuple[int, int]:
        return self.input.type.dtype.itemsize, self.output.type.dtype.itemsize

    @rule
    def last_axis_fills_an_element(self) -> None:
        own, new = self._sizes
        if own < new:
            last = tuple(self.input.shape[-1:])
            require_equal("input", "a last axis of", last, (new // own,), f"for {self.output.type}")

    def shapes(self) -> list[Shape]:
        (own, new), shape = self._sizes, self.input.shape
        return [shape[:-1] if own < new else shape if own == new else (*shape, own // new)]

    def work(self) -> float:
        return self.input.size


def _constant_step(value: object) -> Step:
    def step(*arrays: Array) -> Launches:
        return (copying(np.array(value, arrays[-1].dtype), arrays[-1]),)

    return step


class Rank(Operation, name="RANK"):
    """Gives the number of a tensor's dimensions, as a scalar.

    The elements are not read.
    """

    input = Tensor("T", "A tensor of any rank.")
    output = Output(INT32, "Its rank.")
    types = movement_rows(
        lambda call: _constant_step(call.input.rank),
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
    types = (Row(T=MOVABLE, level=None, prepare=lambda call: _constant_step(call.input.shape)),)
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


class BroadcastArgs(Operation, name="BROADCAST_ARGS"):
    """Gives the shape that two shapes broadcast to.

    NNAPI has no such operation; it is LiteRT's. The shapes are aligned at their last axes.
    """

    first = Ints("A shape.", type="I")
    second = Ints("Another.", type="I")
    output = Output("I", "The shape of both.")
    types = (Row(I=(I32, I64), level=None, prepare=lambda call: _constant_step(call.broadcast())),)
    error = Elementwise()
    example = Example({"first": sample(I32, [2, 1, 3]), "second": sample(I32, [4, 1])})

    def broadcast(self) -> list[int]:
        pairs = list(zip_longest(reversed(self.first), reversed(self.second), fillvalue=1))[::-1]
        for a, b in pairs:
            cause = f"has {b} where `first` has {a}; they must be equal, or one of them 1"
            require(a == b or 1 in (a, b), "second", cause)
        return [b if a == 1 else a for a, b in pairs]

    @rule
    def shapes_agree(self) -> None:
        require_at_least("first", self.first, 0)
        require_at_least("second", self.second, 0)
        self.broadcast()

    def shapes(self) -> list[Shape]:
        return [(max(self.length_of("first"), self.length_of("second")),)]

    def work(self) -> float:
        return self.output.size
