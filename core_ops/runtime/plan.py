"""A graph checked once under one profile. Threads may share it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from core_ops.errors import Invalid, OpserveError, quote, suggest
from core_ops.model import UNKNOWN, Graph, Node, Operand, is_known, show_shape
from core_ops.model.limits import Meter
from core_ops.model.operand import merge_shapes
from core_ops.model.types import I32, SUBGRAPH
from core_ops.profiles import Profile
from core_ops.runtime import folding
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.nodes import BoundNode, bind_node
from core_ops.runtime.schedule import Observer, Schedule
from core_ops.runtime.structure import at_node, execution_order
from core_ops.schema.binding import highest
from core_ops.schema.parameters import Repeat

Result = TypeVar("Result")

MAX_SUBGRAPH_DEPTH = 32
_SCHEDULES = 8  # input shapes that a plan stays prepared for
_SCHEDULE_BYTES = 64 * 2**20  # a larger schedule takes several of those places


class Plan:
    """Checking binds each node to what is declared; the first run with a set of input shapes
    prepares a `Schedule` for them. Without `fold`, checking runs no kernel."""

    def __init__(
        self,
        graph: Graph,
        profile: Profile,
        *,
        fold: bool = True,
        inputs: Mapping[str, Operand | None] | None = None,
        subgraphs: "Subgraphs | None" = None,
    ) -> None:
        """`inputs` says more of some inputs than the graph does, for a plan that only validates."""
        self.graph, self.profile = graph, profile
        order = execution_order(graph)
        self._subgraphs = Subgraphs(graph, profile, fold) if subgraphs is None else None
        library = subgraphs or self._subgraphs
        assert library is not None
        self._given: dict[str, Operand | None] = {
            name: library.resolve(name, operand, order) if operand.type is SUBGRAPH else operand
            for name, operand in graph.operands.items()
        }
        for name, operand in (inputs or {}).items():
            self._given[name] = operand and self._admit(name, operand)
        self._meter = Meter()
        self.operands = dict(self._given)
        undecided = set(graph.inputs) - set(inputs or ())
        meter = self._meter if fold else None
        self.nodes, self.folded = self._bind(order, self.operands, undecided, meter)
        self._given |= {x: self.operands[x] for bound in self.folded for x in bound.node.outputs}
        if self._subgraphs:
            self._subgraphs.check_all()
        used = {name for node in order for name in (*node.inputs, *node.outputs)}
        self._base_level = highest(
            *(operand.type.level for name, operand in graph.operands.items() if name not in used),
            *(bound.call.level for bound in self.folded if bound.call),
        )
        self.level = highest(self._base_level, *(b.call.level for b in self.nodes if b.call))
        self._schedules: BoundedCache[Schedule] = BoundedCache(_SCHEDULES)
        self._scheduled = 0

    @property
    def inputs(self) -> list[Operand]:
        return [self.graph.operands[name] for name in self.graph.inputs]

    @property
    def outputs(self) -> list[Operand]:
        return [self._described(name) for name in self.graph.outputs]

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

    @property
    def nbytes(self) -> int:
        """All that this plan keeps alive, as of now."""
        constants = sum(x.data.nbytes for x in self.graph.operands.values() if x.data is not None)
        schedules = sum(schedule.nbytes for schedule in self._schedules.items())
        nested = self._subgraphs.nbytes if self._subgraphs else 0
        return constants + 1024 * len(self.operands) + self._meter.bytes + schedules + nested

    @property
    def revision(self) -> int:
        return 1 + self._scheduled + (self._subgraphs.revision if self._subgraphs else 0)

    def _bind(
        self,
        order: Sequence[Node],
        operands: dict[str, Operand | None],
        undecided: Collection[str] = (),
        meter: Meter | None = None,
    ) -> tuple[list[BoundNode], list[BoundNode]]:
        """The nodes that are left to run, and those folded: none, without a meter for them.

        What they tell of their outputs goes into `operands`.
        """
        nodes: list[BoundNode] = []
        folded: list[BoundNode] = []
        graph = self.graph
        for node in order:
            bound = bind_node(
                node, operands, graph.operands, self.profile, graph.dialect, undecided
            )
            constants = meter and folding.fold(bound, meter)
            operands.update(zip(node.outputs, constants or bound.results, strict=True))
            (folded if constants else nodes).append(bound)
        return nodes, folded

    def _admit(self, name: str, given: Operand) -> Operand:
        """A graph's input as the graph declares it, with the shape that the caller gives it."""
        declared = self.graph.operands[name]
        # An integer tensor's scale is a label, so leaving it out contradicts nothing.
        is_unlabelled = given.type is I32 and not given.scale
        if given.type is not declared.type:
            cause = f"is {given.type}; the graph takes {declared}"
        elif given.quantization != declared.quantization and not is_unlabelled:
            cause = f"is {given}; its quantization must be the graph's, {declared}"
        elif (shape := merge_shapes(declared.shape, given.shape)) is None:
            cause = f"has shape {show_shape(given.shape)}; the graph takes {declared}"
        else:
            return declared.shaped(shape)
        raise Invalid(f"input {quote(name)} {cause}", operand=name)

    def schedule(self, inputs: Sequence[Operand | None]) -> Schedule:
        """Prepared, packed and compiled for inputs like these, which need no data."""
        key = tuple([operand and operand.signature for operand in inputs])
        schedule = self._schedules.get(key)
        if schedule is None:
            pairs = zip(self.graph.inputs, inputs, strict=True)
            given = {name: operand and self._admit(name, operand) for name, operand in pairs}
            nodes, operands = self.nodes, self.operands
            folded: list[BoundNode] = []
            if not self.is_static or not all(given.values()):
                operands = self._given | given
                # Converters compute sizes from shapes, which are constants by now.
                meter = Meter() if self.graph.dialect else None
                nodes, folded = self._bind([bound.node for bound in nodes], operands, (), meter)
            schedule = Schedule(self.graph, self.profile, nodes, operands, folded)
            places = min(1 + schedule.nbytes // _SCHEDULE_BYTES, _SCHEDULES)
            self._schedules.put(key, schedule, places)
            self._scheduled += 1
        return schedule

    def run(
        self, inputs: Sequence[Operand | None], observer: Observer | None = None, copy: bool = True
    ) -> tuple[list[Operand], int | None]:
        """The outputs, and the feature level of the graph as it ran.

        Without `copy`, the outputs hold only until any thread runs this plan again.
        """
        for name, operand in zip(self.graph.inputs, inputs, strict=True):
            if operand is not None and operand.data is None:
                raise Invalid(
                    f"input {quote(name)} is only metadata; give `data`, `values` or `value`",
                    operand=name,
                )
        schedule = self.schedule(inputs)
        for bound in (*self.folded, *schedule.folded) if observer else ():
            outputs = {name: x for name in bound.node.outputs if (x := schedule.operands[name])}
            observer(bound.node, outputs)  # type: ignore[misc]
        results, level = schedule.run(inputs, observer, copy)
        return results, highest(level, self._base_level)


class _Callee:
    """A subgraph as control flow sees it."""

    def __init__(self, name: str, plan: Plan, depth: int) -> None:
        self.name, self.plan, self.depth = name, plan, depth
        self.inputs, self.outputs, self.level = plan.inputs, plan.outputs, plan.level

    def run(self, inputs: Sequence[Operand]) -> list[Operand]:
        return self._located(self.plan.run, inputs)[0]

    @contextmanager
    def repeating(self, inputs: Sequence[Operand]) -> Iterator[Repeat | None]:
        with self.plan.schedule(inputs).repeating() as repeat:
            yield repeat and partial(self._located, repeat)

    def _located(self, function: Callable[[Any], Result], inputs: Any) -> Result:
        try:
            return function(inputs)
        except OpserveError as error:
            error.locate(f"subgraph {quote(self.name)}")
            raise


class Subgraphs:
    """A top graph's subgraphs, each checked once, when it is first named."""

    def __init__(self, top: Graph, profile: Profile, fold: bool) -> None:
        self._top, self._arithmetic, self._fold = top, profile, fold
        self._callees: dict[str, _Callee] = {}
        self._open: dict[str, int] = {}  # being checked, outermost first: the depth found below

    @property
    def nbytes(self) -> int:
        return sum(callee.plan.nbytes for callee in self._callees.values())

    @property
    def revision(self) -> int:
        return sum(callee.plan.revision for callee in self._callees.values())

    def check_all(self) -> None:
        for name in self._top.subgraphs:
            self._callee(name)

    def resolve(self, name: str, operand: Operand, nodes: Sequence[Node]) -> Operand:
        """The SUBGRAPH operand, holding the checked subgraph in place of its name."""
        holder = np.empty((), object)
        try:
            holder[()] = self._callee("" if operand.data is None else operand.data.item())
        except OpserveError as error:
            user = next((node for node in nodes if name in node.inputs), None)
            raise at_node(error, user, name) if user else error from None
        return operand.holding(holder)

    def _callee(self, name: str) -> _Callee:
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

    def _check(self, name: str) -> _Callee:
        self._open[name] = 0
        graph = replace(self._top.subgraphs[name], dialect=self._top.dialect)
        try:
            plan = Plan(graph, self._arithmetic, fold=self._fold, subgraphs=self)
        except OpserveError as error:
            error.locate(f"subgraph {quote(name)}")
            raise
        return _Callee(name, plan, self._open.pop(name) + 1)
