"""The jobs of the protocol's gRPC form. A body is a serialized request."""

from typing import Any

from core_ops.errors import Invalid, quote
from core_ops.model.limits import LIMITS
from core_ops.wire.encoding import Json
from service.engine.open_inference.jobs import model_files
from service.engine.pool.job import Bytes, Chunks, JobResult
from service.protocol.open_inference import inference
from service.protocol.open_inference.datatypes import DATATYPES
from service.protocol.open_inference.interface import Interface
from service.rpc import messages

_PEEK_BYTES = 2048  # bytes
_BYTES_PER_ELEMENT = 11  # at most, in typed contents: a tag and a varint


class RpcCodec:
    """Answers with raw contents always, as tritonclient reads no others."""

    def first_shape(self, body: list[Bytes]) -> list[int] | None:
        for number, _, whole in messages.fields(memoryview(body[0])):
            if number == messages.INPUTS and len(whole) <= _PEEK_BYTES:
                return list(messages.parse("ModelInferRequest", bytes(whole)).inputs[0].shape)
        return None

    def parameters(self, body: list[Bytes]) -> Json | None:
        return _parameters(messages.request_part(body[0], "parameters"))

    def read(self, body: memoryview, interface: Interface) -> object:
        return _document(body)

    def write(
        self, heading: Json, call: inference.Call, outputs: list[inference.Output]
    ) -> JobResult[Chunks]:
        response = messages.InferResponse(**heading, outputs=[x.description for x in outputs])
        chunks: list[Bytes] = [response.SerializeToString()]
        for raw in (output.raw for output in outputs):
            chunks += messages.field_heading(messages.RAW_OUTPUTS, len(raw)), raw
        return JobResult(chunks)


def files_to_load(body: memoryview) -> JobResult[Chunks]:
    request = messages.parse("RepositoryModelLoadRequest", bytes(body))
    return model_files(_parameters(request).items())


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
