"""If, Loop and Scan. What their graphs read from outside becomes inputs of the subgraphs."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from onnx import GraphProto, ValueInfoProto, helper

from core_ops.errors import Invalid
from core_ops.formats.context import ints, naming
from core_ops.formats.onnx import functions
from core_ops.formats.onnx.context import OnnxContext, Value, Waiting, translates
from core_ops.formats.onnx.schemas import OWN
from core_ops.model import UNKNOWN, Operand, Shape
from core_ops.model.types import BOOL8, I64

_MOST_STACKED_BYTES = 64 * 2**20  # a trip count may be far more than a loop ever runs
_node = partial(helper.make_node, name=OWN)


def _graph(op: OnnxContext, name: str) -> GraphProto:
    if not isinstance(graph := op.option(name), GraphProto):
        raise Invalid(f"its attribute `{name}` must be a graph")
    return graph


def _outer(op: OnnxContext) -> tuple[dict[str, Operand], list[str]]:
    """What its graphs read from outside, and the operands of those that are no constants."""
    given = {name: op.operand(key) for name, key in op.scope.items()}
    return given, [op.scope[name] for name, operand in given.items() if operand.data is None]


def _common_shape(first: Shape, second: Shape) -> Shape:
    if first is UNKNOWN or second is UNKNOWN or len(first) != len(second):
        return UNKNOWN  # type: ignore[no-any-return]
    pairs = zip(first, second, strict=True)
    return tuple(
        a if a is not UNKNOWN and b is not UNKNOWN and a == b else UNKNOWN for a, b in pairs
    )


def _run(
    op: OnnxContext, name: str, inputs: Sequence[Value], results: Sequence[Operand]
) -> list[str]:
    outputs = [op.key(result.shaped(result.shape)) for result in results]
    op.builder.add_node(name, inputs, outputs, op.builder.position)
    return outputs


@translates("If")
def if_(op: OnnxContext) -> Sequence[Value | None]:
    branches = [_graph(op, name) for name in ("then_branch", "else_branch")]
    if any(len(x.output) != op.output_count or x.input for x in branches):
        raise Invalid(f"its branches must have no inputs, and {op.output_count} outputs")
    if op.constant(0) is not None:
        return _inlined(op, branches[not op.number(0)])
    given, inputs = _outer(op)
    (first, ours), (second, theirs) = (op.builder.subgraph(x, op.opsets, given) for x in branches)
    results = [a.shaped(_common_shape(a.shape, b.shape)) for a, b in zip(ours, theirs, strict=True)]
    condition = op.reshape(op.input(0), [])
    return _run(op, "IF", [condition, naming(first), naming(second), *inputs], results)


def _inlined(op: OnnxContext, graph: GraphProto) -> list[str | None]:
    scope: dict[str, str | None] = dict(op.scope)
    for stored in graph.initializer:
        scope[stored.name] = op.key(op.builder.shared.constant(stored))
    functions.inline(op, graph.node, scope, op.opsets)
    return [scope.get(output.name) for output in graph.output]


class _Body:
    """A loop's body as WHILE takes it. Its values are the round's number, whether to go on, those
    that the file carries, and what holds the stacked outputs."""

    def __init__(self, op: OnnxContext, graph: GraphProto, carried: Sequence[Value]) -> None:
        """The graph has a Loop's inputs and outputs."""
        if len(graph.input) != 2 + len(carried) or len(graph.output) <= len(carried):
            raise Invalid(f"its body does not suit {len(carried)} carried values")
        self.op, self.graph, self.carried = op, GraphProto(), carried
        self.graph.CopyFrom(graph)
        self.constants: dict[str, Operand] = {}
        self.round, self.go_on, *names = [x.name for x in graph.input]
        self.declared = {self.round: Operand(I64, ()), self.go_on: Operand(BOOL8, ())}
        self.declared |= {name: op.operand(x) for name, x in zip(names, carried, strict=True)}
        self.declared = {name: x.shaped(x.shape) for name, x in self.declared.items()}
        again, *outputs = [y.name for y in graph.output]
        self.stacked = outputs[len(carried) :]
        self.first = list(carried)
        self.next = [self.add("Add", self.round, self.constant(1))]
        self.next += self.add("Reshape", again, self.constant([])), *outputs[: len(carried)]

    def constant(self, value: Any) -> str:
        name = f"{OWN}constant {len(self.constants)}"
        self.constants[name] = self.op.tensor(value, I64)
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{OWN}{len(self.graph.node)}"
        self.graph.node.append(_node(op, inputs, [name], **attributes))
        return name

    def carry(self, first: Value, shape: Shape) -> str:
        """One more value. The caller adds what follows it to `next`."""
        name = f"{OWN}value {len(self.declared)}"
        self.declared[name] = self.op.operand(first).shaped(shape)
        self.first.append(first)
        return name

    def let_shapes_change(self) -> None:
        for stated in self.graph.input[2:]:
            first = self.declared[stated.name]
            self.declared[stated.name] = first.shaped(_of_stated_rank(stated, first))

    def outputs(self) -> list[Operand]:
        """What a round gives for the carried and stacked outputs, which the file need not state."""
        shared = self.op.builder.shared
        count, outputs = len(shared.subgraphs), self._translate(self.graph)[1]
        if not any(builder.is_refused for builder in shared.subgraphs[count:]):
            del shared.subgraphs[count:]
        return outputs[1:]

    def _translate(self, graph: GraphProto) -> tuple[str, list[Operand]]:
        limit = {f"{OWN}limit": Operand(I64, ())}
        given = self.declared | limit | _outer(self.op)[0] | self.constants
        return self.op.builder.subgraph(graph, self.op.opsets, given)

    def run(self, limit: Value, start: Value) -> list[str]:
        """The last values."""
        op = self.op
        del self.graph.output[:]
        self.graph.output.extend(ValueInfoProto(name=name) for name in self.next)
        graphs = _condition(self.round, self.go_on), self.graph
        inputs: list[Value] = [naming(self._translate(graph)[0]) for graph in graphs]
        inputs += op.tensor(0, I64), op.reshape(start, []), *self.first, op.reshape(limit, [])
        return _run(op, "WHILE", [*inputs, *_outer(op)[1]], list(self.declared.values()))

    def growing(self, limit: Value, start: Value) -> list[str]:
        """A Loop's outputs. A stacked one is carried as its elements and a slice's shape."""
        op, count = self.op, len(self.carried)
        self.let_shapes_change()
        slices = self.outputs()[count:] if self.stacked else []
        for name, like in zip(self.stacked, slices, strict=True):
            flat = self.add("Reshape", name, self.constant([-1]))
            so_far = self.carry(op.tensor([], like), (UNKNOWN,))
            sizes = [] if like.shape is UNKNOWN else [0 if x is UNKNOWN else x for x in like.shape]
            self.carry(op.tensor(sizes, I64), (UNKNOWN,))
            self.next += self.add("Concat", so_far, flat, axis=0), self.add("Shape", name)
        rounds, _, *last = self.run(limit, start)
        results = last[:count]
        for elements, shape, like in zip(last[count::2], last[count + 1 :: 2], slices, strict=True):
            whole = op.compute("CONCATENATION", op.reshape(rounds, [1]), shape, 0)
            results += _run(op, "RESHAPE", [elements, whole], [_stacked(like)])
        return results

    def is_steady(self, outputs: Sequence[Operand], rounds: int) -> bool:
        """Whether no shape changes, and the stacked outputs can have their room beforehand."""
        after = [y.shape for y in outputs[: len(self.carried)]]
        before = [self.op.operand(x).shape for x in self.carried]
        slices = outputs[len(self.carried) :]
        if not all(y.is_shaped for y in outputs) or before != after:
            return False
        return 0 < rounds * sum(y.nbytes for y in slices) <= _MOST_STACKED_BYTES

    def loop(self, limit: int, start: Value, may_end_early: bool) -> list[str]:
        """A Loop's outputs, once its inputs' shapes are known. Steady rounds need no Python."""
        op, count, outputs = self.op, len(self.carried), self.outputs()
        if not self.is_steady(outputs, limit):
            return self.growing(op.tensor(limit, I64), start)
        place = self.add("Reshape", self.round, self.constant([1]))
        for name, like in zip(self.stacked, outputs[count:], strict=True):
            shape = limit, *like.shape
            whole = self.carry(op.compute("BROADCAST_TO", op.tensor(0, like), ints(shape)), shape)
            self.next.append(self.add("ScatterND", whole, place, name))
        rounds, _, *last = self.run(op.tensor(limit, I64), start)
        if may_end_early:
            bounds = op.tensor([0], I64), op.reshape(rounds, [1])
            last[count:] = [op.onnx("Slice", y, *bounds) for y in last[count:]]
        return last

    def wait(self, are_rounds_first: bool, wanted: str | None = None) -> NoReturn:
        """For the shapes of its inputs, with what is known of its outputs meanwhile."""
        self.let_shapes_change()
        carried = list(self.declared.values())[2:]
        slices = self.outputs()[len(carried) :]
        raise Waiting(
            [*carried, *(_stacked(x) if are_rounds_first else Operand(x.type) for x in slices)],
            wanted,
        )


