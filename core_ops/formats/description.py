"""What a model offers beside its inputs and outputs, as JSON for `inspect` and the server."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from core_ops.errors import OpserveError
from core_ops.formats.detectors import detector
from core_ops.model import Graph, Operand
from core_ops.runtime.program import Program
from core_ops.wire.encoding import Json, metadata_to_json

Fact = TypeVar("Fact")


def describe(program: Program) -> Json:
    graph = program.graph
    return {
        "state": named((name, variable.declared) for name, variable in graph.state.items()),
        "signatures": [_signature(name, program) for name in graph.signatures],
        "metadata": metadata(graph),
    }


def named(operands: Iterable[tuple[str, Operand]]) -> list[Json]:
    return [{"name": name, **metadata_to_json(operand)} for name, operand in operands]


def _signature(name: str, program: Program) -> Json:
    graph = program.graph.signature(name)
    unsupported, outputs = list(graph.refusals), {}
    try:
        if not unsupported:
            plan = (
                program if graph.is_same_subgraph(program.graph) else program.signature(name)
            ).plan()
            outputs = dict(zip(graph.output_names, map(plan.output, graph.outputs), strict=True))
    except OpserveError as error:
        unsupported.append(error.detail)
    return {
        "name": name,
        "inputs": [] if unsupported else named(graph.declared_inputs.items()),
        "outputs": named(outputs.items()),
        "metadata": metadata(graph),
        "unsupported": unsupported,
    }


def metadata(graph: Graph) -> Json:
    """With inputs and outputs as callers name them."""
    found = graph.metadata
    inputs, outputs = (graph.input_names, graph.inputs), (graph.output_names, graph.outputs)
    return {
        **found.about,
        "files": list(found.files),
        "normalization": {
            name: {"mean": list(mean), "std": list(std)}
            for name, (mean, std) in _renamed(found.normalization, *inputs)
        },
        "labels": {name: list(x) for name, x in _renamed(found.labels, *outputs)},
        "value_labels": {name: list(x) for name, x in _renamed(found.value_labels, *outputs)},
        **({"detector": roles} if (roles := detector(graph)) else {}),
    }


def _renamed(
    facts: Mapping[str, Fact], names: Sequence[str], keys: Sequence[str]
) -> list[tuple[str, Fact]]:
    return [(name, facts[key]) for name, key in zip(names, keys, strict=True) if key in facts]
