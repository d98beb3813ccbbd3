"""Mapping bytes through a table of 256 entries."""

import numpy as np

from core_ops.kernels.jit import In1, Out1, kernel


@kernel
def map_bytes(x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> None:
    for i in range(out.size):
        out[i] = table[x[i]]
