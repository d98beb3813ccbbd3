"""What the float LSTMs and RNNs share: one step, a sequence, or a sequence in both directions.

A `Cell` runs one `Direction`, and is all that differs between the two families.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from core_ops.blocks.float16 import via_float32
from core_ops.errors import Invalid, either
from core_ops.kernels.recurrent.floats import Walk
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import F16, F32, FLOAT16, FLOAT32, SYMM8
from core_ops.ops.recurrent.base import Arrays, MaybeDynamic, OptionalSized, Recurrent, Sized
from core_ops.schema import Bool, Launches, Prepare, Row, Step, require, rule

TIME_MAJOR_DOC = "Whether sequences are `[steps, batches, ...]`, not `[batches, steps, ...]`."
SEQUENCES = dict.fromkeys(["input", "aux_input"], (1, 0, 2))  # what `time_major` transposes
MERGE_DOC = "Whether the backward output follows the forward one in the first output's last axis."
ACTIVATION_DOC = "The activation function."
DIRECTIONS = ("fw_", "bw_")
INPUT_SIZES = {"fw_": "input_size", "bw_": "bw_input_size"}


def sequence_input() -> Sized:
    return Sized("T", "steps batches input_size", "The sequence, as `time_major` lays it out")


def asymmetric_flag() -> Bool:
    doc = "With 8-bit matrices, whether what they multiply is quantized with a zero point."
    return Bool(doc, default=False, since=None)


def auxiliary_input() -> OptionalSized:
    return OptionalSized("T", "steps batches aux_size", "A second sequence, laid out like `input`")


def as_laid_out(dimensions: Sequence[str], time_major: bool) -> Sequence[str]:
    """The names of a tensor's dimensions. Those of a sequence are declared time-major."""
    if dimensions[0] != "steps":
        return dimensions
    if time_major is UNKNOWN:
        return "outer", "inner", dimensions[2]
    return dimensions if time_major else ("batches", "steps", dimensions[2])


def walk_of(call: Recurrent, *, backward: bool = False, column: int = 0) -> Walk:
    steps, batches = call.sizes.get("steps", 1), call.sizes["batches"]
    step, batch = (batches, 1) if vars(call).get("time_major") else (1, steps)
    if backward:
        return Walk(steps, (steps - 1) * step, -step, batch, column)
    return Walk(steps, 0, step, batch, column)


@dataclass(frozen=True)
class Direction:
    """One direction of a call. Its inputs and dimensions are named with a prefix."""

    call: "FloatRecurrent"
    prefix: str
    sources: tuple[str, ...]  # the sequences that it reads, side by side
    walk: Walk

    def size(self, dimension: str) -> int:
        return self.call.sizes[self.prefix + dimension]

    def has(self, name: str) -> bool:
        return self.call.has(self.prefix + name)

    def tensor(self, name: str) -> Operand:
        return self.call.tensor(self.prefix + name)


class Cell(Protocol):
    def launches(
        self, arrays: Arrays, xs: Sequence[Array], out: Array, states: Sequence[Array]
    ) -> Launches:
        """Each of `xs`, and `out`, has a row for each step of each batch. `states` is empty, or
        gets the last ones. The names of `arrays` lack the layer's prefix."""


class FloatRecurrent(MaybeDynamic):
    """One step of one direction, unless a subclass says more."""

    state_sizes: ClassVar[Sequence[str]]  # the width of each state; the first is the output's
    prefixes: ClassVar[Sequence[str]] = ("",)

    def directions(self) -> list[Direction]:
        return [Direction(self, "", ("input",), walk_of(self))]

    def targets(self, outputs: Sequence[Any]) -> list[tuple[Array, Sequence[Array]]]:
        """Among a step's outputs, each layer's output and last states."""
        *states, out = outputs
        return [(out, states[-len(self.state_sizes) :])]

    def output_shape(self, prefix: str = "") -> Shape:
        return (*self.input.shape[:-1], self.sizes[prefix + self.state_sizes[0]])

    def state_shapes(self) -> list[Shape]:
        names = [prefix + name for prefix in self.prefixes for name in self.state_sizes]
        return [(self.sizes["batches"], self.sizes[name]) for name in names]


