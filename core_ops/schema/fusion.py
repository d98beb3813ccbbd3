"""How an operation offers to do the work of the nodes after it, along with its own."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from core_ops.model.launch import Launch


class Member(NamedTuple):
    """A node that a fusion may take. Its call is complete, and has one result, with elements."""

    call: Any
    producers: tuple[int | None, ...]  # for each input of its step, the member that writes it
    may_end: bool  # no other node, and no caller, needs a result of the members before it
    tensors: tuple[int, ...] = ()  # a number for each input, the same wherever one tensor is read


class Clamping(NamedTuple):
    """A float32 call that only clamps its input, or the sum of two that have the same shape."""

    low: float  # 0 at most
    high: float  # above 0
    adds: bool = False
    keeps_nan: bool = True  # otherwise NaN becomes `low`


class Fusion(NamedTuple):
    """The first `members` as one step, which must give the very bytes that their own steps do.

    The step gets a list for each member: the arrays that its own step would. Only the last member
    has an output; the results of the others are None, there and wherever they are read.
    """

    members: int
    prepare: Callable[[], Callable[..., Iterable[Launch]]]
