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
        None,
        description="`config` as JSON text, and files in base64, named as `file:1/model.tflite`.",
    )
