"""A cache that threads can share."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

Item = TypeVar("Item")


class BoundedCache(Generic[Item]):
    """Drops the least recently used items once their costs add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: LRUCache[Hashable, tuple[Item, int]] = LRUCache(
            capacity, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Item | None:
        with self._lock:
            try:
                return self._entries[key][0]
            except KeyError:
                return None

    def put(self, key: Hashable, item: Item, cost: int = 1) -> None:
        with self._lock:
            if cost <= self.capacity:
                self._entries[key] = item, cost
            else:
                self._entries.pop(key, None)

    def items(self) -> list[Item]:
        with self._lock:
            return [item for item, _ in list(self._entries.values())]
