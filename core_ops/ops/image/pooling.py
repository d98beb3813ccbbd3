"""Averages, maxima and root mean squares of windows over images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.layout import via_nhwc
from core_ops.blocks.quantization.rescaling import byte_output
from core_ops.blocks.steps import bits
from core_ops.blocks.window import EXPLICIT, IMPLICIT, Windowed
from core_ops.kernels.image import pooling
from core_ops.kernels.jit import Kernel, Launch
from core_ops.model import Array, Shape
from core_ops.model.types import F32, QS8, QU8, SYMM16
from core_ops.profiles import Profile, rules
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
    profile_fields: ClassVar[Sequence[str]] = ("clamp",)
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


def _launch(kernel: Kernel, call: _Pool, x: Array, limits: object, out: Array) -> Launch:
    down, along = (pooling.Slide(w.taps, w.stride, w.before) for w in call.window_axes())
    cycles = out.size * (min(down.taps, x.shape[1]) * min(along.taps, x.shape[2]) + 4) / 8
    return kernel.over(len(out) * out.shape[1], cycles, x, down, along, limits, out)


def _profile(call: _Pool) -> Profile:
    """A delegate declines windows that leave gaps, and has no L2 pooling."""
    has_gaps = any(axis.stride > axis.taps for axis in call.window_axes())
    return call.profile.declining(has_gaps or isinstance(call, L2Pool))


def _prepare_floats(kernel: Kernel, call: _Pool) -> Step:
    bounds = pooling.Bounds(*map(np.float32, call.activation.float_bounds(_profile(call).clamp)))
    return lambda x, out: (_launch(kernel, call, x, bounds, out),)


def _prepare_words(kernel: Kernel, call: _Pool) -> Step:
    bounds = pooling.WordBounds(*call.activation.quantized_bounds(call.output))
    return lambda x, out: (_launch(kernel, call, x, bounds, out),)


def _prepare_bytes(kernel: Kernel, call: _Pool) -> Step:
    limits = byte_output(call.output, call.activation)
    if isinstance(call, MaxPool) and _profile(call).max_pool is rules.PoolBounds.HALF_EVEN:
        with np.errstate(over="ignore"):
            steps = np.array(call.activation.bounds, np.float32) / np.float32(call.output.scale)
        low, high = np.rint(steps + call.output.zero_point).clip(*call.output.type.range)
        limits = limits._replace(low=int(low) + limits.flip, high=int(high) + limits.flip)
    return lambda x, out: (_launch(kernel, call, bits(x), limits, bits(out)),)


def _float_rows(kernel: Kernel) -> tuple[Row, Row]:
    return float_rows(via_nhwc(partial(_prepare_floats, kernel)), level=1)


def _quantized_rows(on_bytes: Kernel, on_words: Kernel) -> tuple[Row, ...]:
    prepare = via_nhwc(partial(_prepare_bytes, on_bytes))
    return (
        Row(T=QU8, level=1, prepare=prepare),
        Row(T=QS8, level=4, prepare=prepare),
        Row(T=SYMM16, level=None, prepare=via_nhwc(partial(_prepare_words, on_words))),
    )


class AveragePool(_Pool, name="AVERAGE_POOL_2D"):
    """Averages each window of an image, channel by channel.

    Padding is neither added nor counted, and on each side it must be smaller than the window.
    Floats are added in float32, row by row, and divided by their number. The rule for `clamp` says
    whether a result can be infinite.

    Quantized elements are added as they are stored, in 32 bits, and the quotient is rounded with
    ties away from a stored 0. That holds under every profile.
    """

    types = (
        *_float_rows(pooling.average_floats),
        *_quantized_rows(pooling.average_bytes, pooling.average_words),
    )
    error = SumOfProducts(window=("filter_height", "filter_width"))
    keeps_quantization = True


class MaxPool(_Pool, name="MAX_POOL_2D"):
    """Takes the greatest element of each window of an image, channel by channel.

    Padding is ignored, and on each side it must be smaller than the window. The search skips NaN,
    on which the results of NNAPI and XNNPACK depend on the CPU. The rule for `clamp` says whether a
    result can be infinite.

    The rule for `max_pool` rounds the bounds of an 8-bit activation. The delegate declines a stride
    that exceeds the window.
    """

    types = (
        *_float_rows(pooling.max_floats),
        *_quantized_rows(pooling.max_bytes, pooling.max_words),
    )
    profile_fields = ("max_pool", "clamp")
    error = Elementwise()
    keeps_quantization = True


class L2Pool(_Pool, name="L2_POOL_2D"):
    """Takes the root mean square of each window of an image, channel by channel.

    Padding is neither added nor counted, and on each side it must be smaller than the window.
    Squares are added in float32, row by row. The rule for `clamp` says whether a result can be
    infinite. The delegate declines every call.
    """

    types = _float_rows(pooling.l2_floats)
    error = Compound(window=("filter_height", "filter_width"))
