"""Threads that share out a launch's units, in machine code.

The thread that runs a chain leads, and borrows a team of helpers for the run. Each thread has a
seat: a few words, with its own stretch of the launch's units. It works through those, so that it
meets the same rows in one layer after another, and then through what is left of the others'. The
leader never waits for a helper that has not begun, so one that is asleep, short of a core or lost
in a fork only costs its help.
"""

import atexit
import ctypes
import os
import sys
import threading
from contextlib import suppress
from functools import cache

import numpy as np

from core_ops.kernels.jit import inline, kernel
from core_ops.kernels.jit.callers import CALLER_WORD, GRAIN_WORD, HEADER, THREADS_WORD
from core_ops.kernels.jit.machine import call, change, exchange, pause, read, write

_SEAT = 128  # bytes, so that no two share a cache line
# A seat's words. Its units go from _NEXT to _END. A helper sleeps on _BELL, a leader on its _DONE.
_STATE, _NEXT, _END, _RECORD, _SLOTS, _OUTCOME, _BELL, _DONE = range(0, 64, 8)
_ACQUIRE, _RELEASE, _YIELD, _PATIENCE = range(64, 96, 8)
_IDLE, _ASLEEP, _INVITED, _WORKING, _AWAITED, _DISMISSED = range(6)
# Pauses before a thread sleeps: about 0.1 ms, or 1 ms for a helper between the launches of a run.
# One that wakes late loses its units, and with them what it has cached.
_SHORT_WAIT, _LONG_WAIT = 5_000, 50_000
_PAUSES_TO_YIELD = 256  # after which a helper offers its core to any thread that has work

# Stands for the caller in a record whose units are runs of the records that it reaches over. After
# its `Share` it has how far each run starts from it, and where the last one ends.
BRANCHES = 2
ALL_UNITS = 2**63 - 1


@inline
def _call_units(record: int, slots: int, thread: int, first: int, end: int) -> int:
    caller = read(record + 8 * CALLER_WORD)
    if caller != BRANCHES:
        return int(call(caller, (record, slots, thread, first, end)))
    starts, outcome = record + 8 * (HEADER + 2), 0
    inner, stop = record + 8 * read(starts + 8 * first), record + 8 * read(starts + 8 * end)
    while inner < stop and not outcome:
        outcome = call(read(inner + 8 * CALLER_WORD), (inner, slots, 0, 0, ALL_UNITS))
        inner += 8 * read(inner)
    return outcome


@inline
def _work(team: int, thread: int, record: int, slots: int) -> int:
    """Returns the worst outcome of its calls."""
    threads, grain = read(record + 8 * THREADS_WORD), read(record + 8 * GRAIN_WORD)
    outcome = 0
    for turn in range(thread, thread + threads):
        seat = team + turn % threads * _SEAT
        first, end = read(seat + _NEXT), read(seat + _END)
        while first < end:
            # Half at a time leaves something for a thread that is ahead.
            stop = end if end - first < 2 * grain else (first + end + 1) // 2
            if change(seat + _NEXT, first, stop):
                outcome = max(outcome, _call_units(record, slots, thread, first, stop))
            first = read(seat + _NEXT)
    return outcome


@inline
def _signal(seat: int, state: int) -> None:
    if exchange(seat + _STATE, state) == _ASLEEP:
        call(read(seat + _RELEASE), (read(seat + _BELL),))


@inline
def _outcome_of(seat: int) -> int:
    """Waits for the helper, if it has begun."""
    if change(seat + _STATE, _INVITED, _IDLE):
        return 0
    for _ in range(_SHORT_WAIT):
        if read(seat + _STATE) != _WORKING:
            break
        pause()
    else:
        if change(seat + _STATE, _WORKING, _AWAITED):
            call(read(seat + _ACQUIRE), (read(seat + _DONE), 1))
    return int(read(seat + _OUTCOME))


