"""The rounds of a loop whose shapes no longer change, as one chain."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from core_ops.blocks.recording import Recorder
from core_ops.blocks.steps import bits, copy_step
from core_ops.kernels.control import is_false
from core_ops.kernels.jit import Launch, checked, in_python
from core_ops.kernels.jit.chain import Blame, Chain, Part, Place
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate, check_bytes
from core_ops.model.types import BOOL8
from core_ops.runtime import memory
from core_ops.runtime.schedule import ARENA_SLOT, Schedule

_SECONDS_BETWEEN_CHECKS = 0.002


class _Finished(Exception):
    """The condition is false for the values of this turn."""


def _finish(turn: int) -> None:
    raise _Finished(turn)


class Loop:
    """Two rounds that take turns. Each writes its outputs where the other reads its inputs.

    The slots are the arena, the condition's result, the values of the first turn, and then those of
    the second that differ.
    """

    def __init__(
        self,
        condition: tuple[Schedule, Blame],
        body: tuple[Schedule, Blame],
        values: Sequence[Operand],
    ) -> None:
        graph = body[0].graph
        pairs = enumerate(zip(graph.inputs, graph.outputs, strict=False))
        changing = [index for index, (before, after) in pairs if before != after]
        self._changing = [values[index].shaped(values[index].shape) for index in changing]
        self._arena_bytes = max(condition[0].arena_bytes, body[0].arena_bytes)
        truth = Place(ARENA_SLOT + 1)
        first = [Place(truth.slot + 1 + index) for index in range(len(values))]
        second = list(first)
        for slot, index in enumerate(changing, truth.slot + 1 + len(values)):
            second[index] = Place(slot)
        self._turns = first, second
        parts = []
        for turn, (own, other) in enumerate([(first, second), (second, first)]):
            parts += _calling(*condition, own, [truth])
            parts.append(Part(_exit(turn), [None, truth]))
            parts += _calling(*body, own, other)
        self._chain = Chain.joined(parts)

    def run(self, values: Sequence[Array], check_time: Callable[[], None]) -> list[Array]:
        """The last values. Those that the body gives are overwritten."""
        check_bytes(self._arena_bytes + 2 * sum(x.nbytes for x in self._changing), "the loop")
        spares = [
            allocate(x.array_shape, x.type.dtype, "the loop's tensors") for x in self._changing
        ]
        arena, passes = memory.borrow(self._arena_bytes), 1
        slots = arena, np.empty(1, np.bool_), *values, *spares
        try:
            while True:
                started = time.perf_counter()
                self._chain.run(slots, 0, passes * len(self._chain))
                check_time()
                passes *= 2 if time.perf_counter() - started < _SECONDS_BETWEEN_CHECKS else 1
        except _Finished as finished:
            return [np.asarray(slots[place.slot]) for place in self._turns[finished.args[0]]]
        finally:
            memory.give_back(arena)


def _exit(turn: int) -> Chain:
    def step(truth: Array) -> list[Launch]:
        return [checked(is_false.on(bits(truth)), in_python(_finish, turn))]

    recorder = Recorder()
    return recorder.record(step, recorder.input(Operand(BOOL8, (1,)))).chain


def _calling(
    schedule: Schedule, blame: Blame, inputs: Sequence[Place], outputs: Sequence[Place]
) -> list[Part]:
    """A subgraph on these places, with a copy for each output that it does not write there."""
    targets = list(zip(schedule.graph.outputs, outputs, strict=False))
    written = [dict(targets)[name] for name in schedule.written]
    places = [Place(ARENA_SLOT), *inputs, *written]
    parts = [Part(schedule.chain, places, blame)]
    for name, target in targets:
        source, operand = schedule.source(name), schedule.operands[name]
        source = places[source.slot] if isinstance(source, Place) else source
        if operand and operand.size and source is not target:
            recorder = Recorder()
            copy = recorder.record(copy_step, recorder.input(operand), recorder.output(operand))
            parts.append(Part(copy.chain, [None, source, target]))
    return parts
