"""A graph checked once under one profile. Threads may share it."""

import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from core_ops.errors import Invalid, OpserveError, quote, suggest
from core_ops.model import UNKNOWN, Graph, Node, NotYetKnown, Operand, is_known, show_shape
from core_ops.model.graph import KEPT_SPECIALIZATIONS
from core_ops.model.limits import LIMITS, check_operand_size
from core_ops.model.operand import merge_shapes
from core_ops.model.types import I32, SUBGRAPH
from core_ops.profiles import Profile
from core_ops.runtime import passes
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.calls import CallCache
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.runtime.routines import LONGEST_CHAIN, ScheduledRoutine
from core_ops.runtime.schedule import Observer, Schedule
from core_ops.runtime.structure import at_node, execution_order, needed
from core_ops.runtime.variables import NO_VARIABLES, Layout, Variables
from core_ops.runtime.weights import WeightStore
from core_ops.schema import Routine
from core_ops.schema.binding import highest

MAX_SUBGRAPH_DEPTH = 32
_FOLDED_BYTES, _FOLDED_PER_BYTE = 64 * 2**20, 32  # room to widen 4-bit weights, and transpose them
_LATE_CALL_BYTES = 8 * 2**20

# The schedules of all plans, by age. Each plan holds its own, so that they go when it does.
_SCHEDULES: BoundedCache[tuple["weakref.ref[Plan]", Hashable]] = BoundedCache()


