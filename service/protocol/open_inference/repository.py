"""The requests of Triton's model repository extension."""

from typing import Any

from pydantic import ConfigDict, Field, StrictBool

from core_ops.wire.strict import WireModel


class IndexRequest(WireModel):
    model_config = ConfigDict(extra="ignore")

    ready: StrictBool = Field(False, description="List only the versions that are ready.")


class LoadRequest(WireModel):
    model_config = ConfigDict(extra="ignore")

    parameters: dict[str, Any] | None = Field(
        None, description="Files in base64, under names such as `file:1/model.tflite`."
    )
