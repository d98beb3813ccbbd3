"""Named queues, served so that each gets an equal share of the workers' time."""

from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item")

_LEAST_COST = 1e-5  # seconds, charged when an item is taken, as its real cost is not known yet
_MOST_COST = 0.5  # or after one very long item, its queue would stand still for as long again


class FairQueue(Generic[Item]):
    """Start-time fair queueing: the queue that has had the least time goes next.

    A queue that was empty starts at the time of the last one served, so idling saves up no time.
    """

    def __init__(self) -> None:
        self._queues: dict[str, deque[Item]] = {}  # none is empty
        self._time_used: dict[str, float] = {}
        self._virtual_time = 0.0

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def __bool__(self) -> bool:
        return bool(self._queues)

    def items(self, name: str) -> Iterable[Item]:
        return self._queues.get(name, ())

    def add(self, name: str, item: Item, *, first: bool = False) -> None:
        self._time_used[name] = max(self._time_used.get(name, 0.0), self._virtual_time)
        queue = self._queues.setdefault(name, deque())
        queue.insert(0 if first else len(queue), item)

    def take(self) -> Item:
        name = min(self._queues, key=self._time_used.__getitem__)
        item, self._virtual_time = self._queues[name][0], self._time_used[name]
        self._time_used[name] += _LEAST_COST
        self.remove(name, item)
        return item

    def remove(self, name: str, item: Item) -> None:
        self._queues[name].remove(item)
        if not self._queues[name]:
            del self._queues[name]

    def charge(self, name: str, seconds: float) -> None:
        """Count the time that an item took. Once nothing waits, all that is forgotten."""
        if self._queues:
            self._time_used[name] = self._time_used.get(name, self._virtual_time) + min(
                seconds, _MOST_COST
            )
        else:
            self._time_used.clear()
            self._virtual_time = 0.0
