"""ONNX's NonMaxSuppression."""

import math

import numpy as np

from core_ops.kernels.detection.suppression import Policy
from core_ops.model import UNKNOWN, Array, Shape
from core_ops.model.limits import allocate
from core_ops.model.types import F32, I64
from core_ops.ops.detection.suppression import Suppressor, just_above
from core_ops.schema import (
    Bool,
    Compound,
    Computed,
    Example,
    Float,
    Int,
    Operation,
    Output,
    Row,
    Tensor,
    require_equal,
    rule,
    sample,
)


def _prepare(call: "SuppressByClass") -> Computed:
    batches, classes, count = call.scores.shape
    takes_all = call.score_threshold is None
    least = math.nan if takes_all else just_above(call.score_threshold)
    policy = Policy(
        call.max_count, just_above(call.iou_threshold), least, takes_all, ties_by_index=True
    )

    def suppress(boxes: Array, scores: Array) -> list[Array]:
        if not scores.size:
            return [np.zeros((0, 3), np.int64)]
        first, second = boxes[..., :2], boxes[..., 2:]
        with np.errstate(all="ignore"):
            if call.centred:
                first, second = first - second / 2, first + second / 2
            corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
        table = allocate((batches, count, 1 + classes), np.float32)  # after a background's column
        table[..., 1:] = scores.transpose(0, 2, 1)
        kept, _ = Suppressor(count, scores.size)(
            table.reshape(-1, 1 + classes),
            corners.reshape(-1, 1, 4),
            np.arange(batches + 1) * count,
            policy,
        )
        batch, box, column = np.unravel_index(kept, table.shape)
        return [np.stack([batch, column - 1, box], 1)]

    return Computed(suppress)


class SuppressByClass(Operation, name="SUPPRESS_BY_CLASS"):
    """Runs non-maximum suppression for each class of each batch, as ONNX does.

    Boxes are chosen by descending score, the first of equal ones first. One is dropped if its
    intersection over union with a chosen box, in float32, is above the threshold.
    """

    boxes = Tensor("T", "`[batches, boxes, 4]`: any two opposite corners.", rank=3)
    scores = Tensor("T", "`[batches, classes, boxes]`.", rank=3)
    max_count = Int("How many boxes to choose at most, for each class of each batch.", minimum=0)
    iou_threshold = Float("The greatest overlap that a box survives.", minimum=0, maximum=1)
    score_threshold = Float("If given, a score must be above this.", default=None)
    centred = Bool("Whether a box is given by its centre and then its size.", default=False)
    output = Output(I64, "`[chosen, 3]`: the batch, class and box of each, in that order.")

    types = (Row(T=F32, level=None, prepare=_prepare),)
    error = Compound()
    example = Example(
        {
            "boxes": sample(F32, [[[0, 0, 2, 2], [0, 0, 2, 3], [4, 4, 5, 5]]]),
            "scores": sample(F32, [[[0.5, 0.75, 0.25]]]),
            "max_count": 3,
            "iou_threshold": 0.5,
        }
    )

    @rule
    def each_box_has_corners_and_scores(self) -> None:
        batches, _, count = self.scores.shape
        require_equal("boxes", "shape", self.boxes.shape, (batches, count, 4), "to suit `scores`")

    def shapes(self) -> list[Shape]:
        return [(UNKNOWN, 3)]
