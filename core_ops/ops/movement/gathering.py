"""Taking the parts of a tensor that another tensor's elements name."""

import math

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.regions import Region, as_bytes
from core_ops.blocks.steps import bits, copying
from core_ops.kernels.jit import Launch
from core_ops.kernels.movement import gathering
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import F16, F32, I32, QU8
from core_ops.ops.movement.base import Movement, from_level, movement_rows
from core_ops.ops.movement.indices import FROM_END_DOC, guarded, located, require_places
from core_ops.schema import (
    Axis,
    Bool,
    Example,
    Int,
    Launches,
    Operation,
    Output,
    Proportional,
    Step,
    Tensor,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_TABLE = sample(F32, [[1, 2], [3, 4], [5, 6]])


def _taking(x: Array, axes: range, rows: Array, out: Array) -> Launch:
    """`rows` has positions on those axes, in a list for each batch."""
    length = math.prod(x.shape[axes.stop :]) * x.itemsize
    tables = as_bytes(x).reshape(-1, math.prod(x.shape[axes.start : axes.stop]), length)
    return gathering.TAKE_ELEMENTS.get(length, gathering.take_runs).on(tables, rows, as_bytes(out))


def _gathering(
    table: Operand, name: str, axes: range, batch_dims: int = 0, from_end: bool = False
) -> Step:
    """The step `(x, indices, out)`. Each `len(axes)` indices in turn name a place on those axes."""

    def step(x: Array, indices: Array, out: Array) -> Launches:
        rows = yield from located(
            name, indices, table.shape[axes.start : axes.stop], from_end=from_end
        )
        yield _taking(x, axes, rows.reshape(math.prod(table.shape[:batch_dims]), -1), out)

    return step


def prepare_gather(call: "Gather") -> Step:
    axes = range(call.axis, call.axis + 1)
    return _gathering(call.input, "indices", axes, call.batch_axes, call.from_end)


class Gather(Movement, name="GATHER"):
    """Takes the slices along an axis that `indices` name.

    In the output's shape, that of `indices` stands in place of the axis. An index outside the axis
    refuses the call. The elements are copied as they are stored: NNAPI's code lets the output
    declare another quantization, and ignores it.

    Outside NNAPI, the first `batch_dims` dimensions of both tensors may be batches, each with its
    own indices, as in LiteRT. They appear once in the output.
    """

    axis = Axis("The axis that is indexed.", of="input")
    indices = Tensor("I", "Positions along the axis, in any shape.")
    batch_dims = Int("How many leading dimensions are batches.", default=0, since=None)
    from_end = Bool(FROM_END_DOC, default=False, since=None)
    output = Output("T", "The slices.")
    types = movement_rows(prepare_gather, from_level(3, I32), indexed=True)
    example = Example({"input": _TABLE, "axis": 0, "indices": sample(I32, [2, 0])})

    @property
    def batch_axes(self) -> int:
        return self.batch_dims + (self.indices.rank if self.batch_dims < 0 else 0)

    def implied_output(self, index: int) -> Operand:
        return self.input.shaped(UNKNOWN)

    @rule
    def batches_agree(self) -> None:
        if count := self.batch_axes:
            most = min(self.axis, self.indices.rank)
            cause = f"comes to {count}; it must lie from 0 to {most}, within `axis` and the indices"
            require(0 <= count <= most, "batch_dims", cause)
            batches = self.indices.shape[:count], self.input.shape[:count]
            require_equal("indices", "batch shape", *batches, "as the input has")

    @rule
    def has_slices(self) -> None:
        require_places("indices", self.indices, self.input.shape[self.axis])

    def shapes(self) -> list[Shape]:
        shape, axis = self.input.shape, self.axis
        return [(*shape[:axis], *self.indices.shape[self.batch_axes :], *shape[axis + 1 :])]


def prepare_gather_nd(call: "GatherNd") -> Step:
    if depth := call.indices.shape[-1]:
        axes = range(call.batch_dims, call.batch_dims + depth)
        return _gathering(call.input, "indices", axes, call.batch_dims, call.from_end)
    return lambda x, _, out: (copying(bits(x.reshape(-1)), bits(out.reshape(-1, x.size))),)


class GatherNd(Movement, name="GATHER_ND"):
    """Takes the slices that rows of indices name, each on the input's leading axes.

    NNAPI has no such operation; it is LiteRT's. With `indices` of shape `[..., k]`, the output's is
    `[...]` and then the input's without its first `k` dimensions. An index outside its axis
    refuses the call.

    As in ONNX, the first `batch_dims` dimensions of both tensors may be batches, each with its own
    indices, which then name places on the axes that follow.
    """

    indices = Tensor("I", "Coordinates, along the last axis.")
    batch_dims = Int("How many leading dimensions are batches.", minimum=0, default=0)
    from_end = Bool(FROM_END_DOC, default=False)
    types = movement_rows(prepare_gather_nd, {}, indexed=True)
    example = Example({"input": _TABLE, "indices": sample(I32, [[2, 0], [0, 1]])})

    @rule
    def coordinates_fit(self) -> None:
        count = self.batch_dims
        require_rank("indices", self.indices, count + 1)
        depth, rank = self.indices.shape[-1], self.input.rank - count
        cause = f"has a last dimension of {depth}; it may be {rank} at most, the axes to index"
        require(depth <= rank, "indices", cause)
        if count:
            require(depth > 0, "indices", "has a last dimension of 0, which batches do not allow")
            batches = self.indices.shape[:count], self.input.shape[:count]
            require_equal("indices", "batch shape", *batches, "as the input has")
        require_places("indices", self.indices, math.prod(self.input.shape[count:][:depth]))

    def shapes(self) -> list[Shape]:
        *leading, depth = self.indices.shape
        return [(*leading, *self.input.shape[self.batch_dims + depth :])]


def prepare_reversal(call: "ReverseSequence") -> Step:
    leading = Region.whole(call.input.shape[: max(call.axis, call.batch_axis) + 1])
    steps, strides = leading.shape[call.axis], leading.strides

    def step(x: Array, lengths: Array, out: Array) -> Launches:
        rows = scratch(math.prod(leading.shape), np.int64)
        walk = strides[call.batch_axis], steps, strides[call.axis]
        locate = gathering.locate_reversed.on(lengths, *walk, rows)
        yield from guarded(locate, "lengths", lengths, (steps + 1,))
        yield _taking(x, range(len(strides)), rows.reshape(1, -1), out)

    return step


class ReverseSequence(Movement, name="REVERSE_SEQUENCE"):
    """Reverses the first steps of each sequence in a batch, and leaves the rest in place.

    NNAPI has no such operation; it is LiteRT's. A length that is negative or longer than the axis
    refuses the call.
    """

    lengths = Tensor("I", "How many steps to reverse in each batch.", rank=1)
    axis = Axis("The axis of the steps.", of="input")
    batch_axis = Axis("The axis of the batches.", of="input")
    types = movement_rows(prepare_reversal, {}, indexed=True)
    example = Example({"input": _TABLE, "lengths": sample(I32, [3, 2]), "axis": 0, "batch_axis": 1})

    @rule
    def a_length_for_each_batch(self) -> None:
        require(self.axis != self.batch_axis, "batch_axis", "is `axis` too; it must be another")
        batches = self.input.shape[self.batch_axis]
        require_equal("lengths", "length", self.lengths.shape[0], batches, "one for each batch")

    def shapes(self) -> list[Shape]:
        return [self.input.shape]


def prepare_embedding(call: "EmbeddingLookup") -> Step:
    step = _gathering(call.values, "lookups", range(1))
    return lambda lookups, values, out: step(values, lookups, out)


class EmbeddingLookup(Operation, name="EMBEDDING_LOOKUP"):
    """Takes the rows of a table that `lookups` name.

    A lookup that is negative or past the last row refuses the call.
    """

    lookups = Tensor(I32, "Row numbers.", rank=1)
    values = Tensor("T", "The table, of rank 2 or more.")
    output = Output("T", "A row for each lookup.", like="values")
    types = movement_rows(prepare_embedding, from_level(3, I32) | {F32: 1, F16: 4})
    error = Proportional()
    example = Example({"lookups": sample(I32, [2, 0]), "values": _TABLE})

    @rule
    def is_a_table(self) -> None:
        require_rank("values", self.values, 2)
        require_places("lookups", self.lookups, self.values.shape[0])

    def shapes(self) -> list[Shape]:
        return [(self.lookups.shape[0], *self.values.shape[1:])]

    def work(self) -> float:
        return self.output.size


def _look_up(lookups: Array, keys: Array, values: Array, out: Array, hits: Array) -> Launches:
    length = math.prod(values.shape[1:]) * values.itemsize
    table, rows = (as_bytes(array).reshape(len(array), length) for array in (values, out))
    yield gathering.look_up.on(lookups, keys, table, rows, hits)


class HashtableLookup(Operation, name="HASHTABLE_LOOKUP"):
    """Looks keys up in a sorted table, and says which it found.

    The row of a missing key is zero bytes, whatever the zero point. The search is binary, so keys
    out of order may be missed. As in NNAPI's code, keys beyond the last row are ignored. NNAPI
    compares by subtracting, which is undefined for keys 2³¹ or more apart; here they compare
    correctly.
    """

    lookups = Tensor(I32, "The keys to find.", rank=1)
    keys = Tensor(I32, "The key of each row, ascending.", rank=1)
    values = Tensor("T", "The table, of rank 1 or more.")
    output = Output("T", "A row for each lookup.", like="values")
    hits = Output(QU8, "1 where the key was found, else 0.", fixed={QU8: (1.0, 0)})
    types = movement_rows(lambda call: _look_up, {F32: 1, I32: 1, QU8: 1})
    error = Proportional()
    example = Example(
        {"lookups": sample(I32, [30, 15]), "keys": sample(I32, [10, 20, 30]), "values": _TABLE}
    )

    @rule
    def a_key_for_each_row(self) -> None:
        require_rank("values", self.values, 1)
        keys, rows = self.keys.shape[0], self.values.shape[0]
        require(keys >= rows, "keys", f"has length {keys}; it must be {rows}, one for each row")

    def shapes(self) -> list[Shape]:
        return [(self.lookups.shape[0], *self.values.shape[1:]), self.lookups.shape]

    def work(self) -> float:
        return self.output.size + 32 * self.lookups.size
