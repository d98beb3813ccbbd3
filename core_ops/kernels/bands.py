"""How the convolution kernels walk over images: in bands of output rows that fit the cache.

Beside `Bands` a kernel takes `offsets`, which index a band's padded copy of the input: first one
for each step of a sum, then one for each output pixel. A step reads at the two added together.

Output channels come in columns of LANES. The last column moves back to end at the last channel,
so only a layer that is narrower than one column has lanes to spare.
"""

from typing import Any, NamedTuple

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import LANES, load, store_upto


class Bands(NamedTuple):
    images: int
    height: int
    width: int
    depth: int
    out_height: int
    out_width: int
    out_depth: int
    rows: int  # of output in a band
    stride: int  # from one output row's input to the next
    extent: int  # input rows under one output row
    top: int  # padding, which cuts rows off if it is negative
    left: int  # padding, 0 or more
    pitch: int  # pixels in a padded row
    steps: int


class Target(NamedTuple):
    """Where one column of a band's results goes."""

    at: int
    pitch: int
    channels: int  # how many lanes count
    limit: int  # the other lanes may be written below this index, as later pixels replace them


@inline
def column_start(column: int, channels: int) -> int:
    return max(min(column * LANES, channels - LANES), 0)


@inline
def input_rows(bands: Bands, row: int) -> tuple[int, int, int, int]:
    """For the band from output `row` on: its first padded row as a row of the image, its
    height, and from which of its rows to which the image reaches."""
    first = row * bands.stride - bands.top
    height = (min(bands.rows, bands.out_height - row) - 1) * bands.stride + bands.extent
    begin = min(max(-first, 0), height)
    return first, height, begin, max(min(bands.height - first, height), begin)


@inline
def has_room(target: Target, pixels: int) -> bool:
    """Whether whole vectors can be stored for that many pixels."""
    return target.at + (pixels - 1) * target.pitch + LANES <= target.limit


@inline
def copy_column(source: Any, pixels: int, out: Any, target: Target) -> None:
    for pixel in range(pixels):
        count = LANES if has_room(target, pixel + 1) else target.channels
        store_upto(out, target.at + pixel * target.pitch, count, load(source, pixel * LANES, LANES))
