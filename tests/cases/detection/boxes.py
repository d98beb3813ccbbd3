import numpy as np

from tests.cases import Case, case
from tests.oracle.detection import boxes as detection
from tests.oracle.detection.boxes import integers
from tests.oracle.detection.roi_align import roi_align
from tests.oracle.tensors import Tensor


def coordinates(type, values):
    if "QUANT" in type:
        return Tensor(type, None, 0.125).holding(np.asarray(values) * 8)
    return Tensor(type, None).holding(values)


def corners(draw, count, extent=(24, 24)):
    """Well-formed boxes. On a coarse grid, some coincide, touch or have no area."""
    points = draw.rng.uniform(0, 1, (count, 2, 2))
    if draw.chance():
        points = np.round(points * 4) / 4
    return (np.sort(points, axis=1) * extent).reshape(count, 4)


def scores_with_ties(draw, type, shape):
    scores = draw.tensor(type, shape, spread=1)
    if all(shape) and draw.chance():
        return scores.holding(draw.rng.choice(scores.data.ravel()[:6], shape))
    return scores


def small_deltas(draw, type, shape):
    if "QUANT" in type:
        return draw.tensor(type, shape, scale=draw.scale() / 64)
    return draw.tensor(type, shape, spread=draw.choice([0, 0.3, 2]))


def few_or_none(draw, most):
    return 0 if draw.chance(0.1) else draw.int(1, most)


@case("ROI_ALIGN")
def aligned(draw, types, op):
    images, height, width, nchw = draw.int(1, 3), draw.int(1, 7), draw.int(1, 7), draw.chance()
    depth, count = draw.length(), few_or_none(draw, 3)
    shape = (images, depth, height, width) if nchw else (images, height, width, depth)
    x, strides = draw.tensor(types["T"], shape), [draw.choice([0.5, 1.0, 3.0, 16.0]) for _ in "yx"]
    # A third is rounded up in float32, so the far edge is just out of reach.
    reach = [
        n * s * (0.99 if s == 3 else 1) for n, s in [(width, strides[1]), (height, strides[0])]
    ]
    boxes = coordinates(types["B"], corners(draw, count, reach))
    inputs = [x, boxes, integers(draw.rng.integers(0, images, count))]
    inputs += [draw.int(1, 3), draw.int(1, 3), *strides, draw.int(0, 3), draw.int(0, 3), nchw]
    scale = {"scale": x.scale * draw.choice([0.3, 1, 2.5])} if x.is_quantized else {}
    return Case(inputs, [roi_align(*inputs, draw.output(x.type, **scale))])


@case("AXIS_ALIGNED_BBOX_TRANSFORM")
def transformed(draw, types, op):
    count, images = few_or_none(draw, 9), draw.int(1, 3)
    inputs = [
        coordinates(types["B"], corners(draw, count)),
        small_deltas(draw, types["T"], (count, 4 * draw.int(1, 4))),
        integers(draw.rng.integers(0, images, count)),
        coordinates(types["B"], draw.rng.uniform(10, 40, (images, 2))),
    ]
    return Case(inputs, detection.bbox_transform(*inputs))


@case("BOX_WITH_NMS_LIMIT")
def suppressed(draw, types, op):
    rows, classes = few_or_none(draw, 36), draw.int(2, 4)
    inputs = [
        scores_with_ties(draw, types["T"], (rows, classes)),
        coordinates(types["B"], corners(draw, rows * classes).reshape(rows, 4 * classes)),
        integers(np.cumsum(draw.rng.random(rows) < 0.06) % 2 * 5),
        draw.choice([-np.inf, -1.0, 0.0, 0.0, 0.5]),
        draw.choice([-1, -1, 0, 3, 9, 2**31 - 1]),
        draw.int(0, 2),
        draw.choice([0.0, 0.25, 0.5, 1.0]),
        draw.choice([0.0, 0.125, 0.5]),
        draw.choice([-1.0, 0.0, 0.125, 0.5]),
    ]
    return Case(inputs, detection.box_with_nms_limit(*inputs))


@case("GENERATE_PROPOSALS")
def proposed(draw, types, op):
    images, height, width, depth = draw.int(1, 2), draw.int(1, 4), draw.int(1, 4), draw.int(1, 3)
    nchw = draw.chance()

    def shape(channels):
        return (images, channels, height, width) if nchw else (images, height, width, channels)

    inputs = [
        scores_with_ties(draw, types["T"], shape(depth)),
        small_deltas(draw, types["T"], shape(4 * depth)),
        coordinates(types["A"], corners(draw, depth) + np.array([-6, -6, 2, 2])),
        coordinates(types["B"], draw.rng.uniform(10, 40, (images, 2))),
        *(draw.choice([0.0, 2.5, 4.0]) for _ in "yx"),
        draw.choice([-1, 0, 5, 20, 2**31 - 1]),
        draw.choice([-1, -1, 0, 4, 2**31 - 1]),
        draw.choice([0.25, 0.5, 0.75, 1.0]),
        draw.choice([-1.0, 0.0, 4.0, 12.0]),
        nchw,
    ]
    return Case(inputs, detection.generate_proposals(*inputs))


@case("DETECTION_POSTPROCESSING")
def postprocessed(draw, types, op):
    images, anchors, classes = draw.int(1, 2), draw.int(1, 30), draw.choice([2, 3, 5, 11])
    inputs = [
        scores_with_ties(draw, types["T"], (images, anchors, classes)),
        small_deltas(draw, types["T"], (images, anchors, draw.int(4, 6))),
        coordinates(types["T"], draw.rng.integers(0, 5, (anchors, 4))),
        *(draw.choice([1.0, 5.0, 10.0]) for _ in "yxhw"),
        draw.chance(),
        *(draw.int(1, most) for most in (12, 4, 5)),
        draw.choice([0.0, 0.5, 1.0]),
        draw.choice([0.0, 0.25, 0.5]),
        draw.chance(),
    ]
    return Case(inputs, detection.detection_postprocessing(*inputs))


@case("HEATMAP_MAX_KEYPOINT")
def located(draw, types, op):
    count, size, depth, nchw = draw.int(1, 2), draw.int(2, 5), draw.length() % 70, draw.chance()
    shape = (count, depth, size, size) if nchw else (count, size, size, depth)
    boxes = coordinates(types["B"], corners(draw, count))
    inputs = [scores_with_ties(draw, types["T"], shape), boxes, nchw]
    return Case(inputs, detection.heatmap_max_keypoint(*inputs, draw.output(types["T"])))
