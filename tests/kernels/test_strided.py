"""Every path of a planned copy, at every element size, against NumPy's views."""

import itertools

import numpy as np
import pytest

from core_ops.blocks.regions import Move, PaddedCopy, Region
from core_ops.blocks.steps import run_now

pytestmark = [pytest.mark.vector, pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])]


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def assert_moves(x, region, expected):
    out = np.zeros(expected.shape, x.dtype)
    run_now([Move(x.itemsize, region)(x, out)])
    assert np.array_equal(out, expected)


def test_matrices_of_every_width_transpose(dtype):
    for rows, columns in itertools.product([2, 3, 4, 5, 8, 13, 70], repeat=2):
        x = noise((2, rows, columns), dtype)
        assert_moves(x, Region.whole(x.shape).permuted((0, 2, 1)), x.swapaxes(1, 2))


def test_every_permutation_of_four_axes(dtype):
    x = noise((9, 2, 17, 4), dtype)
    for order in itertools.permutations(range(4)):
        assert_moves(x, Region.whole(x.shape).permuted(order), x.transpose(order))


def test_runs_of_every_length_copy_reverse_and_repeat(dtype):
    x = noise((3, 140), dtype)
    whole = Region.whole(x.shape)
    for length in range(1, 141):
        assert_moves(x, whole.along(1, range(140 - length, 140)), x[:, -length:])
        assert_moves(x, whole.along(1, range(length)[::-1]), x[:, length - 1 :: -1])
        assert_moves(x, Region((3, length), (140, 0)), x[:, :1].repeat(length, 1))


def test_margins_of_every_length_are_filled_and_nothing_beyond(dtype):
    x, filler = noise((2, 3), dtype), noise((), dtype)
    for before, after in itertools.product([0, 1, 5, 33], repeat=2):
        margins = [(before % 2, 0), (before, after)]
        expected = np.pad(x, margins, constant_values=filler)
        out = np.zeros(expected.size + 32, dtype)
        run_now([PaddedCopy(x.shape, margins, filler)(x, out[: expected.size])])
        assert np.array_equal(out, np.pad(expected.ravel(), (0, 32)))
