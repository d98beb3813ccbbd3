import numpy as np

from tests.cases import Case, case
from tests.oracle.detection.roi_pooling import roi_pooling
from tests.oracle.tensors import I32, QU16, Tensor


@case("ROI_POOLING")
def pooling(draw, types, op):
    batches, height, width, count = draw.int(1, 2), draw.int(1, 9), draw.int(1, 30), draw.int(1, 3)
    depth, nchw = draw.choice([draw.length(), 257, 530]), draw.chance()
    shape = (batches, depth, height, width) if nchw else (batches, height, width, depth)
    strides = [draw.choice([0.5, 1.0, 2.0, 3.0, 16.0]) for _ in range(2)]
    # Halves of a cell make ties; only a power of two reaches the far border without rounding over.
    reach = [
        2 * size - (stride == 3.0) for size, stride in zip((height, width), strides, strict=True)
    ]
    cells = np.sort(draw.rng.integers(0, reach[::-1], (count, 2, 2), endpoint=True), axis=1)
    corners = (cells * np.array(strides[::-1]) / 2).reshape(count, 4)
    if types["B"] == QU16:
        boxes = Tensor(QU16, (corners * 8).astype(np.uint16), 0.125)
    else:
        boxes = draw.output(types["B"]).holding(corners)
    images = Tensor(I32, draw.rng.integers(0, batches, count, np.int32))
    x = draw.tensor(types["T"], shape)
    inputs = [x, boxes, images, draw.int(1, 4), draw.choice([1, 2, 7, 13]), *strides, nchw]
    return Case(inputs, [roi_pooling(*inputs)])
