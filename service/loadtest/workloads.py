"""The probes of one target. Expected answers come from the library, in this process."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

import core_ops
from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Operand, OperandType
from core_ops.model.limits import check_operand_size
from core_ops.model.operand import unknown_as_1
from core_ops.wire.arguments import GraphSource
from service.client import Client, calls
from service.loadtest import examples
from service.loadtest.open_inference import RemoteModel
from service.loadtest.probes import Probe

VARIANTS = 4  # different inputs for each target
_FIRST_ANSWERS = " (checked against the server's first answers)"

Named = Mapping[str, Operand | None]


@dataclass(frozen=True)
class Workload:
    description: str
    probes: list[Probe]

    def prime(self, client: Client) -> None:
        """A server may have to compile first, which can outlast any warm-up."""
        with suppress(OpserveError):  # the stages count what fails
            client.carry_out(calls.send(self.probes[0].request))


def _describe(name: str, inputs: Any) -> str:
    values = inputs.values() if isinstance(inputs, Mapping) else inputs
    tensors = [x for x in values if isinstance(x, Operand) and x.type.is_tensor]
    shown = [f"{x.type} {list(x.shape)}" for x in tensors[:3]] + ["..."] * (len(tensors) > 3)
    return f"{name} on {', '.join(shown) or 'scalars'}"


def of_call(client: Client, op: str, inputs: Any, outputs: Any, arithmetic: str | None) -> Workload:
    expected = core_ops.run(
        op, inputs, outputs, arithmetic=arithmetic or profiles.default_for("json").name
    )
    exchange = calls.operation_request(client.memory, op, inputs, outputs, arithmetic)
    return Workload(_describe(op, inputs), [Probe(client.carry_out(exchange), expected)])


def of_example(
    client: Client, op: str, type: OperandType | None, size: int | None, arithmetic: str | None
) -> Workload:
    from core_ops import ops

    operation = ops.find(op)
    if graph := operation.example.graph:
        if type or size:
            raise Invalid("it runs only in a graph; give a graph .json for another type or size")
        model = core_ops.compile(graph, arithmetic=arithmetic)
        return of_graph(op, graph, model, [operation.example.inputs], arithmetic)
    call = examples.example(operation, type, arithmetic)
    call = examples.resized(call, size) if size else call
    rng = np.random.default_rng(0)
    variants = [call, *(examples.shuffled(call, rng) for _ in range(VARIANTS - 1))]
    each = [of_call(client, operation.name, v.arguments, v.outputs, v.arithmetic) for v in variants]
    return Workload(each[0].description, [workload.probes[0] for workload in each])


def random_inputs(declared: Mapping[str, Operand], batch_size: int | None = None) -> list[Named]:
    if batch_size:
        declared = {name: _batched(name, x, batch_size) for name, x in declared.items()}
    rng = np.random.default_rng(0)
    return [
        {name: examples.random_input(operand, rng) for name, operand in declared.items()}
        for _ in range(VARIANTS)
    ]


def _batched(name: str, declared: Operand, size: int) -> Operand:
    shape = (UNKNOWN,) if declared.shape is UNKNOWN else declared.shape
    if not shape or (shape[0] is not UNKNOWN and shape[0] != size):
        raise Invalid(f"input {quote(name)} is {declared}, so it takes no batch of {size}")
    batched = declared.shaped((size, *unknown_as_1(shape[1:])))
    check_operand_size(batched, "the batch")
    return batched


def of_graph(
    name: str,
    graph: GraphSource,
    model: "core_ops.Model",
    variants: list[Named],
    arithmetic: str | None,
) -> Workload:
    probes = [Probe(calls.graph_request(graph, x, arithmetic), model.run(x)) for x in variants]
    return Workload(_describe(name, variants[0]), probes)


def of_model(
    client: Client,
    name: str,
    model: "core_ops.Model | None",
    variants: list[Named],
    arithmetic: str | None,
) -> Workload:
    """Without the model's file, answers under load must equal those that the idle server gave."""
    probes = []
    for inputs in variants:
        request = client.carry_out(calls.model_request(client.memory, name, inputs, arithmetic))
        expected = (
            model.run(inputs) if model else client.run_model(name, inputs, arithmetic=arithmetic)
        )
        probes.append(Probe(request, expected))
    basis = "" if model else _FIRST_ANSWERS
    return Workload(_describe(f"model {name}", variants[0]) + basis, probes)


def of_remote_model(name: str, model: RemoteModel, variants: list[Named]) -> Workload:
    """Over the Open Inference Protocol, where the server may not be opserve."""
    given = [{key: x for key, x in inputs.items() if x is not None} for inputs in variants]
    probes = [Probe(x, model.run(x), read=model.read) for x in map(model.request, given)]
    return Workload(_describe(f"model {name}", variants[0]) + _FIRST_ANSWERS, probes)
