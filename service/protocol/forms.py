"""The pydantic models of the forms that inspect, run, trace and compare a model."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, InstanceOf, ValidationError, WithJsonSchema

from core_ops.errors import Invalid, quote
from core_ops.trace.bounds import Precision
from core_ops.wire.strict import CheckedAs, WireModel
from service.protocol.multipart import Upload, read_form
from service.protocol.requests import RANGE, SIGNATURE, ModelRequest, TraceRequest

File = Annotated[InstanceOf[Upload], WithJsonSchema({"type": "string", "format": "binary"})]
ModelFile = Annotated[File, Field(description="A model's file, or a graph as JSON.")]


def lacking(name: str) -> Invalid:
    return Invalid(f"the form lacks `{name}`; add it, as -F {name}=@FILE does", operand=name)


class Form(WireModel):
    """Refusals have the field's name as their `operand`."""

    @classmethod
    def read(cls, body: memoryview, content_type: bytes) -> Self:
        uploads = read_form(body, content_type, cls.model_fields) if body or content_type else {}
        given = {name: cls._value(name, parts) for name, parts in uploads.items()}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise lacking(name)
        advice = problem["msg"].replace("Input ", "it ", 1)
        if problem["type"] == "int_parsing":
            advice = "it must be a whole number"
        raise Invalid(f"`{name}` is {quote(given[name])}; {advice}", operand=name)

    @classmethod
    def _value(cls, name: str, parts: list[Upload]) -> Any:
        """Files, a file, or text. Empty text counts as absent, as a browser's form leaves it."""
        kind = cls.model_fields[name].annotation
        if kind == list[File]:
            return parts
        if len(parts) > 1:
            raise Invalid(f"the form has `{name}` {len(parts)} times; give one", operand=name)
        is_file = kind in (Upload, File | None)
        return parts[0] if is_file else parts[0].content.decode(errors="replace")


class InspectStoredForm(Form):
    level: int | None = Field(
        None,
        description="List what blocks this level.",
        json_schema_extra={"minimum": 1, "maximum": 8},
    )
    profile: bool = Field(False, description="Time each operator.")
    signature: str | None = Field(None, description=SIGNATURE)


class InspectForm(InspectStoredForm):
    model: ModelFile


class RunStoredForm(Form):
    input: list[File] = Field(
        [],
        description="One for each input, in order: a JPEG, a PNG, a .npy, .bin or .raw file, a list"
        " in JSON, or one number for every element.",
    )
    labels: File | None = Field(None, description="One on each line. By default, the model's own.")
    range: str | None = Field(None, description=RANGE)
    side: int = Field(
        0, ge=0, le=2**15, description="A photo's height and width, where the model has none."
    )
    top: int = Field(5, ge=1, description="How many classes to give.")
    arithmetic: str | None = Field(None, description="Whose rounding to follow.")
    signature: str | None = Field(None, description=SIGNATURE)


class RunForm(RunStoredForm):
    model: ModelFile


class ExecuteForm(Form):
    model: ModelFile
    request: Annotated[InstanceOf[Upload], CheckedAs(ModelRequest)]


class TraceForm(Form):
    model: ModelFile
    request: Annotated[InstanceOf[Upload], CheckedAs(TraceRequest)]


def _require_dump(schema: dict[str, Any]) -> None:
    schema.setdefault("required", []).append("dump")


class DumpForm(Form):
    model_config = ConfigDict(json_schema_extra=_require_dump)

    dump: list[File] = Field(
        [],  # its absence is refused later, as what is wrong with the model comes first
        description="An .npz or .zip file, or one .npy, .bin or .raw file for each tensor, named by"
        " its index or name. The model's inputs must be among them.",
    )
    precision: Annotated[str | None, CheckedAs(Precision)] = Field(
        None, description="What float layers are held to. By default, as they look."
    )
    layout: Annotated[str | None, CheckedAs(Literal["nhwc", "nchw"])] = Field(
        None, description="Of files that cannot say. By default, what fits."
    )
    signature: str | None = Field(None, description=SIGNATURE)
    format: Literal["json", "html"] = Field("json", description="`html` is the report as one page.")
    reproduce: int | None = Field(
        None, ge=0, description="Answer with this operation and its inputs, as a graph request."
    )


class CompareForm(DumpForm):
    model: ModelFile
