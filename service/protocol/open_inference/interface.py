"""A model as the protocol's clients see it: its file, with what its configuration changes."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from core_ops.errors import quote
from core_ops.formats.description import metadata
from core_ops.model import UNKNOWN, Operand
from core_ops.runtime.program import Program
from core_ops.wire.encoding import Json
from service.protocol.open_inference.config import (
    Control,
    Dims,
    ModelConfig,
    SequenceState,
    TensorConfig,
    ignored,
)
from service.protocol.open_inference.datatypes import DATATYPE_OF


class ShapeOverride(NamedTuple):
    """An input or an output whose shape the configuration changes. Both have the batch axis."""

    dims: Dims  # for clients
    reshape: Dims | None = None  # for the model


class Interface:
    """Where the configuration contradicts the model's file, the file wins, with a warning."""

    def __init__(self, program: Program, config: ModelConfig | None = None) -> None:
        self.program, self.config = program, config or ModelConfig()
        self.warnings = list(self.config.warnings)
        self.max_batch_size = 0
        self.takes_one_row = False  # the file fixes the batch size at 1, so rows run in turn
        self.inputs: dict[str, ShapeOverride] = {}
        self.outputs: dict[str, ShapeOverride] = {}
        self.controls: list[Control] = []
        self.states: list[SequenceState] = []
        if self.config.written:
            graph = program.graph
            outputs = dict(zip(graph.output_names, program.plan().outputs, strict=True))
            self._fit_batching(graph.declared_inputs, outputs)
            self._fit_sequences(graph.declared_inputs, outputs)
            self.inputs = self._overrides("input", graph.declared_inputs, self.config.inputs)
            self.outputs = self._overrides("output", outputs, self.config.outputs)

    @property
    def hidden_inputs(self) -> list[str]:
        """Those that the server supplies in a sequence."""
        return [x.input for x in self.controls] + [x.input for x in self.states]

    @property
    def hidden_outputs(self) -> list[str]:
        return [x.output for x in self.states if x.output not in self.config.outputs]

    def labels(self, output: str) -> tuple[str, ...]:
        configured = self.config.outputs.get(output, TensorConfig()).labels
        return configured or self._own_labels.get(output, ())

    def metadata(self, signature: str | None = None) -> Json:
        """The file's, with the labels that the configuration gives."""
        graph = self.program.signature(signature).graph
        configured = {
            name: labels
            for name, key in zip(graph.output_names, graph.outputs, strict=True)
            if (labels := self.config.outputs.get(key, TensorConfig()).labels)
        }
        own = metadata(graph)
        return own | {"labels": own["labels"] | configured}

    @cached_property
    def _own_labels(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(x) for name, x in metadata(self.program.graph)["labels"].items()}

    def _ignore(self, setting: str, cause: str) -> None:
        self.warnings.append(ignored(setting, cause))

    def _fit_batching(self, inputs: Mapping[str, Operand], outputs: Mapping[str, Operand]) -> None:
        if self.config.max_batch_size and inputs:
            takes_one_row = any(dimensions(x)[:1] == (1,) for x in inputs.values())
            allowed = [(-1,), (1,)] if takes_one_row else [(-1,)]
            for name, x in (*inputs.items(), *outputs.items()):
                if not x.type.is_tensor or dimensions(x)[:1] not in allowed:
                    cause = f"{quote(name)} has the shape {list(dimensions(x))}, with no batch axis"
                    self._ignore("max_batch_size", cause)
                    break
            else:
                self.max_batch_size, self.takes_one_row = self.config.max_batch_size, takes_one_row
        if self.config.dynamic_batching and not self.max_batch_size:
            self._ignore("dynamic_batching", "it needs a `max_batch_size`")

    def _fit_sequences(self, inputs: Mapping[str, Operand], outputs: Mapping[str, Operand]) -> None:
        if not (configured := self.config.sequence_batching):
            return
        self.controls = [x for x in configured.controls if x.input in inputs]
        self.states = [x for x in configured.states if x.input in inputs and x.output in outputs]
        for control in configured.controls:
            if control not in self.controls:
                self._ignore("control_input", f"the model has no input {quote(control.input)}")
        for state in configured.states:
            if state not in self.states:
                names = f"input {quote(state.input)} or no output {quote(state.output)}"
                self._ignore("state", f"the model has no {names}")

    def _overrides(
        self, role: str, declared: Mapping[str, Operand], configured: Mapping[str, TensorConfig]
    ) -> dict[str, ShapeOverride]:
        for name in configured:
            if name not in declared:
                self._ignore(role, f"the model has no {role} {quote(name)}")
        overrides = {}
        for name, operand in declared.items():
            own = None if operand.shape is UNKNOWN else dimensions(operand)
            if own and self.takes_one_row:
                own = (-1, *own[1:])
                overrides[name] = ShapeOverride(own)
            tensor, where = configured.get(name, TensorConfig()), f"{role} {quote(name)}"
            if tensor.datatype and tensor.datatype != (actual := DATATYPE_OF[operand.type].name):
                self._ignore("data_type", f"{where} is {actual} in the model's file")
            if override := self._override(where, own, tensor):
                overrides[name] = override
        return overrides

    def _override(self, where: str, own: Dims | None, tensor: TensorConfig) -> ShapeOverride | None:
        if tensor.dims is None:
            if tensor.reshape is not None:
                self._ignore("reshape", f"{where} has no `dims`")
            return None
        batch = (-1,) if self.config.max_batch_size else ()
        dims = (*batch, *tensor.dims)
        inner = dims if tensor.reshape is None else (*batch, *tensor.reshape)
        if not inner and own == (1,):  # a scalar, as such a model shows it
            inner = own
        merged = inner if own is None else _merged(own, inner)
        if merged is None or min((*dims, *inner)) < -1:
            setting = "dims" if tensor.reshape is None else "reshape"
            self._ignore(setting, f"{where} is {list(own or ())} in the file, not {list(inner)}")
        elif inner == dims:
            return ShapeOverride(merged)
        elif (inner.count(-1), math.prod(inner)) != (dims.count(-1), math.prod(dims)):
            self._ignore("reshape", f"{where} has another number of elements than its `dims`")
        else:
            return ShapeOverride(dims, inner)
        return None


def dimensions(operand: Operand) -> Dims:
    """An unknown rank is [-1], and a scalar is [1]."""
    if operand.shape is UNKNOWN:
        return (-1,)
    sizes = tuple(-1 if size is UNKNOWN else int(size) for size in operand.shape)
    return sizes if operand.type.is_tensor else (1,)


def fits(shape: Dims, dims: Dims) -> bool:
    return _merged(shape, dims) is not None


def converted(shape: Dims, source: Dims, target: Dims) -> Dims:
    """A shape that fits `source`, as `target` has it. The sizes that vary keep their order."""
    varying = (size for size, stated in zip(shape, source, strict=True) if stated == -1)
    return tuple(next(varying) if stated == -1 else stated for stated in target)


def _merged(first: Dims, second: Dims) -> Dims | None:
    pairs = list(zip(first, second, strict=False))
    if len(first) != len(second) or any(a != b and -1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == -1 else a for a, b in pairs)
