"""How the convolution kernels walk over images: in bands of output rows that fit the cache.

Beside `Bands` a kernel takes `offsets`, which index a band's padded copy of the input: first one
for each step of a sum, then one for each output pixel. A step reads at the two added together.

Output channels come in columns of LANES. The last column moves back to end at the last channel,
so only a layer that is narrower than one column has lanes to spare.
"""

from typing import Any, NamedTuple

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import LANES, Vector, convert, load, load_upto, store, store_upto
from core_ops.kernels.vector.tile import keep_rolled

RUN = 4 * LANES  # elements staged at a time, so also how far a padded copy may be overrun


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

    @property
    def number(self) -> int:
        return self.images * -(-self.out_height // self.rows)


class Destination(NamedTuple):
    """Where one column of a band's results goes."""

    at: int
    pitch: int
    channels: int  # how many lanes count
    limit: int  # the other lanes may be written below this index, as later pixels replace them


@inline
def column_start(column: int, channels: int) -> int:
    return max(min(column * LANES, channels - LANES), 0)


@inline
def band_start(bands: Bands, band: int) -> tuple[int, int]:
    """The image and the first output row of a band, which is counted through all images."""
    image, index = divmod(band, (bands.out_height + bands.rows - 1) // bands.rows)
    return image, index * bands.rows


@inline
def outputs_before(bands: Bands, band: int) -> int:
    """Where a band's results start. Those of the bands from a share's end on are not its own."""
    image, row = band_start(bands, band)
    return int((image * bands.out_height + row) * bands.out_width * bands.out_depth)


@inline
def input_rows(bands: Bands, row: int) -> tuple[int, int, int, int]:
    """For the band from output `row` on: its first padded row as a row of the image, its
    height, and from which of its rows to which the image reaches."""
    first = row * bands.stride - bands.top
    height = (min(bands.rows, bands.out_height - row) - 1) * bands.stride + bands.extent
    begin = min(max(-first, 0), height)
    return first, height, begin, max(min(bands.height - first, height), begin)


@inline
def _fill(staged: Any, begin: int, end: int, padding: Vector) -> None:
    for at in range(begin, end, RUN):
        keep_rolled()
        store(staged, at, padding)


@inline
def stage_band(
    x: Any, image: int, row: int, bands: Bands, flip: Any, padding: Vector, staged: Any
) -> None:
    """Copies a band's input with its padding. Each store may overrun what a later one writes."""
    first, height, begin, end = input_rows(bands, row)
    length, pitch = bands.width * bands.depth, bands.pitch * bands.depth
    source, at = (image * bands.height + first + begin) * length, begin * pitch
    runs, last = end - begin, height * pitch
    if length == pitch and runs:
        runs, length, pitch = 1, runs * length, runs * pitch
    at += bands.left * bands.depth
    _fill(staged, 0, min(at, last), padding)
    for _ in range(runs):
        for i in range(0, length, RUN):
            keep_rolled()
            run = load_upto(x, source + i, x.size - source - i, RUN)
            store(staged, at + i, convert(run if flip is None else run ^ flip, staged.dtype))
        _fill(staged, at + length, min(at + pitch, last), padding)
        source, at = source + length, at + pitch
    _fill(staged, at, last, padding)


@inline
def has_room(target: Destination, pixels: int) -> bool:
    """Whether whole vectors can be stored for that many pixels."""
    return target.at + (pixels - 1) * target.pitch + LANES <= target.limit


@inline
def copy_column(source: Any, pixels: int, out: Any, target: Destination) -> None:
    for pixel in range(pixels):
        count = LANES if has_room(target, pixel + 1) else target.channels
        store_upto(out, target.at + pixel * target.pitch, count, load(source, pixel * LANES, LANES))
