import numpy as np


def _overlaps(boxes):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    shared, areas = sides.clip(0).prod(-1), (high - low).prod(-1)
    return shared / (areas[:, None] + areas - shared)


def non_max_suppression(boxes, scores, most, iou_threshold, score_threshold, sigma):
    """For distinct scores above 0, and boxes with an area."""
    overlaps, scores, chosen = _overlaps(boxes), scores.astype(np.float64), {}
    while len(chosen) < most and scores.max(initial=-np.inf) > score_threshold:
        best = scores.argmax()
        chosen[best] = scores[best]
        scores *= np.exp(-0.5 / sigma * overlaps[best] ** 2) if sigma else 1
        scores[overlaps[best] >= iou_threshold] = -np.inf
    rest = [0] * (most - len(chosen))
    return [*chosen, *rest], [*chosen.values(), *rest], [len(chosen)]