class Plan:
    """Checking binds each node to what is declared; the first run with a set of input shapes
    prepares a `Schedule` for them. Without `weights` it only validates, and runs no kernel."""

    def __init__(
        self,
        graph: Graph,
        profile: Profile,
        weights: WeightStore | None,
        *,
        inputs: Mapping[str, Operand | None] | None = None,
        subgraphs: "Subgraphs | None" = None,
    ) -> None:
        """`inputs` says more of some inputs than the graph does, for a plan that only validates."""
        self.graph, self.profile, self.only_validates = graph, profile, weights is None
        order = execution_order(graph)
        library = subgraphs or Subgraphs(graph, profile, weights)
        self.operands: dict[str, Operand | None] = {
            name: library.resolve(name, operand, order) if operand.type is SUBGRAPH else operand
            for name, operand in graph.operands.items()
        }
        for name, operand in (inputs or {}).items():
            self.operands[name] = operand and self._admit(name, operand)
        constants = {name for name, x in self.operands.items() if x is None or x.data is not None}
        self.weights = weights or WeightStore()
        stored = sum(x.nbytes for x in graph.operands.values() if x.data is not None)
        room = _FOLDED_BYTES + _FOLDED_PER_BYTE * stored
        self._bound = BoundGraph(
            graph, profile, self.weights, self.operands, {None, *constants}, room
        )
        nodes = self._bound.bind(order, undecided=set(graph.inputs) - set(inputs or ()))
        self.nodes = passes.apply(passes.ON_LOADING if weights else (), nodes, self._bound)
        self.needed_nodes = self.nodes
        if graph.as_translated:
            are_needed = set(needed([bound.node for bound in self.nodes], graph.outputs))
            self.needed_nodes = [bound for bound in self.nodes if bound.node in are_needed]
        self.folded, self.constants = self._bound.folded, self._bound.constants
        self.weights.nbytes += self._bound.folded_bytes
        if not subgraphs:
            library.check_all()
        used = {name for node in order for name in (*node.inputs, *node.outputs)}
        self._base_level = highest(
            *(operand.type.level for name, operand in graph.operands.items() if name not in used),
            *(bound.call.level for bound in self.folded if bound.call),
        )
        self.level = highest(self._base_level, *(b.call.level for b in self.nodes if b.call))
        self._late_calls = CallCache(_LATE_CALL_BYTES, graph.dialect)
        self._schedules: dict[Hashable, Schedule] = {}
        # Kept whatever the limit, and with it the packed weights.
        self._newest: tuple[Hashable, Schedule] | None = None

    @property
    def inputs(self) -> list[Operand]:
        return list(map(self.graph.declared, self.graph.inputs))

    @property
    def outputs(self) -> list[Operand]:
        return list(map(self.output, self.graph.outputs))

    def output(self, key: str) -> Operand:
        """A result's metadata, as callers see it."""
        return self.graph.to_caller(self._described(key))

    def _described(self, name: str) -> Operand:
        operand = self.operands[name] or self.graph.operands[name]
        stated = self.graph.stated_shapes.get(name, UNKNOWN)
        # A stated shape with no varying dimension may hold only for the usual inputs.
        if operand.shape is UNKNOWN or not is_known(stated):
            merged = merge_shapes(operand.shape, stated)
            return operand.shaped(operand.shape if merged is None else merged)
        return operand.shaped(operand.shape)

    @property
    def usual_inputs(self) -> list[Operand]:
        """With the sizes that a model file suggests for the dimensions that may vary."""
        shapes = self.graph.usual_shapes
        return list(map(Operand.shaped, self.inputs, shapes)) if shapes else self.inputs

    @property
    def is_static(self) -> bool:
        """Whether the graph itself says all that a schedule needs to know of its inputs."""
        return all(x.is_shaped for x in self.inputs) and all(bound.call for bound in self.nodes)

    def _admit(self, name: str, given: Operand) -> Operand:
        """A graph's input as the graph declares it, with the shape that the caller gives it."""
        declared, given = self.graph.operands[name], self.graph.from_caller(name, given)
        # An integer tensor's scale is a label, so leaving it out contradicts nothing.
        is_unlabelled = given.type is I32 and not given.scale
        if given.type is not declared.type:
            cause = f"is {given.type}; the graph takes {declared}"
        elif given.quantization != declared.quantization and not is_unlabelled:
            cause = f"is {given}; its quantization must be the graph's, {declared}"
        elif (shape := merge_shapes(declared.shape, given.shape)) is None:
            cause = f"has shape {show_shape(given.shape)}; the graph takes {declared}"
        else:
            check_operand_size(given, f"input {quote(name)}")  # a file's usual shape is unchecked
            is_as_declared = declared.is_shaped or given.shape is UNKNOWN
            return declared if is_as_declared else declared.shaped(shape)
        name = self.graph.name_of_input(name)
        raise Invalid(f"input {quote(name)} {cause}", operand=name)

    def schedule(
        self,
        inputs: Sequence[Operand | None],
        variables: Layout = NO_VARIABLES.layout,
        *,
        whole: bool = False,
        fused: bool = True,
    ) -> Schedule:
        """Prepared, packed and compiled for inputs like these, which need no data.

        With `whole`, it also has the nodes that only a trace needs. Unless it is `fused`, an
        observer sees each node.
        """
        key: Hashable = LIMITS.get().threads, variables, *[x and x.signature for x in inputs]
        nodes = self.needed_nodes
        if whole and len(nodes) < len(self.nodes):
            key, nodes = (key, "whole"), self.nodes
        if not fused:
            key = key, "unfused"
        newest = self._newest
        if newest and newest[0] == key:
            return newest[1]
        schedule = self._schedules.get(key)
        if schedule is None:
            schedule = self._schedules[key] = self._new_schedule(inputs, variables, nodes, fused)
            entry, capacity = (weakref.ref(self), key), LIMITS.get().plan_cache_bytes
            for owner, old in _SCHEDULES.put((id(self), key), entry, schedule.nbytes, capacity):
                if plan := owner():
                    plan._schedules.pop(old, None)
        else:
            _SCHEDULES.get((id(self), key))
        self._newest = key, schedule
        return schedule

    def _new_schedule(
        self,
        inputs: Sequence[Operand | None],
        variables: Layout,
        nodes: list[BoundNode],
        fused: bool,
    ) -> Schedule:
        carried = map(variables.metadata, range(len(variables.names)))
        pairs = zip(self.graph.inputs, (*inputs, *carried), strict=True)
        graph = self._bound.given({name: x and self._admit(name, x) for name, x in pairs})
        nodes = passes.apply(passes.FOR_EACH_SHAPE, graph.rebind(nodes), graph)
        return Schedule(
            graph, nodes, self._late_calls, variables, level=self._base_level, fused=fused
        )

    def run(
        self, inputs: Sequence[Operand | None], observer: Observer | None = None
    ) -> tuple[list[Operand], int | None]:
        """The outputs, and the feature level of the graph as it ran."""
        return self.step(inputs, NO_VARIABLES, observer)[:2]

    def step(
        self,
        inputs: Sequence[Operand | None],
        variables: Variables,
        observer: Observer | None = None,
    ) -> tuple[list[Operand], int | None, Variables]:
        """`run`, with the variables that the graph carries given apart, and returned apart."""
        for operand in inputs:
            if operand is not None and operand.data is None:
                name = self.graph.name_of_input(self.graph.inputs[inputs.index(operand)])
                raise Invalid(
                    f"input {quote(name)} is only metadata; give `data`, `values` or `value`",
                    operand=name,
                )
        schedule = self.schedule(inputs, variables.layout, whole=bool(observer), fused=not observer)
        if observer:
            for bound in (*self.folded, *schedule.folded):
                names = bound.node.outputs
                observer(bound.node, {name: x for name in names if (x := schedule.operands[name])})
        return schedule.run(inputs, observer, variables)


