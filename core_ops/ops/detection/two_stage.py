"""The stages of a two-stage detector: proposing, refining and selecting boxes."""

from enum import IntEnum

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.layout import Image, nchw_flag
from core_ops.kernels.detection import box_coding, suppression
from core_ops.kernels.detection.suppression import Policy
from core_ops.kernels.jit import in_python
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.limits import allocate
from core_ops.model.types import F16, F32, FLOAT16, FLOAT32, I32, QS8, QU8, QU16, SYMM16
from core_ops.ops.detection.box_checks import check_batch_index, check_boxes, check_corners
from core_ops.ops.detection.boxes import BOX_SCALE, require_box_quantization
from core_ops.ops.detection.dequantized import via_dequantized
from core_ops.ops.detection.suppression import (
    Suppressor,
    best_of_each_image,
    highest_first,
    just_above,
    limit_or_all,
)
from core_ops.schema import (
    Choice,
    Computed,
    Elementwise,
    Example,
    Float,
    Int,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

_BOX_QUANTIZATION = {QU16: (BOX_SCALE, 0)}


def _prepare_transform(call: "AxisAlignedBboxTransform") -> Step:
    def step(boxes: Array, deltas: Array, batch_index: Array, sizes: Array, out: Array) -> Launches:
        by_class = len(boxes), -1, 4
        yield in_python(check_batch_index, batch_index, len(sizes))
        yield in_python(check_corners, "boxes", boxes)
        yield box_coding.move_corners.on(
            boxes, deltas.reshape(by_class), batch_index, sizes, out.reshape(by_class)
        )

    return step


class AxisAlignedBboxTransform(Operation, name="AXIS_ALIGNED_BBOX_TRANSFORM"):
    """Moves and resizes each box by the deltas of each class, and clips it to its image.

    A box of width w has its centre moved by dx × w, and its width multiplied by exp(dw); y is
    alike. Corners are clipped to 0 and the image's size, and NaN stays NaN. The arithmetic is
    float32, with exp taken in float64 and rounded once. Other types are converted to float32 and
    back; a quantized corner is rounded half away from zero, and NaN becomes 0.

    There may be no boxes. A box must have x1 ≤ x2 and y1 ≤ y2, and its batch index must name an
    image. All profiles give the same result.
    """

    boxes = Tensor("B", "[B, 4]: x1, y1, x2, y2.", rank=2, fixed_scale=BOX_SCALE)
    deltas = Tensor("T", "[B, 4 × classes]: dx, dy, dw, dh for each class.", rank=2)
    batch_index = Tensor(I32, "[B]: the image that each box lies in.", rank=1)
    image_sizes = Tensor("B", "[images, 2]: height, width.", rank=2, fixed_scale=BOX_SCALE)
    output = Output(
        "B", "[B, 4 × classes]: x1, y1, x2, y2 for each class.", fixed=_BOX_QUANTIZATION
    )

    nnapi_empty = True
    types = (
        Row(B=F32, T=F32, level=3, prepare=_prepare_transform),
        Row(B=F16, T=F16, level=3, prepare=via_float32(_prepare_transform)),
        Row(B=QU16, T=QU8, level=3, prepare=via_dequantized(_prepare_transform)),
        Row(B=QU16, T=QS8, level=4, prepare=via_dequantized(_prepare_transform)),
    )
    error = Elementwise()
    example = Example(
        {
            "boxes": sample(F32, [[10, 10, 30, 50]]),
            "deltas": sample(F32, [[0.5, 0, 0, 0]]),
            "batch_index": sample(I32, [0]),
            "image_sizes": sample(F32, [[48, 64]]),
        }
    )

    @nnapi_rule
    def has_classes_and_images(self) -> None:
        require(self.deltas.shape[1] > 0, "deltas", "has 0 columns; it needs at least one class")
        cause = "has no rows; it needs one for each image"
        require(self.image_sizes.shape[0] > 0, "image_sizes", cause, "G4")

    @rule
    def shapes_agree(self) -> None:
        (count, corners), (rows, columns) = self.boxes.shape, self.deltas.shape
        require_equal("boxes", "a last dimension of", corners, 4, "for x1, y1, x2, y2")
        require_equal("deltas", "a first dimension of", rows, count, "one row a box")
        cause = f"has {columns} columns; it needs 4 for each class"
        require(columns % 4 == 0, "deltas", cause)
        require_equal("batch_index", "length", self.batch_index.size, count, "one a box")
        sides = self.image_sizes.shape[1]
        require_equal("image_sizes", "a last dimension of", sides, 2, "for height and width")
        require_box_quantization("boxes", self.boxes)
        require_box_quantization("image_sizes", self.image_sizes)

    def shapes(self) -> list[Shape]:
        return [self.deltas.shape]


class NmsKernel(IntEnum):
    HARD = suppression.ZERO
    LINEAR = suppression.LINEAR
    GAUSSIAN = suppression.GAUSSIAN


def _prepare_nms(call: "BoxWithNmsLimit") -> Computed:
    rows, classes = call.scores.shape
    policy = Policy(
        limit_or_all(call.max_detections),
        call.iou_threshold,
        least_score=just_above(call.score_threshold),
        decay=int(call.nms_kernel),
        sigma=call.sigma,
        least_decayed_score=call.nms_score_threshold,
    )

    def select(scores: Array, boxes: Array, batch_index: Array) -> list[Array]:
        changes = np.flatnonzero(batch_index[1:] != batch_index[:-1]) + 1
        starts, corners = np.concatenate(([0], changes, [rows])), boxes.reshape(-1, 4)
        # NNAPI checks as many boxes at the start of each image as the image has rows.
        lengths = np.diff(starts)
        is_checked = np.repeat(
            np.tile([True, False], len(lengths)), np.outer(lengths, [1, classes - 1]).ravel()
        )
        check_corners("boxes", corners, exempt=~is_checked)
        suppress = Suppressor(int(lengths.max()), scores.size)
        kept, final = suppress(scores, boxes.reshape(rows, classes, 4), starts, policy)
        images = np.searchsorted(changes, kept // classes, "right")
        best, _ = best_of_each_image(images, final, policy.limit)
        best = best[np.lexsort((kept[best] % classes, images[best]))]
        row, label = np.divmod(kept[best], classes)
        return [final[best], corners[kept[best]], label, batch_index[row]]

    return Computed(select)


class BoxWithNmsLimit(Operation, name="BOX_WITH_NMS_LIMIT"):
    """Selects each image's best boxes by hard or soft non-maximum suppression.

    Each run of equal batch indices is an image. For each class but 0, the background, the
    candidates are the boxes that score above `score_threshold`, which NaN never does. The best
    candidate is kept, and the score of every other is multiplied by a factor of their
    intersection over union (IoU):

    | `nms_kernel` | Factor |
    |---|---|
    | `HARD` | 1 if IoU < `iou_threshold`, otherwise 0 |
    | `LINEAR` | 1 if IoU < `iou_threshold`, otherwise 1 − IoU |
    | `GAUSSIAN` | exp(−IoU² ÷ `sigma`) |

    Candidates that fall below `nms_score_threshold` are dropped, so it must be above 0 for `HARD`
    to drop any. This repeats until none is left. Each image's `max_detections` best are then
    listed by class, and within a class by score. The work grows as candidates × boxes kept.

    Of tied candidates the first in NNAPI's working list is kept. That list starts in row order;
    a kept box swaps places with the first candidate, and the last takes a dropped one's place.
    NNAPI leaves ties in the final sorts open: here they stay in order of class, then of choice,
    and a score that decayed to NaN comes last.

    The arithmetic is float32 for all types and profiles. A quantized score is
    score ÷ scale + zero point, rounded half away from zero; NaN becomes 0. There may be no rows,
    and no detections. Like NNAPI, it checks x1 ≤ x2 and y1 ≤ y2 only for the first n boxes of an
    image of n rows.
    """

    scores = Tensor("T", "[B, classes], with at least 2 classes.", rank=2)
    boxes = Tensor(
        "B", "[B, 4 × classes]: x1, y1, x2, y2 for each class.", rank=2, fixed_scale=BOX_SCALE
    )
    batch_index = Tensor(I32, "[B]: the image of each row; an image's rows adjoin.", rank=1)
    score_threshold = Float("The score that a candidate must exceed.", type="S")
    max_detections = Int("The most boxes kept for an image; negative for no limit.")
    nms_kernel = Choice(NmsKernel, "How an overlap lowers a score.")
    iou_threshold = Float("The overlap from which `HARD` and `LINEAR` act.", type="S")
    sigma = Float("The width of `GAUSSIAN`.", type="S")
    nms_score_threshold = Float("The lowered score below which a box is dropped.", type="S")
    output_scores = Output("T", "[detections]: the lowered scores.", like="scores")
    output_boxes = Output("B", "[detections, 4].", fixed=_BOX_QUANTIZATION)
    output_classes = Output(I32, "[detections].")
    output_batch_index = Output(I32, "[detections].")

    nnapi_empty = True
    types = (
        Row(T=F32, B=F32, S=FLOAT32, level=3, prepare=_prepare_nms),
        Row(T=F16, B=F16, S=FLOAT16, level=3, prepare=via_float32(_prepare_nms)),
        Row(T=QU8, B=QU16, S=FLOAT32, level=3, prepare=via_dequantized(_prepare_nms)),
        Row(T=QS8, B=QU16, S=FLOAT32, level=4, prepare=via_dequantized(_prepare_nms)),
    )
    error = Elementwise()
    example = Example(
        {
            "scores": sample(F32, [[0.1, 0.9], [0.2, 0.8], [0.4, 0.6]]),
            "boxes": sample(F32, [[0, 0, 10, 10] * 2, [1, 1, 10, 10] * 2, [20, 20, 30, 30] * 2]),
            "batch_index": sample(I32, [0, 0, 0]),
            "score_threshold": 0.5,
            "max_detections": -1,
            "nms_kernel": 0,
            "iou_threshold": 0.5,
            "sigma": 1.0,
            "nms_score_threshold": 0.5,
        }
    )

    @rule
    def shapes_agree(self) -> None:
        rows, classes = self.scores.shape
        cause = f"has {classes} columns; it needs the background's and at least one more"
        require(classes > 1, "scores", cause)
        require_equal("boxes", "shape", self.boxes.shape, (rows, 4 * classes), "a box a score")
        require_equal("batch_index", "length", self.batch_index.size, rows, "one a row")
        require_box_quantization("boxes", self.boxes)

    def shapes(self) -> list[Shape]:
        return [(UNKNOWN,), (UNKNOWN, 4), (UNKNOWN,), (UNKNOWN,)]


def _anchor_shifts(call: "GenerateProposals", anchors: Array) -> list[Array]:
    """Where each column and each row puts the anchors, which must stay well-formed there."""
    _, height, width, _ = call.grid
    shifts, is_good = [], np.ones(len(anchors), bool)
    for axis, (cells, stride) in enumerate(
        [(width, call.width_stride), (height, call.height_stride)]
    ):
        shifts.append(np.arange(cells).astype(np.float32) * np.float32(stride))
        low, high = (anchors[:, side] + shifts[axis][:, None] for side in (axis, axis + 2))
        is_good &= (low <= high).all(axis=0)
    requirement = "shifted by the strides, which must be finite, it needs x1 <= x2 and y1 <= y2"
    check_boxes("anchors", anchors, is_good, requirement)
    return shifts


def _prepare_proposals(call: "GenerateProposals") -> Computed:
    images, height, width, per_cell = call.grid
    total = height * width * per_cell
    count = call.pre_nms_top_n if 0 < call.pre_nms_top_n < total else total
    policy = Policy(limit_or_all(call.post_nms_top_n), call.iou_threshold, takes_all=True)

    @np.errstate(all="ignore")
    def propose(scores: Array, deltas: Array, anchors: Array, sizes: Array) -> list[Array]:
        x_shifts, y_shifts = _anchor_shifts(call, anchors)
        if call.nchw:
            scores, deltas = scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1)
        scores = scores.reshape(images, total)
        best = highest_first(scores, count) if count < total else np.tile(np.arange(total), images)
        image, best = np.arange(images, dtype=np.int32).repeat(count), best.ravel()
        y, x, anchor = np.unravel_index(best, (height, width, per_cell))
        placed = anchors.take(anchor, axis=0) + np.stack([x_shifts[x], y_shifts[y]] * 2, axis=1)
        flat = image.astype(np.int64) * total + best
        moves = deltas.reshape(-1, 1, 4).take(flat, axis=0)
        boxes = allocate(moves.shape, np.float32)
        box_coding.move_corners(placed, moves, image, sizes, boxes)

        usable = np.flatnonzero(_is_usable(boxes[:, 0], sizes.take(image, axis=0), call.min_size))
        boxes, image = boxes.take(usable, axis=0), image[usable]
        starts = np.searchsorted(image, np.arange(images + 1))
        candidates = scores.take(flat[usable]).reshape(-1, 1)
        kept, final = Suppressor(count, len(usable))(candidates, boxes, starts, policy)
        return [final.copy(), boxes[kept, 0], image[kept]]

    return Computed(propose)


def _is_usable(boxes: Array, image_sizes: Array, min_size: float) -> Array:
    x1, y1, x2, y2 = boxes.T
    width, height = x2 - x1, y2 - y1
    is_inside = (x1 + width / 2 < image_sizes[:, 1]) & (y1 + height / 2 < image_sizes[:, 0])
    return np.asarray((width > min_size) & (height > min_size) & is_inside)


_QUANTIZED_PROPOSALS = via_dequantized(_prepare_proposals)


class GenerateProposals(Operation, name="GENERATE_PROPOSALS"):
    """Turns a region proposal network's scores and deltas into each image's best boxes.

    The anchors are repeated at each cell, shifted by the strides. The `pre_nms_top_n` that score
    highest are moved and clipped as `AXIS_ALIGNED_BBOX_TRANSFORM` does it. Those that are wider
    and taller than `min_size`, with their centre inside the image, go through non-maximum
    suppression: the best is kept, and drops all whose intersection over union with it is
    `iou_threshold` or more. An image may be left with no proposals.

    NNAPI leaves the order of ties in the first cut open: here they stay in NHWC order, and NaN
    comes last. Suppression breaks ties as `BOX_WITH_NMS_LIMIT` does, and keeps a NaN score once it
    heads the working list. A `post_nms_top_n` of 0 keeps nothing, as in NNAPI's code; its header
    says everything.

    The arithmetic is float32 for all types and profiles. Anchors must have x1 ≤ x2 and y1 ≤ y2.
    Beside unsigned scores, the anchors, the image sizes and the boxes must have scale 0.125 and
    zero point 0; beside signed ones NNAPI's code takes any.
    """

    scores = Tensor("T", "[images, height, width, A], or that as NCHW.", rank=4)
    deltas = Tensor("T", "[images, height, width, 4 × A]: dx, dy, dw, dh; or NCHW.", rank=4)
    anchors = Tensor(
        "A", "[A, 4]: x1, y1, x2, y2 at the first cell.", rank=2, fixed_scale=BOX_SCALE
    )
    image_sizes = Tensor("B", "[images, 2]: height, width.", rank=2, fixed_scale=BOX_SCALE)
    height_stride = Float("The image's height ÷ the map's.", type="S")
    width_stride = Float("The image's width ÷ the map's.", type="S")
    pre_nms_top_n = Int("The most boxes of an image that go on; 0 or less for no limit.")
    post_nms_top_n = Int("The most boxes kept for an image; negative for no limit.")
    iou_threshold = Float("The overlap from which a box is dropped.", type="S")
    min_size = Float("The width and height that a box must exceed.", type="S")
    nchw = nchw_flag(
        "scores", "deltas", doc="Whether the scores and the deltas are NCHW, not NHWC."
    )
    output_scores = Output("T", "[proposals]: by image, best first.", like="scores")
    output_boxes = Output("B", "[proposals, 4]: x1, y1, x2, y2.")
    output_batch_index = Output(I32, "[proposals]: the image of each.")

    types = (
        Row(T=F32, A=F32, B=F32, S=FLOAT32, level=3, prepare=_prepare_proposals),
        Row(T=F16, A=F16, B=F16, S=FLOAT16, level=3, prepare=via_float32(_prepare_proposals)),
        Row(T=QU8, A=SYMM16, B=QU16, S=FLOAT32, level=3, prepare=_QUANTIZED_PROPOSALS),
        Row(T=QS8, A=SYMM16, B=QU16, S=FLOAT32, level=4, prepare=_QUANTIZED_PROPOSALS),
    )
    error = Elementwise()
    example = Example(
        {
            "scores": sample(F32, [[[[0.9], [0.2]], [[0.4], [0.7]]]]),
            "deltas": sample(F32, np.zeros((1, 2, 2, 4))),
            "anchors": sample(F32, [[0, 0, 16, 16]]),
            "image_sizes": sample(F32, [[32, 32]]),
            "height_stride": 16.0,
            "width_stride": 16.0,
            "pre_nms_top_n": 3,
            "post_nms_top_n": 2,
            "iou_threshold": 0.5,
            "min_size": 1.0,
            "nchw": False,
        }
    )

    @property
    def grid(self) -> Image:
        return Image.of(self.scores.shape, self.nchw)

    def implied_output(self, index: int) -> Operand | None:
        is_quantized_boxes = index == 1 and self.image_sizes.type is QU16
        return Operand(QU16, scale=BOX_SCALE) if is_quantized_boxes else None

    @rule
    def unsigned_boxes_are_in_eighths(self) -> None:
        if self.scores.type is QU8:
            for name in ("anchors", "image_sizes", "output_boxes"):
                require_box_quantization(name, getattr(self, name))

    @rule
    def shapes_agree(self) -> None:
        grid = self.grid
        deltas = grid._replace(depth=4 * grid.depth).shape(self.nchw)
        require_equal("deltas", "shape", self.deltas.shape, deltas, "4 for each score")
        require_equal("anchors", "shape", self.anchors.shape, (grid.depth, 4), "a box a channel")
        sizes = self.image_sizes.shape
        require_equal("image_sizes", "shape", sizes, (grid.batches, 2), "a row for each image")

    def shapes(self) -> list[Shape]:
        return [(UNKNOWN,), (UNKNOWN, 4), (UNKNOWN,)]
