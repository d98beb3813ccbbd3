"""The jobs of operations and graphs. Each decodes, runs and encodes in one trip to a worker."""

from typing import NamedTuple

from core_ops import ops, profiles
from core_ops.errors import OpserveError
from core_ops.profiles import Profile
from core_ops.runtime import program, single
from core_ops.schema import Operation
from core_ops.wire import parse_graph, parse_inputs, parse_outputs
from service.engine.jobs.answering import TensorFormat, answer, answer_metadata, check_values
from service.engine.jobs.parsing import parse_arithmetic, parse_request
from service.engine.pool.job import Chunks, JobResult
from service.protocol.requests import GraphRequest, OperationRequest, Wire


class CallArguments(NamedTuple):
    """The arguments of `single.Ready` and `single.validate`."""

    operation: type[Operation]
    inputs: single.Arguments
    outputs: single.Declared
    profile: Profile


def run_operation(body: memoryview, name: str, wire: Wire) -> JobResult[Chunks]:
    arguments, tensor_format = parse_call(body, ops.find(name), wire)
    return run_ready(single.Ready(*arguments), tensor_format)


def run_ready(ready: single.Ready, tensor_format: TensorFormat) -> JobResult[Chunks]:
    if tensor_format is TensorFormat.VALUES:
        check_values(ready.prepared.call.results)
    return answer(ready.run(), ready.level, tensor_format)


def validate_operation(body: memoryview, name: str, wire: Wire) -> JobResult[Chunks]:
    call = single.validate(*parse_call(body, ops.find(name), wire)[0])
    return answer_metadata(call.results, call.level)


def run_graph(body: memoryview, wire: Wire) -> JobResult[Chunks]:
    request, tensor_format = parse_request(GraphRequest, body, wire)
    inputs = {} if request.inputs is None else parse_inputs(request.inputs)
    profile = parse_arithmetic(request.arithmetic)
    with program.from_json(request.graph) as graph:
        if tensor_format is TensorFormat.VALUES:
            check_values(graph.outputs_for(inputs, profile))
        return answer(*graph.run(inputs, profile), tensor_format)


def validate_graph(body: memoryview, wire: Wire) -> JobResult[Chunks]:
    request, _ = parse_request(GraphRequest, body, wire)
    inputs = None if request.inputs is None else parse_inputs(request.inputs)
    arithmetic = parse_arithmetic(request.arithmetic)
    outputs, level = program.validate(parse_graph(request.graph), inputs, arithmetic)
    return answer_metadata(outputs, level)


def echo(body: memoryview) -> JobResult[Chunks]:
    """The body, inflated."""
    return JobResult([body])


def parse_call(
    body: memoryview, operation: type[Operation], wire: Wire
) -> tuple[CallArguments, TensorFormat]:
    request, tensor_format = parse_request(OperationRequest, body, wire)
    try:
        inputs, outputs = parse_inputs(request.inputs), parse_outputs(request.outputs)
        arithmetic = parse_arithmetic(request.arithmetic) or profiles.default_for("json")
    except OpserveError as error:
        error.locate(operation.name)
        raise
    return CallArguments(operation, inputs, outputs, arithmetic), tensor_format