class Callee:
    """A subgraph as control flow sees it."""

    def __init__(self, name: str, plan: Plan, depth: int) -> None:
        self.name, self.plan, self.depth = name, plan, depth
        self.inputs, self.outputs, self.level = plan.inputs, plan.outputs, plan.level
        pairs = enumerate(zip(plan.graph.inputs, plan.graph.outputs, strict=False))
        self.changing = [index for index, (before, after) in pairs if before != after]

    def run(self, inputs: Sequence[Operand]) -> list[Operand]:
        try:
            return self.plan.run(inputs)[0]
        except OpserveError as error:
            self._blame(error)
            raise

    def routine(self, inputs: Sequence[Operand]) -> Routine | None:
        if self.plan.only_validates:
            return None
        try:
            schedule = self.plan.schedule(inputs)
        except OpserveError:
            return None  # it is refused if and when it runs, which an untaken branch never does
        if schedule.has_late_nodes or len(schedule.chain) > LONGEST_CHAIN:
            return None
        return ScheduledRoutine(schedule, self._blame)

    def given(self, constants: Mapping[int, Operand]) -> "Callee":
        """With constants in the place of some inputs, which it still takes, and passes on."""
        graph = self.plan.graph
        checked = {name: x for name, x in self.plan.operands.items() if x and x.type is SUBGRAPH}
        operands, renamed = {**graph.operands, **checked}, {}
        for index, constant in constants.items():
            name = spare = graph.inputs[index]
            while spare in operands:
                spare += "'"
            operands[spare], operands[name], renamed[name] = operands[name], constant, spare
        inputs, outputs = (
            tuple(renamed.get(x, x) for x in side) for side in (graph.inputs, graph.outputs)
        )
        graph = replace(graph, operands=operands, inputs=inputs, outputs=outputs)
        return Callee(self.name, Plan(graph, self.plan.profile, self.plan.weights), self.depth)

    def plan_for(self, inputs: Sequence[Operand]) -> Plan | None:
        """What a call with these inputs runs, if their metadata and constants decide that."""
        return self.plan

    def _blame(self, error: OpserveError) -> None:
        error.locate(f"subgraph {quote(self.name)}")


class _Template(Callee):
    """A subgraph whose nodes depend on its inputs."""

    def __init__(
        self, name: str, graph: Graph, profile: Profile, weights: WeightStore | None
    ) -> None:
        self.name, self.depth, self.level = name, 1, None
        self.inputs = [graph.operands[key] for key in graph.inputs]
        self.outputs = [graph.operands[key] for key in graph.outputs]
        self.changing = list(range(len(self.outputs)))
        self._graph, self._profile, self._weights = graph, profile, weights
        self._plans: BoundedCache[Plan] = BoundedCache()

    def plan_for(self, inputs: Sequence[Operand]) -> Plan | None:
        assert self._graph.specialize is not None
        try:
            graph = self._graph.specialize(inputs)
        except NotYetKnown:
            return None
        plan = self._plans.get(graph)
        if plan is None:
            plan = Plan(graph, self._profile, self._weights)
            self._plans.put(graph, plan, 1, KEPT_SPECIALIZATIONS)
        return plan

    def run(self, inputs: Sequence[Operand]) -> list[Operand]:
        if (plan := self.plan_for(inputs)) is None:
            raise Invalid("the shapes of its results cannot be worked out")
        return plan.run(inputs)[0]

    def routine(self, inputs: Sequence[Operand]) -> Routine | None:
        return None

    def given(self, constants: Mapping[int, Operand]) -> Callee:
        return self


class Subgraphs:
    """A top graph's subgraphs, each checked once, when it is first named."""

    def __init__(self, top: Graph, profile: Profile, weights: WeightStore | None) -> None:
        self._top, self._profile, self._weights = top, profile, weights
        self._callees: dict[str, Callee] = {}
        self._open: dict[str, int] = {}  # being checked, outermost first: the depth found below

    def check_all(self) -> None:
        for name in self._top.subgraphs:
            self._callee(name)

    def resolve(self, name: str, operand: Operand, nodes: Sequence[Node]) -> Operand:
        """The SUBGRAPH operand, holding the checked subgraph in place of its name."""
        if operand.data is not None and isinstance(operand.data.item(), Callee):
            return operand
        holder = np.empty((), object)
        try:
            holder[()] = self._callee("" if operand.data is None else operand.data.item())
        except OpserveError as error:
            user = next((node for node in nodes if name in node.inputs), None)
            raise at_node(error, user, name) if user else error from None
        return operand.holding(holder)

    def _callee(self, name: str) -> Callee:
        if name not in self._top.subgraphs:
            hint = suggest(name, self._top.subgraphs)
            raise Invalid(f"there is no subgraph {quote(name)} in `subgraphs`{hint}")
        if name in self._open:
            raise Invalid(f"subgraph {quote(name)} calls itself, which NNAPI does not allow")
        known = self._callees.get(name)
        if len(self._open) + (known.depth if known else 1) > MAX_SUBGRAPH_DEPTH:
            raise Invalid(f"subgraphs may nest {MAX_SUBGRAPH_DEPTH} deep at most")
        callee = self._callees[name] = known or self._check(name)
        if self._open:
            caller = next(reversed(self._open))
            self._open[caller] = max(self._open[caller], callee.depth)
        return callee

    def _check(self, name: str) -> Callee:
        self._open[name] = 0
        graph = replace(self._top.subgraphs[name], dialect=self._top.dialect)
        if graph.specialize:
            del self._open[name]
            return _Template(name, graph, self._profile, self._weights)
        try:
            plan = Plan(graph, self._profile, self._weights, subgraphs=self)
        except OpserveError as error:
            error.locate(f"subgraph {quote(name)}")
            raise
        return Callee(name, plan, self._open.pop(name) + 1)
