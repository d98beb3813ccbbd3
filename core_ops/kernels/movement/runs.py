"""Copying one run of bytes. Each function takes `(x, at, out, to, length)`."""

from collections.abc import Callable

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import Vector, bitcast, lane, load, splat, store, strided_lanes

RunCopier = Callable[..., None]

BLOCK = 32  # bytes that one store fills
ELEMENT_SIZES = (1, 2, 4, 8)


def _exactly(width: int) -> RunCopier:
    @inline
    def exactly(x: Vector, at: int, out: Vector, to: int, length: int) -> None:
        store(out, to, load(x, at, width))

    return exactly


def _both_ends(width: int) -> RunCopier:
    """For lengths from `width` to twice that: two copies, which may overlap."""

    @inline
    def both_ends(x: Vector, at: int, out: Vector, to: int, length: int) -> None:
        store(out, to, load(x, at, width))
        store(out, to + length - width, load(x, at + length - width, width))

    return both_ends


_ends_2, _ends_4, _ends_8, _ends_16, _ends_32 = map(_both_ends, (2, 4, 8, 16, 32))


@inline
def copy_run(x: Vector, at: int, out: Vector, to: int, length: int) -> None:
    """Any length from 1 on."""
    if length > 64:
        for i in range(0, length - 64, 64):
            store(out, to + i, load(x, at + i, 64))
        store(out, to + length - 64, load(x, at + length - 64, 64))
    elif length >= 32:
        _ends_32(x, at, out, to, length)
    elif length >= 16:
        _ends_16(x, at, out, to, length)
    elif length >= 8:
        _ends_8(x, at, out, to, length)
    elif length >= 4:
        _ends_4(x, at, out, to, length)
    elif length >= 2:
        _ends_2(x, at, out, to, length)
    else:
        store(out, to, load(x, at, 1))


def _repeating(size: int) -> RunCopier:
    """Fills a run of `BLOCK` bytes or more with the one element of `size` bytes at `at`."""
    element, lanes = np.dtype(f"u{size}").type, BLOCK // size

    @inline
    def repeating(x: Vector, at: int, out: Vector, to: int, length: int) -> None:
        block = bitcast(splat(lane(bitcast(load(x, at, size), element), 0), lanes), np.uint8)
        for i in range(0, length - BLOCK, BLOCK):
            store(out, to + i, block)
        store(out, to + length - BLOCK, block)

    return repeating


def _reversing(size: int) -> RunCopier:
    """Fills a run of `BLOCK` bytes or more with the element at `at`, then those before it."""
    element, lanes, last = np.dtype(f"u{size}").type, BLOCK // size, BLOCK // size - 1

    @inline
    def reversing(x: Vector, at: int, out: Vector, to: int, length: int) -> None:
        for start in range(0, length, BLOCK):
            i = min(start, length - BLOCK)
            block = bitcast(load(x, at + size - BLOCK - i, BLOCK), element)
            store(out, to + i, bitcast(strided_lanes(block, last, -1, lanes), np.uint8))

    return reversing


COPY_ELEMENT = {size: _exactly(size) for size in ELEMENT_SIZES}
# By the size of an element, and the stride in bytes from each to the next in `x`.
FILL_RUN = {(size, 0): _repeating(size) for size in ELEMENT_SIZES}
FILL_RUN |= {(size, -size): _reversing(size) for size in ELEMENT_SIZES}
