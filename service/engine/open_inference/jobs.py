"""The jobs of the protocol's REST form."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import to_json

from core_ops import formats
from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.model.limits import LIMITS
from core_ops.wire import elements
from core_ops.wire.encoding import Json, raw_bytes
from core_ops.wire.strict import json_kind
from service.engine.jobs.models import held
from service.engine.pool.job import Bytes, Chunks, JobResult
from service.protocol import bodies, framing
from service.protocol.open_inference import inference
from service.protocol.open_inference.repository import LoadRequest
from service.settings import MIB

_MOST_COMPRESSED = 32 * MIB  # tritonclient refuses an answer that inflates to more
_MODEL_FILE = re.compile(r"file:([0-9]{1,18})/(\w[\w.+-]{0,127}(\.\w+))", re.ASCII)


class Served(NamedTuple):
    """The version of a model that a request has been given."""

    key: int
    name: str
    version: str

    def heading(self, request: inference.InferenceRequest) -> Json:
        identity = {} if request.id is None else {"id": request.id}
        return {"model_name": self.name, "model_version": self.version, **identity}


def infer(
    body: memoryview, model: Served, json_length: int | None, encoding: str | None
) -> JobResult[Chunks]:
    """The answer's `info` is its JSON's length, if tensors follow, and its encoding."""
    program = held(model.key)
    if json_length == 0:
        tensor = inference.as_only_input(program, body)
        document = {"inputs": [tensor], "parameters": {framing.BINARY_OUTPUT: True}}
    else:
        document = bodies.parse_framed(body, json_length)
    request = inference.parse_request(document)
    is_binary = _flag(request.parameters or {}, framing.BINARY_OUTPUT, False)
    outputs = [_encoded(output, is_binary) for output in inference.infer(program, request)]
    response = {**model.heading(request), "outputs": outputs}
    if all(isinstance(output["data"], list) for output in outputs):
        chunks: list[Bytes] = [to_json(response, inf_nan_mode="strings")]
        length = None
    else:
        chunks, length = framing.pack(response)
    if encoding and sum(map(len, chunks)) <= _MOST_COMPRESSED:
        return JobResult(bodies.deflate(chunks, encoding), (length, encoding))
    return JobResult(chunks, (length, None))


def _encoded(output: inference.Output, is_binary: bool) -> Json:
    description, data, parameters = output
    if _flag(parameters, "binary_data", is_binary):
        return {**description, "data": raw_bytes(data)}
    if data.size > LIMITS.get().max_values:
        error = inference.too_many_elements()
        error.locate(f"output {quote(description['name'])}")
        raise error
    return {**description, "data": data.reshape(-1).tolist()}


def _flag(parameters: Json, name: str, default: bool) -> bool:
    value = parameters.get(name, default)
    if not isinstance(value, bool):
        raise Invalid(f"parameter `{name}` is {json_kind(value)}; give true or false")
    return value


def files_to_load(body: memoryview) -> JobResult[Chunks]:
    """The model files in the body of a request to load, as `model_files` answers."""
    request = LoadRequest.parse(bodies.parse_body(body) if body else {})
    return model_files((request.parameters or {}).items())


def model_files(parameters: Iterable[tuple[str, Any]]) -> JobResult[Chunks]:
    """The files back to back. The `info` has each one's version, name and size."""
    files: dict[str, tuple[str, Bytes]] = {}
    suffixes = [format.suffix for format in formats.catalogue().values()]
    for key, content in parameters:
        if not key.startswith("file:"):
            continue
        try:
            match = _MODEL_FILE.fullmatch(key)
            if not match or match[3] not in suffixes or str(int(match[1])) in files:
                cause = "give one file a version, as in `file:1/model.tflite`"
                raise Invalid(f"{cause}, ending in {either(suffixes)}")
            if not isinstance(content, str | bytes):
                raise Invalid(f"it is {json_kind(content)}; give the file in base64")
            raw = elements.decode_base64(content) if isinstance(content, str) else content
        except OpserveError as error:
            error.locate(f"parameter {quote(key)}")
            raise
        files[str(int(match[1]))] = match[2], raw
    listing = [(version, name, len(raw)) for version, (name, raw) in files.items()]
    return JobResult([raw for _, raw in files.values()], listing)
