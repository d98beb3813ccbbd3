"""Mapping bytes through a table of 256 entries."""

import numpy as np

from core_ops.kernels.jit import In1, Out1, kernel
from core_ops.kernels.vector.lookup import map_in_vectors


@kernel
def map_bytes(x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> None:
    done = map_in_vectors(x, table, out)
    rest, results = x[done:], out[done:]
    for i in range(results.size):
        results[i] = table[rest[i]]
