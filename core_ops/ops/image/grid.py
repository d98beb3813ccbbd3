"""Sampling images at places that another tensor gives."""

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.kernels.image import grid
from core_ops.kernels.image.grid import Border
from core_ops.model import Array, Shape
from core_ops.model.types import F32
from core_ops.ops.image.interpolation import Interpolation
from core_ops.schema import (
    Bool,
    Choice,
    Compound,
    Example,
    Launches,
    Operation,
    Output,
    Step,
    Tensor,
    require,
    require_equal,
    rule,
    sample,
)


def _prepare(call: "GridSample") -> Step:
    batches, *sizes, depth = call.input.shape
    settings = grid.Grid(2**call.mode, int(call.border), call.align_corners)

    def step(x: Array, points: Array, out: Array) -> Launches:
        terms = [scratch((2, settings.taps ** len(sizes)), t) for t in (np.int64, np.float32)]
        yield grid.sample_grid.on(
            x.reshape(batches, -1, depth),
            np.array(sizes[::-1], np.int64),
            points.reshape(batches, -1, len(sizes)),
            settings,
            *terms,
            out.reshape(batches, -1, depth),
        )

    return step


class GridSample(Operation, name="GRID_SAMPLE"):
    """Samples signals, images or volumes at the points of a grid.

    This is ONNX's GridSample, with the channels last. A point has a coordinate for each spatial
    axis, the last axis first, and −1 to 1 spans the input. Halfway between two elements the even
    one is nearest. The cubic filter has the slope −0.75. Terms are added in float32.

    `border` applies to each neighbour, as in PyTorch. A NaN lies far before the first element.
    """

    input = Tensor("T", "`[batches, ..., channels]`, with 1 to 3 spatial axes.", rank=(3, 4, 5))
    grid = Tensor("T", "`[batches, ..., coordinates]`, of the same rank.", rank=(3, 4, 5))
    mode = Choice(Interpolation, "How samples are made.", default=Interpolation.LINEAR)
    border = Choice(Border, "What lies outside the input.", default=Border.ZEROS)
    align_corners = Bool("Whether ±1 is an end element's centre, or its edge.", default=False)
    output = Output("T", "The grid's shape, but with the channels last.")

    types = float_rows(_prepare, level=None)
    error = Compound(absolute=True)
    example = Example(
        {"input": sample(F32, [[[[1], [2]], [[3], [4]]]]), "grid": sample(F32, [[[[0, 0.5]]]])}
    )

    @rule
    def points_fit_the_input(self) -> None:
        rank = self.input.rank
        require_equal("grid", "rank", self.grid.rank, rank, "as the input has")
        require_equal("grid", "a last dimension of", self.grid.shape[-1], rank - 2)
        require_equal("grid", "a first dimension of", self.grid.shape[0], self.input.shape[0])
        for size in self.input.shape[1:-1]:
            require(size > 0, "input", "has no pixel to sample")

    def shapes(self) -> list[Shape]:
        return [(*self.grid.shape[:-1], self.input.shape[-1])]
