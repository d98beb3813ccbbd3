"""Running non-maximum suppression, and ordering what survives it."""

import math

import numpy as np

from core_ops.kernels.detection import suppression
from core_ops.kernels.detection.suppression import Policy
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.model.limits import allocate


class Suppressor:
    """Working memory for up to `rows` boxes an image, and `scores` scores in all."""

    def __init__(self, rows: int, scores: int) -> None:
        self._memory = (
            allocate((suppression.POOL_ROWS, rows + LANES), np.float32),
            allocate(rows, np.int32),
            allocate(scores, np.int32),
            allocate(scores, np.float32),
        )

    def __call__(
        self, scores: Array, boxes: Array, image_starts: Array, policy: Policy
    ) -> tuple[Array, Array]:
        """The flat indices and final scores of the survivors, by image, class and order of choice.

        Of several columns of scores, the first is the background's and is left out.
        """
        first_class = min(scores.shape[1] - 1, 1)
        count = suppression.suppress(
            scores, boxes, image_starts, first_class, policy, *self._memory
        )
        kept, kept_scores = self._memory[2:]
        return kept[:count], kept_scores[:count]


def just_above(threshold: float) -> float:
    """The bound b for which a float32 is >= b exactly when it is > `threshold`."""
    if threshold == math.inf:
        return math.nan
    with np.errstate(all="ignore"):
        return float(np.nextafter(np.float32(threshold), np.float32(np.inf)))


def limit_or_all(limit: int) -> int:
    """NNAPI writes "no limit" as a negative number."""
    return limit if limit >= 0 else 2**31


def highest_first(scores: Array, count: int) -> Array:
    """The columns of each row's `count` highest scores. Ties keep their order; NaN comes last."""
    with np.errstate(invalid="ignore"):
        bits = (np.float32(0) - scores).view(np.int32)  # also makes the two zeros one
    ascending = np.where(np.isnan(scores), np.int32(2**31 - 1), bits ^ ((bits >> 31) & 0x7FFFFFFF))
    # With the column in its low half no two keys are equal, so a fast unstable sort will do.
    keys = (ascending.astype(np.int64) << 32) | np.arange(scores.shape[1])
    if count < scores.shape[1]:
        keys = np.partition(keys, count)[:, :count]
    return np.asarray(np.sort(keys) & 0xFFFFFFFF)


def best_of_each_image(images: Array, scores: Array, limit: int) -> tuple[Array, Array]:
    """The positions of each image's `limit` highest scores, and their ranks within the image.

    `images` is sorted. Ties keep their order, and NaN comes last.
    """
    order = np.lexsort((-scores, images))
    ranks = np.arange(images.size) - np.searchsorted(images, images)
    return order[ranks < limit], ranks[ranks < limit]
