"""Why opserve refuses. Each transport maps these classes to its own status codes."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

_LONGEST_QUOTE = 80


class OpserveError(Exception):
    """A refusal. `detail` names the operand, the cause and what would be accepted."""

    def __init__(
        self,
        detail: str,
        *,
        operand: str | None = None,
        rule: str | None = None,
        operation: int | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.operand = operand
        self.rule = rule
        self.operation = operation

    def __str__(self) -> str:
        return self.detail

    def locate(self, where: str) -> None:
        """Say where it happened, from the inside out."""
        self.detail = f"{where}: {self.detail}"


class Malformed(OpserveError):
    """The bytes cannot be parsed."""


class NotFound(OpserveError):
    """There is no such operation or model."""


class TooLarge(OpserveError):
    """A request, an output or an intermediate is past a size limit."""


class Invalid(OpserveError):
    """An operand, an operation or a graph breaks a rule."""


class Overloaded(OpserveError):
    """The server is full; the same request may succeed later."""


class Unavailable(OpserveError):
    """The server lost the worker, or is starting or stopping."""


class DeadlineExceeded(OpserveError):
    """The request ran past its deadline."""


def quote(text: object) -> str:
    """A user's name for a message: escaped, and cut short so that data is never echoed."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def either(choices: Iterable[object]) -> str:
    """`a`, `a or b`, `a, b or c`."""
    *others, last = [str(choice) for choice in choices] or ["nothing"]
    return f"{', '.join(others)} or {last}" if others else last


def suggest(name: object, known: Iterable[str]) -> str:
    """` (did you mean 'x'?)` for the nearest known name, or nothing."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(str(name)[:_LONGEST_QUOTE].lower(), by_folded, n=1)
    return f" (did you mean {quote(by_folded[nearest[0]])}?)" if nearest else ""


def suggest_or_list(name: object, known: Collection[str]) -> str:
    """`suggest`, or `; use a, b or c` if no known name is near."""
    return suggest(name, known) or f"; use {either(known)}"
