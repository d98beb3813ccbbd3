"""The last stage of a single-shot detector."""

from collections.abc import Sequence

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import clearing
from core_ops.kernels.detection import box_coding, suppression
from core_ops.kernels.detection.suppression import Policy
from core_ops.kernels.jit import in_python
from core_ops.model import Array, Shape
from core_ops.model.types import F32, I32
from core_ops.ops.detection.box_checks import check_boxes
from core_ops.ops.detection.suppression import (
    Suppressor,
    best_of_each_image,
    highest_first,
    just_above,
)
from core_ops.profiles import rules
from core_ops.schema import (
    Bool,
    Elementwise,
    Example,
    Float,
    Int,
    Launches,
    Operation,
    Output,
    Step,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

# Of each detection: its image, its row in the outputs, its anchor (counted across images), and
# its column of scores. Then the count to report for each image.
Detections = tuple[Array, Array, Array, Array, Array]


class _Postprocessor:
    def __init__(self, call: "DetectionPostprocessing") -> None:
        self.call, self.is_float64 = call, call.profile.detection is rules.Detection.FLOAT64_BOXES
        self.images, self.anchors, self.columns = call.scores.shape
        self.starts = np.arange(self.images + 1) * self.anchors
        self.scales = np.array([call.scale_y, call.scale_x, call.scale_h, call.scale_w], np.float32)
        limit = call.max_detections
        if call.use_regular_nms:
            limit = min(limit, call.max_detections_per_class)
        if self.is_float64:
            iou = just_above(call.iou_threshold)
            self.policy = Policy(limit, iou, call.score_threshold, ties_by_index=True)
        else:
            self.policy = Policy(limit, call.iou_threshold, just_above(call.score_threshold))

    def __call__(self, scores: Array, deltas: Array, anchors: Array, *outputs: Array) -> Launches:
        decode = box_coding.decode_anchors_wide if self.is_float64 else box_coding.decode_anchors
        boxes = scratch((self.images, self.anchors, 4), np.float32)
        yield decode.on(anchors, deltas, self.scales, boxes)
        if self.is_float64:
            yield in_python(_check_decoded, boxes.reshape(-1, 4))
        ranked_by = rows = scores.reshape(-1, self.columns)
        if not self.call.use_regular_nms:
            ranked_by = scratch((len(rows), 1), np.float32)
            yield suppression.best_foreground.on(rows.reshape(-1), self.columns, ranked_by[:, 0])
        yield in_python(self._select, ranked_by, rows, boxes.reshape(-1, 1, 4), *outputs)

    def _select(self, ranked_by: Array, scores: Array, boxes: Array, *outputs: Array) -> None:
        suppress = Suppressor(self.anchors, ranked_by.size)
        kept, kept_scores = suppress(ranked_by, boxes, self.starts, self.policy)
        is_regular = self.call.use_regular_nms
        found = (
            self._best_overall(kept, kept_scores)
            if is_regular
            else self._best_classes(kept, scores)
        )
        image, row, anchor, column, counts = found
        out_scores, out_boxes, out_classes, out_counts = outputs
        out_scores[...] = out_boxes[...] = out_classes[...] = 0
        out_scores[image, row] = scores[anchor, column]
        out_boxes[image, row] = boxes[anchor, 0]
        out_classes[image, row] = column - (not self.call.background_in_label)
        out_counts[...] = counts

    def _best_overall(self, kept: Array, kept_scores: Array) -> Detections:
        images = kept // (self.anchors * self.columns)
        best, rank = best_of_each_image(images, kept_scores, self.call.max_detections)
        anchor, column = np.divmod(kept[best], self.columns)
        return images[best], rank, anchor, column, np.bincount(images[best], minlength=self.images)

    def _best_classes(self, anchors: Array, scores: Array) -> Detections:
        """Lists the best classes of each anchor that was kept."""
        asked, images = self.call.max_classes_per_detection, anchors // self.anchors
        classes, foreground = min(asked, self.columns - 1), scores[anchors, 1:]
        counts = np.bincount(images, minlength=self.images)
        if self.is_float64:
            ranked, stride = np.empty((len(anchors), classes), np.int32), asked
            suppression.rank_by_heap(foreground, ranked)
        else:
            ranked, stride, counts = highest_first(foreground, classes), classes, counts * classes
        place = np.arange(len(anchors)) - np.searchsorted(images, images)
        rows = place[:, None] * stride + np.arange(classes)
        return images[:, None], rows, anchors[:, None], ranked + 1, counts


def _check_decoded(boxes: Array) -> None:
    is_inverted = (boxes[:, 0] > boxes[:, 2]) | (boxes[:, 1] > boxes[:, 3])
    check_boxes("anchors", boxes, ~is_inverted, "as decoded, its size must not be negative")


def _prepare(call: "DetectionPostprocessing") -> Step:
    if not call.scores.size:
        return lambda scores, deltas, anchors, *outputs: map(clearing, outputs)
    return _Postprocessor(call)


class DetectionPostprocessing(Operation, name="DETECTION_POSTPROCESSING"):
    """Decodes a single-shot detector's boxes, and selects the best by non-maximum suppression.

    An anchor's centre moves by its size × delta ÷ scale, and its size is multiplied by
    exp(delta ÷ scale), in float32. Column 0 of the scores, the background, is ignored. Regular
    suppression works on each class, and lists the best `max_detections` of all. Fast suppression
    works on each anchor's best score, and lists the best `max_classes_per_detection` classes of
    each anchor kept. Unused rows are 0. A NaN score is never a candidate; in fast suppression,
    one in column 1 rules out its anchor.

    The rules for `detection` differ in more than decoding:

    | | `FLOAT32_BOXES` | `FLOAT64_BOXES` |
    |---|---|---|
    | Decoding | float32 | centre and half size in float64 |
    | A candidate scores | above `score_threshold` | that or above |
    | A box is dropped at an overlap | of `iou_threshold` or more | above it |
    | Of tied candidates, it keeps | as `BOX_WITH_NMS_LIMIT` | the first anchor |
    | Tied classes of an anchor | lowest first, NaN last | as libstdc++'s `partial_sort` |
    | Rows, regular | `max_detections` | that × `max_classes_per_detection` |
    | Rows an anchor takes, fast | one for each class listed | `max_classes_per_detection` |
    | `detection_count`, fast | rows in use | anchors kept |
    | A negative size or `score_threshold` | only the size passes | only the threshold passes |

    Regular suppression lists tied detections by class, then in order of choice. NNAPI leaves that
    order open, and that of an anchor's classes. LiteRT leaves some unused rows unwritten.

    To stand in for LiteRT's operator, swap its first two inputs, and set `background_in_label`
    false. Its outputs are the boxes, classes, scores and count, in that order and all float32.
    If its scores have only `num_classes` columns, put a column of any value before them. Its
    `detections_per_class` is 100 when absent, and `use_regular_nms` false.
    """

    scores = Tensor("T", "[images, anchors, classes], with the background first.", rank=3)
    deltas = Tensor("T", "[images, anchors, 4 or more]: dy, dx, dh, dw come first.", rank=3)
    anchors = Tensor("T", "[anchors, 4]: centre y, centre x, height, width.", rank=2)
    scale_y = Float("Divides dy.", type="S", above=0)
    scale_x = Float("Divides dx.", type="S", above=0)
    scale_h = Float("Divides dh.", type="S", above=0)
    scale_w = Float("Divides dw.", type="S", above=0)
    use_regular_nms = Bool("Whether suppression is regular, not fast.")
    max_detections = Int("The most boxes kept for an image.", minimum=1)
    max_classes_per_detection = Int("For fast suppression: the classes listed for a box.")
    max_detections_per_class = Int("For regular suppression: the most boxes kept for a class.")
    score_threshold = Float("The score that a candidate needs.", type="S")
    iou_threshold = Float("The intersection over union that drops a box.", type="S", minimum=0)
    background_in_label = Bool("Whether column 1 is reported as class 1, not 0.")
    output_scores = Output("T", "[images, rows].")
    output_boxes = Output("T", "[images, rows, 4]: y1, x1, y2, x2.")
    output_classes = Output(I32, "[images, rows].")
    detection_count = Output(I32, "[images].")

    types = float_rows(_prepare, level=3, scalars=True)
    profile_fields = ("detection",)
    error = Elementwise()
    example = Example(
        {
            "scores": sample(F32, [[[0, 0.9, 0.1], [0, 0.8, 0.3], [0, 0.2, 0.7]]]),
            "deltas": sample(F32, np.zeros((1, 3, 4))),
            "anchors": sample(F32, [[0.5, 0.5, 1, 1], [0.5, 0.6, 1, 1], [0.5, 4.5, 1, 1]]),
            "scale_y": 10.0,
            "scale_x": 10.0,
            "scale_h": 5.0,
            "scale_w": 5.0,
            "use_regular_nms": False,
            "max_detections": 3,
            "max_classes_per_detection": 1,
            "max_detections_per_class": 1,
            "score_threshold": 0.5,
            "iou_threshold": 0.5,
            "background_in_label": False,
        }
    )

    @classmethod
    def unwritten(cls, result: Array, results: Sequence[Array]) -> Array | bool:
        """The rows past each image's count."""
        counts = next((other for other in results if other.ndim == 1), None)
        if counts is None or result.ndim < 2:
            return False
        is_unused = np.arange(result.shape[1]) >= counts[:, None]
        return is_unused.reshape(is_unused.shape + (1,) * (result.ndim - 2))

    @rule
    def shapes_agree(self) -> None:
        images, anchors, classes = self.scores.shape
        cause = f"has {classes} class; it needs the background and at least one more"
        require(classes > 1, "scores", cause)
        rows, length = self.deltas.shape[:2], self.deltas.shape[2]
        require_equal("deltas", "leading dimensions", rows, (images, anchors), "as the scores have")
        require(length >= 4, "deltas", f"has a last dimension of {length}; it must be 4 or more")
        require_equal("anchors", "shape", self.anchors.shape, (anchors, 4), "a row an anchor")

    @nnapi_rule
    def score_threshold_is_not_negative(self) -> None:
        cause = f"is {self.score_threshold}; it must be 0 or more"
        require(self.score_threshold >= 0, "score_threshold", cause)

    @rule
    def limits_in_use_are_positive(self) -> None:
        names = ["max_detections_per_class"] if self.use_regular_nms else []
        if self._has_rows_for_classes:
            names.append("max_classes_per_detection")
        for name in names:
            limit = getattr(self, name)
            require(limit > 0, name, f"is {limit}; it must be 1 or more")

    @property
    def _has_rows_for_classes(self) -> bool:
        return self.profile.detection is rules.Detection.FLOAT64_BOXES or not self.use_regular_nms

    def shapes(self) -> list[Shape]:
        images, rows = self.scores.shape[0], self.max_detections
        if self._has_rows_for_classes:
            rows = rows * self.max_classes_per_detection
        return [(images, rows), (images, rows, 4), (images, rows), (images,)]
