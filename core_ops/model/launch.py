"""A unit of work, as data."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Compiled(NamedTuple):
    """One signature of a kernel, as machine code."""

    name: str
    signature: Any  # Numba's
    entry_point: Callable[..., Any]  # for Python
    address: int
    caller: int  # the address of the function that calls it from a chain's record


class Label:
    """A place among the launches of a step."""

    def here(self) -> "Launch":
        return Launch(self, ())


class Jump(NamedTuple):
    to: Label


class Nested(NamedTuple):
    """A recorded chain, whose slots are the launch's arguments."""

    chain: Any
    blame: Callable[[Any], object]  # adds where an error happened


class Launch(NamedTuple):
    function: Compiled | Label | Jump | Nested | Callable[..., object]
    arguments: tuple[Any, ...]
    on_fault: "Launch | None" = None


def in_python(function: Callable[..., object], *arguments: Any) -> Launch:
    """A launch that is no kernel. Each array that it uses must be an argument of its own."""
    return Launch(function, arguments)


def jump(to: Label) -> Launch:
    return Launch(Jump(to), ())


def checked(check: Launch, on_fault: Launch) -> Launch:
    """A kernel that returns whether it found a fault, and the Python or the jump for if it did."""
    return check._replace(on_fault=on_fault)
