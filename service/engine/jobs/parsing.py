"""Reading what all requests of /v1 that execute something have in common."""

from typing import TypeVar

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError
from core_ops.profiles import Profile
from core_ops.wire.encoding import Json
from service.engine.jobs.answering import TensorFormat
from service.protocol import framing
from service.protocol.bodies import aligned, parse_framed
from service.protocol.requests import Parameters, RunRequest, Wire

Request = TypeVar("Request", bound=RunRequest)


def parse_request(
    model: type[Request], body: memoryview, wire: Wire
) -> tuple[Request, TensorFormat]:
    """The request, and how it wants its answer's tensors."""
    raw = parse_framed(body, wire.json_length)
    try:
        if wire.json_length is not None and isinstance(raw, dict):
            _align_or_copy_tensors(raw)
        request = model.parse(raw)
        if (
            request.parameters is None
            or not Parameters.parse(request.parameters).binary_data_output
        ):
            return request, TensorFormat.VALUES if wire.as_values else TensorFormat.BASE64
        if wire.as_values:
            raise Invalid(
                f"it asks for both `?values=true` and `{framing.BINARY_OUTPUT}`; drop one"
            )
        return request, TensorFormat.BINARY
    except OpserveError as error:
        error.locate("the request")
        raise


def _align_or_copy_tensors(request: Json) -> None:
    """An input can stay in the job's body. A constant outlives it, in a cached plan."""
    for field, part in request.items():
        for _, tensor in framing.tensors(part):
            if isinstance(data := tensor.get("data"), memoryview):
                tensor["data"] = aligned(data) if field == "inputs" else bytearray(data)


def parse_arithmetic(name: str | None) -> Profile | None:
    return None if name is None else profiles.named(name)
