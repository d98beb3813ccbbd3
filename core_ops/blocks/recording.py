"""Recording a step's launches, once, as views of slots.

A step never reads its arrays, so it is given placeholders: memory that nobody touches. Where a view
lies within a placeholder is where it will lie within the real array.
"""

import hashlib
import math
import pickle
from bisect import bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core_ops.kernels.jit import Launch
from core_ops.kernels.jit.chain import Chain, View
from core_ops.model import Array, Operand, Shape
from core_ops.model.launch import Compiled, Split
from core_ops.model.limits import ALIGNMENT, LIMITS, check_bytes, round_up

SCRATCH_SLOT = 0  # then a slot for each operand, and one for each recipe
# Of a launch, that repay the help of one more thread. In a graph the helpers are awake and hold the
# inputs in their caches, so leaving them out would cost more than calling them.
THREAD_CYCLES = 1_500
_WAKING = 16  # times that, for a call by itself
GRAIN_CYCLES = 100_000  # that repay one more call of a kernel, perhaps on another core
# Threads' own scratch starts at multiples of this, so that it is mostly where it was a step before.
_APART = 772 * 1024


@dataclass(frozen=True, slots=True)
class Recipe:
    """How an array follows from constants: `fill(*arguments, out)`."""

    fill: Callable[..., object]
    arguments: tuple[Any, ...]
    shape: Shape | int
    dtype: np.dtype[Any]
    constants: tuple[int, ...]  # the slots of the operands that it comes from
    digest: bytes  # of all but those operands' elements; the same in every process


@dataclass(frozen=True, slots=True)
class Recording:
    chain: Chain
    scratch_bytes: int
    recipes: dict[int, Recipe]  # by slot
    used_slots: set[int]


