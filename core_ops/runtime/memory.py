"""Memory for a run: new outputs, and a borrowed arena for everything else."""

import operator
import weakref
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from core_ops.model import Array, Operand, Shape
from core_ops.model.limits import ALIGNMENT, LIMITS, RESERVE, aligned_empty

_WORTH_ALIGNING = 256 * 1024  # bytes; aligning a smaller output costs more than it saves
_WORTH_RECYCLING = 16 * 2**20  # bytes; for more, malloc tends to take new pages, which get cleared
_SMALLEST_ARENA = 64 * 1024

# Every model and call of the process takes turns with these. There is one for each run that was
# ever going on at once, and `append` and `pop` need no lock.
_idle: list[Array] = []
# By size, the memory of outputs that nothing refers to any more.
_dropped: dict[int, memoryview] = {}


def borrow(nbytes: int) -> Array | None:
    """An arena of that size or more, with arbitrary contents."""
    if not nbytes:
        return None
    try:
        arena = _idle.pop()
    except IndexError:
        size = _SMALLEST_ARENA
    else:
        if arena.size >= nbytes:
            return arena
        # With room to spare, so that sizes that creep up do not each fault in fresh pages.
        size = min(arena.size * 3 // 2, LIMITS.get().plan_cache_bytes)
        del arena
    size = max(size, nbytes)
    release_dropped()
    return aligned_empty(size, np.uint8, size)


def give_back(arena: Array | None) -> None:
    """Idle arenas and dropped outputs together stay within the limit on caches."""
    if arena is None:
        return
    room = LIMITS.get().plan_cache_bytes - sum(map(len, _idle), arena.size)
    if room >= 0:
        _idle.append(arena)
        if sum(_dropped) > room:
            release_dropped()


def release_dropped() -> None:
    """Frees what outputs left behind. It comes before an allocation, so that no peak grows."""
    _dropped.clear()


def _recycled(shape: Shape, dtype: DTypeLike, nbytes: int) -> Array:
    block = _dropped.pop(nbytes, None)
    if block is None:
        release_dropped()
        block = aligned_empty(nbytes, np.uint8, nbytes).data
    else:
        RESERVE.get()(nbytes)
    # NumPy makes this the base of every view of it, as its own base is no array.
    root = np.frombuffer(block, dtype)
    weakref.finalize(root, _keep, block, LIMITS.get().plan_cache_bytes).atexit = False
    return root.reshape(shape)


def _keep(block: memoryview, limit: int) -> None:
    if sum(map(len, _idle), sum(_dropped, len(block))) <= limit:
        _dropped[len(block)] = block


def _maker(x: Operand) -> Callable[[], Array]:
    if x.nbytes < _WORTH_ALIGNING:
        return partial(np.empty, x.array_shape, x.type.dtype)
    make = aligned_empty if x.nbytes < _WORTH_RECYCLING else _recycled
    return partial(make, x.array_shape, x.type.dtype, x.nbytes)


class Outputs:
    """Makes new arrays for these operands. The caller checks `nbytes` against the limit."""

    def __init__(self, operands: Sequence[Operand]) -> None:
        self.nbytes = sum(x.nbytes for x in operands)
        self._makers = list(map(_maker, operands))

    def allocate(self) -> list[Array]:
        return list(map(operator.call, self._makers))


class ArenaPlanner:
    """Gives each tensor the smallest free gap that holds it, in the order of execution."""

    def __init__(self) -> None:
        self.size = 0
        self.offsets: dict[str, int] = {}
        self._lengths: dict[str, int] = {}
        self._gaps: list[tuple[int, int]] = []  # (length, start), sorted
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def place(self, name: str, nbytes: int) -> int:
        """Its offset."""
        length = self._lengths[name] = max(-(-nbytes // ALIGNMENT), 1) * ALIGNMENT
        index = bisect_left(self._gaps, (length, 0))
        if index < len(self._gaps):
            start = self._gaps[index][1]
            end = self._take_gap(start)
            if end > start + length:
                self._add_gap(start + length, end)
        else:
            start = self._start_of.get(self.size, self.size)
            if start != self.size:
                self._take_gap(start)
            self.size = start + length
        self.offsets[name] = start
        return start

    def release(self, name: str) -> None:
        start = self.offsets[name]
        end = start + self._lengths[name]
        if end in self._end_of:
            end = self._take_gap(end)
        if start in self._start_of:
            start = self._start_of[start]
            self._take_gap(start)
        self._add_gap(start, end)

    def _add_gap(self, start: int, end: int) -> None:
        self._end_of[start], self._start_of[end] = end, start
        insort(self._gaps, (end - start, start))

    def _take_gap(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end]
        del self._gaps[bisect_left(self._gaps, (end - start, start))]
        return end
