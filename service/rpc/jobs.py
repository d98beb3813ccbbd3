"""The jobs of the protocol's gRPC form. A body is a serialized request."""

from typing import Any

from core_ops.errors import Invalid, quote
from core_ops.model.limits import LIMITS
from core_ops.wire.encoding import Json, raw_bytes
from service.engine.jobs.models import held
from service.engine.open_inference.jobs import Served, model_files
from service.engine.pool.job import Bytes, Chunks, JobResult
from service.protocol.open_inference import inference
from service.protocol.open_inference.datatypes import DATATYPES
from service.rpc import messages

_BYTES_PER_ELEMENT = 11  # at most, in typed contents: a tag and a varint


def infer(body: memoryview, model: Served) -> JobResult[Chunks]:
    """Answers with raw contents always, as tritonclient reads no others."""
    request = inference.parse_request(_document(body))
    outputs = inference.infer(held(model.key), request)
    response = {**model.heading(request), "outputs": [output.description for output in outputs]}
    chunks: list[Bytes] = [messages.InferResponse(**response).SerializeToString()]
    for output in outputs:
        heading = messages.field_heading(messages.RAW_OUTPUTS, output.data.nbytes)
        chunks += heading, raw_bytes(output.data)
    return JobResult(chunks)


def files_to_load(body: memoryview) -> JobResult[Chunks]:
    request = messages.parse("RepositoryModelLoadRequest", bytes(body))
    return model_files((key, value.bytes_param) for key, value in request.parameters.items())


def _document(body: memoryview) -> Json:
    """The request as its JSON would be."""
    fields = list(messages.fields(body))
    raws = [content for number, content, _ in fields if number == messages.RAW_INPUTS]
    others = [whole for number, _, whole in fields if number != messages.RAW_INPUTS]
    if sum(map(len, others)) > 2**20 + _BYTES_PER_ELEMENT * LIMITS.get().max_values:
        raise inference.too_many_elements()
    request = messages.parse("ModelInferRequest", b"".join(others))
    if raws and len(raws) != len(request.inputs):
        counts = f"{len(request.inputs)} inputs and {len(raws)} `raw_input_contents`"
        raise Invalid(f"the request has {counts}; give one for each input, or none")
    return {
        "id": request.id,
        "parameters": _parameters(request),
        "inputs": [_input(x, raws[i] if raws else None) for i, x in enumerate(request.inputs)],
        "outputs": [{"name": x.name, "parameters": _parameters(x)} for x in request.outputs],
    }


def _parameters(part: Any) -> Json:
    return {
        key: getattr(value, value.WhichOneof("parameter_choice") or "string_param")
        for key, value in part.parameters.items()
    }


def _input(tensor: Any, raw: memoryview | None) -> Json:
    return {
        "name": tensor.name,
        "datatype": tensor.datatype,
        "shape": list(tensor.shape),
        "parameters": _parameters(tensor),
        "data": _data(tensor, raw),
    }


def _data(tensor: Any, raw: memoryview | None) -> object:
    filled = {field.name: numbers for field, numbers in tensor.contents.ListFields()}
    if not filled or tensor.datatype not in DATATYPES:
        return b"" if raw is None else raw
    field = DATATYPES[tensor.datatype].contents
    if raw is not None:
        cause = "it has both `contents` and `raw_input_contents`; give one"
    elif field is None or list(filled) != [field]:
        place = f"`contents.{field}` or " if field else ""
        cause = f"{tensor.datatype} goes in {place}`raw_input_contents`"
    elif len(filled[field]) > LIMITS.get().max_values:
        raise inference.too_many_elements()
    else:
        return list(filled[field])
    raise Invalid(f"input {quote(tensor.name)}: {cause}", operand=tensor.name)
