"""Loads and stores of fewer elements than a vector has."""

import numpy as np
import pytest

from core_ops.kernels.jit import In1, Out1, kernel
from core_ops.kernels.vector import load, load_upto, store, store_upto

pytestmark = pytest.mark.vector


@kernel
def _tails(x: In1[np.uint8], count: int, out: Out1[np.uint8]) -> None:
    store(out, 0, load_upto(x, 0, count, 128))
    store_upto(out, 128, count, load(x, 0, 128))
    store_upto(out, 256, count, load_upto(x, 0, count, 3))


def test_a_tail_touches_only_its_own_lanes():
    x = np.arange(1, 129, dtype=np.uint8)
    for count in range(130):
        out, is_own = np.full(384, 255, np.uint8), np.arange(128) < count
        _tails(x, count, out)
        wanted = np.where([is_own, is_own, is_own & (x <= 3)], x, [[0], [255], [255]])
        np.testing.assert_array_equal(out, wanted.ravel())
