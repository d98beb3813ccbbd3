"""What the OpenAPI document says of answers. Workers write tensors in pieces, without these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from core_ops.model.error_codes import CODES
from core_ops.wire.operand_model import AnyOperand
from core_ops.wire.strict import CheckedAs

FeatureLevel = Annotated[
    Annotated[int, Field(ge=1, le=8)] | None,
    Field(description="The lowest NNAPI feature level that accepts the call, if any does."),
]


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class OperationResult(_Answer):
    outputs: list[AnyOperand]
    feature_level: FeatureLevel


class RetypeResult(_Answer):
    inputs: dict[str, AnyOperand]
    outputs: list[AnyOperand | None] | None
    arithmetic: str
    originals: dict[str, AnyOperand] = Field(description="The inputs before any conversion.")
    types: dict[str, str] = Field(description="The type of each variable.")
    rounding: dict[str, float | Literal["Infinity"]] = Field(
        description="For each input that differs from its original, the largest difference."
    )


class GraphResult(_Answer):
    outputs: dict[str, AnyOperand]
    feature_level: FeatureLevel


class LabelledClass(_Answer):
    index: int
    label: str | None
    score: float


class Ranking(_Answer):
    output: str
    classes: list[LabelledClass] = Field(description="Of one row of scores, best first.")


class Box(_Answer):
    index: int | None = Field(description="Its class, if the model gives one.")
    label: str | None
    score: float
    corners: list[float] = Field(description="Left, top, right, bottom, as shares of the photo.")


class Detections(_Answer):
    outputs: list[str]
    rule: str = Field(description="How they were read.")
    boxes: list[Box] = Field(description="Best first.")


class Region(_Answer):
    index: int
    label: str | None
    share: float = Field(description="Of the photo's area.")


class Mask(_Answer):
    output: str
    rule: str = Field(description="How it was read.")
    classes: Annotated[Any, CheckedAs(AnyOperand)] = Field(description="[height, width].")
    regions: list[Region] = Field(description="Largest first.")


class Readings(_Answer):
    """What a model's outputs say, for a person."""

    rankings: list[Ranking] = []
    detections: Detections | None = None
    masks: list[Mask] = []
    names: dict[str, list[str | None]] = Field(
        default={}, description="Of an output's first class ids."
    )
    warnings: list[str] = Field(default=[], description="Why labels were left out.")


class ReadResult(GraphResult):
    readings: Readings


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
    rule: str | None = Field(
        None,
        description="The code of the rule that is broken.\n\n"
        + "\n".join(f"- {code}: {text}" for part in CODES.values() for code, text in part.items()),
    )
    operation: int | None = Field(None, description="A position in the graph.")
    request_id: str
    error: str | None = Field(None, description="Under /v2, the same as `detail`.")
