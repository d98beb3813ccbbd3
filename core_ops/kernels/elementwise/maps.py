"""Kernels that apply a function of vectors to every element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, Kernel, Launch, Out1, Share, inline
from core_ops.kernels.vector import (
    LANES,
    Vector,
    float_to_half,
    half_to_float,
    lane_count,
    load_upto,
    store_upto,
)
from core_ops.kernels.vector.streaming import finish_streams, is_worth_streaming, stream

WIDTH = 4 * LANES  # four registers in flight hide the latency of a long chain
UNIT = 256  # elements of the output; a whole number of vectors, and of cache lines

Lanewise = Callable[[Vector], Vector]


class Map(Kernel):
    """A kernel whose units are `UNIT` elements of its last argument, so its callers name none."""

    def __call__(self, *arguments: Any) -> None:
        super().__call__(_whole(arguments[-1]), *arguments)

    def on(self, *arguments: Any) -> Launch:
        cycles = (arguments[-1].nbytes + arguments[-1].size * arguments[0].itemsize) / 16
        return super().on(_whole(arguments[-1]), *arguments)._replace(cycles=cycles)


def _whole(out: Any) -> Share:
    return Share(0, -(-out.size // UNIT))


@inline
def elements(share: Share, out: Out1[Any]) -> tuple[int, int]:
    """Where a share of a `Map` starts and ends."""
    return share.first * UNIT, min(share.end * UNIT, out.size)


@inline
def put(out: Out1[Any], offset: int, count: int, vector: Vector) -> None:
    """As `store_upto`, for vectors that follow each other until `count` runs out."""
    if count >= lane_count(vector) and is_worth_streaming(out):
        stream(out, offset, vector)
        if count < 2 * lane_count(vector):
            finish_streams()
    else:
        store_upto(out, offset, count, vector)


@inline
def unchanged(x: Vector) -> Vector:
    return x


def elementwise(function: Lanewise, source: Any, target: Any = None) -> Kernel:
    """A kernel `(x, out)` over flat arrays of equal length; the elements may be TypeVars."""

    def apply(share: Share, x: In1[source], out: Out1[target or source]) -> None:  # type: ignore[valid-type]
        first, end = elements(share, out)
        for i in range(first, end, WIDTH):
            put(out, i, end - i, function(load_upto(x, i, end - i, WIDTH)))

    apply.__qualname__ += f"_{source.__name__}"
    return Map(apply)


def on_halves(function: Lanewise) -> Kernel:
    """The float16 kernel of a float32 function: widened, computed, and rounded once."""

    @inline
    def through_float32(bits: Vector) -> Vector:
        return float_to_half(function(half_to_float(bits)))

    return elementwise(through_float32, np.uint16)


widen_halves = elementwise(half_to_float, np.uint16, np.float32)
narrow_to_halves = elementwise(float_to_half, np.float32, np.uint16)
