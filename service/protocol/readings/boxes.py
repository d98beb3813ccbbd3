"""A detector's boxes, where the model has decoded them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from core_ops.model import Array, Operand
from service.protocol.answers import Box, Detections
from service.protocol.photos import Layout
from service.protocol.readings.labels import Labels, label_at
from service.protocol.readings.numbers import real

_MOST_BOXES = 100
_OVERLAP = 0.5  # intersection over union, above which a box is the same object
_NAMES = {"boxes": "box", "scores": "score|conf", "classes": "class|label"}


def detections(
    outputs: Mapping[str, Operand],
    detector: Mapping[str, Any] | None,
    picture: Layout | None,
    labels: Labels,
) -> Detections | None:
    """Of the first image. `detector` is that of the model's metadata; without it, names tell."""
    roles = detector or (picture and _by_name(outputs))
    if not roles or roles["boxes"] not in outputs:
        return None
    rows = np.shape(outputs[roles["boxes"]])[-2:]
    if len(rows) < 2 or rows[1] != 4 or outputs[roles["boxes"]].size != 4 * rows[0]:
        return None
    parts = {x: real(outputs[roles[x]]) for x in _NAMES if roles.get(x) in outputs}
    if "scores" not in parts or any(part.size % rows[0] for part in parts.values()):
        return None
    corners, scores = parts["boxes"].reshape(rows), parts["scores"].reshape(rows[0], -1)
    is_x_first = not detector and picture is not None and picture.is_planar
    corners = corners if is_x_first else corners[:, [1, 0, 3, 2]]
    rule = "Boxes as the model decoded them."
    if picture and not detector:
        if not (corners[:, :2] <= corners[:, 2:]).all():  # offsets from anchors, or sizes
            return None
        if corners.max() > 2:
            corners = corners / ([picture.width, picture.height] * 2)
        order = "x1, y1, x2, y2" if is_x_first else "y1, x1, y2, x2"
        rule = f"Boxes by the outputs' names, taken as {order}, and thinned where they overlap."

    ids, best, names = _classes(roles, scores, parts.get("classes"), labels)
    is_used = (corners[:, :2] < corners[:, 2:]).all(1) & np.isfinite(corners).all(1)
    used = np.flatnonzero(is_used)
    ranked = used[np.argsort(-best[used], kind="stable")]
    kept = ranked[:_MOST_BOXES].tolist() if detector else _without_overlaps(ranked, corners, ids)
    boxes = [
        Box(
            index=ids[i] if ids[i] >= 0 else None,
            label=label_at(names, ids[i]),
            score=best[i],
            corners=corners[i].tolist(),
        )
        for i in kept
    ]
    read = [name for name in outputs if name in roles.values()]
    return Detections(outputs=read, rule=rule, boxes=boxes)


def _by_name(outputs: Mapping[str, Operand]) -> dict[str, str]:
    """A role that two outputs could have is given to neither."""
    matches = {
        role: [name for name in outputs if re.search(f"(?i)(?:{word})", name)]
        for role, word in _NAMES.items()
    }
    roles = {role: names[0] for role, names in matches.items() if len(names) == 1}
    return roles if "boxes" in roles else {}


def _classes(
    roles: Mapping[str, Any], scores: Array, classes: Array | None, labels: Labels
) -> tuple[Array, Array, Sequence[str]]:
    """Each box's class (-1 for none) and score, and the classes' labels."""
    if scores.shape[1] > 1:
        # Scores that add up to 1 have a class for "nothing", which comes first.
        first = int(np.allclose(scores.sum(1), 1, atol=0.05))
        names = labels.of_scores(roles["scores"], scores.shape[1])
        return scores[:, first:].argmax(1) + first, scores[:, first:].max(1), names
    if classes is None or classes.size != scores.size:
        return np.full(len(scores), -1), scores[:, 0], ()
    ids = np.nan_to_num(classes.ravel(), nan=-1).clip(-1, 2**31).round().astype(int)
    return ids, scores[:, 0], labels.of_ids(roles["classes"], ids.max(), roles.get("class_count"))


def _without_overlaps(ranked: Array, corners: Array, ids: Array) -> list[int]:
    areas, kept = (corners[:, 2:] - corners[:, :2]).prod(1), list[int]()
    while len(ranked) and len(kept) < _MOST_BOXES:
        first, ranked = ranked[0], ranked[1:]
        kept.append(first)
        low = np.maximum(corners[first, :2], corners[ranked, :2])
        shared = (np.minimum(corners[first, 2:], corners[ranked, 2:]) - low).clip(0).prod(1)
        is_apart = shared <= _OVERLAP * (areas[first] + areas[ranked] - shared)
        ranked = ranked[is_apart | (ids[ranked] != ids[first])]
    return kept
