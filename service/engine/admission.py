"""Bounds on the requests and the bytes in flight."""

import asyncio
from collections.abc import Awaitable, Callable

from core_ops.errors import Overloaded, TooLarge

SMALL = 64 * 1024  # the count of requests alone bounds bodies and answers up to this size


class Admission:
    """A body is let in while the others' bytes are under the budget, so a large one cannot starve
    and the budget is passed by at most one body."""

    def __init__(self, max_requests: int, max_bytes: int, max_body_bytes: int) -> None:
        self.max_requests, self.max_bytes = max_requests, max_bytes
        self.max_body_bytes = max_body_bytes
        self.requests = self.bytes = self.unsent_bytes = 0
        self.answer_sent = asyncio.Event()

    def admit(self, declared: int, model: str = "") -> "Ticket":
        """A place for a request whose body claims to have `declared` bytes, or 0 if unknown."""
        ticket = Ticket(self)
        ticket.grow_to(declared)
        self.bytes -= declared
        ticket._bytes = 0
        if self.requests >= self.max_requests:
            raise Overloaded(
                f"the server has {self.requests} requests in flight, its limit; try again shortly"
            )
        self.requests += 1
        return ticket


class Ticket:
    """One request's place, from before its body is read until its answer has been sent."""

    __slots__ = (
        "_admission",
        "_bytes",
        "_is_released",
        "_unsent",
        "answer_copies",
        "stages",
        "until_gone",
    )

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._bytes = self._unsent = 0
        self._is_released = False
        self.answer_copies = 0  # that the transport makes, to send one
        self.stages: dict[str, float] = {}  # seconds, by the name of the stage
        # Set by a transport: returns when the client has hung up.
        self.until_gone: Callable[[], Awaitable[object]] | None = None

    def grow_to(self, size: int) -> None:
        """Account for a body that has turned out to have at least `size` bytes."""
        admission = self._admission
        if size <= self._bytes:
            return
        if size > admission.max_body_bytes:
            raise TooLarge(
                f"the body has {size:,} bytes or more; the limit is {admission.max_body_bytes:,}"
            )
        if size > SMALL and admission.bytes - self._bytes >= admission.max_bytes:
            raise Overloaded(
                f"the server has its limit of {admission.max_bytes:,} bytes in flight;"
                " try again shortly"
            )
        admission.bytes += size - self._bytes
        self._bytes = size

    async def make_room_for_answer(self, size: int) -> None:
        """An answer cannot be refused in advance, so it waits in its worker for others to leave."""
        admission = self._admission
        while size > SMALL and admission.unsent_bytes >= admission.max_bytes:
            admission.answer_sent.clear()
            await admission.answer_sent.wait()
        if not self._is_released:
            admission.bytes += size - self._bytes
            admission.unsent_bytes += size - self._unsent
            self._bytes = self._unsent = size

    def release(self) -> None:
        admission = self._admission
        if self._is_released:
            return
        self._is_released = True
        admission.requests -= 1
        admission.bytes -= self._bytes
        if self._unsent:
            admission.unsent_bytes -= self._unsent
            admission.answer_sent.set()
