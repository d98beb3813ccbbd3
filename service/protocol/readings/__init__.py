"""A model's outputs as a person reads them: classes, boxes and masks, with their labels.

`opserve run`, the routes and through them the page all read outputs here.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from core_ops.model import Operand
from service.protocol import photos
from service.protocol.answers import Readings
from service.protocol.readings.boxes import detections
from service.protocol.readings.classes import rankings
from service.protocol.readings.labels import Labels, given_labels, label_at
from service.protocol.readings.masks import mask

__all__ = ["MOST_ROWS", "given_labels", "read"]

MOST_ROWS = 16  # of scores; more are no batch that a person would read


@np.errstate(all="ignore")  # outputs may hold anything
def read(
    outputs: Mapping[str, Operand],
    metadata: Mapping[str, Any],
    inputs: Iterable[Operand],
    given: Sequence[str],
    top: int,
    most_rows: int = MOST_ROWS,
) -> Readings:
    """Boxes and masks lie on the first of `inputs` that is a picture. `given` are labels."""
    labels = Labels(given, metadata)
    picture = next(filter(None, map(photos.likely_layout, inputs)), None)
    usable = {name: x for name, x in outputs.items() if x.size and x.type.dtype.kind != "c"}
    readings = Readings(detections=detections(usable, metadata.get("detector"), picture, labels))
    for name, operand in usable.items():
        if readings.detections and name in readings.detections.outputs:
            continue
        if picture and (found := mask(name, operand, picture, labels)):
            readings.masks.append(found)
        elif names := metadata.get("value_labels", {}).get(name):
            ids = np.ravel(operand)[:top].tolist()
            readings.names[name] = [label_at(names, index) for index in ids]
        else:
            is_sole = picture is not None and len(outputs) == 1
            readings.rankings += rankings(name, operand, labels, top, most_rows, is_sole)
    readings.warnings = labels.warnings()
    return readings
