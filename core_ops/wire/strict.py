"""The base of the wire's pydantic models, and their errors in opserve's words."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import core_schema

from core_ops.errors import Invalid, quote, suggest_or_list


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float | np.integer) and value % 1 == 0 else value


Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]


@dataclass(frozen=True)
class CheckedAs:
    """Marks a field whose parts are checked one by one afterwards, so that a refusal can say
    where its cause is. The field's JSON Schema is that of `type`."""

    type: Any

    def __get_pydantic_json_schema__(self, _: object, handler: GetJsonSchemaHandler) -> Any:
        return handler(core_schema.chain_schema([dict(TypeAdapter(self.type).core_schema)]))


class WireModel(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, raw: object) -> Self:
        if not isinstance(raw, dict):
            fields = ", ".join(cls.model_fields)
            raise Invalid(f"got {json_kind(raw)}; expected an object with the fields {fields}")
        try:
            parsed: Self = cls.__pydantic_validator__.validate_python(raw)
        except ValidationError as error:
            problems = error.errors(include_input=False, include_url=False)
            # A misspelt field also shows as a missing one, and explains it.
            first = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
            raise Invalid(cls._explain(first)) from None
        return parsed

    @classmethod
    def _explain(cls, problem: Any) -> str:
        field, *path = problem["loc"] or ("",)
        if problem["type"] == "extra_forbidden":
            hint = suggest_or_list(field, cls.model_fields)
            return f"there is no field {quote(field)}{hint}"
        if problem["type"] == "missing":
            return f"the field {quote(field)} is missing"
        indices = "".join(f"[{part}]" for part in path if isinstance(part, int))
        return f"field {quote(f'{field}{indices}')}: {problem['msg'].replace('Input ', 'it ', 1)}"


def json_kind(value: object) -> str:
    """What a JSON value is, without showing it."""
    kinds = {dict: "an object", list: "a list", str: "a string", bool: "a boolean"}
    numbers = {int: "a number", float: "a number", type(None): "null"}
    return (kinds | numbers).get(type(value), f"a {type(value).__name__}")
