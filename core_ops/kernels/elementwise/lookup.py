"""Mapping bytes through a table of 256 entries."""

import numpy as np

from core_ops.kernels.elementwise.maps import Map, elements
from core_ops.kernels.jit import In1, Out1, Share
from core_ops.kernels.vector.lookup import map_in_vectors


@Map
def map_bytes(share: Share, x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> None:
    first, end = elements(share, out)
    done = first + map_in_vectors(x[first:end], table, out[first:end])
    rest, results = x[done:end], out[done:end]
    for i in range(results.size):
        results[i] = table[rest[i]]
