"""One process's share of the load."""

import asyncio
import gc
import random
import signal
import sys
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import accumulate, count
from multiprocessing.connection import Connection as Pipe
from typing import Any

import httpx

from service.loadtest.connection import HttpConnections, Transport
from service.loadtest.probes import Probe

WRONG = "wrong answer"
_TICK = 0.25
_TIMER_STEP = 0.001  # event loops keep time in milliseconds
_PAUSE_AFTER_FAILURE = 0.01  # or a closed port would be tried in a tight loop


@dataclass(frozen=True)
class LoadSettings:
    url: str
    headers: Mapping[str, str]
    probes: Sequence[Probe]
    warm_up: float
    duration: float
    timeout: float
    max_connections: int
    is_grpc: bool = False


@dataclass(frozen=True)
class Stage:
    """Clients that each wait for their answer, or arrivals a second whatever the server does."""

    concurrency: int = 0
    rate: float = 0.0

    def __str__(self) -> str:
        return f"rate {self.rate:g}/s" if self.rate else f"concurrency {self.concurrency}"


@dataclass
class Tally:
    """What happened to the requests that were due after the warm-up."""

    latencies: "array[float]" = field(default_factory=lambda: array("d"))  # of right answers
    errors: Counter[str] = field(default_factory=Counter)
    late: int = 0  # arrivals that the generator got to over 10 ms after their time
    held: int = 0  # arrivals that found every connection busy
    silence: float = 0.0  # the longest time in which requests were out and none was answered
    paused: float = 0.0  # the longest time in which the generator itself did not run
    seconds: float = 0.0  # from the end of the warm-up to the last answer
    cpu_share: float = 0.0  # of one core, in the busiest process

    def add(self, other: "Tally") -> None:
        self.latencies += other.latencies
        self.errors += other.errors
        self.late += other.late
        self.held += other.held
        self.silence = max(self.silence, other.silence)
        self.paused = max(self.paused, other.paused)
        self.seconds = max(self.seconds, other.seconds)
        self.cpu_share = max(self.cpu_share, other.cpu_share)


class Generator:
    def __init__(self, settings: LoadSettings, index: int, processes: int) -> None:
        self._settings, self._index, self._processes = settings, index, processes
        self._weights = list(accumulate(probe.weight for probe in settings.probes))
        self._random = random.Random(index)
        self._tally = Tally()
        self._unanswered, self._silent_since = 0, 0.0

    async def run(self, stage: Stage, report: Callable[[Tally], None]) -> None:
        self._transport = self._connect()
        self._messages = [(p, self._transport.encode(p.request)) for p in self._settings.probes]
        start = time.perf_counter()
        self._begin = start + self._settings.warm_up
        self._end = self._begin + self._settings.duration
        self._slots = asyncio.Semaphore(max(1, self._settings.max_connections // self._processes))
        work: asyncio.Future[Any]
        if stage.rate:
            work = asyncio.gather(self._arrivals(start, stage.rate))
        else:
            clients = range(self._index, stage.concurrency, self._processes)
            work = asyncio.gather(*(self._client() for _ in clients))
        await asyncio.sleep(self._settings.warm_up)
        cpu = time.process_time()
        while not work.done():
            due = time.perf_counter() + _TICK
            await asyncio.wait([work], timeout=_TICK)
            tally, self._tally = self._tally, Tally()
            tally.paused = time.perf_counter() - due
            tally.seconds = time.perf_counter() - self._begin
            if tally.seconds >= self._settings.duration or work.done():
                tally.cpu_share = (time.process_time() - cpu) / max(tally.seconds, _TICK)
            report(tally)
        await work
        report(self._tally)
        self._tally = Tally()
        await self._transport.close()

    async def _client(self) -> None:
        while (now := time.perf_counter()) < self._end:
            await self._request(now)

    async def _arrivals(self, start: float, rate: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            for number in count(self._index, self._processes):
                due = start + number / rate
                if due >= self._end:
                    break
                await asyncio.sleep(0)
                while (early := due - time.perf_counter()) > 0:
                    await asyncio.sleep(max(early, _TIMER_STEP))
                self._tally.late += early < -0.01 and due >= self._begin
                if -early > self._settings.timeout:
                    self._tally.errors["not sent"] += due >= self._begin
                else:
                    tasks.create_task(self._request(due, self._slots))

    async def _request(self, due: float, slots: asyncio.Semaphore | None = None) -> None:
        """Latency counts from `due`, so a stall is charged to every request that it delayed."""
        probe, message = self._random.choices(self._messages, cum_weights=self._weights)[0]
        is_counted, error = due >= self._begin, None
        try:
            async with asyncio.timeout(due + self._settings.timeout - time.perf_counter()):
                if slots:
                    self._tally.held += is_counted and slots.locked()
                async with slots or nullcontext():
                    with self._timing_silence():
                        answer = await self._transport.exchange(message)
            latency = time.perf_counter() - due
            if answer.status != httpx.codes.OK:
                error = str(answer.status)
            elif not probe.is_answered_by(answer.body, answer.headers):
                error, is_counted = WRONG, True  # counted even during the warm-up
        except TimeoutError:
            error = "timeout"
        except OSError:
            error = "connection"
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
        if is_counted and error:
            self._tally.errors[error] += 1
        elif is_counted:
            self._tally.latencies.append(latency)

    @contextmanager
    def _timing_silence(self) -> Iterator[None]:
        if not self._unanswered:
            self._silent_since = time.perf_counter()
        self._unanswered += 1
        try:
            yield
        finally:
            now = time.perf_counter()
            self._unanswered -= 1
            silence = now - max(self._silent_since, self._begin)
            self._tally.silence = max(self._tally.silence, silence)
        self._silent_since = now

    def _connect(self) -> Transport:
        url, headers = httpx.URL(self._settings.url), self._settings.headers
        if not self._settings.is_grpc:
            return HttpConnections(url, headers)
        from service.loadtest.rpc import RpcChannel

        return RpcChannel(url, headers)


def serve(pipe: Pipe, index: int, processes: int) -> None:
    """A process takes settings and then Stages. For each it sends Tallies, and then None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    try:
        generator = Generator(pipe.recv(), index, processes)
        gc.freeze()
        with asyncio.Runner(loop_factory=_event_loop) as runner:
            while True:
                pipe.send(None)
                runner.run(generator.run(pipe.recv(), pipe.send))
    except (EOFError, BrokenPipeError):
        return


def _event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
