"""Seeded random operands that favour awkward values."""

import os
import traceback
import zlib
from functools import cache

import numpy as np

from tests.oracle.tensors import DTYPES, PER_CHANNEL, Tensor

SPECIAL_FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    np.inf,
    -np.inf,
    np.nan,
    1e-40,
    6e-8,
    65504,
    3e38,
]
# On both sides of every vector width.
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 200]


def rng():
    """A stream for each test, fixture or importing module, whatever else was collected or run."""
    owner = ""
    for frame, _ in traceback.walk_stack(None):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.startswith("tests."):
            owner = f"{module}.{function}"
            if function == "<module>":
                break
    if owner.rpartition(".")[2].startswith("test_"):
        owner += os.environ["PYTEST_CURRENT_TEST"].rpartition("::")[2]
    return _stream(owner)


@cache
def _stream(owner):
    return np.random.default_rng(zlib.crc32(owner.encode()))


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def choice(self, options):
        return options[self.int(0, len(options) - 1)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def length(self):
        return self.choice(LENGTHS)

    def shape(self, rank=None, *, empty=False):
        """Small, with one awkward length. With `empty`, now and then a dimension of 0."""
        shape = [self.int(1, 3) for _ in range(rank or self.int(1, 4))]
        shape[-1 if self.chance(0.7) else self.int(0, len(shape) - 1)] = self.length()
        if empty and self.chance(0.1):
            shape[self.int(0, len(shape) - 1)] = 0
        return tuple(shape)

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def scale(self):
        """Powers of two make ties; the others do not."""
        exponent = self.int(-7, 1) if self.chance() else self.rng.uniform(-7, 1)
        return float(np.float32(2.0**exponent))

    def elements(self, dtype, shape, *, special=True, spread=4.0):
        if dtype == np.bool_:
            return self.rng.random(shape) < 0.5
        if dtype.kind == "c":
            parts = self.elements(np.dtype("f4"), (*shape, 2), special=special, spread=spread)
            return parts.view(dtype)[..., 0]
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            data = self.rng.integers(info.min, info.max, shape, dtype, endpoint=True)
            if dtype.itemsize > 1:
                data >>= self.rng.integers(0, info.bits, shape, dtype)
            odd = np.array([info.min, info.max, 0, 1], dtype)
        else:
            data, odd = self.rng.normal(0, spread, shape), SPECIAL_FLOATS
        if special and self.chance():
            data = np.where(self.rng.random(shape) < 0.15, self.rng.choice(odd, shape), data)
        with np.errstate(over="ignore"):
            return data.astype(dtype)

    def tensor(self, type, shape=None, *, special=True, spread=4.0, **quantization):
        """`special` mixes in NaN, infinities, subnormals and the ends of integer ranges."""
        shape = self.shape() if shape is None else shape
        data = self.elements(DTYPES[type], shape, special=special, spread=spread)
        if type == PER_CHANNEL:
            axis = quantization.setdefault("channel_dim", 0)
            scales = tuple(self.scale() for _ in range(shape[axis]))
            quantization.setdefault("channel_scales", scales)
        elif "QUANT" in type:
            quantization.setdefault("scale", self.scale())
            if "ASYMM" in type:
                info = np.iinfo(DTYPES[type])
                quantization.setdefault("zero_point", self.int(info.min, info.max))
        return Tensor(type, data, **quantization)

    def output(self, type, **quantization):
        """A type and quantization for the oracle to fill with `holding`."""
        return self.tensor(type, (1,), **quantization)
