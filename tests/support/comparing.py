"""Between the oracle's tensors and opserve's, and the one comparison of the two."""

import numpy as np

import core_ops
from tests.oracle.tensors import Tensor


def metadata(tensor, *, shape=False):
    fields = {"type": tensor.type, "scale": tensor.scale, "zero_point": tensor.zero_point}
    fields |= tensor.per_axis or {}
    if tensor.channel_scales is not None:
        fields |= {"channel_scales": list(tensor.channel_scales), "channel_dim": tensor.channel_dim}
    return fields | {"shape": list(tensor.shape)} if shape or tensor.channel_scales else fields


def argument(value):
    """An input of a case, as core_ops.run takes it."""
    if not isinstance(value, Tensor):
        return value
    return core_ops.tensor(value.data, **{k: v for k, v in metadata(value).items() if k != "shape"})


def ulp_distance(got, want):
    """How many representable values apart; -0 and +0 are 0 apart."""
    bits = [side.view(f"i{side.itemsize}").astype(np.int64) for side in (got, want)]
    magnitude = (1 << (8 * want.itemsize - 1)) - 1
    first, second = (np.where(side < 0, -(side & magnitude), side) for side in bits)
    return np.abs(first - second)


def assert_elements_match(got, want, max_ulp=0, absolute=0.0):
    """Integers exactly. Floats bit for bit, or within the allowance; NaN matches only NaN."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "c":
        got, want = (np.stack([side.real, side.imag]) for side in (got, want))
    good = got.view(f"u{got.itemsize}") == want.view(f"u{want.itemsize}")
    if want.dtype.kind not in "iub":
        with np.errstate(invalid="ignore"):
            actual, exact = got.astype(np.float64), want.astype(np.float64)
            good |= np.isnan(actual) & np.isnan(exact)
            if max_ulp or np.any(absolute):
                near = (ulp_distance(got, want) <= max_ulp) | (np.abs(actual - exact) <= absolute)
                good |= near & np.isfinite(actual) & np.isfinite(exact)
    if not good.all():
        first = tuple(int(i) for i in np.argwhere(~good)[0])
        raise AssertionError(
            f"{(~good).sum()} of {good.size} differ; {first} is {got[first]!r}, not {want[first]!r}"
        )


def assert_matches(results, case):
    assert len(results) == len(case.expected)
    for got, want in zip(results, case.expected, strict=True):
        assert got.type.name == want.type
        assert (got.scale, got.zero_point) == (float(np.float32(want.scale)), want.zero_point)
        assert_elements_match(got, want.data, case.max_ulp, case.absolute)
