"""Bounds on the requests and the bytes in flight."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from core_ops.errors import Overloaded, TooLarge
from service.engine.memory import Budget
from service.engine.pool.channel import LARGE

SMALL = 64 * 1024  # bodies and answers up to this size are limited only by their number


@dataclass(eq=False, slots=True)
class _SizeClass:
    """The bytes in flight of the payloads up to `LARGE`, or of those above it.

    They are counted apart, so that a slow large payload cannot block small ones.
    """

    held: int = 0
    unsent: int = 0  # the part of it that is answers


class Admission:
    """A payload is admitted while the others of its size class are under the limit, so a large one
    cannot starve. A full server admits a model's request by evicting one of a busier model's."""

    def __init__(
        self, max_requests: int, max_bytes: int, max_body_bytes: int, memory: Budget
    ) -> None:
        self.max_requests, self.max_bytes = max_requests, max_bytes
        self.max_body_bytes, self.memory = max_body_bytes, memory
        self.requests = 0
        self.size_classes = _SizeClass(), _SizeClass()
        self.tickets: dict[str, dict[Ticket, None]] = {}  # by model, oldest first

    def admit(self, declared: int, model: str = "") -> "Ticket":
        """A place for a request whose body claims to have `declared` bytes, or 0 if unknown."""
        ticket = Ticket(self, model)
        ticket.check_body(declared)
        if self.requests >= self.max_requests and not self.evict_for(model):
            raise Overloaded(
                f"the server has {self.requests} requests in flight, its limit; try again shortly"
            )
        self.requests += 1
        self.tickets.setdefault(model, {})[ticket] = None
        return ticket

    def evict_for(self, model: str, size_class: _SizeClass | None = None) -> bool:
        """Refuse the newest waiting request of the busiest model, if that is busier than this."""
        busiest = max(self.tickets.values(), key=len, default={})
        if len(busiest) > len(self.tickets.get(model, ())) + 1:
            for ticket in reversed(busiest):
                if ticket.withdraw and size_class in (None, ticket.size_class):
                    cause = "the server is full, and most of its requests are like this one"
                    ticket.withdraw(Overloaded(f"{cause}; try again shortly"))
                    ticket.release()
                    return True
        return False


class Ticket:
    """One request's place, from before its body is read until its answer has been sent."""

    def __init__(self, admission: Admission, model: str) -> None:
        self._admission, self.model = admission, model
        self._bytes = 0  # of its body, or later of its answer
        self._in_memory = 0  # the same, with the transport's copies
        self._held = self._unsent = 0  # its part of its size class
        self._is_released = False
        self.size_class = admission.size_classes[0]
        self.stages: dict[str, float] = {}  # seconds, by the name of the stage
        self.withdraw: Callable[[Exception], None] | None = None  # set while it waits in the pool
        # Set by a transport.
        self.until_gone: Callable[[], Awaitable[object]] | None = None  # the client has hung up
        self.answer_copies = 0  # how often it copies an answer to send it

    def check_body(self, size: int) -> None:
        """Refuse a body of this size if there is no room for it now."""
        admission = self._admission
        if size > admission.max_body_bytes:
            raise TooLarge(
                f"the body has {size:,} bytes or more; the limit is {admission.max_body_bytes:,}"
            )
        if size <= SMALL:
            return
        size_class, memory = admission.size_classes[size > LARGE], admission.memory
        while (
            size_class.held - (self._held if size_class is self.size_class else 0)
            >= admission.max_bytes
        ):
            if not admission.evict_for(self.model, size_class):
                raise Overloaded(
                    f"the server has its limit of {admission.max_bytes:,} bytes in flight;"
                    " try again shortly"
                )
        if (size > LARGE or size_class.held > memory.margin) and memory.free() < size - self._bytes:
            raise Overloaded(
                f"the server has no memory free for a body of {size:,} bytes;"
                " try again shortly, or send less at a time"
            )

    def grow_to(self, size: int) -> None:
        """Charge for the `size` bytes of the body that have arrived."""
        if size > self._bytes:
            self.check_body(size)
            self._charge(size, is_answer=False)

    def has_room_for_answer(self, size: int) -> bool:
        admission = self._admission
        size_class = admission.size_classes[size > LARGE]
        others = size_class.unsent - (self._unsent if size_class is self.size_class else 0)
        reserved = self._bytes if self._unsent else 0
        return size <= max(SMALL, reserved) or others < admission.max_bytes

    def hold_answer(self, size: int) -> None:
        self._charge(size, is_answer=True)

    def release(self) -> None:
        if not self._is_released:
            self._charge(0, is_answer=False)
            self._is_released = True
            self._admission.requests -= 1
            tickets = self._admission.tickets
            del tickets[self.model][self]
            if not tickets[self.model]:
                del tickets[self.model]

    def _charge(self, size: int, *, is_answer: bool) -> None:
        if self._is_released:
            return
        admission = self._admission
        in_memory = size * (1 + self.answer_copies) if is_answer else size
        admission.memory.in_flight += in_memory - self._in_memory
        self._in_memory = in_memory
        self.size_class.held -= self._held
        self.size_class.unsent -= self._unsent
        self._bytes, self.size_class = size, admission.size_classes[size > LARGE]
        # However large it is, one payload alone counts for half the limit at most.
        self._held = min(size, -(-admission.max_bytes // 2)) if size > LARGE else size
        self._unsent = self._held if is_answer else 0
        self.size_class.held += self._held
        self.size_class.unsent += self._unsent
