"""Long-lived worker processes behind one queue. A worker that is lost is replaced."""

import asyncio
import logging
import os
import time
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import Any

from core_ops.errors import Overloaded, Unavailable
from service.engine import host
from service.engine.admission import Ticket
from service.engine.pool.job import Job, Reply
from service.engine.pool.process import Worker, WorkerLost
from service.settings import Settings, variable

_log = logging.getLogger("opserve")
_RELOAD_ATTEMPTS = 3
_LONGEST_BACKOFF = 5.0


class ClientGone(Exception):
    """The client hung up before its request had run."""


@dataclass(eq=False, slots=True)
class Resident:
    """State that every worker holds, such as a model: one job builds it and another drops it."""

    load: Job
    unload: Job
    failures: int = 0
    lost_because: str | None = None  # set if it loaded once but then kept failing to


@dataclass(eq=False, slots=True)
class _Task:
    job: Job
    reply: asyncio.Future[Reply]
    ticket: Ticket | None = None
    resident: Resident | None = None
    queued_at: float = field(default_factory=time.perf_counter)


class Pool:
    def __init__(self, settings: Settings, *_: object) -> None:
        self.size = settings.workers or host.usable_cpus()
        has_grpc = settings.grpc_port is not None
        self._jobs_module = "service.rpc.jobs" if has_grpc else "service.engine.open_inference.jobs"
        self.restarts: Counter[str] = Counter()
        self._settings = settings
        self._queue: deque[_Task] = deque()
        self._idle: list[Worker] = []  # the last to finish goes first: its caches are warm
        self._ready: dict[Worker, set[Resident]] = {}  # with what each holds
        self._residents: set[Resident] = set()
        self._holdings_changed = asyncio.Event()
        self._supervisors: list[asyncio.Task[None]] = []

    @property
    def ready_workers(self) -> int:
        return sum(worker.is_alive for worker in self._ready)

    @property
    def queued(self) -> int:
        return len(self._queue)

    def start(self) -> None:
        if folder := self._settings.cache_dir:  # the kernel cache reads it, here and in workers
            os.environ[variable("cache_dir")] = str(folder)
        while len(self._supervisors) < self.size:
            self._supervisors.append(asyncio.create_task(self._supervise()))

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def run(self, job: Job, ticket: Ticket) -> Reply:
        loop = asyncio.get_running_loop()
        task = _Task(job, loop.create_future(), ticket)
        watcher = None
        if not self._idle and ticket.until_gone:
            watcher = asyncio.ensure_future(ticket.until_gone())
            watcher.add_done_callback(lambda _: self._withdraw(task, ClientGone()))
        timer = loop.call_later(self._settings.queue_timeout, self._time_out, task)
        try:
            return await self._enqueue(task)
        finally:
            timer.cancel()
            if watcher:
                watcher.cancel()

    async def install(self, resident: Resident) -> Any:
        """Load on one worker, which may refuse, and then on all. Returns the answer's `info`."""
        future = asyncio.get_running_loop().create_future()
        try:
            reply = await self._enqueue(_Task(_copy(resident.load), future, resident=resident))
            while resident in self._residents and not self._is_everywhere(resident):
                self._holdings_changed.clear()
                await self._holdings_changed.wait()
        except BaseException:
            self.uninstall(resident)
            raise
        if resident.lost_because:
            raise Unavailable(resident.lost_because)
        return reply.info

    def uninstall(self, resident: Resident) -> None:
        self._residents.discard(resident)
        self._wake_all()

    def _is_everywhere(self, resident: Resident) -> bool:
        return all(resident in held for held in self._ready.values())

    async def _enqueue(self, task: _Task) -> Reply:
        self._queue.append(task)
        if self._idle:
            self._idle.pop().wake()
        try:
            return await task.reply
        except asyncio.CancelledError:
            self._withdraw(task, ClientGone())
            raise

    def _withdraw(self, task: _Task, error: Exception) -> None:
        """A task that has started is left to finish."""
        if task in self._queue:
            self._queue.remove(task)
            _fail(task, error)

    def _time_out(self, task: _Task) -> None:
        cause = f"no worker came free within {self._settings.queue_timeout:g} s; try again shortly"
        self._withdraw(task, Overloaded(cause) if self.ready_workers else Unavailable(cause))

    def _wake_all(self) -> None:
        self._holdings_changed.set()
        while self._idle:
            self._idle.pop().wake()

    async def _supervise(self) -> None:
        backoff = 0.0
        while True:
            worker = None
            try:
                worker = Worker()
                await worker.start(self._settings, self._jobs_module)
                await self._serve(worker)
            except WorkerLost as loss:
                self.restarts[loss.reason] += 1
                facts = {"pid": worker and worker.pid, "reason": loss.reason}
                _log.warning("worker lost", extra={"facts": facts})
            except Exception:
                self.restarts["failed"] += 1
                _log.exception("worker failed")
            finally:
                was_ready = worker in self._ready
                if worker:
                    self._ready.pop(worker, None)
                    self._wake_all()
                    await worker.close()
            backoff = 0.0 if was_ready else min(2 * backoff + 0.1, _LONGEST_BACKOFF)
            await asyncio.sleep(backoff)

    async def _serve(self, worker: Worker) -> None:
        held: set[Resident] = set()
        while True:
            if held != self._residents:
                await self._catch_up(worker, held)
            elif worker not in self._ready:
                self._ready[worker] = held
                _log.info("worker ready", extra={"facts": {"pid": worker.pid}})
            elif self._queue and worker.is_alive:
                await self._run(worker, held, self._queue.popleft())
            else:
                self._idle.append(worker)
                try:
                    await worker.sleep()
                finally:
                    if worker in self._idle:
                        self._idle.remove(worker)

    async def _run(self, worker: Worker, held: set[Resident], task: _Task) -> None:
        settings, started = self._settings, time.perf_counter()
        seconds = settings.load_timeout if task.resident else settings.deadline
        try:
            done = await worker.run(task.job, seconds)
            if task.ticket:
                stages = task.ticket.stages
                stages["queue"] = started - task.queued_at
                if worker.compile_seconds:
                    stages["compile"] = worker.compile_seconds
                stages["run"] = time.perf_counter() - started - worker.compile_seconds
                await task.ticket.make_room_for_answer(done.size)
            chunks = await worker.collect(done.size)
        except WorkerLost as loss:
            _fail(task, loss.refusal)
            raise
        except BaseException:
            _fail(task, Unavailable("the server could not reach the worker; try again shortly"))
            raise
        if done.error:
            _fail(task, done.error)
            return
        if task.resident:
            held.add(task.resident)
        if not task.reply.done():
            if task.resident:
                self._residents.add(task.resident)
                self._wake_all()
            task.reply.set_result(Reply(chunks, done.info))

    async def _catch_up(self, worker: Worker, held: set[Resident]) -> None:
        """Drop or load one resident. Dropping comes first, to keep the peak of memory low."""
        if resident := next(iter(held - self._residents), None):
            await worker.run(resident.unload, self._settings.load_timeout)
            held.remove(resident)
            return
        resident = next(iter(self._residents - held))
        try:
            done = await worker.run(_copy(resident.load), self._settings.load_timeout)
        except WorkerLost as loss:
            self._count_failure(resident, loss.refusal)
            raise
        if done.error:
            self._count_failure(resident, done.error)
        else:
            resident.failures = 0
            held.add(resident)
            self._holdings_changed.set()

    def _count_failure(self, resident: Resident, error: Exception) -> None:
        """One resident that no longer loads must not keep every new worker from starting."""
        resident.failures += 1
        if resident.failures >= _RELOAD_ATTEMPTS:
            resident.lost_because = f"it could not be loaded again: {error}"
            self.uninstall(resident)


def _copy(job: Job) -> Job:
    return replace(job, body=list(job.body))


def _fail(task: _Task, error: Exception) -> None:
    task.job.body.clear()
    if not task.reply.done():
        task.reply.set_exception(error)
