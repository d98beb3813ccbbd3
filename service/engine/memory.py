"""One budget for the memory of all the server's processes.

What is in use is measured. A job may take `ALLOWANCE` without asking, and claims the rest before
it allocates it, so that two jobs cannot both count on the same free bytes.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from service.settings import MIB

ALLOWANCE = 16 * MIB
_MEASURE_EVERY = 0.05  # seconds


class _Usage(NamedTuple):
    own: int = 0  # resident pages that no other process shares, and its payloads
    allocated: int = 0  # the same, with pages that it has yet to touch
    files: int = 0  # resident pages of libraries and weights, which the processes share


class Account:
    """One process's part of the budget. `payloads` are descriptors of shared memory."""

    def __init__(self, budget: "Budget", pid: int, payloads: Sequence[int] = ()) -> None:
        self._budget, self._process, self._payloads = budget, psutil.Process(pid), payloads
        self.usage = _Usage()
        self._before: _Usage | None = None  # as first measured during the running job
        self._claimed = 0
        budget.accounts.add(self)

    @property
    def committed(self) -> int:
        return max(self.usage.own, self.before_job + self._claimed)

    @property
    def before_job(self) -> int:
        return (self._before or self.usage).own

    def measure(self) -> None:
        with suppress(psutil.Error):
            info = self._process.memory_info()
            shared, data = getattr(info, "shared", 0), getattr(info, "data", info.rss)  # Linux's
            payloads = sum(512 * os.fstat(descriptor).st_blocks for descriptor in self._payloads)
            self.usage = _Usage(info.rss - shared + payloads, data + payloads, shared)

    def needed_for(self, more: int) -> int:
        """All that the running job would have taken, with `more` bytes."""
        self.measure()
        self._before = self._before or self.usage
        now, before = self.usage, self._before
        return max(now.allocated - before.allocated, now.own - before.own, 0) + more

    def claim(self, more: int) -> bool:
        needed = self.needed_for(more)
        if needed > self._claimed:
            if self.before_job + needed - self.committed > self._budget.free():
                return False
            self._claimed = needed
        return True

    def has_exceeded_claim(self) -> bool:
        """Whether the job has taken far more than it claimed, and the budget cannot cover that."""
        self.needed_for(0)
        unclaimed = self.usage.own - self.before_job - self._claimed
        return unclaimed > ALLOWANCE and self._budget.is_exhausted()

    def end_job(self) -> None:
        if self._before:
            self._before, self._claimed = None, 0
            self.measure()

    def close(self) -> None:
        self._budget.accounts.discard(self)


class Budget:
    def __init__(self, limit: int, workers: int) -> None:
        self.limit = limit
        self.margin = limit // 16  # for small bodies and answers, which nobody claims
        self.in_flight = 0  # bytes of bodies and answers
        self.accounts: set[Account] = set()
        self._claimable = limit - self.margin - workers * ALLOWANCE
        self._front = Account(self, os.getpid())
        self._measured_at = 0.0

    def used(self) -> int:
        files = self._measure()
        return files + sum(account.committed for account in self.accounts)

    def free(self) -> int:
        """What can be claimed now."""
        return self._claimable - self.used()

    def capacity(self) -> int:
        """What could be claimed if no request were in flight."""
        files = self._measure()
        return self._claimable - files - sum(a.before_job for a in self.accounts) + self.in_flight

    def is_exhausted(self) -> bool:
        """The pages of files do not count here, as the system can drop them."""
        self._measure()
        return sum(account.usage.own for account in self.accounts) > self.limit - self.margin

    def _measure(self) -> int:
        """Returns the resident bytes of files, counted once."""
        is_stale = time.monotonic() > self._measured_at + _MEASURE_EVERY
        for account in self.accounts if is_stale else [self._front]:
            account.measure()
        if is_stale:
            self._measured_at = time.monotonic()
        return max(account.usage.files for account in self.accounts)
