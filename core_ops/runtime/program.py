"""A graph with its plans, and the cache that repeated graphs are found in."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import Graph, Operand
from core_ops.model.limits import LIMITS
from core_ops.profiles import Profile
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.locks import new_lock
from core_ops.runtime.plan import Plan
from core_ops.runtime.schedule import Observer
from core_ops.runtime.state import State
from core_ops.runtime.variables import NO_VARIABLES, Layout, Variables
from core_ops.runtime.weights import WeightStore
from core_ops.wire import parse_graph
from core_ops.wire.arguments import as_collection, keyed
from core_ops.wire.arrays import as_declared

Given = TypeVar("Given")
Inputs = Sequence[Operand | None] | Mapping[str, Operand | None]

_OPERAND_BYTES = 2048  # of the objects of an operand and its share of the nodes, roughly


class Result(NamedTuple):
    outputs: dict[str, Operand]
    level: int | None


class Program:
    """A graph, and a plan for each profile that it has been asked for."""

    def __init__(self, graph: Graph, weights: WeightStore | None = None) -> None:
        self.weights = weights or WeightStore()
        self.graph = self.weights.sharing(graph)
        self.profile = profiles.default_for(graph.format)
        self._input_names, self._output_names = graph.input_names, graph.output_names
        self._plans: dict[Profile, Plan] = {}
        self._signatures: dict[str, Program] = {}
        self._lock = new_lock()

    def signature(self, name: str | None) -> "Program":
        """The program of one of the model's signatures, on the same weights. None is this one."""
        if name is None:
            return self
        if name not in self._signatures:
            self._signatures.setdefault(name, Program(self.graph.runnable(name), self.weights))
        return self._signatures[name]

    @property
    def initial_state(self) -> State:
        return {name: variable.initial for name, variable in self.graph.state.items()}

    @cached_property
    def _stepping(self) -> "Program | None":
        return Program(self.graph.stepping, self.weights) if self.graph.stepping else None

    @property
    def stepping(self) -> "Program":
        """The program that `step` runs."""
        return self._stepping or self

    @property
    def nbytes(self) -> int:
        """About what it keeps alive, but for its plans' schedules."""
        return self._graph_bytes * max(len(self._plans), 1) + self.weights.nbytes

    @cached_property
    def _graph_bytes(self) -> int:
        graphs = self.graph, *self.graph.subgraphs.values()
        operands = [x for graph in graphs for x in graph.operands.values()]
        return sum(_OPERAND_BYTES + (0 if x.data is None else x.data.nbytes) for x in operands)

    def plan(self, profile: Profile | None = None) -> Plan:
        profile = profile or self.profile
        if profile not in self._plans:
            with self._lock:
                if profile not in self._plans:
                    self._plans[profile] = Plan(self.graph, profile, self.weights)
        return self._plans[profile]

    def warm(self, profile: Profile | None = None) -> Plan:
        """Check the graph and, if its input shapes are known, pack and compile all it needs."""
        plan = self.plan(profile)

        def prepare(inputs: Sequence[Operand]) -> None:
            given, carried = self.graph.split_inputs(inputs)
            plan.schedule(given, Layout.of(carried))

        if plan.is_static:
            prepare(plan.inputs)
        elif self.graph.usual_shapes:
            with suppress(OpserveError):  # a file writes 1 for a size that varies, fit or not
                prepare(plan.usual_inputs)
        return plan

    def outputs_for(
        self, inputs: Inputs, profile: Profile | None = None, state: State | None = None
    ) -> list[Operand]:
        """What is known of the results before `run` starts, or with a state before `step` does."""
        program, state = self if state is None else self.stepping, state or self.initial_state
        graph = program.graph
        layout = Layout.of({name: state[name] for name in graph.carried})
        operands = program.plan(profile).schedule(in_order(graph, inputs), layout).operands
        return [x for name in graph.outputs if (x := operands[name])]

    @cached_property
    def _declared(self) -> list[Operand]:
        return list(map(self.graph.declared, self.graph.inputs))

    def operands(self, inputs: Sequence[Any] | Mapping[str, Any]) -> list[Operand | None]:
        """What a Python caller gives, checked and in order."""
        given = in_order(self.graph, inputs)
        return list(map(as_declared, given, self._declared, self._input_names))

    def named(self, outputs: Sequence[Operand]) -> dict[str, Operand]:
        return dict(zip(self._output_names, outputs))  # noqa: B905 (`strict` would double its time)

    def run(
        self,
        inputs: Inputs,
        profile: Profile | None = None,
        observer: Observer | None = None,
    ) -> Result:
        given = in_order(self.graph, inputs)
        outputs, level, _ = self.plan(profile).step(given, NO_VARIABLES, observer)
        return Result(self.named(outputs), level)

    def step(
        self,
        inputs: Inputs,
        state: State,
        profile: Profile | None = None,
        observer: Observer | None = None,
    ) -> tuple[Result, State]:
        """`run` from a state, with the state that it leaves. The one given does not change."""
        outputs, level, after = self.advance(in_order(self.graph, inputs), state, profile, observer)
        return Result(self.named(outputs), level), after

    def advance(
        self,
        inputs: Sequence[Operand | None],
        state: State,
        profile: Profile | None = None,
        observer: Observer | None = None,
    ) -> tuple[list[Operand], int | None, State]:
        """`step`, with inputs and outputs in their order."""
        stepping = self.stepping
        plan, carried = stepping.plan(profile), stepping.graph.carried
        if type(state) is Variables and state.layout.names == carried:
            return plan.step(inputs, state, observer)
        state = state or self.initial_state
        before = Variables.of({name: state[name] for name in carried})
        outputs, level, after = plan.step(inputs, before, observer)
        # Signatures share the state, and one may carry only a part of it.
        return outputs, level, after if len(after) == len(state) else {**state, **after}


