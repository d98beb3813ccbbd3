"""A chain of kernels does what calling them in turn does."""

import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest

from core_ops.blocks.steps import copying
from core_ops.kernels.jit import In2, Out1, kernel
from core_ops.kernels.jit.chain import chained


class Settings(NamedTuple):
    count: int
    narrow: np.float32
    is_on: bool
    pair: tuple[float, float]


@kernel
def echo(x: In2[np.int16], small: np.int8, settings: Settings, out: Out1[np.float64]) -> None:
    out[0], out[1], out[2] = x[1, 2], x.shape[0], small
    out[3], out[4], out[5] = settings.count, settings.narrow, settings.is_on
    out[6], out[7] = settings.pair


def echo_into(out, i):
    x = np.arange(6, dtype=np.int16).reshape(2, 3) * np.int16(i)
    return echo.on(x, -i, Settings(-(2**40) * i, 0.1 * i, i % 2 == 1, (i, -np.inf)), out)


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="checked kernels are not chained")
def test_every_kind_of_argument_arrives():
    out = np.zeros((4, 8))
    (chain,) = chained([echo_into(row, i) for i, row in enumerate(out)])
    gc.collect()
    chain()
    want = [[5 * i, 2, -i, -(2**40) * i, np.float32(0.1 * i), i % 2, i, -np.inf] for i in range(4)]
    assert out.tolist() == want


def test_copies_and_python_keep_their_places():
    a, b, c = np.arange(70.0), np.zeros(70), np.zeros(70)
    wide, narrow, seen = np.zeros((2, 70)), np.zeros(70, np.int8), []
    launches = [copying(a, b), copying(b, c), copying(c[:35], c[35:]), lambda: seen.append(c[69])]
    launches += [copying(c, wide), copying(c, narrow), copying(a[::-1], b), copying(a[:-1], a[1:])]
    for launch in chained(launches):
        launch()
    halves = [*range(35)] * 2
    assert (seen, wide.tolist(), narrow.tolist()) == ([34], [halves, halves], halves)
    assert (b.tolist(), a.tolist()) == ([*range(69, -1, -1)], [0, *range(69)])
