"""The job that puts a call in other types."""

from pydantic_core import to_json

from core_ops import ops, profiles
from core_ops.catalogue.named_call import Call, named
from core_ops.catalogue.retyping import retyped
from core_ops.errors import OpserveError
from core_ops.model import OperandType
from core_ops.wire import operand_to_json, parse_inputs, parse_operand, parse_outputs
from core_ops.wire.encoding import Json, metadata_to_json
from service.engine.jobs.answering import (
    check_values,
    in_values,
)
from service.engine.jobs.parsing import parse_arithmetic, parse_request
from service.engine.pool.job import Chunks, JobResult
from service.protocol.requests import RetypeRequest, Wire


def retype_operation(body: memoryview, name: str, wire: Wire) -> JobResult[Chunks]:
    request, _ = parse_request(RetypeRequest, body, wire)
    try:
        call = _call(request, name)
        # Whatever the answer's format, each element becomes a Python number on the way.
        check_values(call.inputs.values(), "the call", "convert a smaller one")
        call, types = retyped(call, {v: OperandType.named(t) for v, t in request.types.items()})
    except OpserveError as error:
        error.locate(name)
        raise
    document: Json = {
        "inputs": {key: operand_to_json(x) for key, x in call.inputs.items()},
        "outputs": call.outputs and [y and metadata_to_json(y) for y in call.outputs],
        "arithmetic": call.profile.name,
        "originals": {key: operand_to_json(x) for key, x in call.originals.items()},
        "types": {variable: type.name for variable, type in types.items()},
        "rounding": call.rounding(),
    }
    document = in_values(document) if wire.as_values else document
    return JobResult([to_json(document, inf_nan_mode="strings")])


def _call(request: RetypeRequest, name: str) -> Call:
    operation, originals = ops.find(name), request.originals.items()
    return Call(
        operation,
        named(operation, parse_inputs(request.inputs)),
        parse_outputs(request.outputs),
        parse_arithmetic(request.arithmetic) or profiles.default_for("json"),
        {key: parse_operand(x, "originals") for key, x in originals},
    )
