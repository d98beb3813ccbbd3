"""The pydantic models of /v1's requests. They check each body, and give its OpenAPI schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, Union

from pydantic import (
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    StrictBool,
    StrictInt,
    StrictStr,
    TypeAdapter,
)
from pydantic_core import core_schema
from typing_extensions import TypeAliasType

from core_ops import profiles
from core_ops.errors import OpserveError
from core_ops.wire.operands import OPERAND_MODELS
from core_ops.wire.requests import GraphModel
from core_ops.wire.strict import WireModel

TRACE_FORMATS = "json", "npz", "raw"


@dataclass(frozen=True)
class CheckedAs:
    """Marks a field whose parts are checked one by one afterwards, so that a refusal can say
    where its cause is. The field's JSON Schema is that of `type`."""

    type: Any

    def __get_pydantic_json_schema__(self, _: object, handler: GetJsonSchemaHandler) -> Any:
        return handler(core_schema.chain_schema([dict(TypeAdapter(self.type).core_schema)]))


if TYPE_CHECKING:
    AnyOperand = WireModel
else:
    AnyOperand = TypeAliasType("Operand", Union[*OPERAND_MODELS.values()])
Inputs = Annotated[
    Any,
    CheckedAs(list[AnyOperand | None] | dict[str, AnyOperand | list[AnyOperand] | None] | None),
    Field(description="In order, or by name. null omits an optional input."),
]


class Wire(NamedTuple):
    """What a request says, outside its body, of how tensors are written."""

    json_length: int | None = None  # if binary tensors follow the JSON
    as_values: bool = False  # answer with lists of numbers


class Query(WireModel):
    model_config = ConfigDict(extra="ignore")

    values: bool = Field(False, description="Answer with flat `values` in place of base64 `data`.")

    @classmethod
    def read(cls, query: Mapping[str, str]) -> Self:
        try:
            return cls.parse(dict(query))
        except OpserveError as error:
            error.locate("the query")
            raise


class Parameters(WireModel):
    binary_data_output: StrictBool = Field(False, description="Answer with binary tensors.")


class RunRequest(WireModel):
    """What every request that executes something may hold."""

    arithmetic: StrictStr | None = Field(
        None,
        description="Whose rounding to follow.",
        json_schema_extra=lambda schema: schema.update(enum=[*profiles.catalogue(), None]),
    )
    parameters: Annotated[Any, CheckedAs(Parameters | None)] = None


class OperationRequest(RunRequest):
    inputs: Inputs
    outputs: Annotated[Any, CheckedAs(list[AnyOperand | None] | None)] = Field(
        None, description="Metadata, where the inputs leave an output's type or quantization open."
    )


class GraphRequest(RunRequest):
    graph: Annotated[Any, CheckedAs(GraphModel)]
    inputs: Inputs = None


class ModelRequest(RunRequest):
    inputs: Inputs


class TraceRequest(ModelRequest):
    tensors: list[StrictInt | StrictStr] | None = Field(
        None, description="Names or indices. By default, the inputs and every operator's outputs."
    )
    format: StrictStr = Field(
        "json",
        description="`raw` is a zip of headerless files and their manifest.",
        json_schema_extra={"enum": [*TRACE_FORMATS]},
    )
