"""How a route tells the OpenAPI document which models its body and its answer follow."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from core_ops.wire.encoding import Json
from service.protocol import multipart
from service.protocol.forms import Form

REFERENCE = "#/components/schemas/{model}"
FILE = {"schema": {"type": "string", "format": "binary"}}
OBJECT = {"application/json": {"schema": {"type": "object"}}}
VALUES = {"parameters": [{"$ref": "#/components/parameters/values"}]}

MODELS: dict[str, type[BaseModel]] = {}  # those that routes refer to


def content(model: type[BaseModel], media_type: str = "application/json", **more: Any) -> Json:
    MODELS[model.__name__] = model
    return {media_type: {"schema": {"$ref": REFERENCE.format(model=model.__name__)}, **more}}


def takes(body: type[BaseModel], answer: type[BaseModel] | Mapping[str, Any], **more: Any) -> Json:
    """A route's `openapi_extra`. `answer` is a model, or the schemas by media type."""
    media_type = multipart.MEDIA_TYPE if issubclass(body, Form) else "application/json"
    answers = answer if isinstance(answer, Mapping) else content(answer)
    return {
        "requestBody": {"required": True, "content": content(body, media_type, **more)},
        "responses": {"200": {"description": "Success.", "content": answers}},
    }