class Recorder:
    def __init__(self, *, is_alone: bool = False) -> None:
        self._thread_cycles = THREAD_CYCLES * (_WAKING if is_alone else 1)
        self._placeholders: list[Array] = []
        self._spans: list[tuple[int, int, int, int]] = []  # start, end, slot, offset in it
        self._constants: dict[int, tuple[int, ...]] = {}  # each constant slot's `Recipe.constants`
        self._recipes: dict[int, Recipe] = {}
        self._slots, self._scratch_bytes, self._written_bytes = SCRATCH_SLOT + 1, 0, 0

    def input(self, operand: Operand | None, is_constant: bool = False) -> Array | None:
        """The placeholder of the next slot."""
        slot = self._next_slot()
        if operand is None:
            return None
        if is_constant:
            self._constants[slot] = (slot,)
        placeholder = self._placeholder(operand.array_shape, operand.type.dtype, slot, 0)
        placeholder.flags.writeable = False
        return placeholder

    def output(self, operand: Operand) -> Array:
        self._count(operand.nbytes, "the result")
        return self._placeholder(operand.array_shape, operand.type.dtype, self._next_slot(), 0)

    def like(self, array: Array, is_constant: bool) -> Array:
        """The placeholder of the next slot, which stands for an array of another recorder's."""
        slot = self._next_slot()
        if is_constant:
            self._constants[slot] = (slot,)
        placeholder = self._placeholder(array.shape, array.dtype, slot, 0)
        placeholder.flags.writeable = array.flags.writeable
        return placeholder

    def scratch(self, shape: Shape | int, dtype: DTypeLike) -> Array:
        offset, nbytes = self._scratch_bytes, _nbytes(shape, dtype)
        self._count(nbytes, "working memory")
        self._scratch_bytes += round_up(nbytes, ALIGNMENT)
        return self._placeholder(shape, dtype, SCRATCH_SLOT, offset)

    def next_thread(self) -> None:
        """The scratch from here on is one more thread's own."""
        start = round_up(self._scratch_bytes + 1, _APART)
        self._count(start - self._scratch_bytes, "working memory")
        self._scratch_bytes = start

    def is_constant(self, array: Array) -> bool:
        view = self._as_view(array)
        return not isinstance(view, View) or view.slot in self._constants

    def constant(
        self,
        fill: Callable[..., object],
        arrays: Sequence[Array | None],
        options: Sequence[Hashable],
        shape: Shape | int,
        dtype: DTypeLike,
    ) -> Array | None:
        """The placeholder of what `fill` makes of these arrays, if they are all constants."""
        arguments = *map(self._as_view, arrays), *options
        sources = [x.slot for x in arguments if isinstance(x, View)]
        if not sources or not all(slot in self._constants for slot in sources):
            return None
        check_bytes(_nbytes(shape, dtype), "packed weights")
        slot, dtype = self._next_slot(), np.dtype(dtype)
        self._constants[slot] = tuple(root for x in sources for root in self._constants[x])
        earlier = [self._recipes[x].digest for x in sources if x in self._recipes]
        digest = hashlib.sha256(pickle.dumps((fill, arguments, shape, dtype.str, earlier))).digest()
        self._recipes[slot] = Recipe(fill, arguments, shape, dtype, self._constants[slot], digest)
        return self._placeholder(shape, dtype, slot, 0)

    def record(self, step: Callable[..., Iterable[Launch]], *arrays: Any) -> Recording:
        token = RECORDER.set(self)
        try:
            launches = [self._with_views(launch) for launch in step(*arrays)]
        finally:
            RECORDER.reset(token)
        end = self._scratch_bytes
        chain = Chain.of([self._split(launch, end) for launch in launches])
        self._count(self._scratch_bytes - end, "working memory")
        return Recording(chain, self._scratch_bytes, self._recipes, chain.used_slots)

    def _next_slot(self) -> int:
        self._slots += 1
        return self._slots - 1

    def _count(self, nbytes: int, what: str) -> None:
        self._written_bytes += nbytes
        check_bytes(self._written_bytes, what)

    def _placeholder(self, shape: Shape | int, dtype: DTypeLike, slot: int, offset: int) -> Array:
        placeholder = np.empty(shape, dtype)
        self._placeholders.append(placeholder)
        start = placeholder.ctypes.data
        insort(self._spans, (start, start + placeholder.nbytes, slot, offset))
        return placeholder

    def _with_views(self, launch: Launch) -> Launch:
        on_fault = launch.on_fault and self._with_views(launch.on_fault)
        arguments = tuple(map(self._as_view, launch.arguments))
        return Launch(launch.function, arguments, on_fault, launch.cycles)

    def _split(self, launch: Launch, start: int) -> Launch:
        """Among as many threads as it is worth. Their own scratch lies from `start` on."""
        threads = min(LIMITS.get().threads, int(launch.cycles // self._thread_cycles))
        if threads < 2 or (units := launch.arguments[0].end) < 2:
            return launch
        assert isinstance(launch.function, Compiled)
        threads, arguments = min(threads, units), list(launch.arguments)
        own = {i: x for i in launch.function.own if isinstance(x := arguments[i], View)}
        sizes = [round_up(_nbytes(x.shape, x.dtype), ALIGNMENT) for x in own.values()]
        start, pitch = round_up(start + 1, _APART), round_up(sum(sizes), _APART)
        for (i, view), offset in zip(own.items(), accumulate(sizes, initial=start), strict=False):
            arguments[i] = view._replace(slot=SCRATCH_SLOT, offset=offset, pitch=pitch)
        if own:
            self._scratch_bytes = max(self._scratch_bytes, start + threads * pitch)
        grain = min(math.ceil(units * GRAIN_CYCLES / launch.cycles), units)
        return launch._replace(arguments=tuple(arguments), split=Split(threads, grain))

    def _as_view(self, x: Any) -> Any:
        """Any other array is a table that the step made, and stays where it is."""
        if not isinstance(x, np.ndarray):
            return x
        if not x.size:
            return x.copy()  # even an empty view would keep its placeholder alive
        address = x.ctypes.data
        if index := bisect_right(self._spans, (address + 1,)):
            start, end, slot, offset = self._spans[index - 1]
            if address < end:
                return View(slot, offset + address - start, x.shape, x.dtype, x.strides)
        return x


def _nbytes(shape: Shape | int, dtype: DTypeLike) -> int:
    return (math.prod(shape) if isinstance(shape, tuple) else int(shape)) * np.dtype(dtype).itemsize


RECORDER: ContextVar[Recorder] = ContextVar("recorder")
