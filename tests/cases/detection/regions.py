import numpy as np

from tests.cases import Case, case
from tests.oracle.detection import regions as oracle
from tests.oracle.tensors import F32, I32, I64, Tensor


@case("CROP_BOXES")
def crop_boxes(draw, types, op):
    shape = draw.int(1, 2), draw.int(1, 6), draw.int(1, 6), draw.choice([1, 3, 8, 19])
    x, count = draw.tensor(types["T"], shape, special=False), draw.int(1, 3)
    boxes = x.holding(draw.rng.uniform(-3, 8, (count, 4)))
    images = np.int32(draw.rng.integers(0, len(x.data), count))
    options = draw.int(1, 3), draw.int(1, 3), draw.int(0, 2), draw.chance(), draw.chance(0.3)
    y = np.zeros((count, *options[:2], shape[3]))
    for i, box in enumerate(boxes.data.astype(float)):
        y[i] = oracle.crop(x.data[images[i]].astype(float), box, *options)
    return Case([x, boxes, Tensor(I32, images), *options], [x.holding(y)], 1, 5e-5)


@case("SUPPRESS_BY_CLASS")
def suppress_by_class(draw, types, op):
    """Small whole numbers make equal scores, boxes without an area, and overlaps that tie."""
    batches, classes, count = draw.int(1, 2), draw.int(1, 3), draw.choice([1, 5, 17, 40])
    boxes = np.float32(draw.rng.integers(0, 6, (batches, count, 4)))
    scores = np.float32(draw.rng.integers(-3, 6, (batches, classes, count)))
    options = (
        draw.int(0, 12),
        draw.choice([0.0, 0.25, 0.5, 1.0]),
        draw.choice([None, 0.0]),
        draw.chance(),
    )
    chosen = oracle.suppress_by_class(boxes, scores, *options)
    return Case([Tensor(F32, boxes), Tensor(F32, scores), *options], [Tensor(I64, chosen)])
