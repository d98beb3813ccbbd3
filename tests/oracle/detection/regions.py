"""ONNX's RoiAlign and NonMaxSuppression, a box at a time."""

import itertools
import math

import numpy as np


def neighbours(start, extent, bins, index, ratio, size):
    """For each sample along one bin, the two indices with their weights."""
    count = ratio or math.ceil(extent / bins)
    for sample in range(count):
        place = start + extent / bins * (index + (sample + 0.5) / count)
        inside, weight = np.clip(place, 0, size - 1), float(-1 <= place <= size)
        low, along = int(inside), inside % 1
        yield [(low, weight * (1 - along)), (min(low + 1, size - 1), weight * along)]


def crop(image, box, height, width, ratio, half_pixel, takes_max):
    x1, y1, x2, y2 = box - 0.5 * half_pixel
    least = -np.inf if half_pixel else 1
    out = np.zeros((height, width, image.shape[2]))
    for i, j in np.ndindex(height, width):
        rows = neighbours(y1, max(y2 - y1, least), height, i, ratio, image.shape[0])
        columns = neighbours(x1, max(x2 - x1, least), width, j, ratio, image.shape[1])
        samples = [
            [a * b * image[y, x] for (y, a), (x, b) in itertools.product(*pair)]
            for pair in itertools.product(rows, columns)
        ]
        if samples:
            out[i, j] = np.max(samples, (0, 1)) if takes_max else np.sum(samples, 1).mean(0)
    return out


@np.errstate(all="ignore")
def overlap(a, b):
    """Each is [low corner, high corner]."""
    shared = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return shared / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - shared)


def suppress_by_class(boxes, scores, most, threshold, least, centred):
    pairs = boxes.reshape(*boxes.shape[:2], 2, 2)
    if centred:
        pairs = pairs[:, :, :1] + pairs[:, :, 1:] * np.float32([[-0.5], [0.5]])
    corners, found = np.sort(pairs, 2), []
    for batch, label in np.ndindex(scores.shape[:2]):
        own, chosen = scores[batch, label], []
        for box in np.argsort(-own, kind="stable"):
            is_apart = not any(
                overlap(*corners[batch, [box, other]]) > threshold for other in chosen
            )
            if is_apart and len(chosen) < most and (least is None or own[box] > least):
                chosen.append(box)
        found += [(batch, label, box) for box in chosen]
    return np.int64(found).reshape(-1, 3)
