"""A segmenter's output, as a class for each position."""

import numpy as np

from core_ops.model import Array, Operand
from core_ops.wire import as_operand, operand_to_json
from service.protocol.answers import Mask, Region
from service.protocol.photos import Layout
from service.protocol.readings.labels import Labels, label_at
from service.protocol.readings.numbers import is_whole, real

_COARSEST = 8  # times the picture; a coarser map holds features or key points
_MOST_CLASSES = 256


def mask(name: str, output: Operand, picture: Layout, labels: Labels) -> Mask | None:
    scores = _over_picture(np.asarray(output), picture)
    if scores is None or scores.shape[-1] > _MOST_CLASSES:
        return None
    channels = scores.shape[-1]
    if channels > 1:
        rule, classes = "the class that scores highest", scores.argmax(-1)
        names = labels.of_scores(name, channels)
    else:
        values = real(output).reshape(scores.shape[:2])
        low, high = values.min(), values.max()
        if is_whole(output) and low >= 0 and high < _MOST_CLASSES:
            rule, classes, names = "the class that it holds", values, labels.of_ids(name, int(high))
        elif low < 0 or high <= 1:  # logits or probabilities; a depth map is neither
            threshold = 0 if low < 0 else 0.5
            rule, classes = f"class 1 where it is above {threshold}", values > threshold
            names = [x for label in labels.of_scores(name, 1) for x in ("background", label)]
        else:
            return None
    classes = classes.astype(np.uint8)
    shares = np.bincount(classes.ravel()) / classes.size
    regions = [
        Region(index=i, label=label_at(names, i), share=shares[i])
        for i in np.argsort(-shares, kind="stable").tolist()
        if shares[i]
    ]
    return Mask(
        output=name,
        rule=f"Read as a mask: at each position, {rule}.",
        classes=operand_to_json(as_operand(classes, name)),
        regions=regions,
    )


def _over_picture(array: Array, picture: Layout) -> Array | None:
    """As [height, width, channels], if it has the picture's proportions and is no larger."""
    while array.ndim > 2 and array.shape[0] == 1:
        array = array[0]
    if array.ndim == 2:
        ways = [array[..., None]]
    elif array.ndim == 3:
        ways = [array, array.transpose(1, 2, 0)][:: -1 if picture.is_planar else 1]
    else:
        return None
    for way in ways:
        down, across = way.shape[0] / picture.height, way.shape[1] / picture.width
        is_alike = abs(down - across) < 1 / min(picture.height, picture.width)
        if is_alike and min(way.shape[:2]) > 1 and 1 / _COARSEST <= down <= 1:
            return way
    return None
