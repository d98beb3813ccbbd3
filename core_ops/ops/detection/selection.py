"""Non-maximum suppression of one class, as TensorFlow's converter emits it."""

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.rescaling import float32_quotient
from core_ops.kernels.detection import queue
from core_ops.model import Array, Shape
from core_ops.model.types import F32, I32
from core_ops.schema import (
    Compound,
    Example,
    Float,
    Int,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require_equal,
    rule,
    sample,
)


def _prepare(call: "NonMaxSuppression") -> Step:
    decay = float32_quotient(-0.5, call.sigma) if call.sigma else 0
    settings = tuple(map(np.float32, (call.iou_threshold, call.score_threshold, decay)))

    def step(boxes: Array, scores: Array, indices: Array, kept: Array, count: Array) -> Launches:
        memory = [scratch(scores.size, dtype) for dtype in (np.float32, np.int32, np.int32)]
        yield queue.select.on(boxes, scores, settings, *memory, indices, kept, count.reshape(1))

    return step


class NonMaxSuppression(Operation, name="NON_MAX_SUPPRESSION_V5"):
    """Chooses boxes by descending score, and drops those that overlap a chosen one.

    This is LiteRT's operator, down to the order of equal scores. Overlap is intersection over
    union, in float32. With a `sigma` above 0, a lesser overlap multiplies a box's score by
    `exp(−overlap² / (2 sigma))`.

    As in LiteRT, a chosen box stays a candidate until it has been compared with itself. So one
    without an area, which overlaps nothing, is chosen again and again.
    """

    boxes = Tensor("T", "[boxes, 4]: y and x of one corner, then of the opposite one.", rank=2)
    scores = Tensor("T", "[boxes].", rank=1)
    max_count = Int("How many boxes to choose at most.", minimum=0)
    iou_threshold = Float("A box that overlaps a chosen one by this much or more is dropped.")
    score_threshold = Float("A score must be above this.")
    sigma = Float("How slowly scores decay with overlap; 0 turns that off.", minimum=0)
    indices = Output(I32, "[max_count]: the chosen boxes, and then zeros.")
    chosen_scores = Output("T", "[max_count]: their scores, and then zeros.")
    count = Output(I32, "How many were chosen.")

    types = (Row(T=F32, level=None, prepare=_prepare),)
    error = Compound()
    example = Example(
        {
            "boxes": sample(F32, [[0, 0, 2, 2], [0, 0, 2, 3], [4, 4, 5, 5]]),
            "scores": sample(F32, [0.5, 0.75, 0.25]),
            "max_count": 3,
            "iou_threshold": 0.5,
            "score_threshold": 0.0,
            "sigma": 0.0,
        }
    )

    @rule
    def each_box_has_corners_and_a_score(self) -> None:
        require_equal("boxes", "width", self.boxes.shape[1], 4)
        require_equal("scores", "length", self.scores.shape[0], self.boxes.shape[0], "one a box")

    def shapes(self) -> list[Shape]:
        return [(self.max_count,), (self.max_count,), ()]
