"""A subgraph as launches among those of the operation that calls it."""

from collections.abc import Iterator, Sequence

from core_ops.blocks.steps import copy_step
from core_ops.kernels.jit import Launch
from core_ops.kernels.jit.chain import Blame, Place
from core_ops.model import Array
from core_ops.model.launch import Nested
from core_ops.runtime.schedule import ARENA_SLOT, Schedule

# Each call holds a copy of the chain, which nesting would double at every level. Beside a chain
# this long, about 2,000 launches, a return to Python costs little.
LONGEST_CHAIN = 2**16


class ScheduledRoutine:
    """A `Routine`, for a schedule without late nodes."""

    def __init__(self, schedule: Schedule, blame: Blame) -> None:
        self._schedule, self._blame = schedule, blame
        self.outputs = list(map(schedule.operand, schedule.graph.outputs))
        self.arena_bytes, self.repeats = schedule.arena_bytes, schedule.chain.repeats

    def launches(
        self, arena: Array, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> Iterator[Launch]:
        schedule = self._schedule
        targets = list(zip(schedule.graph.outputs, outputs, strict=True))
        slots = [*inputs, *map(dict(targets).__getitem__, schedule.written)]
        slots.insert(ARENA_SLOT, arena)
        yield Launch(Nested(schedule.chain, self._blame), tuple(slots))
        # The rest are inputs, constants, and outputs that are listed twice.
        for name, target in targets:
            place = schedule.source(name)
            source = slots[place.slot] if isinstance(place, Place) else place
            if target.size and source is not target:
                yield from copy_step(source, target)
