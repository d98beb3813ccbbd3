"""A cache that threads can share."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from core_ops.runtime.locks import new_lock

Item = TypeVar("Item")


class BoundedCache(Generic[Item]):
    """Drops the least recently used items once their costs add up to more than a capacity.

    Every call looks in one, so a hit takes no lock; with cachetools it would cost a microsecond.
    """

    def __init__(self) -> None:
        self._cost = 0
        self._entries: OrderedDict[Hashable, tuple[Item, int]] = OrderedDict()
        self._lock = new_lock()

    def get(self, key: Hashable) -> Item | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        try:  # noqa: SIM105 (suppress would double the cost of a hit)
            self._entries.move_to_end(key)
        except KeyError:  # another thread has just dropped it
            pass
        return entry[0]

    def put(self, key: Hashable, item: Item, cost: int, capacity: int) -> list[Item]:
        """Returns what no longer fits, which may be this item."""
        dropped = []
        with self._lock:
            self._cost -= self._entries.pop(key, (item, 0))[1]
            if cost <= capacity:
                self._entries[key] = item, cost
                self._cost += cost
            else:
                dropped.append(item)
            while self._cost > capacity:
                oldest, its_cost = self._entries.popitem(last=False)[1]
                self._cost -= its_cost
                dropped.append(oldest)
        return dropped
