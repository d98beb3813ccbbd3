"""The limits in force, and allocation that respects them."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from core_ops.errors import Invalid, TooLarge
from core_ops.model.operand import Array, Operand, Shape
from core_ops.model.unknown import UNKNOWN

MAX_OPERAND_BYTES = 2**32 - 1  # rule O7
MAX_RANK = 32
MAX_THREADS = 256
ALIGNMENT = 64
_PAGE = 4096

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Limits:
    max_bytes: int = 2**34  # of a call's or a graph's outputs, intermediates and scratch
    max_values: int = 2**32  # elements in one `values` list
    loop_seconds: float = 2.0
    plan_cache_bytes: int = 256 * 2**20
    threads: int = 1  # that one run may use


@dataclass(slots=True)
class Meter:
    """Counts the bytes allocated for one call or one plan."""

    bytes: int = 0


LIMITS: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039 (frozen)
# A server sets this. It is called before each allocation, and may end the call by raising.
RESERVE: ContextVar[Callable[[int], None]] = ContextVar("reserve", default=lambda nbytes: None)
METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def limited(limits: Limits) -> Iterator[None]:
    token = LIMITS.set(limits)
    try:
        yield
    finally:
        LIMITS.reset(token)


def checked_threads(threads: object) -> int:
    if isinstance(threads, bool) or not isinstance(threads, int | np.integer):
        raise Invalid(f"`threads` is a {type(threads).__name__}; it must be a whole number")
    if not 1 <= threads <= MAX_THREADS:
        raise Invalid(f"`threads` is {threads}; it must be from 1 to {MAX_THREADS}")
    return int(threads)


def on_threads(threads: int, function: Callable[..., Result], *arguments: object) -> Result:
    """The call, whose runs may use that many threads. With 1, the limits stay as they are."""
    if threads == 1:
        return function(*arguments)
    token = LIMITS.set(_with_threads(LIMITS.get(), threads))
    try:
        return function(*arguments)
    finally:
        LIMITS.reset(token)


@lru_cache(maxsize=16)
def _with_threads(limits: Limits, threads: int) -> Limits:
    return replace(limits, threads=threads)


@contextmanager
def metered(meter: Meter) -> Iterator[None]:
    """Add up what is allocated inside, and hold the sum to the limit."""
    token = METER.set(meter)
    try:
        yield
    finally:
        METER.reset(token)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def check_bytes(nbytes: int, what: str) -> None:
    limit = LIMITS.get().max_bytes
    if nbytes > limit:
        raise TooLarge(f"{what} would take {nbytes:,} bytes; the limit is {limit:,}")


def check_operand_size(operand: Operand, what: str) -> None:
    """Rule O7 and the rank limit. An empty or unknown dimension counts as 1."""
    if operand.shape is UNKNOWN:
        return
    if len(operand.shape) > MAX_RANK:
        raise TooLarge(f"{what} has rank {len(operand.shape)}; the limit is {MAX_RANK}")
    extent = math.prod(size for size in operand.shape if size is not UNKNOWN and size)
    nbytes = extent * operand.type.dtype.itemsize
    if nbytes > MAX_OPERAND_BYTES:
        if LIMITS.get().max_bytes < MAX_OPERAND_BYTES:
            check_bytes(nbytes, what)
        raise Invalid(
            f"{what} would take {nbytes:,} bytes; no operand may exceed {MAX_OPERAND_BYTES:,}",
            rule="O7",
        )


def allocate(shape: Shape | int, dtype: DTypeLike, what: str = "working memory") -> Array:
    """An uninitialized array, refused before it is allocated if it is past the limit."""
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(dtype)
    nbytes = total = (math.prod(shape) if isinstance(shape, tuple) else int(shape)) * dtype.itemsize
    if meter := METER.get():
        total = meter.bytes = meter.bytes + nbytes
    check_bytes(total, what)
    return aligned_empty(shape, dtype, nbytes)


def aligned_empty(shape: Shape | int, dtype: DTypeLike, nbytes: int) -> Array:
    """`allocate`, for a caller that has checked the limit."""
    if nbytes < _PAGE:
        return np.empty(shape, dtype)
    RESERVE.get()(nbytes)
    # Large arrays start in the middle of a page. Inputs tend to start at a page's beginning, and
    # with an output at nearly the same offset every load waits for the store before (4K aliasing).
    period = _PAGE if nbytes >= 32 * _PAGE else ALIGNMENT
    block = np.empty(nbytes + period, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))
    return np.ndarray(shape, dtype, block, (_PAGE // 2 - address) % period)
