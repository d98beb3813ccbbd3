"""DETECTION_POSTPROCESSING against LiteRT's TFLite_Detection_PostProcess."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import core_ops
from tests.oracle.tensors import F32, QU8, Tensor
from tests.support.comparing import assert_elements_match
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, ModelBuilder, run_litert


def by_litert(scores, deltas, anchors, options, arithmetic):
    builder = ModelBuilder()
    inputs = [builder.input(deltas), builder.input(scores), builder.constant(anchors)]
    outputs = [builder.output(Tensor(F32, np.zeros(1, np.float32))) for _ in range(4)]
    operator = builder.operator("CUSTOM", inputs, outputs)
    operator.customOptions = list(flexbuffers.Dumps(options))
    builder.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    return run_litert(builder.build(), [deltas.data, scores.data], arithmetic)


def by_opserve(scores, deltas, anchors, options, arithmetic):
    """The mapping that the operation's page describes."""
    missing = options["num_classes"] + 1 - scores.shape[2]
    inputs = [np.pad(scores.real(), [(0, 0), (0, 0), (missing, 0)]), deltas.real(), anchors.real()]
    names = (
        "y_scale x_scale h_scale w_scale use_regular_nms max_detections max_classes_per_detection"
        " detections_per_class nms_score_threshold nms_iou_threshold"
    )
    inputs += [*map(options.get, names.split()), False]
    results = core_ops.run("DETECTION_POSTPROCESSING", inputs, arithmetic=arithmetic)
    return [np.asarray(results[i], np.float32) for i in (1, 2, 0, 3)]


def drawn(draw, is_regular):
    count, classes = draw.choice([1, 7, 40, 300]), draw.choice([1, 2, 3, 8, 17, 90])
    levels = draw.choice([2, 5, 256])  # few levels make many ties, also with the threshold
    steps = draw.rng.integers(0, levels, (1, count, classes + draw.int(0, 1)), np.uint8)
    spread = draw.choice([0, 100])  # without deltas, overlaps fall on the threshold
    moves = draw.rng.integers(128 - spread, 129 + spread, (1, count, draw.int(4, 6)), np.uint8)
    tensors = [
        Tensor(QU8, steps, 1 / 256),
        Tensor(QU8, moves, 0.0437, 128),
        Tensor(QU8, draw.rng.integers(0, 5, (count, 4), np.uint8), draw.choice([0.25, 0.213])),
    ]
    options = {f"{axis}_scale": draw.choice([5.0, 10.0]) for axis in "yxhw"} | {
        "num_classes": classes,
        "use_regular_nms": is_regular,
        "max_detections": draw.choice([1, 10, 100]),
        "max_classes_per_detection": draw.choice([1, 1, 2, 3, 6, 20]),
        "detections_per_class": draw.choice([1, 4, 100]),
        "nms_score_threshold": draw.choice([-1.0, 0.0, 1e-8, 1 / 256, 0.3]),
        "nms_iou_threshold": draw.choice([0.25, 0.5, 0.6, 1.0]),
    }
    return [Tensor(F32, t.real()) for t in tensors] if draw.chance() else tensors, options


def written_rows(options, count):
    """LiteRT leaves the others as it found them."""
    rows = np.zeros((options["max_detections"], options["max_classes_per_detection"]), bool)
    if options["use_regular_nms"]:
        rows.flat[: options["max_detections"]] = True
    else:
        rows[:count, : options["num_classes"]] = True
    return rows.ravel()


@pytest.mark.parametrize("is_regular", [False, True], ids=["fast", "regular"])
@pytest.mark.parametrize("arithmetic", BACK_ENDS)
def test_equals_litert_bit_for_bit(arithmetic, is_regular):
    draw = Draw([len(arithmetic), is_regular])
    for _ in range(80):
        tensors, options = drawn(draw, is_regular)
        *want, want_count = by_litert(*tensors, options, arithmetic)
        *got, got_count = by_opserve(*tensors, options, arithmetic)
        assert_elements_match(got_count, want_count)
        written = written_rows(options, int(want_count[0]))
        for ours, theirs in zip(got, want, strict=True):
            assert_elements_match(ours[:, written], theirs[:, written])
            assert not ours[:, ~written].any()
