"""Placing a graph's tensors in one block of memory."""

from bisect import bisect_left, insort

from core_ops.model.limits import ALIGNMENT


class ArenaPlanner:
    """Gives each tensor the smallest free gap that holds it, in the order of execution."""

    def __init__(self) -> None:
        self.size = 0
        self.offsets: dict[str, int] = {}
        self._lengths: dict[str, int] = {}
        self._gaps: list[tuple[int, int]] = []  # (length, start), sorted
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def place(self, name: str, nbytes: int) -> None:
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
