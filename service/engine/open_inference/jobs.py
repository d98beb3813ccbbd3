"""The jobs of the protocol's REST form."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import to_json

from core_ops import formats
from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.model.limits import LIMITS
from core_ops.wire import elements, parse_json
from core_ops.wire.encoding import Json
from core_ops.wire.strict import json_kind
from service.engine.pool.job import Bytes, Chunks, JobResult
from service.protocol import bodies, framing
from service.protocol.open_inference import inference
from service.protocol.open_inference.interface import Interface
from service.protocol.open_inference.repository import LoadRequest
from service.settings import MIB

_MOST_COMPRESSED = 32 * MIB  # tritonclient refuses an answer that inflates to more
_SHAPE = re.compile(rb'"shape"\s*:\s*\[([\d\s,]{1,200})\]')
_MOST_PARSED = 16 * 1024  # bytes of JSON, in the front process
_PEEK_BYTES = 2048  # bytes
_MODEL_FILE = re.compile(r"file:([0-9]{1,18})/(\w[\w.+-]{0,127}(\.\w+))", re.ASCII)


class RestCodec(NamedTuple):
    """An answer's `info` is its JSON's length, if tensors follow, and its encoding."""

    json_length: int | None  # of the request
    encoding: str | None  # that the answer may have

    def first_shape(self, body: list[Bytes]) -> list[int] | None:
        match = (
            _SHAPE.search(bytes(body[0][:_PEEK_BYTES])) if body and self.json_length != 0 else None
        )
        return list(map(int, re.findall(rb"\d+", match[1]))) if match else None

    def parameters(self, body: list[Bytes]) -> Json | None:
        length = sum(map(len, body)) if self.json_length is None else self.json_length
        if length > _MOST_PARSED:
            return None
        with suppress(OpserveError):  # a worker says what is wrong
            text = b"".join(chunk[:length] for chunk in body)[:length]
            return inference.parse_request(parse_json(text)).parameters or {}
        return None

    def read(self, body: memoryview, interface: Interface) -> object:
        if self.json_length != 0:
            return bodies.parse_framed(body, self.json_length)
        tensor = inference.as_only_input(interface, body)
        return {"inputs": [tensor], "parameters": {framing.BINARY_OUTPUT: True}}

    def write(
        self, heading: Json, call: inference.Call, outputs: list[inference.Output]
    ) -> JobResult[Chunks]:
        is_binary = _flag(call.request.parameters or {}, framing.BINARY_OUTPUT, False)
        encoded = [_encoded(output, is_binary) for output in outputs]
        response = {**heading, "outputs": encoded}
        if all(isinstance(output["data"], list) for output in encoded):
            chunks: list[Bytes] = [to_json(response, inf_nan_mode="strings")]
            length = None
        else:
            chunks, length = framing.pack(response)
        if self.encoding and sum(map(len, chunks)) <= _MOST_COMPRESSED:
            return JobResult(bodies.deflate(chunks, self.encoding), (length, self.encoding))
        return JobResult(chunks, (length, None))


def _encoded(output: inference.Output, is_binary: bool) -> Json:
    description, data, parameters = output
    if _flag(parameters, "binary_data", is_binary):
        return {**description, "data": output.raw}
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
    """The files back to back. The `info` has each one's version, name and size, and the
    configuration's JSON if there is one."""
    config = None
    files: dict[str, tuple[str, Bytes]] = {}
    suffixes = [format.suffix for format in formats.catalogue().values()]
    for key, content in parameters:
        if key == "config":
            if not isinstance(content, str):
                raise Invalid(f"parameter 'config' is {json_kind(content)}; give JSON in a string")
            config = content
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
    return JobResult([raw for _, raw in files.values()], (listing, config))
