"""The one way that launches run: as a table that machine code goes through.

A call from Python unpacks every argument anew and retakes the interpreter's lock afterwards, which
costs more than a small layer does. A chain unpacks them once. Its arrays are views of numbered
slots, which each run fills, so one chain serves any memory and any number of threads.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from core_ops.errors import OpserveError
from core_ops.kernels.jit import In1, Kernel, inline, kernel, team
from core_ops.kernels.jit.callers import ADDRESS, CALLER_WORD, HEADER, NO_SLOT, RAISED, THREADS_WORD
from core_ops.kernels.jit.machine import call, read
from core_ops.kernels.jit.team import ALL_UNITS, BRANCHES, share_out
from core_ops.model import Array
from core_ops.model.launch import Branches, Compiled, Jump, Label, Launch, Nested

Slots = tuple[Array | None, ...]  # each is contiguous; one that no launch uses may be None
Blame = Callable[[OpserveError], object]  # adds where an error happened

_PYTHON = 2  # words in the record of a Python launch: its length, and no caller
_JUMP = 1  # stands for the caller in a record as short, whose first word is how far it goes


class View(NamedTuple):
    """An array that lies in a slot."""

    slot: int
    offset: int  # in bytes
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    pitch: int = 0  # bytes from one thread's copy to the next, if each has its own

    def of(self, slots: Sequence[Array | None]) -> Array:
        return np.ndarray(self.shape, self.dtype, slots[self.slot], self.offset, self.strides)


class Place(NamedTuple):
    """Where a slot of a part starts, among the slots of the whole."""

    slot: int
    offset: int = 0


class Part(NamedTuple):
    chain: "Chain"
    places: Sequence[Place | Array | None]  # for each of its slots; an array stays where it is
    blame: Blame | None = None


class _Stop(NamedTuple):
    """A launch that Python makes."""

    function: Callable[..., object]
    arguments: Sequence[Any]
    blames: tuple[Blame, ...] = ()

    def run(self, slots: Slots) -> None:
        try:
            self.function(*[x.of(slots) if type(x) is View else x for x in self.arguments])
        except OpserveError as error:
            for blame in self.blames:
                blame(error)
            raise

    def within(self, part: Part) -> "_Stop":
        def moved(view: View) -> View | Array:
            place = part.places[view.slot]
            if isinstance(place, Place):
                return view._replace(slot=place.slot, offset=place.offset + view.offset)
            return view._replace(slot=0).of([place])

        arguments = [moved(x) if type(x) is View else x for x in self.arguments]
        return _Stop(self.function, arguments, self.blames + ((part.blame,) if part.blame else ()))


@inline
def _alone(seats: int, record: int, slots: int) -> Any:
    return call(read(record + 8 * CALLER_WORD), (record, slots, 0, 0, ALL_UNITS))


@inline
def _with_team(seats: int, record: int, slots: int) -> Any:
    if read(record + 8 * THREADS_WORD) > 1:
        return share_out(seats, record, slots)
    return _alone(seats, record, slots)


def _records_by(launch: Callable[[int, int, int], int]) -> Kernel:
    @kernel
    def run_records(words: In1[np.int64], slots: int, position: int, end: int, seats: int) -> int:
        """Returns the position of a record that needs Python, or `end`."""
        while position < end:
            caller = words[position + CALLER_WORD]
            if not caller:
                break
            record = int(np.intp(words.ctypes.data)) + 8 * position
            outcome = 0 if caller == _JUMP else launch(seats, record, slots)
            if outcome == RAISED:
                break
            # A check's record reaches over that of its refusal, to which a fault steps back.
            position += words[position] - outcome * _PYTHON
        return position

    return run_records


# Two, so that a process on one thread never compiles the team's code.
_RUNNERS = _records_by(_alone), _records_by(_with_team)


@cache
def _runner(has_team: bool) -> Callable[..., int]:
    if has_team:
        team.prepare()
    (key,) = _RUNNERS[has_team].signatures.by_key
    return _RUNNERS[has_team].compile(key).entry_point


@dataclass(frozen=True, slots=True)
class Chain:
    words: Array
    views: Array  # the index in `words` of each array that lies in a slot
    stops: dict[int, _Stop]  # by their index in `words`
    kept: object  # what owns the memory at absolute addresses
    repeats: bool  # it jumps back, so its length does not bound its time
    threads: int  # the most that share one of its launches

    @classmethod
    def of(cls, launches: Iterable[Launch]) -> "Chain":
        """An argument is a `View`, an array that stays where it is, or any other value."""
        words: list[int] = []
        views: list[int] = []
        stops: dict[int, _Stop] = {}
        labels: dict[Label, int] = {}
        jumps: dict[int, Label] = {}
        branches: dict[int, Branches] = {}
        launches, repeats, threads = list(launches), False, 1
        for launch in launches:
            python: Launch | None = launch
            if isinstance(launch.function, Label):
                labels[launch.function], python = len(words), None
            elif isinstance(launch.function, Branches):
                branches[len(words)], python = launch.function, None
                words += HEADER + 2 + len(launch.function.labels), _JUMP
                words += [0] * (words[-2] - 2)
            elif isinstance(launch.function, Nested):
                places = [Place(*x[:2]) if isinstance(x, View) else x for x in launch.arguments]
                inner = cls.joined([Part(launch.function.chain, places, launch.function.blame)])
                views += (inner.views + len(words)).tolist()
                stops |= {len(words) + at: stop for at, stop in inner.stops.items()}
                words += inner.words.tolist()
                repeats, python = repeats or inner.repeats, None
                threads = max(threads, inner.threads)
            elif isinstance(compiled := launch.function, Compiled):
                start, python = len(words), launch.on_fault
                if (compiled.signature.return_type == types.boolean) != (python is not None):
                    raise TypeError(
                        f"{compiled.name} is `checked` if and only if it returns a bool"
                    )
                words += 0, compiled.caller, compiled.address, *launch.split
                threads = max(threads, launch.split.threads)
                for value, type in zip(launch.arguments, compiled.signature.args, strict=True):
                    if isinstance(value, View):
                        views.append(len(words))
                    words += _words(value, type)
                words[start] = len(words) - start + (_PYTHON if python else 0)
            if python and isinstance(python.function, Jump):
                jumps[len(words)] = python.function.to
                words += 0, _JUMP
            elif python:
                assert callable(python.function)
                stops[len(words)] = _Stop(python.function, python.arguments)
                words += _PYTHON, 0
        for at, label in jumps.items():
            words[at] = labels[label] - at
            repeats |= words[at] < 0
        for at, (ends,) in branches.items():
            starts, count = [labels[label] - at for label in ends], len(ends) - 1
            # Only the leader can return to Python, so with that they stay one after another.
            if not any(at < x < at + starts[-1] for x in (*stops, *jumps)):
                words[at : at + starts[0]] = starts[-1], BRANCHES, 0, count, 1, 0, count, *starts
                threads = max(threads, count)
        _runner(threads > 1)
        table = np.array(words, np.int64), np.array(views, np.intp)
        return cls(*table, stops, launches, repeats, threads)

    @classmethod
    def joined(cls, parts: Sequence[Part]) -> "Chain":
        """The parts one after another."""
        if not parts:
            return cls.of(())
        stops: dict[int, _Stop] = {}
        places: list[int] = []  # a slot and an offset for each slot of each part
        starts, first_places, counts, size = [], [], [], 0
        for part in parts:
            chain = part.chain
            for at, stop in chain.stops.items():
                stops[size + at] = stop.within(part)
            starts.append(size)
            first_places.append(len(places) // 2)
            counts.append(len(chain.views))
            size += len(chain.words)
            for place in part.places:
                if isinstance(place, Place):
                    places += place
                else:
                    places += NO_SLOT, 0 if place is None else place.ctypes.data
        words = np.concatenate([part.chain.words for part in parts])
        views = np.concatenate([part.chain.views for part in parts]) + np.repeat(starts, counts)
        chosen = words[views] + np.repeat(first_places, counts)
        words[views], offsets = np.array(places, np.int64).reshape(-1, 2)[chosen].T
        words[views + ADDRESS] += offsets
        repeats = any(part.chain.repeats for part in parts)
        threads = max(part.chain.threads for part in parts)
        return cls(words, views[words[views] != NO_SLOT], stops, parts, repeats, threads)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def used_slots(self) -> set[int]:
        of_python = (x for stop in self.stops.values() for x in stop.arguments if type(x) is View)
        return {*self.words[self.views].tolist(), *(view.slot for view in of_python)}

    def run(self, slots: Slots = (), position: int = 0, end: int | None = None) -> None:
        """From one part's start to another's."""
        words, runner = self.words, _runner(self.threads > 1)
        if end is None:
            end = len(words)
        helpers = team.borrow(self.threads) if self.threads > 1 else None
        try:
            seats = helpers.address if helpers else 0
            while (position := runner(words, id(slots), position, end, seats)) < end:
                stop = self.stops.get(position)
                if stop is None:  # only NUMBA_BOUNDSCHECK finds it
                    raise IndexError("a kernel went out of bounds")
                stop.run(slots)
                position += _PYTHON
        finally:
            if helpers:
                team.give_back(helpers)


def _words(value: Any, type: Any) -> Iterator[int]:
    if isinstance(value, View):
        size = math.prod(value.shape)
        yield from (value.slot, value.pitch, size, value.dtype.itemsize, value.offset)
        yield from (*value.shape, *value.strides)
    elif isinstance(type, types.Array):
        yield from (NO_SLOT, 0, value.size, value.itemsize, value.ctypes.data)
        yield from (*value.shape, *value.strides)
    elif isinstance(type, types.BaseTuple):
        for item, item_type in zip(value, type, strict=True):
            yield from _words(item, item_type)
    elif isinstance(type, types.Float):
        with np.errstate(over="ignore"):
            yield int.from_bytes(np.array(value, type.name).tobytes(), "little", signed=True)
    else:
        whole = int(bool(value) if isinstance(type, types.Boolean) else value)
        yield whole - 2**64 * (whole >= 2**63)