def _stacked(like: Operand) -> Operand:
    return like.shaped(UNKNOWN if like.shape is UNKNOWN else (UNKNOWN, *like.shape))


def _are_shaped(op: OnnxContext) -> bool:
    return all(op.operand(x).is_shaped for x in (*op.given, *op.scope.values()) if x)


def _of_stated_rank(stated: ValueInfoProto, first: Operand) -> Shape:
    """A carried value may change its shape. Its rank is trusted where the body states it."""
    rank = len(stated.type.tensor_type.shape.dim)
    is_stated = stated.type.tensor_type.HasField("shape") and first.rank is not UNKNOWN
    return (UNKNOWN,) * rank if is_stated and first.rank == rank else UNKNOWN


def _condition(count: str, go_on: str) -> GraphProto:
    nodes = [
        _node("Less", [count, f"{OWN}limit"], [f"{OWN}within"]),
        _node("And", [f"{OWN}within", go_on], [f"{OWN}result"]),
    ]
    return GraphProto(node=nodes, output=[ValueInfoProto(name=f"{OWN}result")])


@translates("Loop")
def loop(op: OnnxContext) -> Sequence[Value]:
    body = _Body(op, _graph(op, "body"), [op.input(index) for index in range(2, len(op.given))])
    limit, start = op.optional(0), op.optional(1) or op.tensor(True, BOOL8)
    if not limit or not body.stacked:
        return body.growing(limit or op.tensor(I64.range[1], I64), start)
    if not _are_shaped(op) or op.constant(limit) is None:
        body.wait(are_rounds_first=True, wanted=limit)
    return body.loop(int(op.number(limit)), start, may_end_early=True)


