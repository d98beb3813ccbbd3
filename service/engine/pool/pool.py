"""Long-lived worker processes behind fair queues. A worker that is lost is replaced."""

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
from service.engine.memory import Budget
from service.engine.pool import batches
from service.engine.pool.channel import Done
from service.engine.pool.job import Bytes, Job, JobResult
from service.engine.pool.process import Worker, WorkerLost
from service.engine.pool.waiting import ClientGone, QueuePolicy, Resident, Task, WaitingRoom
from service.settings import Settings, variable

__all__ = ["ClientGone", "Pool", "QueuePolicy", "Resident"]

_log = logging.getLogger("opserve")
_RELOAD_ATTEMPTS = 3
_BATCH_COPIES = 3  # of a batch's answer: joined here, and twice more by gRPC
_LONGEST_BACKOFF = 5.0


@dataclass(slots=True)
class _WorkerResidents:
    """The residents that one worker has, and those that it has yet to load or drop."""

    # Those that were there before it. It loads them when it is idle, or when a job needs one.
    backlog: deque[Resident]
    changed: deque[Resident] = field(default_factory=deque)  # since then; these go before any job
    held: set[Resident] = field(default_factory=set)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.size = settings.workers or max(host.usable_cpus() // settings.threads, 1)
        self.memory = Budget(settings.max_memory_bytes or host.usable_memory(), self.size)
        self.restarts: Counter[str] = Counter()
        # What idle workers keep is at most a quarter of the budget, as no job can claim it back.
        cache_bytes = min(settings.plan_cache_bytes, self.memory.limit // (4 * self.size))
        self._settings = replace(settings, plan_cache_bytes=cache_bytes)
        self._idle: list[Worker] = []  # the last to finish goes first: its caches are warm
        self._ready: dict[Worker, _WorkerResidents] = {}
        self._waiting = WaitingRoom(self.memory, self._wake_one, lambda: bool(self.ready_workers))
        self._residents: dict[Resident, None] = {}
        self._worker_caught_up = asyncio.Event()
        self._supervisors: list[asyncio.Task[None]] = []

    @property
    def ready_workers(self) -> int:
        return sum(worker.is_alive for worker in self._ready)

    @property
    def queued(self) -> int:
        return len(self._waiting)

    def start(self) -> None:
        if folder := self._settings.cache_dir:  # the kernel cache reads it, here and in workers
            os.environ[variable("cache_dir")] = str(folder)
        while len(self._supervisors) < self.size:
            self._supervisors.append(asyncio.create_task(self._supervise()))

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        self._waiting.close()

    async def run(
        self, job: Job, queue: str, ticket: Ticket, resident: Resident | None = None
    ) -> JobResult[list[Bytes]]:
        """Run a job, in its turn in the named queue, on a worker that holds `resident`."""
        task = Task(job, queue, ticket, resident)
        policy, max_wait = task.policy, self._settings.queue_timeout
        most = policy.max_waiting
        if resident and most and resident.waiting >= most + len(self._idle):
            raise Overloaded(f"the model has its `max_queue_size` of {most}; try again shortly")
        if not self._idle:
            self._waiting.watch_client(task)
        return await self._waiting.submit(task, min(policy.max_wait or max_wait, max_wait))

    async def install(self, resident: Resident, max_wait: float | None) -> Any:
        """Load on one worker, which may refuse, and then on all. Returns the answer's `info`.

        It waits for the first worker for `max_wait` seconds.
        """
        try:
            task = Task(resident.load_job(), "loads", None, resident)
            result = await self._waiting.submit(task, max_wait)
            while any(resident in residents.changed for residents in self._ready.values()):
                self._worker_caught_up.clear()
                await self._worker_caught_up.wait()
        except BaseException:
            self.uninstall(resident)
            raise
        if resident.lost_because:
            raise Unavailable(resident.lost_because)
        return result.info

    def uninstall(self, resident: Resident) -> None:
        self._residents.pop(resident, None)
        self._announce(resident)

    def _announce(self, resident: Resident) -> None:
        for residents in self._ready.values():
            residents.changed.append(resident)
        while self._idle:
            self._wake_one()

    def _wake_one(self) -> None:
        if self._idle:
            self._idle.pop().wake()

    async def _supervise(self) -> None:
        backoff = 0.0
        while True:
            worker = None
            try:
                worker = Worker(self.memory)
                await worker.start(self._settings)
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
                    self._worker_caught_up.set()
                    self._wake_one()  # in case the lost one had been woken for a job
                    await worker.close()
            backoff = 0.0 if was_ready else min(2 * backoff + 0.1, _LONGEST_BACKOFF)
            await asyncio.sleep(backoff)

    async def _serve(self, worker: Worker) -> None:
        residents = self._ready[worker] = _WorkerResidents(deque(self._residents))
        _log.info("worker ready", extra={"facts": {"pid": worker.pid}})
        while True:
            if residents.changed:
                await self._catch_up(worker, residents.changed[0])
                residents.changed.popleft()
                self._worker_caught_up.set()
            elif self._waiting.has_next and worker.is_alive:
                task = self._waiting.take()
                tasks = (
                    self._waiting.take_batch(task) if task.resident in residents.held else [task]
                )
                await (self._run_batch(worker, tasks) if tasks[1:] else self._run(worker, task))
            elif residents.backlog:
                await self._catch_up(worker, residents.backlog.popleft())
            else:
                self._idle.append(worker)
                try:
                    await worker.sleep()
                finally:
                    if worker in self._idle:
                        self._idle.remove(worker)

    async def _run(self, worker: Worker, task: Task) -> None:
        started = time.perf_counter()
        try:
            if task.ticket:
                await self._run_request(worker, task, task.ticket)
            else:
                await self._run_first_load(worker, task)
        except WorkerLost as loss:
            task.fail(loss.refusal)
            raise
        except BaseException:
            task.fail(Unavailable("the server could not reach the worker; try again shortly"))
            raise
        finally:
            worker.end_job()
            self._waiting.charge(task, time.perf_counter() - started)

    async def _run_batch(self, worker: Worker, tasks: list[Task]) -> None:
        """Whatever goes wrong with it as a whole, each of its tasks is tried again alone."""
        started = time.perf_counter()
        try:
            job = batches.joined([task.job for task in tasks])
            done = await worker.run(job, self._settings.deadline)
            if done.error or done.shortage or worker.claim_copies(done.size, _BATCH_COPIES):
                return
            chunks = await worker.collect(done.size)
            rest = memoryview(chunks[0] if len(chunks) == 1 else b"".join(chunks))
            for task, part in zip(tasks, done.info, strict=True):
                assert task.ticket
                _note_stages(task, task.ticket, worker, started)
                answer, rest = rest[: part.size], rest[part.size :]
                if part.error:
                    task.fail(part.error)
                elif task.ticket.has_room_for_answer(part.size) and not task.result.done():
                    task.job.body.clear()
                    task.ticket.hold_answer(part.size)
                    task.result.set_result(JobResult([answer], part.info))
        finally:
            worker.end_job()
            for task in reversed(tasks):
                if not task.result.done():
                    self._waiting.retry_alone(task)
            self._waiting.charge(tasks[0], time.perf_counter() - started)

    async def _run_first_load(self, worker: Worker, task: Task) -> None:
        assert task.resident
        done = await worker.run(task.job, self._settings.load_timeout, must_claim=True)
        if done.shortage:
            task.job = task.resident.load_job()
            self._waiting.set_aside(task, done.shortage)
        elif done.error:
            task.fail(done.error)
        else:
            self._ready[worker].held.add(task.resident)
            if not task.result.done():
                self._residents[task.resident] = None
                task.result.set_result(JobResult([], done.info))
            self._announce(task.resident)

    async def _run_request(self, worker: Worker, task: Task, ticket: Ticket) -> None:
        if task.resident and task.resident not in self._ready[worker].held:
            done = await self._load(worker, task.resident)
            if done.shortage:
                return self._waiting.set_aside(task, done.shortage)
            if done.error:
                return task.fail(Unavailable(f"the model could not be loaded again: {done.error}"))
        if task.needs_memory and not worker.claim_ahead(task.needs_memory):
            return self._waiting.set_aside(task, task.needs_memory)
        started = time.perf_counter()
        ticket.stages["queue"] = started - task.queued_at  # in case the worker is lost
        done = await worker.run(task.job, self._settings.deadline)
        _note_stages(task, ticket, worker, started)
        if done.error:
            return task.fail(done.error)
        shortage = done.shortage or worker.claim_copies(done.size, ticket.answer_copies)
        if shortage or not ticket.has_room_for_answer(done.size):
            task.job.body = await worker.take_body_back()
            return self._waiting.set_aside(task, shortage, done.size)
        ticket.hold_answer(done.size)
        chunks = await worker.collect(done.size)
        if not task.result.done():
            task.result.set_result(JobResult(chunks, done.info))
        return None

    async def _catch_up(self, worker: Worker, resident: Resident) -> None:
        """Load or drop one resident, if that is still called for."""
        held = self._ready[worker].held
        if resident in held and resident not in self._residents:
            await worker.run(resident.unload, self._settings.load_timeout)
            held.remove(resident)
        while resident in self._residents and resident not in held:
            if (await self._load(worker, resident)).shortage:
                break  # a job that needs it here will wait for the memory
        worker.end_job()

    async def _load(self, worker: Worker, resident: Resident) -> Done:
        try:
            done = await worker.run(
                resident.load_job(), self._settings.load_timeout, must_claim=True
            )
        except WorkerLost as loss:
            self._count_failure(resident, loss.refusal)
            raise
        worker.end_job()
        if done.error:
            self._count_failure(resident, done.error)
        elif not done.shortage:
            resident.failures = 0
            self._ready[worker].held.add(resident)
        return done

    def _count_failure(self, resident: Resident, error: Exception) -> None:
        """A resident that keeps failing to load is given up, as each try may crash a worker."""
        resident.failures += 1
        if resident.failures >= _RELOAD_ATTEMPTS:
            resident.lost_because = f"it could not be loaded again: {error}"
            self.uninstall(resident)


def _note_stages(task: Task, ticket: Ticket, worker: Worker, started: float) -> None:
    ticket.stages["queue"] = started - task.queued_at
    if worker.compile_seconds:
        ticket.stages["compile"] = worker.compile_seconds
    ticket.stages["run"] = time.perf_counter() - started - worker.compile_seconds
