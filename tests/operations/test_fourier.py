"""Batches too large for the transform to take at once, and empty signals."""

import numpy as np
import pytest

import core_ops


@pytest.mark.parametrize("shape", [(70, 1, 512), (7, 16, 512), (200, 8, 32)])
def test_many_matrices(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    (y,) = core_ops.run("RFFT2D", [x, list(shape[1:])], arithmetic="litert-reference")
    np.testing.assert_allclose(y, np.fft.rfft2(x.astype(np.float64)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shape", [(0, 2), (3, 0, 2)])
def test_signals_of_no_length(shape):
    (y,) = core_ops.run("DFT", [np.zeros(shape, np.float32)], arithmetic="litert-reference")
    assert y.shape == shape
