"""A worker as the front process sees it."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

from core_ops.errors import DeadlineExceeded, OpserveError, Unavailable
from service.engine import host
from service.engine.admission import SMALL
from service.engine.memory import Account, Budget
from service.engine.pool.channel import (
    LARGE,
    LENGTH,
    OUT_OF_MEMORY,
    Claim,
    Compiling,
    Done,
    JobMessage,
    Region,
    frame,
)
from service.engine.pool.job import Bytes, Job
from service.settings import Settings

# Answers are sent from where the worker wrote them, while it goes on to write in another outbox.
# The last is never lent, so one is always free.
_OUTBOXES = 3
# Each region is open once and mapped twice. Starting a process takes a socket pair and two pipes.
DESCRIPTORS_PER_WORKER = 3 * (1 + _OUTBOXES) + 6

_WATCH_EVERY = 0.05  # seconds
# Starting and compiling count against no deadline, so they have limits of their own.
_LONGEST_STALL = 15.0  # seconds without using the CPU; more than a wait for a kernel's lock
_LONGEST_COMPILATION = 600.0


class WorkerLost(Exception):
    """The worker is gone. `refusal` is what its request, if it had one, is told."""

    def __init__(self, reason: str, refusal: OpserveError) -> None:
        super().__init__(reason)
        self.reason, self.refusal = reason, refusal


def _lost(reason: str, cause: str) -> WorkerLost:
    return WorkerLost(reason, Unavailable(f"the worker {cause}, and is being replaced"))


class Worker(asyncio.Protocol):
    def __init__(self, memory: Budget) -> None:
        self.is_alive = True
        self.compile_seconds = 0.0  # during the last job
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._waiter: asyncio.Future[Done | None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._seconds_allowed = self._expiry = self._cpu_seconds = self._stalled_seconds = 0.0
        self._compiling_since: float | None = None
        self._killed_for: WorkerLost | None = None
        self._body_size = self._answer_size = self._refused_claim = 0  # of the last job
        self._regions = [Region() for _ in range(1 + _OUTBOXES)]
        self._inbox, *self._outboxes = self._regions
        self._outbox = self._outboxes[0]
        self._socket, theirs = socket.socketpair()
        descriptors = theirs.fileno(), *(region.descriptor for region in self._regions)
        path = os.pathsep.join(sys.path)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "service.engine.pool.worker", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path},
            )
        except OSError:
            self._close_descriptors()
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid
        self._account = Account(memory, self.pid, descriptors[1:])

    async def start(self, settings: Settings) -> None:
        """Returns once the worker can take a job."""
        self._transport, _ = await self._loop.create_unix_connection(
            lambda: self, sock=self._socket
        )
        self._on_compiling(True)
        await self._watched(settings, _LONGEST_COMPILATION)
        self._on_compiling(False)

    async def run(self, job: Job, seconds: float, *, must_claim: bool = False) -> Done:
        """Kills the worker if the job runs for more than `seconds`, not counting compilation.

        With `must_claim`, the job has no allowance of memory. The `shortage` that comes back
        includes what the job had taken by then. Call `end_job` afterwards.
        """
        if job.size > LARGE:
            self._body_size = await asyncio.to_thread(self._hand_over_large, job.body)
        else:
            self._body_size = self._inbox.write(_consumed(job.body))
        outbox = [region.is_lent for region in self._outboxes].index(False)
        self._outbox = self._outboxes[outbox]
        request = JobMessage(
            job.function, job.arguments, self._body_size, job.encoding, outbox, must_claim
        )
        done = await self._watched(request, seconds)
        self._answer_size = done.size
        if done.shortage:
            return done._replace(shortage=self._refused_claim + done.shortage)
        return done

    def claim_ahead(self, size: int) -> bool:
        """For a job that was stopped when it reached `size`, and may well need more."""
        return self._account.claim(2 * size) or self._account.claim(size)

    def claim_copies(self, size: int, copies: int) -> int:
        """Memory for a transport's copies of an answer. Returns the shortage, as `run` does."""
        if size <= LARGE or not copies or self._account.claim(copies * size):
            return 0
        return self._account.needed_for(copies * size)

    async def collect(self, size: int) -> list[Bytes]:
        """The payload of the last job's answer."""
        if SMALL < size <= LARGE and self._outbox is not self._outboxes[-1]:
            return [self._outbox.lend(size)]
        return await _take(self._outbox, size)

    async def take_body_back(self) -> list[Bytes]:
        return await _take(self._inbox, self._body_size)

    def end_job(self) -> None:
        if self._body_size > LARGE:
            self._inbox.shrink()
        if self._answer_size > LARGE:
            self._outbox.shrink()
        self._body_size = self._answer_size = 0
        self._account.end_job()

    async def sleep(self) -> None:
        """Until `wake`, or the worker's death."""
        await self._exchange(None)

    def wake(self) -> None:
        self._resolve(None)

    async def close(self) -> None:
        self.is_alive = False
        self._process.kill()
        if self._transport:
            self._transport.abort()
        await asyncio.to_thread(self._process.communicate)
        self._account.close()
        self._close_descriptors()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(received)[0]
            if len(received) < end:
                return
            message = pickle.loads(received[LENGTH.size : end])
            del received[:end]
            if isinstance(message, Compiling):
                self._on_compiling(message.started)
            elif isinstance(message, Claim):
                self._on_claim(message.size)
            elif not self._killed_for:
                self._stop_watching()
                self._resolve(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_alive = False
        self._resolve(None)

    async def _watched(self, message: object, seconds: float) -> Done:
        self.compile_seconds, self._seconds_allowed = 0.0, seconds
        self._expiry = time.monotonic() + seconds
        self._timer = self._loop.call_later(min(seconds, _WATCH_EVERY), self._watch)
        try:
            done = await self._exchange(message)
        finally:
            self._stop_watching()
        assert done is not None
        return done

    async def _exchange(self, message: object) -> Done | None:
        done = None
        if self.is_alive and self._transport:
            self._waiter = self._loop.create_future()
            if message is not None:
                self._transport.write(frame(message))
            done = await self._waiter
        if done is None and not self.is_alive:
            raise await self._loss()
        return done

    def _resolve(self, done: Done | None) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(done)

    def _hand_over_large(self, body: list[Bytes]) -> int:
        size = self._inbox.write(_consumed(body))
        host.release_freed_memory()
        return size

    def _on_claim(self, size: int) -> None:
        is_granted = self._account.claim(size)
        if not is_granted:
            self._refused_claim = self._account.needed_for(0)
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame(is_granted))

    def _on_compiling(self, started: bool) -> None:
        now = time.monotonic()
        if self._compiling_since is not None:
            self.compile_seconds += now - self._compiling_since
        self._compiling_since, self._stalled_seconds = now if started else None, 0.0

    def _watch(self) -> None:
        self._killed_for = self._reason_to_kill()
        if self._killed_for:
            self._process.kill()
        else:
            self._timer = self._loop.call_later(_WATCH_EVERY, self._watch)

    def _stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _reason_to_kill(self) -> WorkerLost | None:
        now = time.monotonic()
        if self._compiling_since is not None:
            # Counted in checks and not by the clock, which runs on while the machine is paused.
            before, self._cpu_seconds = self._cpu_seconds, host.cpu_seconds(self.pid)
            is_still = before == self._cpu_seconds
            self._stalled_seconds = self._stalled_seconds + _WATCH_EVERY if is_still else 0.0
            is_endless = now > self._compiling_since + _LONGEST_COMPILATION
            is_stuck = is_endless or self._stalled_seconds > _LONGEST_STALL
            return _lost("stalled", "stalled while it compiled") if is_stuck else None
        if now >= self._expiry + self.compile_seconds:
            cause = f"the request ran past its deadline of {self._seconds_allowed:g} s"
            return WorkerLost("deadline", DeadlineExceeded(f"{cause}; send less work at a time"))
        if self._account.has_exceeded_claim():
            return _lost("out_of_memory", "took more memory than --max-memory-bytes leaves")
        return None

    async def _loss(self) -> WorkerLost:
        self._stop_watching()
        self._process.kill()
        status = await asyncio.to_thread(self._process.wait)
        if self._killed_for:
            return self._killed_for
        if status == OUT_OF_MEMORY:
            return _lost("out_of_memory", "ran out of memory")
        if status == -signal.SIGKILL:
            return _lost("killed", "was killed, perhaps for lack of memory")
        return _lost("crashed", f"crashed with status {status}")

    def _close_descriptors(self) -> None:
        if not self._transport:
            self._socket.close()
        for region in self._regions:
            region.close()


async def _take(region: Region, size: int) -> list[Bytes]:
    if size > LARGE:
        return await asyncio.to_thread(region.move_out, size)
    return [bytes(region.view(size))]


def _consumed(chunks: list[Bytes]) -> Iterator[Bytes]:
    """Each chunk is freed once it has been used."""
    chunks.reverse()
    while chunks:
        yield chunks.pop()
