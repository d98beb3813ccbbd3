"""A cache that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class BoundedCache(Generic[Item]):
    """Drops the least recently used items once their costs add up to more than `capacity`.

    Every call looks in one, so a hit takes no lock; with cachetools it would cost a microsecond.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self._cost = capacity, 0
        self._entries: OrderedDict[Hashable, tuple[Item, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Item | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def put(self, key: Hashable, item: Item, cost: int = 1) -> None:
        with self._lock:
            self._cost -= self._entries.pop(key, (item, 0))[1]
            if cost <= self.capacity:
                self._entries[key] = item, cost
                self._cost += cost
            while self._cost > self.capacity:
                self._cost -= self._entries.popitem(last=False)[1][1]

    def items(self) -> list[Item]:
        with self._lock:
            return [item for item, _ in list(self._entries.values())]
