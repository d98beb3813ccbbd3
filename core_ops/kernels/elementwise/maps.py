"""Kernels that apply a function of vectors to every element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, Kernel, Out1, inline, kernel
from core_ops.kernels.vector import (
    LANES,
    Vector,
    float_to_half,
    half_to_float,
    load_upto,
    store_upto,
)

WIDTH = 4 * LANES  # four registers in flight hide the latency of a long chain

Lanewise = Callable[[Vector], Vector]


@inline
def unchanged(x: Vector) -> Vector:
    return x


def elementwise(function: Lanewise, source: Any, target: Any = None) -> Kernel:
    """A kernel `(x, out)` over flat arrays of equal length; the elements may be TypeVars."""

    def apply(x: In1[source], out: Out1[target or source]) -> None:  # type: ignore[valid-type]
        for i in range(0, out.size, WIDTH):
            left = out.size - i
            store_upto(out, i, left, function(load_upto(x, i, left, WIDTH)))

    apply.__qualname__ += f"_{source.__name__}"
    return kernel(apply)


def on_halves(function: Lanewise) -> Kernel:
    """The float16 kernel of a float32 function: widened, computed, and rounded once."""

    @inline
    def through_float32(bits: Vector) -> Vector:
        return float_to_half(function(half_to_float(bits)))

    return elementwise(through_float32, np.uint16)


widen_halves = elementwise(half_to_float, np.uint16, np.float32)
narrow_to_halves = elementwise(float_to_half, np.float32, np.uint16)