@translates("Scan")
def scan(op: OnnxContext) -> Sequence[Value]:
    """A Loop whose body starts by taking its slices."""
    if op.opset < 9:
        raise Invalid("opset 8's Scan, with batches, is not supported")
    graph, count = _graph(op, "body"), op.option("num_scan_inputs")
    states = len(op.given) - (count if isinstance(count, int) else 0)
    if not 0 <= states < len(op.given) or len(graph.input) != len(op.given):
        raise Invalid(f"its body and `num_scan_inputs` do not suit its {len(op.given)} inputs")
    if len(graph.output) != op.output_count:
        raise Invalid(f"its body has {len(graph.output)} outputs, and it has {op.output_count}")
    counter, go_on, slicing, lengths = f"{OWN}round", f"{OWN}go on", [], set()
    scanned = zip(
        op.inputs[states:],
        graph.input[states:],
        _axes_and_directions(op, "input", count),
        strict=True,
    )
    for x, stated, (axis, is_backward) in scanned:
        whole = f"{OWN}all of {stated.name}"
        op.scope[whole] = _reversed(op, x, axis) if is_backward else x
        slicing.append(_node("Gather", [whole, counter], [stated.name], axis=axis))
        if op.operand(x).is_shaped:
            lengths.add(op.shape(x)[op.axis(axis, op.rank(x))])
    looped = GraphProto(
        node=[*slicing, *graph.node],
        initializer=graph.initializer,
        input=[ValueInfoProto(name=counter), ValueInfoProto(name=go_on), *graph.input[:states]],
        output=[ValueInfoProto(name=go_on), *graph.output],
    )
    body = _Body(op, looped, op.inputs[:states])
    if not _are_shaped(op):
        body.wait(are_rounds_first=False)
    if len(lengths) > 1:
        raise Invalid(f"its scanned inputs differ in length: {sorted(lengths)}")
    results = body.loop(lengths.pop(), op.tensor(True, BOOL8), may_end_early=False)
    for index, (axis, is_backward) in enumerate(
        _axes_and_directions(op, "output", len(results) - states), states
    ):
        y = _reversed(op, results[index], 0) if is_backward else results[index]
        if axis:
            axis = op.axis(axis, op.rank(y))
            y = op.transpose(y, [*range(1, axis + 1), 0, *range(axis + 1, op.rank(y))])
        results[index] = y
    return results


def _axes_and_directions(op: OnnxContext, side: str, count: int) -> list[tuple[int, int]]:
    """The axis and the direction of each scanned input or output."""
    lists = [op.option(f"scan_{side}_{name}") or [0] * count for name in ("axes", "directions")]
    if not all(isinstance(x, tuple | list) and list(map(type, x)) == [int] * count for x in lists):
        raise Invalid(f"it needs an axis and a direction for each of its {count} scanned {side}s")
    return list(zip(*lists, strict=True))


def _reversed(op: OnnxContext, x: str, axis: int) -> str:
    return op.compute("REVERSE", x, ints([axis]))
