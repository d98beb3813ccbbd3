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
from service.engine.pool.channel import LARGE, LENGTH, OUT_OF_MEMORY, Compiling, Done, Region, frame
from service.engine.pool.job import Bytes, Job
from service.settings import Settings

# Answers are sent from where the worker wrote them, while it goes on to write in another outbox.
# The last is never lent, so one is always free.
_OUTBOXES = 3
# Each region is open once and mapped twice. Starting a process takes a socket pair and two pipes.
DESCRIPTORS_PER_WORKER = 3 * (1 + _OUTBOXES) + 6


class WorkerLost(Exception):
    """The worker is gone. `refusal` is what its request, if it had one, is told."""

    def __init__(self, reason: str, refusal: OpserveError) -> None:
        super().__init__(reason)
        self.reason, self.refusal = reason, refusal


class Worker(asyncio.Protocol):
    def __init__(self) -> None:
        self.is_alive = True
        self.compile_seconds = 0.0  # during the last job
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._waiter: asyncio.Future[Done | None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._seconds_allowed = self._expiry = self._compiling_since = 0.0
        self._has_expired = False
        self._regions = [Region() for _ in range(1 + _OUTBOXES)]
        self._inbox, *self._outboxes = self._regions
        self._outbox = self._outboxes[0]  # of the last job
        self._socket, theirs = socket.socketpair()
        descriptors = theirs.fileno(), *(region.descriptor for region in self._regions)
        environment = {
            "OPENBLAS_NUM_THREADS": "1",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "service.engine.pool.worker", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=environment,
            )
        except OSError:
            self._close_descriptors()
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid

    async def start(self, settings: Settings, jobs_module: str) -> None:
        """Returns once the worker can take a job."""
        self._transport, _ = await self._loop.create_unix_connection(
            lambda: self, sock=self._socket
        )
        await self._exchange((settings, jobs_module))

    async def run(self, job: Job, seconds: float) -> Done:
        """Kills the worker if the job runs for more than `seconds`, not counting compilation."""
        if sum(map(len, job.body)) > LARGE:
            size = await asyncio.to_thread(self._hand_over_large, job.body)
        else:
            size = self._inbox.write(_drained(job.body))
        outbox = [region.is_lent for region in self._outboxes].index(False)
        self._outbox = self._outboxes[outbox]
        self.compile_seconds, self._seconds_allowed = 0.0, seconds
        self._expiry = time.monotonic() + seconds
        self._arm()
        try:
            done = await self._exchange((job.function, job.arguments, size, job.encoding, outbox))
        finally:
            self._disarm()
        assert done is not None
        return done

    async def collect(self, size: int) -> list[Bytes]:
        """The payload of the last job's answer."""
        if size > LARGE:
            return await asyncio.to_thread(self._collect_large, size)
        if size > SMALL and self._outbox is not self._outboxes[-1]:
            return [self._outbox.lend(size)]
        return self._outbox.read(size)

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
            elif not self._has_expired:
                self._disarm()
                self._resolve(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_alive = False
        self._resolve(None)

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
        size = self._inbox.write(_drained(body))
        host.release_freed_memory()
        return size

    def _collect_large(self, size: int) -> list[Bytes]:
        chunks = self._outbox.read(size)
        self._outbox.shrink()
        return chunks

    def _on_compiling(self, started: bool) -> None:
        if started:
            self._compiling_since = time.monotonic()
            self._disarm()
        else:
            self.compile_seconds += time.monotonic() - self._compiling_since
            self._arm()

    def _arm(self) -> None:
        self._disarm()
        remaining = self._expiry + self.compile_seconds - time.monotonic()
        self._timer = self._loop.call_later(remaining, self._expire)

    def _disarm(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _expire(self) -> None:
        self._has_expired = True
        self._process.kill()

    async def _loss(self) -> WorkerLost:
        self._process.kill()
        status = await asyncio.to_thread(self._process.wait)
        if self._has_expired:
            cause = f"the request ran past its deadline of {self._seconds_allowed:g} s"
            return WorkerLost("deadline", DeadlineExceeded(f"{cause}; send less work at a time"))
        if status == OUT_OF_MEMORY:
            reason, cause = "out_of_memory", "ran out of memory"
        elif status == -signal.SIGKILL:
            reason, cause = "killed", "was killed, perhaps for lack of memory"
        else:
            reason, cause = "crashed", f"crashed with status {status}"
        return WorkerLost(reason, Unavailable(f"the worker {cause}, and is being replaced"))

    def _close_descriptors(self) -> None:
        if not self._transport:
            self._socket.close()
        for region in self._regions:
            region.close()


def _drained(chunks: list[Bytes]) -> Iterator[Bytes]:
    """Each chunk is freed once it has been used."""
    chunks.reverse()
    while chunks:
        yield chunks.pop()
