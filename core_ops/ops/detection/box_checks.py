"""Checks on the boxes and batch indices that come with the data."""

import numpy as np

from core_ops.errors import Invalid
from core_ops.model import Array


def check_boxes(name: str, boxes: Array, is_good: Array, requirement: str) -> None:
    """Refuses the first of the [B, 4] boxes that is not good."""
    if not is_good.all():
        index = int(is_good.argmin())
        corners = ", ".join(map(str, boxes[index]))
        raise Invalid(f"`{name}` has ({corners}) as box {index}; {requirement}", operand=name)


def check_corners(name: str, boxes: Array, exempt: Array | bool = False) -> None:
    is_ordered = (boxes[:, 0] <= boxes[:, 2]) & (boxes[:, 1] <= boxes[:, 3])
    check_boxes(name, boxes, is_ordered | exempt, "it needs x1 <= x2 and y1 <= y2")


def check_batch_index(batch_index: Array, images: int) -> None:
    is_outside = batch_index.view(np.uint32) >= min(images, 2**31)
    if is_outside.any():
        box = int(is_outside.argmax())
        cause = f"is {batch_index[box]} for box {box}; it must lie from 0 to {images - 1}"
        raise Invalid(f"`batch_index` {cause}", operand="batch_index")
