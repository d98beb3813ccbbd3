"""Kernels that apply a function of a vector and some settings to every element."""

from collections.abc import Callable
from typing import Any

from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.jit import In1, Kernel, Out1, kernel
from core_ops.kernels.vector import Vector, load_upto, store_upto


def adjustable(
    function: Callable[[Vector, Any], Vector], source: Any, target: Any, settings_type: Any
) -> Kernel:
    """A kernel `(x, settings, out)` over flat arrays of equal length."""

    def apply(x: In1[source], settings: settings_type, out: Out1[target]) -> None:
        for i in range(0, out.size, WIDTH):
            left = out.size - i
            store_upto(out, i, left, function(load_upto(x, i, left, WIDTH), settings))

    return kernel(apply)
