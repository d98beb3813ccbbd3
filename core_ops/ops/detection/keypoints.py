"""HEATMAP_MAX_KEYPOINT."""

from functools import partial

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.layout import Image, nchw_flag, to_nhwc
from core_ops.blocks.memory import scratch
from core_ops.kernels.detection import keypoints
from core_ops.kernels.jit import in_python
from core_ops.model import Array, Shape
from core_ops.model.types import F16, F32, QS8, QU8, QU16
from core_ops.ops.detection.box_checks import check_corners
from core_ops.ops.detection.boxes import BOX_SCALE, require_box_quantization
from core_ops.ops.detection.dequantized import via_dequantized
from core_ops.schema import (
    Elementwise,
    Example,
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


def _prepare(call: "HeatmapMaxKeypoint", tolerance: float = 1e-5) -> Step:
    def step(heatmaps: Array, boxes: Array, scores: Array, points: Array) -> Launches:
        yield in_python(check_corners, "boxes", boxes)
        nhwc = heatmaps
        if call.nchw:
            nhwc = scratch(call.maps.shape(False), np.float32)
            yield to_nhwc(heatmaps, nhwc)
        yield keypoints.find_peaks.on(nhwc, boxes, np.float32(tolerance), scores, points)

    return step


class HeatmapMaxKeypoint(Operation, name="HEATMAP_MAX_KEYPOINT"):
    """Finds the peak of each keypoint's heatmap, and places it in its box.

    The peak is the first highest cell in row order. NaN and −∞ are never highest; a map with
    nothing else has the lowest finite float32 at its first cell. A quadratic is fitted to the
    nine cells around the peak, mirrored at the edges. Its stationary point, brought to within 1.5
    cells, gives the position and the score. The peak stands as it is if the determinant of the
    fit is smaller than t × (1 + the product of its diagonal), with t = 10⁻⁵, or 10⁻³ for float16.

    The arithmetic is float32 for all types and profiles. A quantized result is
    value ÷ scale + zero point, rounded half away from zero; NaN becomes 0. Boxes must have
    x1 ≤ x2 and y1 ≤ y2.
    """

    heatmaps = Tensor("T", "[B, size, size, keypoints], or NCHW; size is 2 or more.", rank=4)
    boxes = Tensor("B", "[B, 4]: x1, y1, x2, y2.", rank=2, fixed_scale=BOX_SCALE)
    nchw = nchw_flag("heatmaps", doc="Whether the heatmaps are NCHW, not NHWC.")
    output_scores = Output("T", "[B, keypoints].")
    output_keypoints = Output("B", "[B, keypoints, 2]: x, y.", fixed={QU16: (BOX_SCALE, 0)})

    types = (
        Row(T=F32, B=F32, level=3, prepare=_prepare),
        Row(T=F16, B=F16, level=3, prepare=via_float32(partial(_prepare, tolerance=1e-3))),
        Row(T=QU8, B=QU16, level=3, prepare=via_dequantized(_prepare)),
        Row(T=QS8, B=QU16, level=4, prepare=via_dequantized(_prepare)),
    )
    error = Elementwise()
    example = Example(
        {
            "heatmaps": sample(F32, [[[[0, 1, 0], [1, 4, 3], [0, 1, 0]]]]),
            "boxes": sample(F32, [[0, 0, 30, 30]]),
            "nchw": True,
        }
    )

    @property
    def maps(self) -> Image:
        return Image.of(self.heatmaps.shape, self.nchw)

    @rule
    def shapes_agree(self) -> None:
        require_box_quantization("boxes", self.boxes)
        count, height, width, _ = self.maps
        cause = f"has maps of {height} × {width}; they must be square, and at least 2 × 2"
        require((height == width) & (width >= 2), "heatmaps", cause)
        require_equal("boxes", "shape", self.boxes.shape, (count, 4), "a box for each heatmap")

    def shapes(self) -> list[Shape]:
        count, _, _, depth = self.maps
        return [(count, depth), (count, depth, 2)]
