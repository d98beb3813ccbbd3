"""ROI_POOLING with many boxes, where it shares maxima among bins and streams its output."""

import numpy as np
import pytest

import core_ops
from core_ops.kernels.vector.streaming import WORTH_STREAMING
from tests.oracle.detection.roi_pooling import roi_pooling
from tests.oracle.tensors import F16, F32, I32, QU8, QU16, Tensor
from tests.support.comparing import argument, assert_elements_match
from tests.support.drawing import Draw

pytestmark = pytest.mark.vector


@pytest.mark.parametrize("nchw", [False, True])
@pytest.mark.parametrize("special", [None, np.nan, -0.0, np.inf])
@pytest.mark.parametrize(
    ("height", "width", "depth"), [(9, 11, 131), (4, 5, 300), (1, 6, 3), (5, 1, 17)]
)
def test_many_boxes(height, width, depth, special, nchw):
    rng = np.random.default_rng(depth)
    x = np.minimum(rng.normal(-1, 1, (2, height, width, depth)), 0).astype(np.float32)
    if special is not None:
        x[rng.random(x.shape) < 0.1] = special
    x = np.ascontiguousarray(x.transpose(0, 3, 1, 2)) if nchw else x
    corners = np.sort(rng.uniform(0, [width, height], (140, 2, 2)), axis=1).astype(np.float32)
    images = Tensor(I32, rng.integers(0, 2, 140, np.int32))
    inputs = [Tensor(F32, x), Tensor(F32, corners.reshape(-1, 4)), images, 2, 3, 1.0, 1.0, nchw]
    (y,) = core_ops.run("ROI_POOLING", list(map(argument, inputs)))
    assert y.size >= 4 * x.size
    assert_elements_match(y, roi_pooling(*inputs).data)


@pytest.mark.parametrize("nchw", [False, True])
@pytest.mark.parametrize("type", [F32, F16, QU8])
@pytest.mark.parametrize("depth", [1024, 1088, 1025])
def test_an_output_larger_than_the_caches(type, depth, nchw):
    draw = Draw(depth)
    x = draw.tensor(type, (1, depth, 4, 5) if nchw else (1, 4, 5, depth), special=False)
    corners = np.array([[0, 0, 4, 3], [1, 1, 3, 2], [2, 0, 5, 4]])
    boxes = Tensor(QU16, np.uint16(corners * 8), 0.125) if type == QU8 else x.holding(corners)
    inputs = [x, boxes, Tensor(I32, np.zeros(3, np.int32)), 2, 2, 1.0, 1.0, nchw]
    repeats = 1400 // x.data.itemsize
    want = np.tile(roi_pooling(*inputs).data, (repeats, 1, 1, 1))
    inputs[1:3] = [t.holding(np.concatenate([t.data] * repeats)) for t in inputs[1:3]]
    (y,) = core_ops.run("ROI_POOLING", list(map(argument, inputs)))
    assert y.nbytes >= WORTH_STREAMING
    assert np.asarray(y).tobytes() == want.tobytes()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_map_so_large_that_boxes_are_taken_in_another_order(threads):
    rng = np.random.default_rng(0)
    x = Tensor(F32, rng.standard_normal((2, 30, 40, 130), np.float32))
    corners = np.sort(rng.uniform(0, [40, 30], (90, 2, 2)), axis=1).astype(np.float32)
    images = Tensor(I32, rng.integers(0, 2, 90, np.int32))
    inputs = [x, Tensor(F32, corners.reshape(-1, 4)), images, 2, 3, 1.0, 1.0, False]
    (y,) = core_ops.run("ROI_POOLING", list(map(argument, inputs)), threads=threads)
    assert_elements_match(y, roi_pooling(*inputs).data)
