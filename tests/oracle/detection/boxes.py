"""The detection operations, a box at a time, in NumPy's float32 scalars."""

import numpy as np

from tests.oracle.tensors import I32, Tensor, half_away

f32 = np.float32
quiet = np.errstate(all="ignore")


def stored(real, like):
    real = np.asarray(real, f32)
    if not like.is_quantized:
        return like.holding(real)
    steps = half_away(real / f32(like.scale) + f32(like.zero_point))
    return like.holding(np.clip(np.nan_to_num(steps), *like.range))


def integers(values):
    return Tensor(I32, np.array(values, np.int32))


def exp(x):
    return np.exp(np.asarray(x, np.float64)).astype(f32)


def overlap(a, b):
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = sides[0] * sides[1]
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def best_first(items, score):
    return sorted(items, key=lambda item: (1, 0) if np.isnan(score(item)) else (0, -score(item)))


def greedy(candidates, scores, limit, drops):
    """NNAPI's loop. `drops(candidate, kept)` may lower the candidate's score."""
    todo, kept = list(candidates), []
    while todo and len(kept) != limit:
        best = max(range(len(todo)), key=lambda i: scores[todo[i]])
        todo[0], todo[best] = todo[best], todo[0]
        kept.append(todo.pop(0))
        i = 0
        while i < len(todo):
            if drops(todo[i], kept[-1]):
                todo[i] = todo[-1]
                todo.pop()
            else:
                i += 1
    return kept


def hard(candidates, scores, boxes, limit, threshold):
    return greedy(candidates, scores, limit, lambda i, j: overlap(boxes[i], boxes[j]) >= threshold)


def moved(box, delta, image_size):
    size = box[2:] - box[:2]
    centre, size = (box[:2] + box[2:]) / 2 + delta[:2] * size, exp(delta[2:]) * size
    corners = np.concatenate([centre - size / 2, centre + size / 2])
    bound = np.tile(image_size[::-1], 2)
    corners = np.where(corners < 0, f32(0), corners)
    return np.where(bound < corners, bound, corners)


@quiet
def bbox_transform(boxes, deltas, batch_index, image_sizes):
    rows = [
        [moved(box, delta, image_sizes.real()[image]) for delta in row.reshape(-1, 4)]
        for box, row, image in zip(boxes.real(), deltas.real(), batch_index.data, strict=True)
    ]
    return [stored(np.reshape(rows, deltas.shape), boxes)]


@quiet
def box_with_nms_limit(scores, boxes, batch_index, threshold, limit, kernel, iou, sigma, floor):
    now, corners = scores.real(), boxes.real().reshape(*scores.shape, 4)

    def drops(candidate, kept):
        shared = overlap(corners[candidate], corners[kept])
        if kernel == 2:
            now[candidate] *= exp(-shared * shared / f32(sigma))
        elif not shared < iou:
            now[candidate] *= 1 - shared if kernel else 0
        return now[candidate] < floor

    found, changes = [], np.flatnonzero(np.diff(batch_index.data)) + 1
    for rows in np.split(np.arange(len(now)), changes):
        kept = []
        for label in range(1, scores.shape[1]):
            candidates = [(row, label) for row in rows if now[row, label] > threshold]
            kept += greedy(candidates, now, limit, drops)
        kept = best_first(kept, now.__getitem__)[: limit if limit >= 0 else None]
        found += sorted(kept, key=lambda place: place[1])
    return [
        stored([now[place] for place in found], scores),
        stored(np.reshape([corners[place] for place in found], (-1, 4)), boxes),
        integers([label for _, label in found]),
        integers([batch_index.data[row] for row, _ in found]),
    ]


@quiet
def generate_proposals(
    scores, deltas, anchors, image_sizes, y_stride, x_stride, before, after, iou, min_size, nchw
):
    maps, moves = (t.real().transpose(0, 2, 3, 1) if nchw else t.real() for t in (scores, deltas))
    found = []
    for image, size in enumerate(image_sizes.real()):
        places, boxes = list(np.ndindex(maps.shape[1:])), {}
        if 0 < before < len(places):
            places = best_first(places, maps[image].__getitem__)[:before]
        for y, x, a in places:
            anchor = anchors.real()[a] + np.tile([f32(x) * x_stride, f32(y) * y_stride], 2)
            box = moved(anchor, moves[image, y, x, 4 * a : 4 * a + 4], size)
            sides = box[2:] - box[:2]
            if all(sides > min_size) and all(box[:2] + sides / 2 < size[::-1]):
                boxes[y, x, a] = box
        kept = hard(boxes, maps[image], boxes, after, iou)
        found += [(maps[image][place], boxes[place], image) for place in kept]
    return [
        stored([score for score, _, _ in found], scores),
        stored(np.reshape([box for _, box, _ in found], (-1, 4)), image_sizes),
        integers([image for _, _, image in found]),
    ]


