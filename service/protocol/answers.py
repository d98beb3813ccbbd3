"""What the OpenAPI document says of answers. Workers write them in pieces, without these models."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from core_ops.wire.operand_model import AnyOperand

FeatureLevel = Annotated[
    Annotated[int, Field(ge=1, le=8)] | None,
    Field(description="The lowest NNAPI feature level that accepts the call, if any does."),
]


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class OperationResult(_Answer):
    outputs: list[AnyOperand]
    feature_level: FeatureLevel


class GraphResult(_Answer):
    outputs: dict[str, AnyOperand]
    feature_level: FeatureLevel


class LabelledClass(_Answer):
    index: int
    label: str
    score: float


class ModelResult(GraphResult):
    state: dict[str, AnyOperand] | None = Field(
        None, description="If the request had `state`: what to send with the next call."
    )
    classes: list[LabelledClass] | None = Field(None, description="For a photo, with labels.")


class InferenceOutput(_Answer):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class InferenceResponse(_Answer):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[InferenceOutput]


class Problem(_Answer):
    """A refusal, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    detail: str
    operand: str | None = None
    rule: str | None = None
    operation: int | None = Field(None, description="A position in the graph.")
    request_id: str
    error: str | None = Field(None, description="Under /v2, the same as `detail`.")
