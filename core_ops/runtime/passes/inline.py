"""Putting a subgraph's nodes in the place of a call that is known to run it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from core_ops.errors import OpserveError
from core_ops.model import Node, Operand
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.schema import require_equal
from core_ops.schema.binding import settle

if TYPE_CHECKING:
    from core_ops.runtime.plan import Callee, Plan

Given = TypeVar("Given")


def inline(nodes: Iterable[BoundNode], graph: BoundGraph) -> Iterator[BoundNode]:
    """The nodes after it then know their shapes, and none returns to Python."""
    for bound in nodes:
        try:
            plan = _plan(bound)
        except OpserveError as error:
            raise bound.blame(error) from None
        if plan is None:
            yield bound
            continue
        graph.inlined.append(bound)
        yield from inline(graph.rebind(_renamed(plan, bound, graph)), graph)
        _check_outputs(bound, graph)


def _last(inputs: Sequence[Given | None], count: int) -> list[Given]:
    return cast(list[Given], inputs[len(inputs) - count :])


def _plan(bound: BoundNode) -> "Plan | None":
    callee = cast("Callee | None", bound.call and bound.call.inlined(bound.inputs))
    plan = callee and callee.plan_for(_last(bound.inputs, len(callee.inputs)))
    if not plan:
        return None
    outputs = plan.graph.outputs
    has_own_outputs = len({*outputs} - {*plan.graph.inputs}) == len(outputs)
    return plan if has_own_outputs else None


def _renamed(plan: "Plan", bound: BoundNode, graph: BoundGraph) -> list[BoundNode]:
    """The plan's nodes, with its operands added to the graph's."""
    outer, names = bound.node, {}
    for name in plan.operands:
        names[name] = f"{outer.outputs[0]}/{name}"
        while names[name] in graph.operands:
            names[name] += "'"
    names |= dict(zip(plan.graph.outputs, outer.outputs, strict=True))
    for name, operand in plan.operands.items():
        if name not in plan.graph.inputs:
            graph.operands[names[name]] = operand
            if name in plan.constants:
                graph.constants.add(names[name])
    names |= dict(zip(plan.graph.inputs, _last(outer.inputs, len(plan.graph.inputs)), strict=True))

    def rename(node: Node) -> Node:
        inputs = tuple(name and names[name] for name in node.inputs)
        return Node(node.op, inputs, tuple(names[name] for name in node.outputs), outer.position)

    if constant := tuple(name for name in outer.outputs if name in graph.constants):
        graph.folded.append(bound._replace(node=Node(outer.op, (), constant, outer.position)))
    return [inner._replace(node=rename(inner.node)) for inner in plan.nodes]


def _check_outputs(bound: BoundNode, graph: BoundGraph) -> None:
    for name, declared in zip(bound.node.outputs, bound.outputs, strict=True):
        found = cast(Operand, graph.operands[name])
        try:
            require_equal("outputs", "the type", found.type, declared.type)
            settle("outputs", declared, found.shape)
        except OpserveError as error:
            raise bound.blame(error) from None
