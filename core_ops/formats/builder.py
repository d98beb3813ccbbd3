"""Writing a graph from a model's file, in any format."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from core_ops import ops, profiles
from core_ops.errors import Invalid, Malformed, OpserveError, quote
from core_ops.formats.format import Format, Translation
from core_ops.model import Graph, Node, Operand
from core_ops.model.source import SourceMap
from core_ops.model.types import SUBGRAPH
from core_ops.schema import Argument, Operation, bind
from core_ops.schema.binding import as_operands

# The name of an operand, a new constant, a Python number for a scalar, or None to omit it.
NodeInput = str | Argument

_LISTED = 12  # places given for each warning or refusal


class GraphBuilder:
    """For the main graph of a file, or a subgraph. A format subclasses it.

    Each node is bound as it is added, so later ones see the shapes that it gives. What is
    unsupported raises `Invalid`, and is collected; any other error ends the import.
    """

    def __init__(self, format: Format, source: SourceMap, name: str | None = None) -> None:
        """`name` is a subgraph's."""
        source.assign_keys()
        self.format, self.source, self.name = format, source, name
        self.declared: dict[str, Operand] = {}
        self.inferred: dict[str, Operand] = {}
        self.calls: list[tuple[Node, Operation | None]] = []  # control flow is bound later
        self.called: list[str] = []  # the subgraphs that its operators name
        self.updated: dict[int, str] = {}  # tensors that are read from another operand from now on
        self.declined: set[int] = set()  # the positions of operators that a delegate declines
        self.readers = Counter(index for op in source.operators for index in op.inputs)
        self.readers.update(source.outputs)
        self._written = {*source.inputs, *(i for op in source.operators for i in op.outputs)}
        self._taken = {tensor.key for tensor in source.tensors}
        self._within = "" if name is None else f"subgraph {name}, "
        self._warned: dict[str, list[int]] = defaultdict(list)
        self._unsupported: dict[tuple[str, str], list[int]] = defaultdict(list)

    def read_tensor(self, index: int) -> Operand:
        """A tensor of the file as an operand, with its data if it is a constant."""
        raise NotImplementedError

    def translate_operator(self, position: int) -> None:
        """Add an operator's nodes, through an `OperatorContext`."""
        raise NotImplementedError

    def translate(self) -> None:
        for index in (*self.source.inputs, *self.source.outputs):
            try:
                self.key(index)
            except Invalid as error:
                self._unsupported[self.source.describe(index), error.detail] = []
        for position, operator in enumerate(self.source.operators):
            try:
                if operator.fused_into is None:
                    self.translate_operator(position)
            except Invalid as error:
                operator.refusal = error.detail
                name = f"the custom {quote(operator.name)}" if operator.is_custom else operator.name
                self._unsupported[name, error.detail].append(position)
            except OpserveError as error:
                error.locate(f"{self._within}operator {position}")
                raise

    def key(self, index: int) -> str:
        """The name of a tensor's operand, which is made on first use."""
        key = self.source.tensors[index].key
        if key not in self.declared:
            try:
                operand = self.read_tensor(index)
            except Invalid:
                raise
            except OpserveError as error:
                error.locate(self.source.describe(index))
                raise
            if operand.data is None and not self.is_written(index):
                cause = "is read, but it has no data, is no input, and no operator writes it"
                raise Malformed(f"{self.source.describe(index)} {cause}")
            self.declared[key] = self.inferred[key] = operand
        return self.updated.get(index, key)

    def is_written(self, index: int) -> bool:
        """Whether the caller or an operator gives a tensor its elements."""
        return index in self._written

    def add_operand(self, operand: Operand, position: int) -> str:
        name = f"@{position}.{len(self.declared)}"
        while name in self._taken:
            name += "'"
        self.declared[name] = self.inferred[name] = operand
        return name

    def add_node(
        self, op: str, inputs: Sequence[NodeInput], outputs: Sequence[str], position: int
    ) -> None:
        operation = ops.find(op)
        given = [self.inferred[x] if isinstance(x, str) else x for x in inputs]
        operands = as_operands(operation, given)
        call = None
        if not any(operand and operand.type is SUBGRAPH for operand in operands):
            declared = [self.declared[name] for name in outputs]
            profile = profiles.default_for(self.format.name)
            call = bind(operation, operands, declared, profile, dialect=self.format.dialect)
            self.inferred.update(zip(outputs, call.results, strict=True))
        names = tuple(
            x if x is None or isinstance(x, str) else self.add_operand(cast(Operand, new), position)
            for x, new in zip(inputs, operands, strict=True)
        )
        node = Node(op, names, tuple(outputs), position, position in self.declined)
        self.calls.append((node, call))

    def fuse(self, position: int, into: int) -> None:
        """Before `translate`: leave an operator's work to the translation of another."""
        operator = self.source.operators[position]
        operator.fused_into = into
        operator.rewrites.append(f"it is fused into a {self.source.operators[into].name}")

    def warn(self, warning: str, index: int) -> None:
        """Of a tensor."""
        self._warned[warning].append(index)

    def finish(self, subgraphs: Sequence["GraphBuilder"] = ()) -> Translation:
        """The model, of which this is the main graph."""
        builders = self, *subgraphs
        graph = replace(
            self._graph(),
            subgraphs={str(builder.name): builder._graph() for builder in subgraphs},
            warnings=tuple(line for builder in builders for line in builder._warnings()),
            refusals=tuple(line for builder in builders for line in builder._refusals()),
        )
        return Translation(graph, self.inferred, self.calls)

    def _graph(self) -> Graph:
        source, nodes = self.source, tuple(node for node, _ in self.calls)
        inputs = tuple(source.tensors[index].key for index in source.inputs)
        outputs = tuple(self.updated.get(i, source.tensors[i].key) for i in source.outputs)
        used = {*inputs, *outputs, *(x for node in nodes for x in node.inputs + node.outputs)}
        operands = {name: operand for name, operand in self.declared.items() if name in used}
        name, dialect = self.format.name, self.format.dialect
        graph = Graph(operands, nodes, inputs, outputs, format=name, dialect=dialect, file=source)
        names = self._output_names()
        return graph if names == outputs else replace(graph, names=(inputs, names))

    def _output_names(self) -> tuple[str, ...]:
        """An output that is listed twice needs a second name."""
        names: dict[str, None] = {}
        for index in self.source.outputs:
            name = self.source.tensors[index].key
            if name in names:
                name += f"#{len(names)}"
                while name in self._taken:
                    name += "'"
            names[name] = None
        return tuple(names)

    def _warnings(self) -> list[str]:
        return [
            f"{self._within}{_numbered('tensor', indices)}: {warning}"
            for warning, indices in self._warned.items()
        ]

    def _refusals(self) -> list[str]:
        return [
            f"{name} ({self._within}{_numbered('operator', positions)}): {cause}"
            if positions
            else f"{self._within}{name}: {cause}"
            for (name, cause), positions in self._unsupported.items()
        ]


def _numbered(noun: str, numbers: Sequence[int]) -> str:
    numbers = list(dict.fromkeys(numbers))
    more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_LISTED]))}{more}"