def by_name(graph: Graph, inputs: Sequence[Given] | Mapping[str, Given]) -> Mapping[str, Given]:
    return keyed(graph.input_names, inputs)


def in_order(graph: Graph, inputs: Sequence[Given] | Mapping[str, Given]) -> Sequence[Given]:
    if isinstance(inputs, list) and len(inputs) == len(graph.input_names):
        return inputs
    named = by_name(graph, as_collection(inputs))
    for name in graph.input_names:
        if name not in named:
            declared = graph.declared_inputs[name]
            cause = f"is missing; give {declared}, or null to omit an optional one"
            raise Invalid(f"input {quote(name)} {cause}", operand=name)
    return [named[name] for name in graph.input_names]


def validate(graph: Graph, inputs: Inputs | None, profile: Profile | None) -> Result:
    """The outputs' metadata. `inputs` may say more of some inputs, or omit them; nothing runs."""
    given = by_name(graph, inputs) if inputs else None
    plan = Plan(graph, profile or profiles.default_for(graph.format), None, inputs=given)
    return Result(dict(zip(graph.output_names, plan.outputs, strict=True)), plan.level)


_PROGRAMS: BoundedCache[Program] = BoundedCache()


def run_json(raw: Any, inputs: Inputs, profile: Profile | None) -> Result:
    with from_json(raw) as program:
        return program.run(inputs, profile)


@contextmanager
def from_json(raw: Any) -> Iterator[Program]:
    """A GRAPH of the contract, with its plans if the same graph was run before."""
    try:
        key = hashlib.sha256(to_json(raw, bytes_mode="hex")).digest()
    except PydanticSerializationError:
        yield Program(parse_graph(raw))
        return
    known = _PROGRAMS.get(key)
    program = known or Program(parse_graph(raw))
    before = program.nbytes
    try:
        yield program
    finally:
        if not known or program.nbytes != before:
            _PROGRAMS.put(key, program, program.nbytes, LIMITS.get().plan_cache_bytes)
