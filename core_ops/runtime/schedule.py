"""A graph prepared for one set of input shapes, and the frames that run it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from core_ops.blocks.memory import SCRATCH, ScratchPool
from core_ops.errors import OpserveError
from core_ops.kernels.jit import Launch
from core_ops.kernels.jit.chain import chained
from core_ops.model import Array, Graph, Node, Operand
from core_ops.model.limits import Meter, allocate, check_bytes, metered
from core_ops.profiles import Profile
from core_ops.runtime.arena import ArenaPlanner
from core_ops.runtime.calls import CallCache, Prepared
from core_ops.runtime.nodes import BoundNode, Operands
from core_ops.runtime.rounds import Rounds
from core_ops.schema.binding import highest
from core_ops.schema.parameters import Repeat

# Told each node's outputs right after it has run. Their memory is reused, so it copies to keep.
Observer = Callable[[Node, Mapping[str, Operand]], None]

_NODE_BYTES = 4096  # a node's own objects, roughly
_LATE_CALL_BYTES = 2**20


@dataclass(slots=True)
class Task:
    """A node that is prepared now, or else bound on each run, through `calls`."""

    bound: BoundNode
    prepared: Prepared | None = None
    calls: CallCache | None = None
    constants: frozenset[int] = frozenset()
    expiring: list[str] = field(default_factory=list)  # outside the arena, and last used here


class Schedule:
    def __init__(
        self,
        graph: Graph,
        profile: Profile,
        nodes: Sequence[BoundNode],
        operands: Operands,
        folded: Sequence[BoundNode] = (),
    ) -> None:
        self.graph, self.profile, self.operands = graph, profile, operands
        self.folded = folded
        self._meter = Meter()
        with metered(self._meter):
            self.tasks = [self._task(bound) for bound in nodes]
        calls = [t.prepared.call for t in self.tasks if t.prepared] + [b.call for b in folded]
        self.level = highest(*(call.level for call in calls if call))
        self.arena = self._plan_arena()
        self._idle = [Frame(self)]
        self._idle_rounds: list[Rounds] = []
        self._frame_bytes, self._frames = self._idle[0].nbytes, 1

    @property
    def nbytes(self) -> int:
        own = sum(_NODE_BYTES if task.prepared else 16 * _NODE_BYTES for task in self.tasks)
        return own + self._meter.bytes + self._frames * self._frame_bytes

    def _task(self, bound: BoundNode) -> Task:
        if bound.call and bound.call.is_complete:
            try:
                prepared = Prepared(bound.call)
            except OpserveError as error:
                raise bound.blame(error) from None
            if not prepared.is_computed:
                return Task(bound, prepared)
        constants = [i for i, x in enumerate(bound.inputs) if x is None or x.data is not None]
        calls = CallCache(_LATE_CALL_BYTES, dialect=self.graph.dialect)
        return Task(bound, None, calls, frozenset(constants))

    def _plan_arena(self) -> ArenaPlanner:
        """Every tensor of known shape gets a place, which is free again after its last use."""
        last_use = {}
        for task in self.tasks:
            for name in (*task.bound.node.inputs, *task.bound.node.outputs):
                last_use[name] = task
        for name in self.graph.outputs:
            last_use.pop(name, None)
        arena = ArenaPlanner()

        def place(names: Sequence[str]) -> None:
            for name in names:
                if (operand := self.operands[name]) and operand.is_shaped:
                    arena.place(name, operand.nbytes)

        place(self.graph.inputs)
        for task in self.tasks:
            node = task.bound.node
            place(node.outputs)
            for used in dict.fromkeys((*node.inputs, *node.outputs)):
                if used is None or last_use.get(used) is not task:
                    continue
                if used in arena.offsets:
                    arena.release(used)
                elif (operand := self.operands[used]) and operand.data is None:
                    task.expiring.append(used)
        return arena

    def run(
        self, inputs: Sequence[Operand | None], observer: Observer | None, copy: bool = True
    ) -> tuple[list[Operand], int | None]:
        try:
            frame = self._idle.pop()
        except IndexError:  # another thread has it
            frame = Frame(self)
            self._frames += 1
        try:
            return frame.run(inputs, observer, copy)
        finally:
            self._idle.append(frame)

    @contextmanager
    def repeating(self) -> Iterator[Repeat | None]:
        """For a loop. None if a node is bound only when it runs, or an output is no result."""
        results = {name for task in self.tasks for name in task.bound.node.outputs}
        outputs = self.graph.outputs
        is_plain = len(results.intersection(outputs)) == len(outputs)
        if not is_plain or not all(task.prepared for task in self.tasks):
            yield None
            return
        try:
            rounds = self._idle_rounds.pop()
        except IndexError:
            with metered(self._meter):
                rounds = Rounds(self.graph, self.operands, partial(Frame, self))
            self._frames += 2
        try:
            yield rounds
        finally:
            self._idle_rounds.append(rounds)


class Frame:
    """An arena, with every kernel call already pointed into it. One run uses it at a time."""

    def __init__(self, schedule: Schedule, given: Mapping[str, Array] | None = None) -> None:
        """The tensors in `given` lie there, and not in the arena."""
        # No reference to the schedule: a cycle would keep an evicted arena until a collection.
        self._graph, self._tasks = schedule.graph, schedule.tasks
        self._state = state = _State(schedule.operands, schedule.profile)
        self._level = schedule.level
        meter = Meter()
        with metered(meter):
            block = allocate(schedule.arena.size, np.uint8, "the graph's tensors")
            for name, operand in schedule.operands.items():
                if operand is not None and operand.data is not None:
                    state.arrays[name] = operand.data
                elif operand is not None and name in schedule.arena.offsets:
                    offset = schedule.arena.offsets[name]
                    state.arrays[name] = np.ndarray(
                        operand.shape, operand.type.dtype, block, offset
                    )
            state.arrays.update(given or {})
            self._by_task = self._link()
        self._launches = chained([launch for launches in self._by_task for launch in launches])
        # Calls hold the constants that they read. Those that were only packed may now be freed.
        late = (task.bound.node.inputs for task in self._tasks if task.prepared is None)
        needed = {*self._graph.outputs, *schedule.arena.offsets}.union(*late)
        state.arrays = {name: array for name, array in state.arrays.items() if name in needed}
        self.nbytes = state.fixed_bytes = meter.bytes

    def _link(self) -> list[list[Launch]]:
        arrays, pool = self._state.arrays, ScratchPool()
        by_task: list[list[Launch]] = []
        for task in self._tasks:
            if task.prepared is None:
                by_task.append([partial(self._state.bind_and_run, task)])
                continue
            node = task.bound.node
            inputs = [None if name is None else arrays.get(name) for name in node.inputs]
            outputs = [arrays[name] for name in node.outputs]
            pool.next_node()
            token = SCRATCH.set(pool)
            try:
                by_task.append(list(task.prepared.launches(inputs, outputs)))
            except OpserveError as error:
                raise task.bound.blame(error) from None
            finally:
                SCRATCH.reset(token)
        return by_task

    def run(
        self, inputs: Sequence[Operand | None], observer: Observer | None, copy: bool
    ) -> tuple[list[Operand], int | None]:
        state = self._state
        state.level, state.observer = self._level, observer
        for name, operand in zip(self._graph.inputs, inputs, strict=True):
            if operand is not None:
                state.arrays[name][...] = operand.data
        launch = None
        try:
            if observer is None:
                for launch in self._launches:
                    launch()
            else:
                for task, launches in zip(self._tasks, self._by_task, strict=True):
                    for launch in launches:
                        launch()
                    if task.prepared:
                        state.report(task)
            return [state.result(name, copy) for name in self._graph.outputs], state.level
        except OpserveError as error:
            raise self._blamed(error, launch) from None
        finally:
            state.late.clear()
            state.observer, state.late_bytes = None, 0

    def launch(self) -> None:
        """Run on the tensors that it was given, if every node is prepared."""
        launch = None
        try:
            for launch in self._launches:
                launch()
        except OpserveError as error:
            raise self._blamed(error, launch) from None

    def _blamed(self, error: OpserveError, launch: Launch | None) -> OpserveError:
        pairs = zip(self._tasks, self._by_task, strict=True)
        culprit = next((task for task, launches in pairs if launch in launches), None)
        return culprit.bound.blame(error) if culprit else error


class _State:
    """A frame's tensors: in the arena, or `late` if only a run could tell their shape."""

    def __init__(self, operands: Operands, profile: Profile) -> None:
        self.operands, self.profile = operands, profile
        self.arrays: dict[str, Array] = {}
        self.late: dict[str, Operand] = {}
        self.fixed_bytes = self.late_bytes = 0
        self.level: int | None = None
        self.observer: Observer | None = None

    def read(self, name: str | None) -> Operand | None:
        if name is None or (operand := self.operands[name]) is None:
            return None
        if operand.data is not None:
            return operand
        return self.late.get(name) or operand.holding(self.arrays[name])

    def result(self, name: str, copy: bool) -> Operand:
        operand = self.operands[name]
        assert operand is not None
        return self.late.get(name) or operand.holding(np.array(self.arrays[name], copy=copy))

    def report(self, task: Task) -> None:
        if self.observer:
            node = task.bound.node
            self.observer(node, {name: x for name in node.outputs if (x := self.read(name))})

    def bind_and_run(self, task: Task) -> None:
        bound = task.bound
        assert task.calls is not None
        inputs = [self.read(name) for name in bound.node.inputs]
        prepared = task.calls.prepared(
            bound.operation, inputs, bound.results, self.profile, constants=task.constants
        )
        self.level = highest(self.level, prepared.call.level)
        results = prepared.run([None if x is None else x.data for x in inputs])
        for name, result in zip(bound.node.outputs, results, strict=True):
            if name in self.arrays:
                self.arrays[name][...] = result.data
            else:
                self.late[name] = result
                self.late_bytes += result.nbytes
        check_bytes(self.fixed_bytes + self.late_bytes, "the graph's tensors")
        self.report(task)
        for name in task.expiring:
            self.late_bytes -= self.late.pop(name).nbytes
