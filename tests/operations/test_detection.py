"""What the detection operations refuse, and the corners that random calls seldom reach."""

import numpy as np
import pytest

import core_ops
from core_ops import ops
from tests.oracle.tensors import QS8, QU8, QU16, SYMM16

ALIGN, MOVE, NMS = "ROI_ALIGN", "AXIS_ALIGNED_BBOX_TRANSFORM", "BOX_WITH_NMS_LIMIT"
PROPOSE, DETECT, PEAK = "GENERATE_PROPOSALS", "DETECTION_POSTPROCESSING", "HEATMAP_MAX_KEYPOINT"
f32, i32, HUGE = np.float32, np.int32, 2**31 - 1


def run(op, changes, outputs=None, arithmetic="nnapi"):
    """The operation's example, with some inputs changed."""
    inputs = {**ops.catalogue()[op].example.inputs, **changes}
    return [np.asarray(y) for y in core_ops.run(op, inputs, outputs, arithmetic=arithmetic)]


def zeros(*shape):
    return np.zeros(shape, f32)


def quantized(type, values, scale=0.125):
    dtype = {QU8: np.uint8, QS8: np.int8, QU16: np.uint16, SYMM16: np.int16}[type]
    return core_ops.tensor(np.array(values, dtype), type, scale=scale)


REFUSALS = [
    (ALIGN, "batch_index", i32([1]), "is 1 for box 0; it must lie from 0 to 0"),
    (ALIGN, "batch_index", i32([-1]), "is -1 for box 0"),
    (ALIGN, "boxes", f32([[4, 0, 2, 6]]), "x1 <= x2"),
    (ALIGN, "boxes", f32([[0, 0, 6, np.nan]]), "y1 <= y2"),
    (ALIGN, "boxes", f32([[-1, 0, 6, 6]]), "within the 4 × 4 map"),
    (ALIGN, "boxes", f32([[0, 0, 6, 8.5]]), "within the 4 × 4 map"),
    (ALIGN, "input", zeros(1, 0, 4, 1), "no dimension may be 0"),
    (ALIGN, "width_sampling_ratio", -1, "0 or more"),
    (ALIGN, "height_sampling_ratio", HUGE, "samples in all"),
    (MOVE, "batch_index", i32([1]), "from 0 to 0"),
    (MOVE, "batch_index", i32([0, 0]), "it must be 1"),
    (MOVE, "boxes", f32([[0, 9, 6, 6]]), "y1 <= y2"),
    (MOVE, "boxes", zeros(1, 5), "it must be 4"),
    (MOVE, "deltas", zeros(1, 6), "4 for each class"),
    (MOVE, "deltas", zeros(1, 0), "at least one class"),
    (MOVE, "deltas", zeros(2, 4), "one row a box"),
    (MOVE, "image_sizes", zeros(0, 2), "no rows"),
    (MOVE, "image_sizes", zeros(1, 1), "it must be 2"),
    (NMS, "scores", zeros(3, 1), "at least one more"),
    (NMS, "boxes", zeros(3, 4), r"it must be \[3, 8\]"),
    (NMS, "boxes", f32([[5, 0, 1, 1] * 2] * 3), "x1 <= x2"),
    (NMS, "batch_index", i32([0]), "it must be 3"),
    (NMS, "nms_kernel", 3, "GAUSSIAN"),
    (PROPOSE, "deltas", zeros(1, 2, 2, 3), "4 for each score"),
    (PROPOSE, "anchors", zeros(2, 4), r"it must be \[1, 4\]"),
    (PROPOSE, "anchors", f32([[9, 0, 1, 1]]), "x1 <= x2"),
    (PROPOSE, "image_sizes", zeros(2, 2), r"it must be \[1, 2\]"),
    (PROPOSE, "scores", zeros(0, 2, 2, 1), "no dimension may be 0"),
    (DETECT, "scores", zeros(1, 3, 1), "at least one more"),
    (DETECT, "deltas", zeros(1, 3, 3), "4 or more"),
    (DETECT, "deltas", zeros(1, 2, 4), r"it must be \[1, 3\]"),
    (DETECT, "anchors", zeros(2, 4), r"it must be \[3, 4\]"),
    (DETECT, "scale_h", np.nan, "above 0"),
    (DETECT, "max_detections", 0, "1 or more"),
    (DETECT, "max_classes_per_detection", 0, "1 or more"),
    (DETECT, "score_threshold", -1.0, "0 or more"),
    (DETECT, "iou_threshold", -1.0, "0 or more"),
    (PEAK, "heatmaps", zeros(1, 1, 2, 3), "square"),
    (PEAK, "heatmaps", zeros(1, 1, 1, 1), "at least 2 × 2"),
    (PEAK, "boxes", zeros(2, 4), r"it must be \[1, 4\]"),
    (PEAK, "boxes", f32([[9, 0, 1, 1]]), "x1 <= x2"),
]


