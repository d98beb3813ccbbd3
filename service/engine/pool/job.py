"""What goes to a worker, and what comes back."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from core_ops.errors import OpserveError

Bytes = bytes | bytearray | memoryview
Chunks = Iterable[Bytes]
_Chunks = TypeVar("_Chunks", bound=Chunks, covariant=True)


class JobResult(NamedTuple, Generic[_Chunks]):
    """A payload in pieces, and any small picklable value.

    A job's function may give the pieces lazily. The front process gets a list of them, which may
    be on loan from a worker, so it copies what it keeps for long.
    """

    chunks: _Chunks
    info: Any = None


# Takes the body and the arguments of each of several jobs, and gives what each would have.
Together = Callable[[Sequence[Any]], Sequence[JobResult[Chunks] | OpserveError]]


class Batchable(NamedTuple):
    """A job may share a trip to a worker with others of its kind for the same model."""

    together: Together
    rows: int
    kind: Hashable


@dataclass(slots=True)
class Job:
    """`function(body, *arguments)`, to be called in a worker.

    The function must be importable by name. It gets the body, inflated, as a read-only memoryview
    of memory that the next job reuses, so it copies whatever must outlive its answer. It may be
    called again, if the server had no room for it the first time.
    """

    function: Callable[..., JobResult[Chunks]]
    arguments: tuple[Any, ...] = ()
    body: list[Bytes] = field(default_factory=list)  # emptied as it is handed over
    encoding: str | None = None  # "gzip" or "deflate"
    batchable: Batchable | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.body))


class WorkerBug(Exception):
    """A job raised something other than a refusal. The message is the worker's traceback."""
