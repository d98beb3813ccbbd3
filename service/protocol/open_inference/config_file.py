"""Reading Triton's model configuration. Whatever is not honoured is named in a warning."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format

from core_ops.errors import Invalid, quote
from core_ops.model.metadata import decode_text, parse_labels
from service.protocol.open_inference import config
from service.protocol.open_inference.config import ModelConfig
from service.protocol.open_inference.protos import ConfigMessage
from service.settings import MIB

FILENAME = "config.pbtxt"

_LARGEST_FILE = 64 * MIB
_MOST_UNKNOWN = 20
_UNKNOWN_FIELD = re.compile(r'has no field named "(\w+)"')
_PLAIN_BACKEND = re.compile(r"onnx|tflite|litert|opserve")  # these only run the model's file

_IN_TURN = "requests run in the order that they come"
_NO_SLOTS = "each request of a sequence runs alone, on any worker"
_AS_IS = "the model gets its inputs as they are sent"
_IGNORED = {
    "instance_group": "every worker holds every model, so use --workers",
    "optimization": "opserve runs its own kernels, on the CPU",
    "parameters": "they are for Triton's back ends",
    "runtime": "it is for Triton's back ends",
    "cc_model_filenames": "opserve uses no GPU",
    "metric_tags": "metrics have only the labels `model` and `version`",
    "model_metrics": "the buckets are fixed",
    "model_operations": "opserve loads no libraries",
    "model_repository_agents": "opserve runs no agents",
    "model_transaction_policy.decoupled": "each request gets one answer",
    "response_cache.enable": "every request is computed",
    "batch_input": _AS_IS,
    "batch_output": "outputs are split along their first axis",
    "input.is_shape_tensor": _AS_IS,
    "input.is_non_linear_format_io": _AS_IS,
    "input.allow_ragged_batch": "only requests of the same shapes are batched",
    "input.optional": "the model needs every input",
    "output.is_shape_tensor": "it is sent as the model gives it",
    "output.is_non_linear_format_io": "it is sent as the model gives it",
    "dynamic_batching.preserve_ordering": "each answer leaves when it is ready",
    "dynamic_batching.priority_levels": _IN_TURN,
    "dynamic_batching.default_priority_level": _IN_TURN,
    "dynamic_batching.priority_queue_policy": _IN_TURN,
    "dynamic_batching.default_queue_policy.timeout_action": "a late request keeps its place",
    "dynamic_batching.default_queue_policy.allow_timeout_override": "requests set no timeout",
    "sequence_batching.direct": _NO_SLOTS,
    "sequence_batching.oldest": _NO_SLOTS,
    "sequence_batching.iterative_sequence": "each request runs once",
}


def read(folder: Path) -> ModelConfig:
    """That of a model's folder. One that cannot be read is left out, with a warning."""
    if not os.path.lexists(folder / FILENAME):
        return ModelConfig()
    try:
        message, unknown = _parse(decode_text(_read(folder, FILENAME)))
    except (Invalid, text_format.ParseError, RecursionError) as error:
        warning = f"{FILENAME} does not parse, so none of it applies: {str(error)[:300]}"
        return ModelConfig(warnings=(warning,), is_unreadable=True)
    warnings = [config.ignored(name, "there is no such setting in that place") for name in unknown]
    return _Reader(message, folder, warnings).read()


def from_json(text: str, folder: Path) -> ModelConfig:
    """As a request to load gives it."""
    try:
        return _Reader(json_format.Parse(text, ConfigMessage()), folder, []).read()
    except (json_format.ParseError, TypeError) as error:
        raise Invalid(f"parameter 'config' does not parse: {str(error)[:300]}") from None