@pytest.mark.parametrize(("op", "name", "value", "cause"), REFUSALS)
def test_a_refusal_names_the_operand_and_the_cause(op, name, value, cause):
    with pytest.raises(core_ops.Invalid, match=cause) as refusal:
        run(op, {name: value})
    assert refusal.value.operand == name


def test_results_too_large_are_refused():
    with pytest.raises(core_ops.OpserveError, match="bytes"):
        run(DETECT, {"max_detections": HUGE, "max_classes_per_detection": HUGE})
    with pytest.raises(core_ops.OpserveError, match="bytes"):
        run(ALIGN, {"output_height": HUGE})


def test_quantized_align_refuses_an_output_scale_that_needs_a_multiplier_of_one():
    inputs = {"input": quantized(QU8, np.ones((1, 4, 4, 1)), 255.0)}
    inputs |= {"boxes": quantized(QU16, [[0, 0, 48, 48]])}
    assert run(ALIGN, inputs, [{"type": QU8, "scale": 0.26}])[0].min() == 255
    with pytest.raises(core_ops.Invalid, match=r"above 0\.25"):
        run(ALIGN, inputs, [{"type": QU8, "scale": 0.25}])


def test_only_signed_proposals_take_anchors_of_another_scale():
    def inputs(type):
        return {
            "scores": quantized(type, [[[[9]]]]),
            "deltas": quantized(type, [[[[0, 0, 0, 0]]]]),
            "anchors": quantized(SYMM16, [[0, 0, 8, 6]], 0.5),
            "image_sizes": quantized(QU16, [[80, 80]]),
        }

    assert run(PROPOSE, inputs(QS8))[1].tolist() == [[0, 0, 32, 24]]
    with pytest.raises(core_ops.Invalid, match=r"`anchors`.*scale 0\.125"):
        run(PROPOSE, inputs(QU8))


def test_a_dropped_box_lets_the_last_candidate_win_a_tie():
    boxes = f32([[x, 0, x + 1, 1] * 2 for x in (0, 0, 10, 20)])
    inputs = {"scores": np.ones((4, 2), f32), "boxes": boxes, "batch_index": i32([0] * 4)}
    assert run(NMS, inputs)[1][:, 0].tolist() == [0, 20, 10]


def test_an_inverted_box_passes_where_nnapi_does_not_look():
    boxes = f32([[0, 0, 1, 1, 5, 5, 2, 2]])
    inputs = {"scores": f32([[0, 1]]), "boxes": boxes, "batch_index": i32([0])}
    assert run(NMS, inputs)[1].tolist() == [[5, 5, 2, 2]]


def test_only_litert_refuses_an_anchor_of_negative_size():
    inputs = {"anchors": f32([[0, 0, -1, 1]] * 3)}
    assert run(DETECT, inputs)[1][0, 0].tolist() == [0.5, -0.5, -0.5, 0.5]
    with pytest.raises(core_ops.Invalid, match="must not be negative"):
        run(DETECT, inputs, arithmetic="litert-reference")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("op", [ALIGN, NMS, PROPOSE, DETECT])
@pytest.mark.parametrize("arithmetic", ["nnapi", "litert-reference"])
def test_extreme_scalars_give_a_result_or_a_refusal_that_names_an_operand(op, arithmetic):
    extremes = {int: [0, -1, HUGE, -HUGE - 1], float: [0.0, -1.0, 1e-45, 3e38, np.inf, np.nan]}
    for name, usual in ops.catalogue()[op].example.inputs.items():
        for value in extremes.get(type(usual), []):
            try:
                results = run(op, {name: value}, arithmetic=arithmetic)
            except core_ops.Invalid as refusal:
                assert refusal.operand or refusal.rule == "O7"
            else:
                assert len({len(y) for y in results}) == 1
