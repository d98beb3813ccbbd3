"""The library's functions. Each runs on the calling thread."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from core_ops import ops
from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import Arithmetic, Graph, Operand
from core_ops.runtime import program, shortcut, single
from core_ops.schema import Argument, Operation
from core_ops.wire import as_operand, parse_graph, parse_json, parse_outputs, tensor
from core_ops.wire.arrays import as_declared

Inputs = Sequence[Any] | Mapping[str, Any]
Outputs = Sequence[Mapping[str, Any] | Operand | None] | None
GraphSource = Mapping[str, Any] | str | os.PathLike[str]

_NUMBERS = int, float, np.number, np.bool_
_LISTS = list, tuple


class Validation(NamedTuple):
    """The outputs' metadata (a list for an operation, by name for a graph) and the lowest NNAPI
    feature level that accepts the call, or None if none does."""

    outputs: Any
    feature_level: int | None


def run(
    op: str, inputs: Inputs, outputs: Outputs = None, *, arithmetic: str = "nnapi"
) -> list[Operand]:
    """Run one operation.

    `inputs` is a list in NNAPI's order or a dict by parameter name, of arrays, `tensor`s, Python
    numbers and None. `outputs` declares what the inputs do not determine, such as
    `[{"type": "TENSOR_UINT8"}]`.
    """
    return shortcut.run(op, inputs, outputs, arithmetic) or _run(op, inputs, outputs, arithmetic)


def _run(op: str, inputs: Inputs, outputs: Outputs, arithmetic: str) -> list[Operand]:
    ready = single.Ready(*_call(op, inputs, outputs, arithmetic))
    shortcut.remember(op, inputs, outputs, arithmetic, ready)
    return ready.run()


def validate(
    op: str | Mapping[str, Any],
    inputs: Inputs = (),
    outputs: Outputs = None,
    *,
    arithmetic: str = "nnapi",
) -> Validation:
    """Check an operation, or a graph given as a dict, without running it.

    Tensors may be metadata, such as `{"type": "TENSOR_FLOAT32", "shape": [None, 4]}`.
    """
    if isinstance(op, str):
        call = single.validate(*_call(op, inputs, outputs, arithmetic))
        return Validation(call.results, call.level)
    graph = parse_graph(op)
    named = program.by_name(graph, inputs) if inputs else {}
    given = {name: as_declared(x, graph.operands[name], name) for name, x in named.items()}
    return Validation(*program.validate(graph, given, Arithmetic.named(arithmetic)))


class Model:
    """A checked, compiled graph, from `compile` or `load`. Threads may share one."""

    def __init__(self, graph: Graph, arithmetic: str | None = None) -> None:
        self._program = program.Program(graph)
        self._plan = self._program.warm(Arithmetic.named(arithmetic) if arithmetic else None)

    @property
    def inputs(self) -> dict[str, Operand]:
        """The inputs' metadata, by name."""
        return dict(zip(self._program.graph.inputs, self._plan.inputs, strict=True))

    @property
    def outputs(self) -> dict[str, Operand]:
        """The outputs' metadata, by name."""
        return dict(zip(self._program.graph.outputs, self._plan.outputs, strict=True))

    @property
    def feature_level(self) -> int | None:
        return self._plan.level

    def run(self, inputs: Inputs, *, arithmetic: str | None = None) -> dict[str, Operand]:
        """Run on a list or a dict of inputs. A bare array takes its input's quantization."""
        profile = Arithmetic.named(arithmetic) if arithmetic else self._plan.arithmetic
        return self._program.run(self._operands(inputs), profile).outputs

    def _operands(self, inputs: Inputs) -> list[Operand | None]:
        graph = self._program.graph
        pairs = zip(graph.inputs, program.in_order(graph, _collection(inputs)), strict=True)
        return [as_declared(value, graph.operands[name], name) for name, value in pairs]


def compile(graph: GraphSource, *, arithmetic: str | None = None) -> Model:
    """Check and compile a graph: a dict in the wire format, or the path of such a JSON file."""
    raw = graph if isinstance(graph, Mapping) else parse_json(Path(graph).read_bytes())
    return Model(parse_graph(raw), arithmetic)


def _collection(inputs: Inputs) -> Inputs:
    if not isinstance(inputs, _LISTS) and not isinstance(inputs, Mapping):
        raise Invalid("`inputs` must be a list or a dict; write [x] for one", operand="inputs")
    return inputs


def _call(
    op: str, inputs: Inputs, outputs: Outputs, arithmetic: str
) -> tuple[type[Operation], single.Arguments, single.Declared, Arithmetic]:
    operation = ops.find(op)
    inputs = _collection(inputs)
    arguments: single.Arguments
    try:
        if isinstance(inputs, _LISTS):
            arguments = [_argument(x, f"inputs[{i}]") for i, x in enumerate(inputs)]
        else:
            assert isinstance(inputs, Mapping)
            arguments = {name: _named(operation, name, x) for name, x in inputs.items()}
        return operation, arguments, parse_outputs(outputs), Arithmetic.named(arithmetic)
    except OpserveError as error:
        error.locate(operation.name)
        raise


def _named(operation: type[Operation], name: str, value: Any) -> Argument | list[Argument]:
    parameter, where = operation.input_parameters.get(name), f"inputs[{quote(name)}]"
    if parameter and parameter.variadic and isinstance(value, list | tuple):
        return [_argument(item, f"{where}[{index}]") for index, item in enumerate(value)]
    return _argument(value, where)


def _argument(value: Any, name: str) -> Argument:
    if isinstance(value, np.ndarray):
        return as_operand(value, name)
    if value is None or isinstance(value, _NUMBERS):
        return value
    if isinstance(value, _LISTS):  # shapes and axes are written as plain lists
        operand = as_operand(value, name)
        return tensor(value, "TENSOR_INT32") if operand.type.dtype.kind == "i" else operand
    return as_operand(value, name)
