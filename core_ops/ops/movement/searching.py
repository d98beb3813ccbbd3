"""Finding elements, so that the number found shapes the output."""

import math

import numpy as np

from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.limits import check_bytes
from core_ops.model.types import F32, I32, I64
from core_ops.ops.movement.base import MOVABLE
from core_ops.schema import (
    Axis,
    Bool,
    Computed,
    Elementwise,
    Example,
    Operation,
    Output,
    Row,
    Tensor,
    require,
    sample,
)

_ORDERED = tuple(type for type in MOVABLE if type.dtype.kind in "biuf")


def _where(x: Array) -> list[Array]:
    check_bytes(2 * 8 * x.ndim * int(np.count_nonzero(x)), "the coordinates")
    return [np.argwhere(x).astype(np.int64, copy=False)]


class Where(Operation, name="WHERE"):
    """Gives the coordinates of the elements that are not 0, in row-major order.

    NNAPI has no such operation; it is LiteRT's. A quantized element counts as it is stored, and a
    NaN is not 0.
    """

    input = Tensor("T", "A tensor of any rank.")
    output = Output(I64, "`[found, rank]`: a row of coordinates for each.")
    types = (Row(T=MOVABLE, level=None, prepare=lambda call: Computed(_where)),)
    error = Elementwise()
    example = Example({"input": sample(F32, [[0, 2], [3, 0]])})

    def shapes(self) -> list[Shape]:
        return [(UNKNOWN, self.input.rank)]


def prepare_unique(call: "Unique") -> Computed:
    def unique(x: Array) -> list[Array]:
        check_bytes(48 * x.size, "working memory")
        require(not np.isnan(x).any(), "input", "holds a NaN, which has no place in an order")
        _, firsts, positions = np.unique(x, return_index=True, return_inverse=True)
        ranks = np.argsort(np.argsort(firsts))
        return [x[np.sort(firsts)], ranks[positions].astype(call.positions.type.dtype)]

    return Computed(unique)


class Unique(Operation, name="UNIQUE"):
    """Gives a vector's distinct elements, in the order that they first appear.

    NNAPI has no such operation; it is LiteRT's. 0 and −0 are one element. A NaN refuses the call,
    as LiteRT's answer would depend on the shape of its search tree. `positions` is `TENSOR_INT32`
    unless it is declared as `TENSOR_INT64`.
    """

    input = Tensor("T", "A vector.", rank=1)
    output = Output("T", "The distinct elements.", like="input")
    positions = Output((I32, I64), "Where each of the input's elements stands in `output`.")
    types = (Row(T=_ORDERED, level=None, prepare=prepare_unique),)
    error = Elementwise()
    keeps_quantization = True
    example = Example({"input": sample(F32, [3, 1, 3, 2, 1])})

    def implied_output(self, index: int) -> Operand | None:
        return Operand(I32, UNKNOWN) if index else None

    def shapes(self) -> list[Shape]:
        return [(UNKNOWN,), self.input.shape]


def prepare_unique_slices(call: "UniqueSlices") -> Computed:
    def unique(x: Array) -> list[Array]:
        check_bytes(64 * max(x.size, x.shape[call.axis]), "working memory")
        require(not np.isnan(x).any(), "input", "holds a NaN, which has no place in an order")
        slices = np.moveaxis(x, call.axis, 0)
        rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
        _, firsts, positions, counts = np.unique(rows, True, True, True, axis=0)
        order = np.arange(firsts.size) if call.sorts else np.argsort(firsts)
        lists = firsts[order], np.argsort(order)[positions.reshape(-1)], counts[order]
        return [np.take(x, firsts[order], call.axis), *(y.astype(np.int64) for y in lists)]

    return Computed(unique)


class UniqueSlices(Operation, name="UNIQUE_SLICES"):
    """Gives the distinct slices along an axis, where each first stands, and how often.

    This is ONNX's Unique. Slices are compared element by element, in row-major order. 0 and −0 are
    one element, and a NaN refuses the call.
    """

    input = Tensor("T", "A tensor of rank 1 or more.")
    axis = Axis("The axis that the slices lie along.", of="input")
    sorts = Bool("Whether they ascend, rather than stand as they first appear.", default=True)
    output = Output("T", "The distinct slices.", like="input")
    firsts = Output(I64, "Where each of those first stands in the input.")
    positions = Output(I64, "Where each of the input's slices stands in `output`.")
    counts = Output(I64, "How often each distinct slice appears.")
    types = (Row(T=_ORDERED, level=None, prepare=prepare_unique_slices),)
    error = Elementwise()
    keeps_quantization = True
    example = Example({"input": sample(F32, [[3, 1], [2, 2], [3, 1]]), "axis": 0})

    def shapes(self) -> list[Shape]:
        shape, axis = tuple(self.input.shape), self.axis
        return [
            (*shape[:axis], UNKNOWN, *shape[axis + 1 :]),
            (UNKNOWN,),
            (shape[axis],),
            (UNKNOWN,),
        ]