def as_json(message: Any) -> dict[str, Any]:
    """As Triton writes it: with the defaults, and with 64-bit integers as numbers."""
    return {
        field.name: _json_value(field, getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _json_value(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {str(key): _json_value(inner, value[key]) for key in value}
    if hasattr(value, "append"):
        return [_json_value(field, item) for item in value]
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return as_json(value) if field.message_type else value


def _parse(text: str) -> tuple[Any, list[str]]:
    """With the fields that it does not know, which a typo or a newer Triton may give."""
    try:
        return text_format.Parse(text, ConfigMessage()), []
    except text_format.ParseError as error:
        if not (first := _UNKNOWN_FIELD.search(str(error))):
            raise
    message = text_format.Parse(text, ConfigMessage(), allow_unknown_field=True)
    bare = re.sub(r"""#.*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", " ", text)
    known = _field_names()
    names = re.findall(r"([a-z_]\w*)\s*[:{\[<]", bare, re.IGNORECASE)
    others = [name for name in names if name not in known]
    return message, list(dict.fromkeys([first[1], *others]))[:_MOST_UNKNOWN]


def _field_names() -> set[str]:
    kinds = list(ConfigMessage.DESCRIPTOR.file.message_types_by_name.values())
    for kind in kinds:
        kinds += kind.nested_types
    return {field.name for kind in kinds for field in kind.fields}


def _leaves_folder(name: str) -> bool:
    return Path(name).is_absolute() or ".." in Path(name).parts


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    if _leaves_folder(name):
        raise Invalid(f"{quote(name)} is outside the model's folder")
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            raise Invalid(f"there is no file {quote(name)} of up to {_LARGEST_FILE // MIB} MiB")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Invalid(f"{quote(name)} cannot be read: {cause}") from None


def _set_fields(message: Any, prefix: str = "") -> Iterator[str]:
    for field, value in message.ListFields():
        yield prefix + field.name
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for part in value if hasattr(value, "append") else [value]:
                yield from _set_fields(part, f"{prefix}{field.name}.")


def _datatype(part: Any) -> str:
    """Empty if it is not given."""
    name = _json_value(part.DESCRIPTOR.fields_by_name["data_type"], part.data_type)
    return str(name).removeprefix("TYPE_").replace("STRING", "BYTES") if part.data_type else ""


class _Reader:
    def __init__(self, message: Any, folder: Path, warnings: list[str]) -> None:
        self._message, self._folder, self._warnings = message, folder, warnings
        self._refusal: str | None = None

    def read(self) -> ModelConfig:
        message = self._message
        self._warn_of_ignored()
        if message.platform == "ensemble" or message.HasField("ensemble_scheduling"):
            self._refusal = "it is an ensemble, which opserve does not run; call its models in turn"
        return ModelConfig(
            written=as_json(message),
            filename=self._filename(),
            policy=self._policy(),
            max_batch_size=max(message.max_batch_size, 0),
            inputs={x.name: self._tensor(x, "") for x in message.input},
            outputs={x.name: self._tensor(x, x.label_filename) for x in message.output},
            warmups=tuple(self._warmups()),
            dynamic_batching=self._dynamic_batching(),
            sequence_batching=self._sequence_batching(),
            warnings=tuple(self._warnings),
            refusal=self._refusal,
        )

    def _ignore(self, setting: str, cause: object) -> None:
        self._warnings.append(config.ignored(setting, cause))

    def _warn_of_ignored(self) -> None:
        message = self._message
        for path in dict.fromkeys(_set_fields(message)):
            if path in _IGNORED:
                self._ignore(path, _IGNORED[path])
        if message.name and message.name != self._folder.name:
            self._ignore("name", f"a model has its folder's name, not {quote(message.name)}")
        if message.max_batch_size < 0:
            self._ignore("max_batch_size", "it is negative")
        for setting in "platform", "backend":
            if (name := getattr(message, setting)) and not _PLAIN_BACKEND.search(name):
                self._ignore(setting, f"opserve has no {quote(name)}, and runs only a model's file")

    def _filename(self) -> str | None:
        name: str = self._message.default_model_filename
        if _leaves_folder(name) or not name.isprintable():
            self._ignore("default_model_filename", f"{quote(name)} is outside a version's folder")
            return None
        return name or None

    def _policy(self) -> config.VersionPolicy:
        policy = self._message.version_policy
        if policy.HasField("specific"):
            return config.VersionPolicy(specific=frozenset(policy.specific.versions))
        if policy.HasField("latest"):
            return config.VersionPolicy(latest=policy.latest.num_versions or 1)
        return config.VersionPolicy()

    def _tensor(self, tensor: Any, label_filename: str) -> config.TensorConfig:
        labels: tuple[str, ...] = ()
        try:
            labels = parse_labels(_read(self._folder, label_filename)) if label_filename else ()
        except Invalid as error:
            self._ignore("label_filename", error)
        reshape = tuple(tensor.reshape.shape) if tensor.HasField("reshape") else None
        dims = tuple(tensor.dims) or None
        return config.TensorConfig(_datatype(tensor) or None, dims, reshape, labels)

    def _supplied(self, part: Any, subfolder: str, filename: str) -> config.SuppliedTensor:
        datatype, dims = _datatype(part), tuple(part.dims)
        if filename:
            return config.SuppliedTensor(
                datatype, dims, _read(self._folder, f"{subfolder}/{filename}")
            )
        return config.SuppliedTensor(
            datatype, dims, "random" if getattr(part, "random_data", 0) else "zero"
        )

    def _warmups(self) -> Iterator[config.Warmup]:
        for warmup in self._message.model_warmup:
            try:
                inputs = {
                    name: self._supplied(x, "warmup", x.input_data_file)
                    for name, x in warmup.inputs.items()
                }
            except Invalid as error:
                self._ignore("model_warmup", error)
            else:
                yield config.Warmup(warmup.name, warmup.batch_size or 1, inputs)

    def _dynamic_batching(self) -> config.DynamicBatching | None:
        if not self._message.HasField("dynamic_batching"):
            return None
        batching = self._message.dynamic_batching
        queue = batching.default_queue_policy
        return config.DynamicBatching(
            batching.max_queue_delay_microseconds / 1e6,
            tuple(batching.preferred_batch_size),
            queue.max_queue_size,
            None if queue.timeout_action else queue.default_timeout_microseconds / 1e6 or None,
        )

    def _sequence_batching(self) -> config.SequenceBatching | None:
        if not self._message.HasField("sequence_batching"):
            return None
        batching = self._message.sequence_batching
        controls = [
            config.Control(
                input.name,
                str(as_json(control)["kind"]).removeprefix("CONTROL_SEQUENCE_"),
                (*control.int32_false_true, *control.fp32_false_true, *control.bool_false_true),
            )
            for input in batching.control_input
            for control in input.control
        ]
        idle_seconds = batching.max_sequence_idle_microseconds / 1e6 or None
        states = tuple(map(self._state, batching.state))
        return config.SequenceBatching(idle_seconds, tuple(controls), states)

    def _state(self, state: Any) -> config.SequenceState:
        initial = None
        for given in state.initial_state[:1]:
            try:
                initial = self._supplied(given, "initial_state", given.data_file)
            except Invalid as error:  # starting from zeros instead would give wrong answers
                self._refusal = f"its `initial_state` is missing: {error}"
        names = state.input_name, state.output_name
        return config.SequenceState(*names, _datatype(state), tuple(state.dims), initial)