@quiet
def detection_postprocessing(scores, deltas, anchors, *scalars):
    *scales, regular, limit, per_box, per_class, threshold, iou, with_background = scalars
    scales, centres, sizes = np.array(scales, f32), anchors.real()[:, :2], anchors.real()[:, 2:]
    shape = len(scores.data), limit if regular else limit * per_box
    out_scores, out_boxes, out_classes = np.zeros(shape), np.zeros((*shape, 4)), np.zeros(shape)
    counts, labels = [], range(1, scores.shape[2])
    for image, (table, delta) in enumerate(zip(scores.real(), deltas.real(), strict=True)):
        centre = centres + sizes * delta[:, :2] / scales[:2]
        reach = sizes * exp(delta[:, 2:4] / scales[2:]) * 0.5
        boxes, found = np.hstack([centre - reach, centre + reach]), []
        if regular:
            for label in labels:
                candidates = np.flatnonzero(table[:, label] > threshold)
                kept = hard(candidates, table[:, label], boxes, per_class, iou)
                found += [(anchor, label) for anchor in kept]
            found = best_first(found, table.__getitem__)[:limit]
        else:
            best = np.array([max(row[1:]) for row in table])
            for anchor in hard(np.flatnonzero(best > threshold), best, boxes, limit, iou):
                places = [(anchor, label) for label in labels]
                found += best_first(places, table.__getitem__)[:per_box]
        for row, (anchor, label) in enumerate(found):
            out_scores[image, row], out_boxes[image, row] = table[anchor, label], boxes[anchor]
            out_classes[image, row] = label if with_background else label - 1
        counts.append(len(found))
    return [*map(scores.holding, (out_scores, out_boxes)), integers(out_classes), integers(counts)]


def refined(g, peak, tolerance):
    """The offset (x, y) and the score of a 3 × 3 neighbourhood's stationary point."""
    b = -np.array([g[1, 2] - g[1, 0], g[2, 1] - g[0, 1]]) / 2
    xx, yy = g[1, 0] - 2 * g[1, 1] + g[1, 2], g[0, 1] - 2 * g[1, 1] + g[2, 1]
    xy = (g[2, 2] - g[2, 0] - g[0, 2] + g[0, 0]) / 4
    determinant = xx * yy - xy * xy
    if abs(determinant) < tolerance + tolerance * (xx * yy):
        return np.zeros(2, f32), peak
    d = np.array([yy * b[0] - xy * b[1], xx * b[1] - xy * b[0]]) / determinant
    if any(abs(d) > 1.5):
        d *= 1.5 / max(abs(d))
    curve = (xx * d[0] + xy * d[1]) * d[0] + (xy * d[0] + yy * d[1]) * d[1]
    return d, g[1, 1] - b[0] * d[0] - b[1] * d[1] + curve / 2


@quiet
def heatmap_max_keypoint(heatmaps, boxes, nchw, output):
    maps = heatmaps.real() if nchw else heatmaps.real().transpose(0, 3, 1, 2)
    tolerance = f32(1e-3 if heatmaps.data.dtype == np.float16 else 1e-5)
    scores, points = np.zeros(maps.shape[:2]), np.zeros((*maps.shape[:2], 2))
    for place in np.ndindex(scores.shape):
        box, heat = boxes.real()[place[0]], np.fmax(maps[place], np.finfo(f32).min)
        y, x = np.unravel_index(heat.argmax(), heat.shape)
        around = np.pad(maps[place], 1, "reflect")[y : y + 3, x : x + 3]
        offset, scores[place] = refined(around, heat[y, x], tolerance)
        points[place] = (f32([x, y]) + offset + 0.5) / len(heat) * (box[2:] - box[:2]) + box[:2]
    return [stored(scores, output), stored(points, boxes)]
