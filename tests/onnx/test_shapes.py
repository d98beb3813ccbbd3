import numpy as np
import pytest

from tests.onnx.building import check, floats

X = floats(2, 1, 3, 4)


@pytest.mark.parametrize("shape", [[4, -1], [0, 0, -1], [24], [2, 0, 3, 2, 2]])
def test_reshape(shape):
    check("Reshape", X, np.int64(shape))


def test_reshape_to_rank_0_and_of_nothing():
    check("Reshape", floats(1, 1), np.int64([]))
    check("Reshape", floats(0, 3), np.int64([3, 0]), allowzero=1)


@pytest.mark.parametrize("axis", [0, 1, -1, 4])
def test_flatten(axis):
    check("Flatten", X, axis=axis)


def test_squeeze_and_unsqueeze():
    check("Squeeze", X)
    check("Squeeze", X, np.int64([-3]))
    check("Squeeze", X, axes=[1], opset=11)
    check("Unsqueeze", X, np.int64([-1, 0, 3]))
    check("Unsqueeze", floats(), axes=[0], opset=9)


@pytest.mark.parametrize("bounds", [{}, {"start": 1}, {"start": -3, "end": -1}, {"start": 9}])
def test_shape(bounds):
    check("Shape", X, **bounds)


def test_transpose():
    check("Transpose", X)
    check("Transpose", X, perm=[0, 2, 3, 1])
