"""Several requests' jobs as one, for one trip to a worker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from core_ops.errors import OpserveError
from service.engine.pool.job import Bytes, Chunks, Job, JobResult, Together


class Part(NamedTuple):
    """One job's share of a batch's answer."""

    size: int = 0
    info: Any = None
    error: OpserveError | None = None


def joined(jobs: Sequence[Job]) -> Job:
    """The jobs keep their bodies, in case they have to run apart. Its `info` is their `Part`s."""
    assert jobs[0].batchable
    parts = [(job.size, job.arguments) for job in jobs]
    body = [chunk for job in jobs for chunk in job.body]
    return Job(_run, (jobs[0].batchable.together, parts), body)


def _run(
    body: memoryview, together: Together, parts: list[tuple[int, tuple[Any, ...]]]
) -> JobResult[Chunks]:
    requests, start = [], 0
    for size, arguments in parts:
        # A copy, as parsing expects a body to start its buffer.
        requests.append((memoryview(bytes(body[start : start + size])), *arguments))
        start += size
    chunks: list[Bytes] = []
    answers = []
    for outcome in together(requests):
        if isinstance(outcome, OpserveError):
            answers.append(Part(error=outcome))
        else:
            own = list(outcome.chunks)
            chunks += own
            answers.append(Part(sum(map(len, own)), outcome.info))
    return JobResult(chunks, answers)
