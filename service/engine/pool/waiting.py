"""Jobs that are not running: they wait for a worker, or for room, and hold no worker meanwhile."""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from core_ops.errors import Overloaded, TooLarge, Unavailable
from service.engine import host
from service.engine.admission import Ticket
from service.engine.memory import Budget
from service.engine.pool.channel import LARGE
from service.engine.pool.fair_queue import FairQueue
from service.engine.pool.job import Bytes, Job, JobResult

_POLL_EVERY = 0.05  # seconds; memory is measured, so nothing announces that some came free


class ClientGone(Exception):
    """The client hung up before its request had run."""


class QueuePolicy(NamedTuple):
    """How the jobs that need one resident wait."""

    max_rows: int = 0  # of a batch; with 0 they run one by one
    enough_rows: int = 0  # for which they wait no longer
    delay: float = 0.0  # seconds that one may wait for others to join it
    max_waiting: int | None = None
    max_wait: float | None = None  # seconds, if less than the server's


@dataclass(eq=False, slots=True)
class Resident:
    """State that every worker holds, such as a model: one job builds it and another drops it."""

    load: Job
    unload: Job
    policy: QueuePolicy = field(default_factory=QueuePolicy)
    waiting: int = 0  # jobs that need it
    failures: int = 0
    lost_because: str | None = None  # set if it loaded once but then kept failing to

    def load_job(self) -> Job:
        """A copy, as running a job empties its body."""
        return replace(self.load, body=list(self.load.body))


@dataclass(eq=False, slots=True)
class Task:
    """A request's job, which needs `resident`, or without a ticket the first load of `resident`."""

    job: Job
    queue: str
    ticket: Ticket | None
    resident: Resident | None
    result: asyncio.Future[JobResult[list[Bytes]]] = field(default_factory=asyncio.Future)
    queued_at: float = field(default_factory=time.perf_counter)
    needs_memory: int = 0  # what an earlier try found: the bytes that it takes, at least
    answer_size: int = 0  # and those of its answer
    is_waiting: bool = False
    refusal: Exception | None = None  # came while it ran, and applies if it has to wait again
    watcher: asyncio.Future[object] | None = None

    @property
    def policy(self) -> QueuePolicy:
        return self.resident.policy if self.resident else QueuePolicy()

    @property
    def rows(self) -> int:
        return self.job.batchable.rows if self.job.batchable else 0

    @property
    def kind(self) -> Hashable:
        """Tasks of one kind can be a batch. None is a task that runs alone."""
        batchable = self.job.batchable
        return batchable and (self.resident, batchable.kind)

    def fail(self, error: Exception) -> None:
        self.job.body.clear()
        if not self.result.done():
            self.result.set_exception(error)


