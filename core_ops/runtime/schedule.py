"""A graph prepared for one set of input shapes: one chain, and a place for each tensor."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from core_ops.errors import OpserveError
from core_ops.kernels.jit.chain import Chain, Part, Place, Slots
from core_ops.model import Array, Node, Operand, OperandType
from core_ops.model.limits import Meter, check_bytes, metered
from core_ops.runtime import memory, passes
from core_ops.runtime.calls import CallCache, Prepared
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.runtime.variables import NO_VARIABLES, Layout, Variables
from core_ops.schema import Operation
from core_ops.schema.binding import highest

# Told each node's outputs right after it has run. Their memory is reused, so it copies to keep.
Observer = Callable[[Node, Mapping[str, Operand]], None]

# Then a slot for each input, one for each of `Schedule.written`, and the variables' two blocks.
ARENA_SLOT = 0
_NODE_BYTES = 2048  # a node's own objects, roughly


@dataclass(slots=True)
class _Task:
    bound: BoundNode
    prepared: Prepared | None  # None for an alias, and for a node that is late
    is_late: bool  # its shapes or parameters depend on data, so it is bound as it runs
    end: int = 0  # of its launches in the chain
    expiring: list[str] = field(default_factory=list)  # without a place, and last used here
    packed: Sequence[Array | None] = ()  # the store keeps these only while someone else does


class Schedule:
    """Threads may share one, as it owns no memory that a run writes."""

    def __init__(
        self,
        graph: BoundGraph,
        nodes: Sequence[BoundNode],
        calls: CallCache,
        variables: Layout,
        *,
        level: int | None,
        fused: bool,
    ) -> None:
        """`calls` is for the nodes that are late. `variables` are the graph's last inputs and its
        last outputs. `level` is the feature level of all but these nodes."""
        self.nodes = nodes  # before any are fused
        nodes = passes.apply(passes.FUSED if fused else passes.UNFUSED, nodes, graph)
        self.graph, self.operands, self.folded = graph.graph, graph.operands, graph.folded
        self._bound, self._calls = graph, calls
        prepared: dict[Operation, Prepared] = {}
        self._tasks = [self._task(bound, prepared) for bound in nodes]
        self._late_tasks = [task for task in self._tasks if task.is_late]
        early = [task.bound for task in self._tasks if not task.is_late]
        early += graph.folded + graph.inlined
        self.level = highest(level, *{bound.call.level for bound in early if bound.call})

        self._made = {name for bound in nodes for name in bound.node.outputs}
        self._next = self._next_layout(variables)
        self._place_inputs_and_outputs(variables)
        self.arena = self._plan_arena()
        scratch = max(
            (x.recording.scratch_bytes for x in prepared.values() if x.recording), default=0
        )
        self.arena_bytes = self.arena.size + scratch
        self._run_bytes = self.arena_bytes + self._outputs.nbytes
        check_bytes(self._run_bytes, "the graph's tensors")

        meter = Meter(graph.folded_bytes + sum(x.nbytes for x in prepared.values()))
        with metered(meter):
            self.chain = self._link()
        self.nbytes = meter.bytes + self.chain.words.nbytes + _NODE_BYTES * len(self.nodes)

    @property
    def has_late_nodes(self) -> bool:
        return bool(self._late_tasks)

    @property
    def launched(self) -> list[BoundNode]:
        """The nodes that do any work in a run, as they are fused."""
        return [task.bound for task in self._tasks if task.prepared or task.is_late]

    def operand(self, name: str) -> Operand:
        operand = self.operands[name]
        assert operand is not None
        return operand

    def _task(self, bound: BoundNode, known: dict[Operation, Prepared]) -> _Task:
        call = bound.call
        if not call or not call.is_complete:
            return _Task(bound, None, is_late=True)
        if not self._bound.aliases.keys().isdisjoint(bound.node.outputs):
            return _Task(bound, None, is_late=False)
        if call not in known:
            try:
                known[call] = Prepared(call, bound.inputs, bound.constants)
            except OpserveError as error:
                raise bound.blame(error) from None
        prepared = known[call]
        return _Task(bound, prepared, False) if prepared.recording else _Task(bound, None, True)

    def _is_placeable(self, output: str) -> bool:
        return output in self._made and self.operand(output).is_shaped

    def _next_layout(self, before: Layout) -> Layout | None:
        """Of the variables after a run, if nodes can write them all straight into their block."""
        outputs, count = self.graph.outputs, len(before.names)
        keys, listed = outputs[len(outputs) - count :], Counter(outputs)
        if not keys or not all(self._is_placeable(x) and listed[x] == 1 for x in keys):
            return None
        after = Layout.of(dict(zip(before.names, map(self._shown, keys), strict=True)))
        return before if after == before else after  # one object is the quickest to compare

    def _place_inputs_and_outputs(self, before: Layout) -> None:
        inputs, outputs, after = self.graph.inputs, self.graph.outputs, self._next
        given = inputs[: len(inputs) - len(before.names)]
        returned = outputs[: len(outputs) - len(after.names)] if after else outputs
        self.written = list(filter(self._is_placeable, dict.fromkeys(returned)))
        self._results = list(map(self._shown, self.written))
        firsts = {name: index for index, name in reversed(list(enumerate(returned)))}
        taken = {firsts[name] for name in self.written}
        self._unwritten = [(index, x) for index, x in enumerate(returned) if index not in taken]
        block = [Operand(OperandType.TENSOR_UINT8, (after.nbytes,))] if after else []
        self._outputs = memory.Outputs(self._results + block)
        names = [*given, *self.written]
        self.places = {name: Place(slot) for slot, name in enumerate(names, ARENA_SLOT + 1)}
        blocks = [(outputs[len(returned) :], after)] if after else []
        blocks.append((inputs[len(given) :], before))
        for slot, (keys, layout) in enumerate(blocks, ARENA_SLOT + 1 + len(names)):
            offsets = zip(keys, layout.offsets, strict=True)
            self.places |= {key: Place(slot, offset) for key, offset in offsets}

    def _shown(self, name: str) -> Operand:
        return self.graph.to_caller(self.operand(name))

    def _plan_arena(self) -> memory.ArenaPlanner:
        """Every other tensor of known shape gets a place, which is free after its last use."""
        aliases, constants, places = self._bound.aliases, self._bound.constants, self.places
        last_use: dict[str, _Task] = {}
        for task in self._tasks:
            for name in (*task.bound.node.inputs, *task.bound.node.outputs):
                if name is not None and name not in constants:
                    last_use[aliases[name][0] if name in aliases else name] = task
        for name in (*self.graph.inputs, *self.graph.outputs):
            last_use.pop(name, None)
        for name, task in last_use.items():
            task.expiring.append(name)
        arena = memory.ArenaPlanner()
        for task in self._tasks:
            for name, operand in zip(task.bound.node.outputs, task.bound.results, strict=True):
                if name in aliases:
                    owner, offset = aliases[name]
                    places[name] = Place(places[owner].slot, places[owner].offset + offset)
                elif name not in places and (task.prepared or operand.is_shaped):
                    places[name] = Place(ARENA_SLOT, arena.place(name, operand.nbytes))
            for name in task.expiring:
                if name in places:
                    arena.release(name)
            task.expiring = [name for name in task.expiring if name not in places]
        return arena

    def _link(self) -> Chain:
        scratch, parts, end = Place(ARENA_SLOT, self.arena.size), [], 0
        for task in self._tasks:
            bound, recording = task.bound, task.prepared and task.prepared.recording
            if recording:
                places: list[Place | Array | None] = [scratch]
                for name in (*bound.node.inputs, *bound.node.outputs):
                    # A constant that is only packed is not kept alive, or even computed.
                    is_used = name is not None and len(places) in recording.used_slots
                    places.append(self.source(name) if is_used and name else None)
                try:
                    places += self._bound.weights.packed(recording, bound.inputs)
                except OpserveError as error:
                    raise bound.blame(error) from None
                parts.append(Part(recording.chain, places, bound.blame))
                end += len(recording.chain)
            task.end = end
        check_bytes(8 * end, "the graph's launches")
        return Chain.joined(parts)

    def source(self, name: str) -> Place | Array:
        """Where a tensor lies that is not late."""
        found = self.places.get(name) or self.operand(name).data
        assert found is not None
        return found

    def run(
        self,
        inputs: Sequence[Operand | None],
        observer: Observer | None = None,
        variables: Variables = NO_VARIABLES,
    ) -> tuple[list[Operand], int | None, Variables]:
        """The outputs as callers see them, the feature level of the graph as it ran, and the next
        variables. All are in new memory."""
        check_bytes(self._run_bytes, "the graph's tensors")
        arrays, arena = self._outputs.allocate(), memory.borrow(self.arena_bytes)
        slots = arena, *[x.data if x else None for x in inputs], *arrays, variables.block
        late: dict[str, Operand] = {}
        level, position = self.level, 0
        try:
            for task in self._tasks if observer else self._late_tasks:
                self.chain.run(slots, position, task.end)
                position, node = task.end, task.bound.node
                if task.is_late:
                    level = highest(level, self._run_late(task, slots, late))
                if observer:
                    observer(node, {name: self._read(name, slots, late) for name in node.outputs})
                for name in task.expiring:
                    del late[name]
            self.chain.run(slots, position)
        finally:
            memory.give_back(arena)
        outputs = list(map(Operand.holding, self._results, arrays))
        for index, name in self._unwritten:
            outputs.insert(index, self._output(name, slots, late))
        if self._next:
            variables = Variables(self._next, arrays[-1])
        elif names := variables.layout.names:
            variables = Variables.of(dict(zip(names, outputs[-len(names) :], strict=True)))
            del outputs[-len(names) :]
        return outputs, level, variables

    def _read(self, name: str, slots: Slots, late: Mapping[str, Operand]) -> Operand:
        operand, place = self.operand(name), self.places.get(name)
        if place is None:
            return late.get(name, operand)
        memory = slots[place.slot]
        return operand.holding(
            np.ndarray(operand.array_shape, operand.type.dtype, memory, place.offset)
        )

    def _output(self, name: str, slots: Slots, late: Mapping[str, Operand]) -> Operand:
        """One that is late or listed twice, or else a copy of an input or a constant."""
        operand = self.graph.to_caller(self._read(name, slots, late))
        return operand if name in self._made else operand.holding(np.array(operand.data))

    def _run_late(self, task: _Task, slots: Slots, late: dict[str, Operand]) -> int | None:
        bound, graph = task.bound, self._bound
        profile = graph.profile.declining(bound.node.is_declined)
        inputs = [
            x if x is None or name is None else self._read(name, slots, late)
            for name, x in zip(bound.node.inputs, bound.inputs, strict=True)
        ]
        try:
            prepared = self._calls.prepared(
                bound.operation, inputs, bound.results, profile, constants=bound.constants
            )
            recording = prepared.recording
            packed = task.packed = graph.weights.packed(recording, inputs) if recording else ()
            results = prepared.run([x.data if x else None for x in inputs], packed)
            for name, result in zip(bound.node.outputs, results, strict=True):
                if name in self.places:
                    np.copyto(self._read(name, slots, late).__array__(), result.__array__())
                else:
                    late[name] = result
            late_bytes = sum(x.nbytes for x in late.values())
            check_bytes(self._run_bytes + late_bytes, "the graph's tensors")
        except OpserveError as error:
            raise bound.blame(error) from None
        return prepared.call.level
