"""Maxima of tiles with their places, and putting elements back at such places.

A place is a float32. MediaPipe's is the number, row by row, plus 0.1. XNNPACK's has the bits of the
number, column by column.
"""

import numpy as np

from core_ops.kernels.jit import In4, Out4, kernel


@kernel
def pool(
    x: In4[np.float32],
    tile: tuple[int, int],
    before: tuple[int, int],
    by_columns: bool,
    out: Out4[np.float32],
    places: Out4[np.float32],
) -> None:
    """By columns, padding repeats the edge and the search starts from the first element."""
    (height, width), lowest = tile, np.finfo(np.float32).min
    for batch, row, column in np.ndindex(out.shape[:3]):
        best, found = out[batch, row, column], places[batch, row, column]
        for c in range(best.size):
            best[c], found[c] = lowest, 0.1
        for tap in range(height * width):
            down, along = (tap % height, tap // height) if by_columns else divmod(tap, width)
            i, j = row * height + down - before[0], column * width + along - before[1]
            if not by_columns and not (0 <= i < x.shape[1] and 0 <= j < x.shape[2]):
                continue
            pixel = x[batch, min(max(i, 0), x.shape[1] - 1), min(max(j, 0), x.shape[2] - 1)]
            place = np.int32(tap).view(np.float32) if by_columns else np.float32(tap + 0.1)
            is_first = by_columns and tap == 0
            for c in range(best.size):
                wins = is_first | (pixel[c] > best[c])
                best[c], found[c] = pixel[c] if wins else best[c], place if wins else found[c]


@kernel
def unpool(
    x: In4[np.float32],
    places: In4[np.float32],
    tile: tuple[int, int],
    out: Out4[np.float32],
) -> bool:
    """Into zeros. Returns whether a place lies outside its tile."""
    height, width = tile
    for batch, row, column, c in np.ndindex(x.shape):
        place = np.float32(places[batch, row, column, c])
        by_columns = 0 <= place.view(np.int32) < 2**23  # a subnormal, which the other never is
        number = np.float64(place.view(np.int32)) if by_columns else np.float64(place)
        if not 0 <= number < height * width:
            return True
        tap = int(number)
        down, along = (tap % height, tap // height) if by_columns else divmod(tap, width)
        out[batch, row * height + down, column * width + along, c] = x[batch, row, column, c]
    return False
