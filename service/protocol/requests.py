"""The pydantic models of /v1's requests. They check each body, and give its OpenAPI schema."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import ConfigDict, Field, StrictBool, StrictInt, StrictStr

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, quote
from core_ops.wire.operand_model import AnyOperand
from core_ops.wire.requests import GraphModel
from core_ops.wire.strict import CheckedAs, WireModel

TRACE_FORMATS = "json", "npz", "raw"
RANGE = "What a photo's black and white become: LOW:HIGH."
SIGNATURE = "One of the model's signatures. Inputs and outputs then have its names."


_Inputs = list[AnyOperand | None] | dict[str, AnyOperand | list[AnyOperand] | None]
_IN_ORDER = Field(description="In order, or by name. null omits an optional input.")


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


class PhotoQuery(Query):
    range: str | None = Field(None, description=RANGE)
    top: int = Field(5, ge=1, description="How many of a photo's classes to give.")

    @property
    def span(self) -> tuple[float, float] | None:
        return parse_range(self.range)


def parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    with suppress(ValueError):
        low, high = map(float, text.split(":"))
        if math.isfinite(high - low):
            return low, high
    raise Invalid(f"`range` is {quote(text)}; give LOW:HIGH, as in -1:1", operand="range")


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
    inputs: Annotated[Any, CheckedAs(_Inputs), _IN_ORDER]
    outputs: Annotated[Any, CheckedAs(list[AnyOperand | None] | None)] = Field(
        None, description="Metadata, where the inputs leave an output's type or quantization open."
    )


class RetypeRequest(OperationRequest):
    types: dict[StrictStr, StrictStr] = Field(
        description="A type for some of the operation's type variables. The others follow."
    )
    originals: Annotated[dict[StrictStr, Any], CheckedAs(dict[str, AnyOperand])] = Field(
        default_factory=dict,
        description="From the last answer, for the inputs that have not been changed since.",
    )


class GraphRequest(RunRequest):
    graph: Annotated[Any, CheckedAs(GraphModel)]
    inputs: Annotated[Any, CheckedAs(_Inputs | None), _IN_ORDER] = None


class ModelRequest(RunRequest):
    inputs: Annotated[Any, CheckedAs(_Inputs), _IN_ORDER]
    signature: StrictStr | None = Field(None, description=SIGNATURE)
    state: Annotated[Any, CheckedAs(dict[str, AnyOperand] | None)] = Field(
        None,
        description="The state to start from: {} at first, and then the last answer's."
        " Without it, a call starts afresh and answers with none.",
    )


class TraceRequest(ModelRequest):
    tensors: list[StrictInt | StrictStr] | None = Field(
        None, description="Names or indices. By default, the inputs and every operator's outputs."
    )
    format: StrictStr = Field(
        "json",
        description="`raw` is a zip of headerless files and their manifest.",
        json_schema_extra={"enum": [*TRACE_FORMATS]},
    )
