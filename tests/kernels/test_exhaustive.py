"""Inputs few enough to try them all, and a sweep across float32."""

import numpy as np
import pytest

import core_ops
from core_ops.kernels.elementwise import lookup
from core_ops.kernels.vector.streaming import WORTH_STREAMING
from core_ops.kernels.vector.targets import TARGET
from tests.oracle.elementwise.unary import ON_FLOAT32, unary
from tests.oracle.tensors import F16, F32, Tensor
from tests.support.comparing import assert_elements_match

pytestmark = pytest.mark.vector

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
FLOATS = np.arange(0, 2**32, 10_007, dtype=np.uint32).view(np.float32)
MAX_ULP = {"EXP": 1, "LOG": 1, "SIN": 2}


@pytest.mark.parametrize("op", ON_FLOAT32)
@pytest.mark.parametrize("x", [Tensor(F16, HALVES), Tensor(F32, FLOATS)], ids=["f16", "f32"])
def test_every_magnitude(op, x):
    allowed = min(MAX_ULP.get(op, 0), 1 if x.type == F16 else 2)
    assert_elements_match(core_ops.run(op, [x.data])[0], unary(op, x, x).data, allowed)


def test_sine_beside_multiples_of_pi():
    near = (np.arange(1, 50_000) * np.pi).astype(np.float32)
    x = Tensor(F32, np.concatenate([near, np.nextafter(near, 0), -np.nextafter(near, np.inf)]))
    assert_elements_match(core_ops.run("SIN", [x.data])[0], unary("SIN", x, x).data, 2)


@pytest.mark.parametrize(("op", "function"), [("SIN", np.sin), ("COS", np.cos)])
def test_far_angles_beside_multiples_of_a_right_angle(op, function):
    """In each binade, the closest of some thousands, and the closest float32 of all."""
    rng = np.random.default_rng(0)
    bits = np.arange(145, 255)[:, None] << 23 | rng.integers(0, 2**23, (110, 3000))
    x = bits.astype(np.uint32).view(np.float32)
    x = np.take_along_axis(x, np.abs(function(x, dtype=np.float64)).argsort()[:, :4], 1)
    x = np.float32([*x.flat, *-x[:, 0], 16367173 * 2.0**72, 16367173 * 2.0**73])
    exact = function(x, dtype=np.float64).astype(np.float32)
    assert_elements_match(core_ops.run(op, [x], arithmetic="litert-reference")[0], exact, 1)


def test_the_reciprocal_root_of_every_mantissa():
    x = np.arange(127 << 23, 129 << 23, dtype=np.uint32).view(np.float32)
    assert np.array_equal(core_ops.run("RSQRT", [x])[0], 1 / np.sqrt(x))
    # One root whose mantissa is all ones at each magnitude, among ordinary numbers only.
    x = ((np.arange(128, dtype=np.uint32) % 127 + 1 << 24) + 0x7FFFFF).view(np.float32)
    assert np.array_equal(core_ops.run("RSQRT", [x])[0], 1 / np.sqrt(x))


@np.errstate(all="ignore")
def test_every_float16_logarithm_is_correctly_rounded():
    """Its polynomial is fitted for fused products. Without them a result may be the next value."""
    exact = np.log(HALVES, dtype=np.float64).astype(np.float16)
    assert_elements_match(core_ops.run("LOG", [HALVES])[0], exact, 0 if TARGET.has_fma else 1)


@pytest.mark.parametrize("target", [np.float16, np.uint8])
def test_an_output_larger_than_the_caches(target):
    x = np.resize(np.arange(251, dtype=np.float32), WORTH_STREAMING // target().itemsize + 77)
    (y,) = core_ops.run("CAST", [x], [{"type": f"TENSOR_{target.__name__.upper()}"}])
    assert np.array_equal(y, x.astype(target))


@np.errstate(all="ignore")
def test_float16_conversions_on_and_beside_every_tie():
    widened = HALVES.astype(np.float32)
    assert_elements_match(core_ops.run("CAST", [HALVES], [{"type": F32}])[0], widened)
    ties = (widened[:-1] + widened[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), FLOATS])
    assert_elements_match(core_ops.run("CAST", [x], [{"type": F16}])[0], x.astype(np.float16))


@pytest.mark.parametrize("length", [0, 31, 32, 33, 1000])
def test_a_table_maps_every_byte(length):
    rng = np.random.default_rng(length)
    table, x = rng.integers(0, 256, 256, np.uint8), np.arange(length).astype(np.uint8)
    out = np.empty_like(x)
    lookup.map_bytes(x, table, out)
    np.testing.assert_array_equal(out, table[x])
