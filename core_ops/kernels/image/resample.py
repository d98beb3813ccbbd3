"""Interpolating along one axis, by tables of the elements that each output weights."""

import numpy as np

from core_ops.kernels.jit import In2, In3, Out3, kernel
from core_ops.kernels.vector import LANES, gather, load_upto, store_upto

WIDTH = 2 * LANES


@kernel
def interpolate(
    x: In3[np.float32], taps: In2[np.int32], weights: In2[np.float32], out: Out3[np.float32]
) -> None:
    """Along the middle axis. The tables are [terms, outputs], and terms are added in order.

    Loads and stores may run past a row, which the next then overwrites.
    """
    (outer, size, inner), (terms, outputs) = x.shape, taps.shape
    for block in range(outer):
        if inner == 1:
            line = x[block]
            for j in range(0, outputs, LANES):
                left = taps.size - j
                total = gather(line, load_upto(taps, j, left, LANES))
                total *= load_upto(weights, j, left, LANES)
                for at in range(j + outputs, taps.size, outputs):
                    some = gather(line, load_upto(taps, at, taps.size - at, LANES))
                    total += some * load_upto(weights, at, taps.size - at, LANES)
                to = block * outputs + j
                store_upto(out, to, out.size - to, total)
            continue
        for j in range(outputs):
            for i in range(0, inner, WIDTH):
                at = (block * size + taps[0, j]) * inner + i
                row = load_upto(x, at, x.size - at, WIDTH) * weights[0, j]
                for term in range(1, terms):
                    at = (block * size + taps[term, j]) * inner + i
                    row += load_upto(x, at, x.size - at, WIDTH) * weights[term, j]
                to = (block * outputs + j) * inner + i
                store_upto(out, to, out.size - to, row)
