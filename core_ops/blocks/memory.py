"""Memory for steps: scratch, and arrays derived from weights."""

import math
from collections.abc import Callable, Generator, Hashable, Sequence
from contextvars import ContextVar
from functools import partial
from weakref import WeakKeyDictionary, ref

import numpy as np
from numpy.typing import DTypeLike

from core_ops.kernels.jit import Launch
from core_ops.model import Array, Operand, Shape
from core_ops.model.limits import LIMITS, allocate


class ScratchPool:
    """Lends the same blocks to each node of a graph in turn."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []
        self._lent = 0

    def next_node(self) -> None:
        self._lent = 0

    def lend(self, nbytes: int) -> Array:
        if self._lent == len(self.blocks):
            self.blocks.append(allocate(nbytes, np.uint8))
        elif (size := self.blocks[self._lent].size) < nbytes:
            # Earlier nodes keep the old block, so growing by half bounds the total.
            grown = min(size * 3 // 2, LIMITS.get().max_bytes // 8)
            self.blocks[self._lent] = allocate(max(nbytes, grown), np.uint8)
        self._lent += 1
        return self.blocks[self._lent - 1]


SCRATCH: ContextVar[ScratchPool | None] = ContextVar("scratch", default=None)


def scratch(shape: Shape | int, dtype: DTypeLike) -> Array:
    """Working memory, asked for inside a step. Other nodes overwrite it between runs."""
    pool = SCRATCH.get()
    if pool is None:
        return allocate(shape, dtype)
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    return np.ndarray(shape, dtype, pool.lend(count * np.dtype(dtype).itemsize))


_KEPT: WeakKeyDictionary[Operand, dict[Hashable, object]] = WeakKeyDictionary()


def kept_with(constant: Operand) -> dict[Hashable, object]:
    """A store that lives as long as the constant, so that every plan using it shares one copy."""
    return _KEPT.setdefault(constant, {})


class Derived:
    """An array computed from some inputs, such as packed weights.

    `fill(*arrays, *options, out)` runs once if all the inputs are constants, and otherwise on
    each run. It is a module-level function or a kernel, and the options are hashable. In a step:
    `packed = yield from derived(weights, bias)`.
    """

    def __init__(
        self,
        fill: Callable[..., object],
        inputs: Sequence[Operand | None],
        shape: Shape | int,
        dtype: DTypeLike,
        *options: Hashable,
    ) -> None:
        self._fill, self._options, self._shape, self._dtype = fill, options, shape, dtype
        self.constant: Array | None = None
        given = [operand for operand in inputs if operand is not None]
        if all(operand.data is not None for operand in given):
            kept = kept_with(given[0])
            key = fill, options, shape, np.dtype(dtype), *map(ref, given[1:])
            if key not in kept:
                out = allocate(shape, dtype, "packed weights")
                fill(*(operand and operand.data for operand in inputs), *options, out)
                kept[key] = out
            self.constant = np.asarray(kept[key])

    def __call__(self, *arrays: Array | None) -> Generator[Launch, None, Array]:
        if self.constant is not None:
            return self.constant
        out = scratch(self._shape, self._dtype)
        yield partial(self._fill, *arrays, *self._options, out)
        return out
