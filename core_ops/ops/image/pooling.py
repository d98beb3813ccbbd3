"""Averages, maxima and root mean squares of windows over images."""

import math
from functools import partial

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.layout import via_nhwc
from core_ops.blocks.quantization.rescaling import target
from core_ops.blocks.steps import bits
from core_ops.blocks.window import EXPLICIT, IMPLICIT, Windowed
from core_ops.kernels.image import pooling
from core_ops.kernels.jit import Kernel
from core_ops.model import Shape
from core_ops.model.types import F32, QS8, QU8
from core_ops.profiles import rules
from core_ops.schema import (
    Compound,
    Elementwise,
    Example,
    Int,
    Output,
    Row,
    Step,
    SumOfProducts,
    require,
    rule,
    sample,
)

_TAIL = "filter_width filter_height activation [nchw]"


class _Pool(Windowed):
    filter_width = Int("Columns in a window.", minimum=1)
    filter_height = Int("Rows in a window.", minimum=1)
    output = Output("T", "One pixel for each window, in the input's layout.", like="input")

    forms = (f"input {EXPLICIT} {_TAIL}", f"input {IMPLICIT} {_TAIL}")
    nnapi_empty = True
    example = Example(
        {
            "input": sample(F32, np.arange(8).reshape(1, 2, 4, 1)),
            "padding": 2,
            "stride_width": 2,
            "stride_height": 2,
            "filter_width": 2,
            "filter_height": 2,
            "activation": 0,
        }
    )

    def window(self) -> tuple[int, int]:
        return self.filter_height, self.filter_width

    @rule
    def every_window_covers_a_pixel(self) -> None:
        self.require_padding_within_window()
        for name, axis in zip(("height", "width"), self.window_axes(), strict=True):
            cause = f"has {name} 0, so a window would cover nothing but padding"
            require((axis.size > 0) | (axis.outputs <= 0), "input", cause)

    def shapes(self) -> list[Shape]:
        return [self.output_shape(self.image.depth)]

    def work(self) -> float:
        return self.output.size * math.prod(min(s.taps, s.size) for s in self.window_axes())


def _slides(call: _Pool) -> list[pooling.Slide]:
    return [pooling.Slide(axis.taps, axis.stride, axis.before) for axis in call.window_axes()]


def _prepare_floats(kernel: Kernel, call: _Pool) -> Step:
    highest = np.finfo(np.float32).max
    bounds = pooling.Bounds(*np.array(call.activation.bounds, np.float32).clip(-highest, highest))
    slides = _slides(call)
    return lambda x, out: (kernel.on(x, *slides, bounds, out),)


def _has_even_bounds(call: _Pool) -> bool:
    """A delegate declines windows that leave gaps."""
    profile = call.profile.declining(any(axis.stride > axis.taps for axis in call.window_axes()))
    return isinstance(call, MaxPool) and profile.max_pool is rules.PoolBounds.HALF_EVEN


def _prepare_bytes(kernel: Kernel, call: _Pool) -> Step:
    slides, limits = _slides(call), target(call.output, call.activation)
    if _has_even_bounds(call):
        with np.errstate(over="ignore"):
            steps = np.array(call.activation.bounds, np.float32) / np.float32(call.output.scale)
        low, high = np.rint(steps + call.output.zero_point).clip(*call.output.type.range)
        limits = limits._replace(low=int(low) + limits.flip, high=int(high) + limits.flip)
    return lambda x, out: (kernel.on(bits(x), *slides, limits, bits(out)),)


def _float_rows(kernel: Kernel) -> tuple[Row, Row]:
    return float_rows(via_nhwc(partial(_prepare_floats, kernel)), level=1)


def _byte_rows(kernel: Kernel) -> tuple[Row, Row]:
    prepare = via_nhwc(partial(_prepare_bytes, kernel))
    return Row(T=QU8, level=1, prepare=prepare), Row(T=QS8, level=4, prepare=prepare)


class AveragePool(_Pool, name="AVERAGE_POOL_2D"):
    """Averages each window of an image, channel by channel.

    Padding is neither added nor counted, and on each side it must be smaller than the window.
    Floats are added in float32, row by row, and divided by their number. Even without an
    activation, an infinity becomes the nearest finite float32, as in NNAPI.

    Quantized elements are added as they are stored, in 32 bits, and the quotient is rounded with
    ties away from a stored 0. That holds under every profile.
    """

    types = (*_float_rows(pooling.average_floats), *_byte_rows(pooling.average_bytes))
    error = SumOfProducts(window=("filter_height", "filter_width"))
    keeps_quantization = True


class MaxPool(_Pool, name="MAX_POOL_2D"):
    """Takes the greatest element of each window of an image, channel by channel.

    Padding is ignored, and on each side it must be smaller than the window. The search starts from
    the lowest finite float32 and skips NaN, on which NNAPI's result depends on the CPU. Even
    without an activation, +∞ becomes the highest finite float32, as in NNAPI.

    The profiles differ only in the bounds of a quantized activation. The delegate declines a stride
    that exceeds the window.
    """

    types = (*_float_rows(pooling.max_floats), *_byte_rows(pooling.max_bytes))
    profile_fields = ("max_pool",)
    error = Elementwise()
    keeps_quantization = True


class L2Pool(_Pool, name="L2_POOL_2D"):
    """Takes the root mean square of each window of an image, channel by channel.

    Padding is neither added nor counted, and on each side it must be smaller than the window.
    Squares are added in float32, row by row. Even without an activation, +∞ becomes the highest
    finite float32, as in NNAPI.
    """

    types = _float_rows(pooling.l2_floats)
    error = Compound(window=("filter_height", "filter_width"))
