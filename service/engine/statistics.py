"""Each model version's counts and times. Triton's statistics and Prometheus both read them."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BOUNDS = [float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)]  # seconds
_MOST_BATCH_SIZES = 1024  # clients choose them


class Histogram:
    """Of seconds. `counts` has one bucket for each of `BOUNDS`, and one for the rest."""

    __slots__ = "counts", "sum"

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.sum = 0.0

    @property
    def count(self) -> int:
        return sum(self.counts)

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.sum += seconds


class Timing(NamedTuple):
    """What a worker spent on one request, in seconds."""

    infer: float  # on the whole batch that it was in
    input: float = 0.0
    output: float = 0.0
    rows: int = 1
    batch_rows: int = 1  # of that batch, or 0 where another of its requests reports them


class Timed(NamedTuple):
    """The `info` of a job that has timed itself. The engine passes on only the inner one."""

    info: Any
    timing: Timing


@dataclass(slots=True)
class Executions:
    """The runs of the model on one batch size, and their seconds."""

    count: int = 0
    input: float = 0.0
    infer: float = 0.0
    output: float = 0.0


@dataclass(slots=True)
class ModelStatistics:
    last_inference: float = 0.0  # since the epoch
    rows: int = 0  # of the requests that succeeded
    # From the queue to the answer.
    success: Histogram = field(default_factory=Histogram)
    failure: Histogram = field(default_factory=Histogram)
    failures: Counter[int] = field(default_factory=Counter)  # by HTTP status
    # The stages of the requests that succeeded.
    queue: Histogram = field(default_factory=Histogram)
    compute: Histogram = field(default_factory=Histogram)  # running the model
    input_seconds: float = 0.0
    output_seconds: float = 0.0
    batches: defaultdict[int, Executions] = field(default_factory=lambda: defaultdict(Executions))
    executions: int = 0

    def succeeded(self, seconds: float, queued: float, timing: Timing) -> None:
        self.last_inference = time.time()
        self.rows += timing.rows
        self.success.add(seconds)
        self.queue.add(queued)
        self.compute.add(timing.infer)
        self.input_seconds += timing.input
        self.output_seconds += timing.output
        size = timing.batch_rows
        self.executions += bool(size)
        if size and (size in self.batches or len(self.batches) < _MOST_BATCH_SIZES):
            batch = self.batches[size]
            batch.count += 1
            batch.input += timing.input
            batch.infer += timing.infer
            batch.output += timing.output

    def failed(self, seconds: float, status: int) -> None:
        self.last_inference = time.time()
        self.failure.add(seconds)
        self.failures[status] += 1
