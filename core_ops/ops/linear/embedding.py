"""Embeddings from a table that stays quantized."""

import math

import numpy as np

from core_ops.blocks.linear.weights import scales_and_zero_points, sign_flip
from core_ops.errors import Invalid
from core_ops.kernels.jit import checked, in_python
from core_ops.kernels.linear import narrow
from core_ops.model import Array, Shape
from core_ops.model.quantization import PerAxis
from core_ops.model.types import F32, I32, PER_CHANNEL, QS8, QU8, WEIGHT_TYPES
from core_ops.schema import (
    Example,
    Launches,
    Operation,
    Output,
    Proportional,
    Row,
    Step,
    Tensor,
    require_equal,
    require_rank,
    rule,
    sample,
)


def _refuse(lookups: Array, rows: int) -> None:
    place = int(np.argmax((lookups < 0) | (lookups >= rows)))
    cause = f"holds {lookups[place]} at [{place}]; it must lie from 0 to {rows - 1}"
    raise Invalid(f"`lookups` {cause}", operand="lookups")


def _prepare(call: "DequantizeRows") -> Step:
    table = call.values
    rows, length = table.shape[0], math.prod(table.shape[1:])
    scales, zero_points, block = scales_and_zero_points(table)
    origins = np.empty(0, np.int8) if zero_points is None else zero_points.reshape(-1)
    layout = narrow.Table(rows, length, block or length, table.type.storage.bits, sign_flip(table))

    def step(lookups: Array, values: Array, out: Array) -> Launches:
        arrays = lookups, values.reshape(-1).view(np.uint8), scales.reshape(-1), origins
        launch = narrow.dequantize_rows.on(*arrays, layout, out.reshape(-1, length))
        yield checked(launch, in_python(_refuse, lookups, rows))

    return step


class DequantizeRows(Operation, name="DEQUANTIZE_ROWS"):
    """Takes the rows of a quantized table that `lookups` name, as floats.

    NNAPI has no such operation; it is LiteRT's EMBEDDING_LOOKUP with a float result. It gives what
    EMBEDDING_LOOKUP would after DEQUANTIZE, but the table stays quantized. Scales are for the
    whole table, for each row, or for blocks along the rows of a matrix.

    A lookup that is negative or past the last row refuses the call.
    """

    lookups = Tensor(I32, "Row numbers.", rank=1)
    values = Tensor("Q", "The table, of rank 2 or more.")
    output = Output(F32, "A row for each lookup.")

    types = (Row(Q=(QU8, QS8, PER_CHANNEL, *WEIGHT_TYPES), level=None, prepare=_prepare),)
    error = Proportional()
    example = Example(
        {"lookups": sample(I32, [2, 0]), "values": sample(QS8, [[1, 2], [3, 4], [5, 6]], scale=0.5)}
    )

    @rule
    def scales_follow_the_rows(self) -> None:
        require_rank("values", self.values, 2)
        along = self.values.quantization
        if isinstance(along, PerAxis) and along.block_size:
            require_equal("values", "rank", self.values.rank, 2, "as it has blocks")
            require_equal("values", "block_dim", along.dim, 1)
        elif isinstance(along, PerAxis):
            require_equal("values", "channel_dim", along.dim, 0)

    def shapes(self) -> list[Shape]:
        return [(self.lookups.shape[0], *self.values.shape[1:])]
