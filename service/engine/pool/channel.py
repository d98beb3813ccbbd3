"""How the front process and a worker talk: messages on a socket, payloads in shared memory."""

import mmap
import os
import pickle
import struct
import tempfile
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from service.engine.pool.job import Bytes, Chunks, JobResult
from service.settings import MIB

LENGTH = struct.Struct("<Q")
OUT_OF_MEMORY = 12  # a worker's exit status
LARGE = 8 * MIB  # a payload past this is counted apart, moved in a thread, and its pages given back
_PIECE = 2 * MIB


class JobMessage(NamedTuple):
    """A job for a worker. The body is in its inbox."""

    function: Callable[..., JobResult[Chunks]]
    arguments: tuple[Any, ...]
    size: int
    encoding: str | None
    outbox: int
    must_claim: bool  # the job has no allowance of memory


class Claim(NamedTuple):
    """A worker is about to allocate this much more. It is answered at once, True or False."""

    size: int


class Compiling(NamedTuple):
    """A worker has started, or has finished, compiling a kernel."""

    started: bool


class Done(NamedTuple):
    """A worker has finished a job, or starting up. The payload is in its outbox."""

    size: int = 0
    info: Any = None
    error: Exception | None = None
    shortage: int = 0  # a claim was refused, and the job stopped: it needed this much more


def frame(message: object) -> bytes:
    pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(pickled)) + pickled


class Region:
    """Shared memory for one payload at a time. It has no name, so it goes with its processes."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _anonymous_file() if descriptor is None else descriptor
        self._mapping: mmap.mmap | None = None
        self._loan: weakref.ref[Any] | None = None
        self._written = memoryview(b"")  # the pages that exist, so that writing cannot fault

    def write(self, chunks: Iterable[Bytes]) -> int:
        """Each chunk is flat bytes. A mapping copies them in half the time of a system call."""
        size, written = 0, self._written
        for chunk in chunks:
            end = size + len(chunk)
            if size < end <= len(written):
                written[size:end] = chunk
                size = end
            while size < end:
                size += os.pwrite(self.descriptor, memoryview(chunk)[size - end :], size)
        if len(written) < min(size, LARGE):
            self._written = memoryview(mmap.mmap(self.descriptor, min(size, LARGE)))
        return size

    def move_out(self, size: int) -> list[Bytes]:
        """A large payload in pieces. It is read from its end and cut short, to exist only once."""
        pieces: list[Bytes] = []
        for start in reversed(range(0, size, _PIECE)):
            pieces.append(os.pread(self.descriptor, min(_PIECE, size - start), start))
            os.ftruncate(self.descriptor, max(start, LARGE))
        return pieces[::-1]

    def view(self, size: int) -> memoryview:
        """The payload without a copy."""
        if not size:
            return memoryview(b"")
        mapping = self._mapping
        if mapping is None or len(mapping) < size:
            mapping = mmap.mmap(self.descriptor, size, access=mmap.ACCESS_READ)
            self._mapping = mapping if size <= LARGE else None
        return memoryview(mapping)[:size]

    def lend(self, size: int) -> memoryview:
        """A `view` that is tracked: nothing may be written here while any part of it is alive."""
        import numpy as np  # not before the workers have been started

        loan = np.frombuffer(self.view(size), np.uint8)
        self._loan = weakref.ref(loan)
        return loan.data

    @property
    def is_lent(self) -> bool:
        return self._loan is not None and self._loan() is not None

    def shrink(self) -> None:
        """Give back the pages of a large payload."""
        if os.fstat(self.descriptor).st_size > LARGE:
            os.ftruncate(self.descriptor, LARGE)

    def close(self) -> None:
        self._mapping, self._written = None, memoryview(b"")
        # A thread that still copies must fail, and not reach the next file to get this number.
        descriptor, self.descriptor = self.descriptor, -1
        os.close(descriptor)


def _anonymous_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("opserve")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
