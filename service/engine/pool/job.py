"""What goes to a worker, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Bytes = bytes | bytearray | memoryview


class Answer(NamedTuple):
    """What a job's function returns: a payload in pieces, and any small picklable value."""

    chunks: Iterable[Bytes] = ()
    info: Any = None


@dataclass(slots=True)
class Job:
    """`function(body, *arguments)`, to be called in a worker.

    The function must be importable by name. It gets the body, inflated, as a read-only memoryview
    of memory that the next job reuses, so it copies whatever must outlive its answer.
    """

    function: Callable[..., Answer]
    arguments: tuple[Any, ...] = ()
    body: list[Bytes] = field(default_factory=list)  # emptied as it is handed over
    encoding: str | None = None  # "gzip" or "deflate"


class Reply(NamedTuple):
    """An `Answer` as the front process receives it."""

    chunks: list[Bytes]  # copy what is kept for long: it may be on loan from a worker
    info: Any = None


class WorkerBug(Exception):
    """A job raised something other than a refusal. The message is the worker's traceback."""
