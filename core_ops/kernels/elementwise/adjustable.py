"""Kernels that apply a function of a vector and some settings to every element."""

from collections.abc import Callable
from typing import Any

from core_ops.kernels.elementwise.maps import WIDTH, Map, elements, put
from core_ops.kernels.jit import In1, Kernel, Out1, Share
from core_ops.kernels.vector import Vector, load_upto


def adjustable(
    function: Callable[[Vector, Any], Vector], source: Any, target: Any, settings_type: Any
) -> Kernel:
    """A kernel `(x, settings, out)` over flat arrays of equal length."""

    def apply(share: Share, x: In1[source], settings: settings_type, out: Out1[target]) -> None:
        first, end = elements(share, out)
        for i in range(first, end, WIDTH):
            put(out, i, end - i, function(load_upto(x, i, end - i, WIDTH), settings))

    apply.__qualname__ += f"_{source.__name__}"
    return Map(apply)
