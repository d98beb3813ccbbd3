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
    own: tuple[int, ...]  # the arguments that each thread needs a copy of


class Share(NamedTuple):
    """Which of a launch's units one call of its kernel computes."""

    first: int
    end: int


class Split(NamedTuple):
    """How threads share a launch."""

    threads: int = 1
    grain: int = 1  # the fewest units that are worth a call


class Label:
    """A place among the launches of a step."""

    def here(self) -> "Launch":
        return Launch(self, ())


class Jump(NamedTuple):
    to: Label


class Branches(NamedTuple):
    """The launches from each label to the next depend on no others, so threads may share them.

    The first label follows at once, and the launches in between are not split any further.
    """

    labels: tuple[Label, ...]


class Nested(NamedTuple):
    """A recorded chain, whose slots are the launch's arguments."""

    chain: Any
    blame: Callable[[Any], object]  # adds where an error happened


class Launch(NamedTuple):
    function: Compiled | Label | Jump | Branches | Nested | Callable[..., object]
    arguments: tuple[Any, ...]
    on_fault: "Launch | None" = None
    cycles: float = 0  # roughly, if its first argument is a `Share` that threads may split
    split: Split = Split()  # a recorder decides


def in_python(function: Callable[..., object], *arguments: Any) -> Launch:
    """A launch that is no kernel. Each array that it uses must be an argument of its own."""
    return Launch(function, arguments)


def jump(to: Label) -> Launch:
    return Launch(Jump(to), ())


def checked(check: Launch, on_fault: Launch) -> Launch:
    """A kernel that returns whether it found a fault, and the Python or the jump for if it did."""
    return check._replace(on_fault=on_fault)
