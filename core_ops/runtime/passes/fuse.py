"""Running several nodes as one step, where the first offers to."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

from core_ops.model import Array, Node, Shape
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.schema import ANY, Fusion, Launches, Member, Operation, Output, Row, Step
from core_ops.schema.binding import highest
from core_ops.schema.forms import parse_forms


class Fused(Operation):
    """The call of several nodes. Its inputs are the tensors that they read from other nodes."""

    output_parameters = [Output(ANY, "The last member's result.")]  # noqa: RUF012
    parsed_forms = parse_forms((), {})

    def __init__(self, members: Sequence[Member], fusion: Fusion, inputs: int) -> None:
        self.members, self._fusion, self.is_complete = members, fusion, True
        self.level = highest(*(member.call.level for member in members))
        self.results, self.sources = members[-1].call.results, list(range(inputs))
        self.row = Row(level=self.level, prepare=Fused._prepare)

    def shapes(self) -> list[Shape]:
        return [result.shape for result in self.results]

    def _prepare(self) -> Step:
        inner = self._fusion.prepare()

        def step(*arrays: Array) -> Launches:
            given = iter(arrays)
            lists = [
                [*(None if x is None else next(given) for x in _outer_sources(member)), None]
                for member in self.members
            ]
            lists[-1][-1] = next(given)
            return inner(*lists)

        return step


def _outer_sources(member: Member) -> list[int | None]:
    pairs = zip(member.call.sources, member.producers, strict=True)
    return [source if producer is None else None for source, producer in pairs]


def _can_join(call: Operation) -> bool:
    if isinstance(call, Fused) or not call.is_complete or len(call.results) != 1:
        return False
    return (
        list not in map(type, call.sources)
        and call.results[0].is_shaped
        and call.results[0].size > 0
    )


class _Flow:
    """Which nodes read what. One that a fusion has taken is None."""

    def __init__(self, nodes: Iterable[BoundNode], graph: BoundGraph) -> None:
        self.nodes: list[BoundNode | None] = list(nodes)
        self._readers: dict[str | None, list[int]] = defaultdict(list)
        for index, bound in enumerate(self.nodes):
            for name in bound.node.inputs if bound else ():
                self._readers[name].append(index)
        for name in graph.graph.outputs:
            self._readers[name].append(len(self.nodes))
        self.nodes.append(None)  # stands for the caller
        calls = {bound.call for bound in self.nodes if bound}  # like nodes share one
        self.joinable = {call for call in calls if call and _can_join(call)}

    def members(self, index: int, seen: dict[int, Member]) -> Iterator[Member]:
        """That node, and then those that depend on it, in their order. `seen` gets each too."""
        made: dict[str | None, int] = {}
        numbers: dict[str | None, int] = {}
        waiting = [index]
        while waiting:
            index = heappop(waiting)
            while waiting and waiting[0] == index:
                heappop(waiting)
            bound = self.nodes[index]
            if not bound or not (call := bound.call) or call not in self.joinable:
                return
            names = [bound.node.inputs[x] if type(x) is int else None for x in call.sources]
            tensors = tuple([numbers.setdefault(name, len(numbers)) for name in names])
            seen[index] = Member(call, tuple(map(made.get, names)), not waiting, tensors)
            yield seen[index]
            made[bound.node.outputs[0]] = len(made)
            for reader in self._readers[bound.node.outputs[0]]:
                heappush(waiting, reader)

    def take(self, members: dict[int, Member]) -> tuple[Node, list[Any]]:
        """One node for them all, and its inputs."""
        taken = [bound for index in members if (bound := self.nodes[index])]
        inputs = [
            (bound.node.inputs[source], bound.inputs[source])
            for bound, member in zip(taken, members.values(), strict=True)
            for source in _outer_sources(member)
            if source is not None
        ]
        for index in members:
            self.nodes[index] = None
        op, names = "+".join(bound.node.op for bound in taken), tuple(x for x, _ in inputs)
        node = Node(op, names, taken[-1].node.outputs, taken[0].node.position)
        return node, [operand for _, operand in inputs]


def fuse(nodes: Iterable[BoundNode], graph: BoundGraph) -> list[BoundNode]:
    """A fused node stands where its last member did, so all that it reads is there by then."""
    flow = _Flow(nodes, graph)
    calls: dict[Hashable, Fused] = {}  # like groups share one, and so its recording
    for first, bound in enumerate(flow.nodes):
        seen: dict[int, Member] = {}
        if not bound or not bound.call or bound.call not in flow.joinable:
            continue
        if not (fusion := bound.call.fusion(flow.members(first, seen))):
            continue
        members = dict(list(seen.items())[: fusion.members])
        key = tuple(members.values())
        assert key[-1].may_end
        node, inputs = flow.take(members)
        constants = frozenset(i for i, name in enumerate(node.inputs) if name in graph.constants)
        if (call := calls.get((key, constants))) is None:
            call = calls[key, constants] = Fused(key, fusion, len(inputs))
        flow.nodes[max(members)] = BoundNode(node, Fused, inputs, call.results, constants, call)
    return [bound for bound in flow.nodes if bound]
