"""The host's own functions, against the C library's."""

import math

import numpy as np
import pytest

from core_ops.blocks import transcendental

RNG = np.random.default_rng(0)
NUMBERS = np.concatenate([RNG.normal(0, spread, 500) for spread in (1e-30, 1e-3, 1, 5, 100)])


@pytest.mark.parametrize(
    ("name", "tolerance", "of_infinities"),
    [
        ("exp", 2**-51, [0, math.inf]),
        ("expm1", 2**-50, [-1, math.inf]),
        ("tanh", 2**-50, [-1, 1]),
        ("erfc", 2**-40, [2, 0]),
    ],
)
def test_functions_of_any_number(name, tolerance, of_infinities):
    function, expected = getattr(transcendental, name), list(map(getattr(math, name), NUMBERS))
    np.testing.assert_allclose(function(NUMBERS), expected, rtol=tolerance, atol=1e-300)
    edges = np.array([-math.inf, math.inf, math.nan, 0])
    np.testing.assert_equal(function(edges), [*of_infinities, math.nan, getattr(math, name)(0)])


def test_log():
    x = np.concatenate([np.abs(NUMBERS), 1 + NUMBERS[500:1000], [1, 5e-324, 1e308, math.inf]])
    np.testing.assert_allclose(transcendental.log(x), list(map(math.log, x)), rtol=2**-50)
