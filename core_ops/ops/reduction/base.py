"""What the operations that fold a tensor along some of its axes share."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits
from core_ops.blocks.widening import NARROW_INTEGERS, via_wider_integers
from core_ops.kernels.jit import Kernel
from core_ops.kernels.reduction import folds
from core_ops.model import Array, OperandType, Shape
from core_ops.model.types import F32, I32, I64
from core_ops.ops.reduction.axes import around, order_flip
from core_ops.schema import (
    Bool,
    Example,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

MATRIX = sample(F32, [[1, 2, 3], [4, 5, 9]])


class Reduction(Operation):
    input = Tensor("T", "A tensor.", nnapi_rank=4)
    axes = Ints("The axes to reduce. Negative ones count from the end, and repeats are ignored.")
    keep_dims: Any = Bool("Whether the reduced axes stay, with size 1.")
    output = Output("T", "The result.", like="input")

    example = Example({"input": MATRIX, "axes": sample(I32, [1]), "keep_dims": False})

    @rule
    def axes_exist(self) -> None:
        rank = self.input.rank or 1  # as in NumPy, a tensor of rank 0 takes the axes 0 and -1
        for axis in self.axes:
            cause = f"has {axis}; each must lie from {-rank} to {rank - 1}"
            require(-rank <= axis < rank, "axes", cause)

    @nnapi_rule
    def some_axis_is_given(self) -> None:
        require(self.length_of("axes") > 0, "axes", "is empty; give one axis or more", "G4")

    @property
    def reduced(self) -> set[int]:
        return {axis % self.input.rank for axis in self.axes if self.input.rank}

    @property
    def count(self) -> int:
        """Of the elements behind each result."""
        return math.prod(self.input.shape[axis] for axis in self.reduced)

    def shapes(self) -> list[Shape]:
        reduced, sizes = self.reduced, list(enumerate(self.input.shape))
        if self.keep_dims > 0:
            return [tuple(1 if axis in reduced else size for axis, size in sizes)]
        return [tuple(size for axis, size in sizes if axis not in reduced)]

    def work(self) -> float:
        return self.input.size


def fold_passes(call: Reduction) -> Iterator[Shape]:
    """An (outer, count, inner) for each run of reduced axes, the longest first."""
    reduced = call.reduced
    marked = [(axis in reduced, size) for axis, size in enumerate(call.input.shape) if size > 1]
    runs = [(key, math.prod(n for _, n in run)) for key, run in groupby(marked, lambda m: m[0])]
    sizes = [size for _, size in runs]
    chosen = [index for index, (is_reduced, _) in enumerate(runs) if is_reduced]
    if not chosen:
        yield 1, 1, call.input.size
    for index in sorted(chosen, key=lambda index: -runs[index][1]):
        outer, count, inner = around(tuple(sizes), index)
        if 1 < inner < 128 and count >= 1024:
            # Narrow rows fill few lanes, so several are first folded as one.
            group = max(size for size in range(1, 512 // inner + 1) if count % size == 0)
            yield outer, count // group, group * inner
            count = group
        yield outer, count, inner
        sizes[index] = 1


def fold(
    passes: list[Shape], kernel: Kernel, start: float, flip: int, x: Array, out: Array
) -> Launches:
    for index, (outer, count, inner) in enumerate(passes, 1):
        result = out.reshape(-1) if index == len(passes) else scratch(outer * inner, out.dtype)
        source, work = x.reshape(outer, count, inner), (outer, x.nbytes / 16)
        if x.dtype == out.dtype:
            yield kernel.over(*work, source, start, flip, flip, result)
        else:
            yield folds.byte_sums.over(*work, bits(source), start, order_flip(x), 0, result)
        x = result


def integer_row(prepare: Callable[[Reduction], Step], *quantized: OperandType) -> Row:
    types = I32, I64, *NARROW_INTEGERS, *quantized
    return Row(
        T=types, level=None, prepare=lambda call: via_wider_integers(prepare(call), np.int64)
    )
