"""Faster R-CNN's and SSD's sizes. Peers for suppression use ORT's NonMaxSuppression."""

from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call

f32 = np.float32
IMAGE = f32([[608, 800]])


def ours(op, *inputs, **options):
    return partial(core_ops.run, op, list(inputs), **options)


def random_boxes(rng, count):
    sizes = rng.uniform(32, 300, (count, 2))
    low = rng.random((count, 2)) * (IMAGE[0, ::-1] - sizes)
    return f32(np.hstack([low, low + sizes]))


def moved(boxes, deltas):
    size = boxes[..., 2:] - boxes[..., :2]
    centre = boxes[..., :2] + size * (deltas[..., :2] + 0.5)
    reach = np.exp(deltas[..., 2:]) * size * 0.5
    return np.concatenate([centre - reach, centre + reach], -1).clip(0, np.tile(IMAGE[0, ::-1], 2))


def onnx_suppression(count, classes, limit, iou, least):
    """`(boxes, scores by class) -> rows of (class, box)`."""
    feed = {"boxes": np.zeros((1, count, 4), f32), "scores": np.zeros((1, classes, count), f32)}
    limits = {"limit": np.array([limit]), "iou": f32([iou]), "least": f32([least])}
    call = onnx_call([node("NonMaxSuppression", [*feed, *limits], ["y"])], feed, limits)

    def suppress(boxes, scores):
        feed.update(boxes=boxes[None], scores=np.ascontiguousarray(scores)[None])
        return call()[0][:, 1:]

    return suppress


def align(rng):
    x, boxes, index = rng.random((1, 38, 50, 256), f32), random_boxes(rng, 100), np.zeros(100, "i4")
    options = {"output_height": 7, "output_width": 7, "sampling_ratio": 2, "spatial_scale": 1 / 16}
    options["coordinate_transformation_mode"] = "output_half_pixel"
    feed = {"x": x.transpose(0, 3, 1, 2).copy(), "boxes": boxes, "index": index.astype(np.int64)}
    return {
        "opserve": ours("ROI_ALIGN", x, boxes, index, 7, 7, 16.0, 16.0, 2, 2, False),
        "ORT": onnx_call([node("RoiAlign", list(feed), ["y"], **options)], feed),
    }


def transform(rng):
    boxes, deltas = random_boxes(rng, 300), f32(rng.normal(0, 0.2, (300, 81 * 4)))
    return {
        "opserve": ours("AXIS_ALIGNED_BBOX_TRANSFORM", boxes, deltas, np.zeros(300, "i4"), IMAGE),
        "NumPy": lambda: moved(boxes[:, None], deltas.reshape(300, 81, 4)),
    }


def select(rng):
    boxes, scores = random_boxes(rng, 1000), f32(rng.dirichlet(np.full(81, 0.05), 1000))
    suppress = onnx_suppression(1000, 80, 100, 0.5, 0.05)

    def peer():
        label, box = suppress(boxes, scores[:, 1:].T).T
        return boxes[box[np.argsort(-scores[box, label + 1])[:100]]]

    inputs = scores, np.tile(boxes, 81), np.zeros(1000, "i4"), 0.05, 100, 0, 0.5, 1.0, 0.05
    return {"opserve": ours("BOX_WITH_NMS_LIMIT", *inputs), "NumPy and ORT": peer}


def propose(rng):
    scores, deltas = rng.random((1, 38, 50, 9), f32), f32(rng.normal(0, 0.2, (1, 38, 50, 36)))
    reach = np.array([[s * r, s / r] for s in (64, 128, 256) for r in (0.7, 1, 1.4)])
    anchors, suppress = f32(np.hstack([-reach, reach])), onnx_suppression(6000, 1, 300, 0.7, 0)
    shifts = np.tile(np.indices((38, 50))[::-1].reshape(2, -1).T * 16, 2)
    placed = f32(shifts[:, None] + anchors).reshape(-1, 4)

    def peer():
        best = np.argpartition(-scores.ravel(), 6000)[:6000]
        boxes = moved(placed[best], deltas.reshape(-1, 4)[best])
        return boxes[suppress(boxes, scores.ravel()[None, best])[:, 1]]

    inputs = scores, deltas, anchors, IMAGE, 16.0, 16.0, 6000, 300, 0.7, 0.0, False
    return {"opserve": ours("GENERATE_PROPOSALS", *inputs), "NumPy and ORT": peer}


def postprocess(rng):
    scores, deltas = rng.random((1, 1917, 91), f32) ** 8, f32(rng.normal(0, 1, (1, 1917, 4)))
    anchors, suppress = rng.random((1917, 4), f32), onnx_suppression(1917, 1, 10, 0.6, 0)

    def peer():
        centre = anchors[:, :2] + anchors[:, 2:] * deltas[0, :, :2] / 10
        reach = anchors[:, 2:] * np.exp(deltas[0, :, 2:] / 5) * 0.5
        boxes = np.hstack([centre - reach, centre + reach])
        kept = suppress(boxes, scores[:, :, 1:].max(axis=2))[:, 1]
        return boxes[kept], scores[0, kept, 1:].argmax(axis=1)

    inputs = scores, deltas, anchors, 10.0, 10.0, 5.0, 5.0, False, 10, 1, 100, 0.0, 0.6, False
    return {"opserve": ours("DETECTION_POSTPROCESSING", *inputs), "NumPy and ORT": peer}


def locate(rng):
    heatmaps = rng.random((20, 56, 56, 17), f32)
    return {
        "opserve": ours("HEATMAP_MAX_KEYPOINT", heatmaps, random_boxes(rng, 20), False),
        "NumPy, peaks only": lambda: heatmaps.reshape(20, -1, 17).argmax(axis=1),
    }


def jobs():
    rng = np.random.default_rng(0)
    yield "ROI_ALIGN 100 boxes of 38x50x256 to 7x7", align(rng)
    yield "AXIS_ALIGNED_BBOX_TRANSFORM 300 boxes, 81 classes", transform(rng)
    yield "BOX_WITH_NMS_LIMIT 1000 boxes, 81 classes", select(rng)
    yield "GENERATE_PROPOSALS 38x50x9 to 6000 to 300", propose(rng)
    yield "DETECTION_POSTPROCESSING 1917 anchors, 91 classes", postprocess(rng)
    yield "HEATMAP_MAX_KEYPOINT 20x56x56x17", locate(rng)
