"""ROI_POOLING: the bins of each box, then the maximum of each bin."""

import math
from typing import Any

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH, unchanged
from core_ops.kernels.jit import In1, In2, In3, In4, Kernel, Out2, Out3, Out4, Share, inline, kernel
from core_ops.kernels.math.rounding import half_away
from core_ops.kernels.vector import (
    LANES,
    Vector,
    float_to_half,
    half_to_float,
    lane,
    load,
    load_upto,
    maximum,
    splat,
    store,
    store_upto,
)
from core_ops.kernels.vector.streaming import LINE, finish_streams, is_worth_streaming, stream


@inline
def _rounded(x: float, is_half: bool) -> Vector:
    """To the format that the boxes are computed in."""
    single = np.float32(x)
    return lane(half_to_float(float_to_half(splat(single, 4))), 0) if is_half else single


@inline
def _capped(edge: float, size: int) -> int:
    return 0 if math.isnan(edge) else int(min(np.float64(edge), size))


@kernel
def find_bins(
    boxes: In2[np.float32], axis: int, scale: float, size: int, is_half: bool, bins: Out3[np.int32]
) -> int:
    """Fills [box, bin, (start, end)] along x (0) or y (1). Returns the first box whose corners
    are negative, out of order or off the map, or -1."""
    count = bins.shape[1]
    for box in range(boxes.shape[0]):
        near, far = boxes[box, axis], boxes[box, axis + 2]
        first = _rounded(near * np.float32(scale), is_half)
        last = _rounded(far * np.float32(scale), is_half)
        is_on_map = math.isfinite(first) and math.isfinite(last) and last <= _rounded(size, is_half)
        if not (0 <= near <= far and is_on_map):
            return box
        start, end = np.int64(half_away(first)), np.int64(half_away(last))
        step = _rounded(_rounded(end - start + 1, is_half) / _rounded(count, is_half), is_half)
        for j in range(count + 1):
            along = _rounded(step * _rounded(j, is_half), is_half)
            edge = _rounded(along + _rounded(start, is_half), is_half)
            if j < count:
                bins[box, j, 0] = _capped(np.floor(edge), size)
            if j > 0:
                bins[box, j - 1, 1] = _capped(np.ceil(edge), size)
    return -1


@kernel
def square_maxima(x: In4[np.float32], out: Out4[np.float32]) -> None:
    """The maximum of the 2×2 pixels from each one on. Nothing reads the last row or column."""
    right, below = x.shape[3], x.shape[2] * x.shape[3]
    count = x.size - below - right
    for i in range(0, count, WIDTH):
        left = count - i
        upper = maximum(load_upto(x, i, left, WIDTH), load_upto(x, i + right, left, WIDTH))
        at = i + below
        lower = maximum(load_upto(x, at, left, WIDTH), load_upto(x, at + right, left, WIDTH))
        store_upto(out, i, left, maximum(upper, lower))


def _pooling(element: Any, narrow: int, read: Any = unchanged, write: Any = unchanged) -> Kernel:
    """`narrow` channels fill one register; `wide` ones keep the maximum in eight.

    If `side[0]` is 2, `squares` holds `square_maxima`, which cover a bin in a third of the loads.
    A unit is a box, and they are taken in that `order`.
    """
    wide = 8 * narrow

    def pool(
        share: Share,
        pixels: In4[element],
        squares: In4[element],
        side: In1[np.int32],
        images: In1[np.int32],
        rows: In3[np.int32],
        columns: In3[np.int32],
        order: In1[np.intp],
        empty: element,
        out: Out4[element],
    ) -> None:
        _, height, width, depth = pixels.shape
        _, out_height, out_width, _ = out.shape
        streams = is_worth_streaming(out) and depth * out.itemsize % LINE == 0
        for box in order[share.first : share.end]:
            for i in range(out_height):
                top, bottom = rows[box, i, 0], rows[box, i, 1]
                for j in range(out_width):
                    left, right = columns[box, j, 0], columns[box, j, 1]
                    to = ((box * out_height + i) * out_width + j) * depth
                    if top >= bottom or left >= right:
                        for c in range(0, depth, narrow):
                            store_upto(out, to + c, depth - c, splat(empty, narrow))
                        continue
                    corner = ((images[box] * height + top) * width + left) * depth
                    step = 2 if side[0] == 2 and min(bottom - top, right - left) > 1 else 1
                    x = squares if step == 2 else pixels
                    last_y, last_k = bottom - top - step, right - left - step
                    c = 0
                    while c + wide <= depth:
                        best = read(load(x, corner + c, wide))
                        for y in range(0, bottom - top, step):
                            for k in range(step * (y == 0), right - left, step):
                                at = corner + (min(y, last_y) * width + min(k, last_k)) * depth + c
                                best = maximum(read(load(x, at, wide)), best)
                        if streams:
                            stream(out, to + c, write(best))
                        else:
                            store(out, to + c, write(best))
                        c += wide
                    while c < depth:
                        # Lanes past the last channel read the next pixel, and are not stored.
                        few = read(load_upto(x, corner + c, x.size - corner - c, narrow))
                        for y in range(0, bottom - top, step):
                            for k in range(step * (y == 0), right - left, step):
                                at = corner + (min(y, last_y) * width + min(k, last_k)) * depth + c
                                few = maximum(read(load_upto(x, at, x.size - at, narrow)), few)
                        store_upto(out, to + c, depth - c, write(few))
                        c += narrow
        finish_streams()

    pool.__qualname__ += f"_{element.__name__}"
    return kernel(pool)


@kernel
def place_rows(x: In2[np.uint8], start: int, streams: bool, out: Out2[np.uint8]) -> None:
    """Copies each row into the same row of `out`, from column `start` on."""
    for row in range(len(x)):
        source, target = x[row], out[row, start : start + x.shape[1]]
        head = min(-np.int64(target.ctypes.data) % LINE, source.size)
        store_upto(target, 0, head, load_upto(source, 0, head, LINE))
        for i in range(head, source.size, LINE):
            line = load_upto(source, i, source.size - i, LINE)
            if streams and i + LINE <= source.size:
                stream(target, i, line)
            else:
                store_upto(target, i, source.size - i, line)
    finish_streams()


POOL = {
    np.float32: _pooling(np.float32, LANES),
    np.float16: _pooling(np.uint16, LANES, half_to_float, float_to_half),
    np.uint8: _pooling(np.uint8, 4 * LANES),
    np.int8: _pooling(np.int8, 4 * LANES),
}
