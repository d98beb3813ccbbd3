"""What a `.tflite` file says, as plain data. Every index in it is in range."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from core_ops.model import Array


@dataclass(frozen=True, slots=True)
class Sparsity:
    order: tuple[int, ...]
    blocked_axes: tuple[int, ...]
    levels: tuple[int | tuple[Array, Array], ...]  # a dense size, or segments and indices


@dataclass(frozen=True, slots=True)
class Blocks:
    """Quantization with a scale for each `size` neighbours along the last axis."""

    size: int
    scales: "Tensor"
    has_zero_points: bool


@dataclass(slots=True)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # the shape, with -1 where a dimension may vary
    buffer: Array | None
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    quantized_dimension: int = 0
    blocks: Blocks | None = None
    is_variable: bool = False
    sparsity: Sparsity | None = None
    unread: dict[str, Any] = field(default_factory=dict)  # the other fields that are set


@dataclass(slots=True)
class Operator:
    name: str  # of the builtin, or the custom code
    is_custom: bool
    inputs: tuple[int, ...]  # -1 is an omitted one
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options_table: str | None  # its name in the schema
    options: Mapping[str, Any]
    custom_options: bytes
    refusal: str | None = None  # where it is known before the operator is translated


@dataclass(frozen=True, slots=True)
class Subgraph:
    tensors: list[Tensor]
    operators: list[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Signature:
    """Its indices are not checked, as a broken one must not keep the model from loading."""

    name: str
    subgraph: int
    inputs: tuple[tuple[str, int], ...]  # each tensor's index, after the signature's name for it
    outputs: tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class File:
    subgraphs: list[Subgraph]  # the first is the model
    signatures: list[Signature]
    metadata: Array | None
