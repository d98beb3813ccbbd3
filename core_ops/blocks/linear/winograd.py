"""Which convolutions take Winograd's algorithm, and preparing them for its kernel."""

import math
from dataclasses import dataclass, replace

import numpy as np

from core_ops.blocks.linear.lowering import (
    Convolution,
    FilterView,
    in_lanes,
    plan_bands,
    plan_offsets,
    residual_and_output,
    staged_pixels,
)
from core_ops.blocks.linear.weights import Weights
from core_ops.blocks.memory import scratch
from core_ops.kernels.jit import Launch
from core_ops.kernels.linear import winograd
from core_ops.kernels.linear.bands import RUN, Bands
from core_ops.kernels.linear.dense import Groups
from core_ops.kernels.linear.winograd import PAIR, POINTS
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.model.limits import round_up
from core_ops.schema import Launches, Step

_BAND_PATCHES = 96  # enough to repay transforming the filters


@dataclass(frozen=True)
class _DepthFirst:
    view: FilterView

    def __call__(self, filter: Array) -> Array:
        return np.moveaxis(self.view(filter), -1, -3)


def suits_winograd(conv: Convolution) -> bool:
    """It changes the last bits, so only the shape of one image and of the filter may have a say.

    A smaller layer does not repay the transforms.
    """
    axes = conv.rows, conv.columns
    return (
        conv.input.type.is_float
        and conv.groups == 1
        and all((x.taps, x.stride, x.dilation) == (3, 1, 1) and x.outputs >= 6 for x in axes)
        and conv.image.depth >= 16
        and conv.channels >= 24
    )


def _bands(conv: Convolution) -> Bands:
    height, width = conv.rows.outputs, conv.columns.outputs
    rows = 2 * math.ceil(_BAND_PATCHES / math.ceil(width / 2))
    bands = plan_bands(conv, rows, 9 * conv.image.depth)
    # An odd size leaves half a patch, which reads further padding.
    return bands._replace(
        rows=round_up(bands.rows, 2), extent=3 + height % 2, pitch=bands.pitch + width % 2
    )


def winograd_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`."""
    weights = Weights(replace(conv, view=_DepthFirst(conv.view)))
    bands, depth = _bands(conv), conv.image.depth
    taps, pixels = np.split(plan_offsets(conv, bands, depth, range(3 * depth)), [bands.steps])
    offsets = np.concatenate([taps.reshape(9, depth).T.reshape(-1), pixels])
    corners = pixels.reshape(bands.rows, -1)[::2, ::2].flatten()
    point_offsets = np.concatenate([np.arange(depth), np.arange(corners.size) * depth])
    # A vector between the points' matrices keeps them out of each other's sets in the cache.
    sizes = (
        staged_pixels(bands) * depth + RUN,
        POINTS * (corners.size * depth + LANES),
        4 * (depth * PAIR + LANES),
        POINTS * (corners.size * PAIR + LANES),
    )

    def step(x: Array, filter: Array, bias: Array | None, *ends: Array) -> Launches:
        residual, out = residual_and_output(ends)
        packed = yield from weights.packed(filter)
        biases = yield from in_lanes(bias, weights.packing.columns, np.float32)
        memory = [scratch(size, np.float32) for size in sizes]

        def launch(piece: Array, first: int, groups: Groups) -> Launch:
            units = bands.number * -(-groups.channels // PAIR)
            return winograd.convolve.over(
                units, units * 2 * POINTS * corners.size * depth, x.reshape(-1), piece,
                biases[first:], offsets, corners, point_offsets, bands, groups.channels,
                conv.bounds, conv.tail, residual[first:], *memory, out[first:],
            )  # fmt: skip

        yield from weights.launches(packed, launch)

    return step