@inline
def share_out(team: int, record: int, slots: int) -> int:
    """Makes the launch with the team's help, and returns what its caller would."""
    threads, units = read(record + 8 * THREADS_WORD), read(record + 8 * (HEADER + 1))
    for thread in range(threads):
        seat = team + thread * _SEAT
        write(seat + _NEXT, units * thread // threads)
        write(seat + _END, units * (thread + 1) // threads)
        write(seat + _RECORD, record)
        write(seat + _SLOTS, slots)
    for thread in range(1, threads):
        _signal(team + thread * _SEAT, _INVITED)
    outcome: int = _work(team, 0, record, slots)
    for thread in range(1, threads):
        outcome = max(outcome, _outcome_of(team + thread * _SEAT))
    return outcome


@kernel
def assist(team: int, thread: int) -> None:
    """A helper's whole life."""
    seat, pauses = team + thread * _SEAT, _LONG_WAIT
    while read(seat + _STATE) != _DISMISSED:
        if read(seat + _STATE) == _INVITED and change(seat + _STATE, _INVITED, _WORKING):
            write(seat + _OUTCOME, _work(team, thread, read(seat + _RECORD), read(seat + _SLOTS)))
            if exchange(seat + _STATE, _IDLE) == _AWAITED:
                call(read(seat + _RELEASE), (read(seat + _DONE),))
            pauses = 0
        elif pauses < read(seat + _PATIENCE):
            pause()
            pauses += 1
            if pauses % _PAUSES_TO_YIELD == 0:
                call(read(seat + _YIELD), (0,))
        elif change(seat + _STATE, _IDLE, _ASLEEP):
            call(read(seat + _ACQUIRE), (read(seat + _BELL), 1))
            pauses = 0


@kernel
def dismiss(team: int, thread: int) -> None:
    _signal(team + thread * _SEAT, _DISMISSED)


# CPython's own locks need no interpreter, any thread may release one, and every system has them.
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


@cache
def _functions() -> list[int]:
    """A seat's words from _ACQUIRE on."""
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    functions = _acquire, ctypes.pythonapi.PyThread_release_lock, give_way
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]


def _held_lock() -> int:
    lock: int | None = _new_lock()
    if lock is None:
        raise MemoryError
    _acquire(lock, 1)
    return lock


class Team:
    """Seats for that many threads, the leader's first. One run uses it at a time."""

    def __init__(self, size: int) -> None:
        prepare()
        self.size = size
        self._words = np.zeros((size + 1) * _SEAT // 8, np.int64)
        skipped = -self._words.ctypes.data % _SEAT
        self.address: int = self._words.ctypes.data + skipped
        seats = self._words[skipped // 8 :][: size * _SEAT // 8].reshape(size, -1)
        self._locks = [(_held_lock(), _held_lock()) for _ in seats]
        seats[:, _BELL // 8 : _ACQUIRE // 8] = self._locks
        seats[:, _ACQUIRE // 8 : _YIELD // 8 + 1] = _functions()
        self.patience = seats[:, _PATIENCE // 8]
        self._helpers: list[threading.Thread] = []
        with suppress(RuntimeError):  # the system has no more threads, so the others do the work
            for thread in range(1, size):
                helper = threading.Thread(None, self._assist, "opserve", (thread,), daemon=True)
                helper.start()
                self._helpers.append(helper)

    def _assist(self, thread: int) -> None:
        """A method, so that the seats last as long as their helpers, whatever interrupts."""
        assist(self.address, thread)

    def close(self) -> None:
        for thread in range(1, self.size):
            dismiss(self.address, thread)
        for helper in self._helpers:
            helper.join()
        for bell, done in self._locks:
            _free_lock(bell)
            _free_lock(done)


def prepare() -> None:
    """Compiles a team's kernels: not in a helper, which a fork or the exit would wait for."""
    assist.compile(())
    dismiss.compile(())


# There is one for each run that was ever going on at once. `append` and `pop` need no lock.
_idle: list[Team] = []


def borrow(size: int) -> Team:
    """A team of that size or more."""
    try:
        team = _idle.pop()
    except IndexError:
        team = Team(size)
    if team.size < size:
        team.close()
        team = Team(size)
    team.patience.fill(_LONG_WAIT)
    return team


def give_back(team: Team) -> None:
    team.patience.fill(_SHORT_WAIT)
    _idle.append(team)


@atexit.register
def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


if sys.platform != "win32":
    # A child has none of the helpers, and Python warns of a fork in a process that has threads.
    os.register_at_fork(before=close_idle, after_in_child=_idle.clear)