class Unidirectional(FloatRecurrent):
    """A sequence. The last states are optional outputs."""

    def dimensions(self, declared: Sequence[str]) -> Sequence[str]:
        return as_laid_out(declared, vars(self)["time_major"])

    def sequence_counts(self) -> Sequence[int]:
        """How many of the outputs may be sequences."""
        return (1,)

    def output_count(self, declared: int | None) -> int:
        sequences, states = self.sequence_counts(), len(self.prefixes) * len(self.state_sizes)
        if declared is None:
            return sequences[0] if len(sequences) == 1 else UNKNOWN
        if declared not in sequences and declared - states not in sequences:
            raise Invalid(
                f"got {declared} outputs; this call has {either(sequences)}, or"
                f" {either(count + states for count in sequences)} with the last states",
                operand="outputs",
                rule="G1",
            )
        return declared

    @property
    def returns_states(self) -> bool:
        return len(self.results) > len(self.prefixes)

    def extra_level(self) -> int:
        return 4 if self.returns_states else 3

    def shapes(self) -> list[Shape]:
        return [self.output_shape(), *self.state_shapes() * self.returns_states]

    def targets(self, outputs: Sequence[Any]) -> list[tuple[Array, Sequence[Array]]]:
        out, states = outputs
        return [(out, states)]


class Bidirectional(Unidirectional):
    """Two layers. With auxiliary weights, both read `aux_input` beside `input` (cross linking);
    without them, the backward one reads it in place of `input` (parallel linking)."""

    prefixes = DIRECTIONS
    aux_weights: ClassVar[str]  # an input that a layer has if it has any auxiliary weights

    @property
    def is_merged(self) -> bool:
        return bool(vars(self)["merge_outputs"])

    @property
    def is_cross_linked(self) -> bool:
        return any(self.has(prefix + self.aux_weights) for prefix in DIRECTIONS)

    @property
    def is_parallel(self) -> bool:
        return self.has("aux_input") and not self.is_cross_linked

    def dimensions(self, declared: Sequence[str]) -> Sequence[str]:
        if declared[-1] == INPUT_SIZES["bw_"]:
            return (declared[0], "aux_size" if self.is_parallel else "input_size")
        return super().dimensions(declared)

    @rule
    def linking_is_complete(self) -> None:
        names = [prefix + self.aux_weights for prefix in DIRECTIONS]
        self.require_together(names, "the auxiliary weights of both directions")
        cause = f"is omitted, but `{names[0]}` is given; give it, or omit the auxiliary weights"
        require(self.has("aux_input") or not self.is_cross_linked, "aux_input", cause)

    def sequence_counts(self) -> Sequence[int]:
        if vars(self)["merge_outputs"] is UNKNOWN:
            return (1, 2)
        return (1,) if self.is_merged else (2,)

    def shapes(self) -> list[Shape]:
        forward, backward = map(self.output_shape, DIRECTIONS)
        merged = (*forward[:-1], forward[-1] + backward[-1])
        sequences = [merged] if self.is_merged else [forward, backward]
        return sequences + self.state_shapes() * self.returns_states

    def directions(self) -> list[Direction]:
        sources = ("input", "aux_input") if self.is_cross_linked else ("input",)
        column = self.output_shape("fw_")[-1] if self.is_merged else 0
        walk = walk_of(self, backward=True, column=column)
        return [
            Direction(self, "fw_", sources, walk_of(self)),
            Direction(self, "bw_", ("aux_input",) if self.is_parallel else sources, walk),
        ]

    def targets(self, outputs: Sequence[Any]) -> list[tuple[Array, Sequence[Array]]]:
        forward, rest = outputs
        backward, *states = [forward, *rest] if self.is_merged else rest
        half = len(states) // 2
        return [(forward, states[:half]), (backward, states[half:])]


def layer_rows(prepares: Sequence[Prepare], level: int) -> tuple[Row, ...]:
    """For float matrices, and for 8-bit ones. W is their type."""
    prepare, dynamic = prepares
    return (
        Row(T=F32, W=F32, S=FLOAT32, level=level, prepare=prepare),
        Row(T=F16, W=F16, S=FLOAT16, level=3, prepare=via_float32(prepare)),
        Row(T=F32, W=SYMM8, S=FLOAT32, level=None, prepare=dynamic),
    )


def prepare_directions(cell: Callable[[Direction], Cell], call: FloatRecurrent) -> Step:
    directions = call.directions()
    cells = [cell(direction) for direction in directions]

    def step(*arguments: Any) -> Launches:
        arrays, targets = call.by_name(arguments), call.targets(arguments[len(call.sources) :])
        for direction, prepared, (out, states) in zip(directions, cells, targets, strict=True):
            own = {name.removeprefix(direction.prefix): array for name, array in arrays.items()}
            xs = [rows_of(arrays[name]) for name in direction.sources]
            yield from prepared.launches(own, xs, rows_of(out), states)

    return step


def rows_of(array: Array) -> Array:
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