class WaitingRoom:
    def __init__(
        self, memory: Budget, wake_worker: Callable[[], None], has_workers: Callable[[], bool]
    ) -> None:
        self._memory, self._wake_worker, self._has_workers = memory, wake_worker, has_workers
        self._queue: FairQueue[Task] = FairQueue()
        self._aside: list[Task] = []  # waiting for room, oldest first
        self._gathering: dict[Hashable, list[Task]] = {}  # waiting for others of their kind
        self._polling: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._queue) + len(self._aside) + sum(map(len, self._gathering.values()))

    @property
    def has_next(self) -> bool:
        return bool(self._queue)

    async def submit(self, task: Task, max_wait: float | None) -> JobResult[list[Bytes]]:
        """The task's result. It is refused if it is waiting when `max_wait` seconds are over."""
        loop = asyncio.get_running_loop()
        timer = loop.call_later(max_wait, self._time_out, task, max_wait) if max_wait else None
        self._set_waiting(task, True)
        if task.rows >= task.policy.max_rows or task.job.size > LARGE // 2:
            task.job.batchable = None
        delay = self._gather(task)
        try:
            return await task.result
        except asyncio.CancelledError:
            self._withdraw(task, ClientGone())
            raise
        finally:
            for pending in timer, delay, task.watcher:
                if pending:
                    pending.cancel()

    def watch_client(self, task: Task) -> None:
        """Drop the task if its client hangs up while it waits."""
        if task.ticket and task.ticket.until_gone and not task.watcher:
            task.watcher = asyncio.ensure_future(task.ticket.until_gone())
            task.watcher.add_done_callback(lambda _: self._withdraw(task, ClientGone()))

    def take(self) -> Task:
        task = self._queue.take()
        self._set_waiting(task, False)
        return task

    def take_batch(self, first: Task) -> list[Task]:
        """A task that has been taken, and the next ones of its kind that fit beside it."""
        batch, rows, size = [first], first.rows, first.job.size
        for task in self._queued_like(first) if first.kind else ():
            rows, size = rows + task.rows, size + task.job.size
            if rows > first.policy.max_rows or size > LARGE:
                break
            self._queue.remove(task.queue, task)
            self._set_waiting(task, False)
            batch.append(task)
        return batch

    def retry_alone(self, task: Task) -> None:
        if task.refusal:
            return task.fail(task.refusal)
        task.job.batchable = None
        self._set_waiting(task, True)
        return self._enqueue(task, first=True)

    def charge(self, task: Task, seconds: float) -> None:
        self._queue.charge(task.queue, seconds)

    def set_aside(self, task: Task, memory: int, answer_size: int = 0) -> None:
        """Queue the task again once there is that much memory, and room for that answer."""
        if task.refusal:
            return task.fail(task.refusal)
        task.job.batchable = None
        task.needs_memory, task.answer_size = max(memory, task.needs_memory), answer_size
        self._set_waiting(task, True)
        self.watch_client(task)
        self._aside.append(task)
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll_for_room())
        return None

    def close(self) -> None:
        if self._polling:
            self._polling.cancel()
        for tasks in list(self._gathering.values()):
            self._release(tasks[0])
        while self._queue:
            self._aside.append(self._queue.take())
        for task in list(self._aside):
            self._withdraw(task, Unavailable("the server is stopping"))

    def _enqueue(self, task: Task, *, first: bool = False) -> None:
        self._queue.add(task.queue, task, first=first)
        self._wake_worker()

    def _queued_like(self, task: Task) -> list[Task]:
        kind = task.kind
        return [other for other in self._queue.items(task.queue) if other.kind == kind]

    def _gather(self, task: Task) -> asyncio.TimerHandle | None:
        """Hold a task back until there are enough rows, or a queued batch has room for it."""
        if not (task.kind and task.policy.delay):
            self._enqueue(task)
            return None
        tasks, policy = self._gathering.setdefault(task.kind, []), task.policy
        tasks.append(task)
        has_room = sum(other.rows for other in self._queued_like(task)) % policy.max_rows
        if has_room or sum(other.rows for other in tasks) >= policy.enough_rows:
            self._release(task)
            return None
        self.watch_client(task)
        return asyncio.get_running_loop().call_later(policy.delay, self._release, task)

    def _release(self, task: Task) -> None:
        """Queue all that are gathered with this one, if it still is."""
        if task in self._gathering.get(task.kind, ()):
            for each in self._gathering.pop(task.kind):
                self._enqueue(each)

    async def _poll_for_room(self) -> None:
        while self._aside:
            await asyncio.sleep(_POLL_EVERY)
            await asyncio.to_thread(host.release_freed_memory)  # or sent answers would still count
            free, capacity = self._memory.free(), self._memory.capacity()
            for task in list(self._aside):
                needs, ticket = task.needs_memory, task.ticket
                if needs and needs > capacity:
                    self._withdraw(task, self._never_fits(needs, capacity))
                elif needs <= max(free, 0) and (
                    not ticket or ticket.has_room_for_answer(task.answer_size)
                ):
                    free -= needs
                    if ticket and task.answer_size:
                        ticket.hold_answer(task.answer_size)  # so that it runs only once more
                    self._aside.remove(task)
                    self._enqueue(task, first=True)

    def _never_fits(self, needs: int, capacity: int) -> TooLarge:
        return TooLarge(
            f"it needs {needs:,} bytes of memory or more; the limit is {self._memory.limit:,}"
            f" (--max-memory-bytes), of which the idle server leaves {max(capacity, 0):,}"
        )

    def _set_waiting(self, task: Task, is_waiting: bool) -> None:
        if task.resident:
            task.resident.waiting += is_waiting - task.is_waiting
        task.is_waiting = is_waiting
        if task.ticket:
            task.ticket.withdraw = partial(self._withdraw, task) if is_waiting else None

    def _withdraw(self, task: Task, error: Exception) -> None:
        """A task that is running is left to finish."""
        if not task.is_waiting:
            task.refusal = error
            return
        if task in self._aside:
            self._aside.remove(task)
        elif task in (gathered := self._gathering.get(task.kind, [])):
            gathered.remove(task)
            if not gathered:
                del self._gathering[task.kind]
        else:
            self._queue.remove(task.queue, task)
        self._set_waiting(task, False)
        task.fail(error)

    def _time_out(self, task: Task, seconds: float) -> None:
        lacking = "room" if task.needs_memory or task.answer_size else "worker"
        cause = f"no {lacking} came free within {seconds:g} s; try again shortly"
        self._withdraw(task, Overloaded(cause) if self._has_workers() else Unavailable(cause))
