"""ONNX's RoiAlign."""

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.kernels.detection import crops
from core_ops.kernels.jit import in_python
from core_ops.model import Array, Shape
from core_ops.model.types import F32, I32
from core_ops.ops.detection.box_checks import check_batch_index, check_boxes
from core_ops.schema import (
    Bool,
    Compound,
    Example,
    Int,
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

_MOST_TERMS = 2**33  # samples times channels, in one call: seconds of work
_LEAST_CHANNELS = 32  # finding a sample costs as much as these


def _lay_grids(call: "CropBoxes", boxes: Array, batch_index: Array, grids: Array) -> None:
    check_batch_index(batch_index, call.input.shape[0])
    check_boxes("boxes", boxes, np.isfinite(boxes).min(axis=1), "its corners must be finite")
    with np.errstate(all="ignore"):
        corners = boxes - np.float32(0.5 * call.half_pixel)
        start, extent = corners[:, :2], corners[:, 2:] - corners[:, :2]
        bins = np.array([call.output_width, call.output_height], np.float32)
        grids[:, 0] = start
        grids[:, 1] = (extent if call.half_pixel else np.maximum(extent, 1)) / bins
        grids[:, 2] = call.sampling_ratio or np.maximum(np.ceil(grids[:, 1]), 0)
    samples = np.maximum(grids[:, 2], 1).prod(axis=1, dtype=float).sum() * bins.prod(dtype=float)
    cause = f"need {samples:.3g} samples; lower `sampling_ratio`, or send fewer or smaller boxes"
    require(samples * max(call.input.shape[3], _LEAST_CHANNELS) <= _MOST_TERMS, "boxes", cause)


def _prepare(call: "CropBoxes") -> Step:
    def step(x: Array, boxes: Array, batch_index: Array, out: Array) -> Launches:
        grids = scratch((len(boxes), 3, 2), np.float32)
        yield in_python(_lay_grids, call, boxes, batch_index, grids)
        yield crops.pool_samples.on(x, batch_index, grids, call.takes_max, out)

    return step


class CropBoxes(Operation, name="CROP_BOXES"):
    """Resamples boxes of a feature map to a fixed grid, as ONNX's RoiAlign does.

    A box is cut into equal bins, and each holds the mean of evenly spaced bilinear samples. Unlike
    in `ROI_ALIGN`, a box may reach outside the map: a sample within one element of it takes the
    edge's values, and a further one is 0.

    A call may take 2³³ samples times channels, counting 32 channels at least.
    """

    input = Tensor("T", "Feature maps: `[batches, height, width, channels]`.", rank=4)
    boxes = Tensor("T", "`[boxes, 4]`: x1, y1, x2 and y2, in elements of the map.", rank=2)
    batch_index = Tensor(I32, "The map that each box lies on.", rank=1)
    output_height = Int("Rows of bins.", minimum=1)
    output_width = Int("Columns of bins.", minimum=1)
    sampling_ratio = Int("Samples along a bin; 0 for its length, rounded up.", minimum=0, default=0)
    half_pixel = Bool("Whether boxes move by −0.5; if not, they span 1 at least.", default=True)
    takes_max = Bool("Whether a bin holds its greatest weighted neighbour instead.", default=False)
    output = Output("T", "`[boxes, output_height, output_width, channels]`.")

    types = float_rows(_prepare, level=None)
    error = Compound(absolute=True)
    example = Example(
        {
            "input": sample(F32, np.arange(16).reshape(1, 4, 4, 1)),
            "boxes": sample(F32, [[0, 0, 3, 3]]),
            "batch_index": sample(I32, [0]),
            "output_height": 2,
            "output_width": 2,
        }
    )

    @rule
    def each_box_has_corners_and_a_map(self) -> None:
        require_equal("boxes", "width", self.boxes.shape[1], 4)
        lengths = self.batch_index.shape[0], self.boxes.shape[0]
        require_equal("batch_index", "length", *lengths, "one for each box")
        require(self.input.shape[1] * self.input.shape[2] > 0, "input", "has no pixel to sample")

    def shapes(self) -> list[Shape]:
        return [(self.boxes.shape[0], self.output_height, self.output_width, self.input.shape[3])]
