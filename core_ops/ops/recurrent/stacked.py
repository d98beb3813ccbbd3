"""ONNX's recurrent layers, which stack all gates and both directions in each tensor."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import clearing, copying
from core_ops.kernels.recurrent import stacked
from core_ops.kernels.recurrent.stacked import Activation, Cell, Function, Walk
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import F32, I32
from core_ops.ops.recurrent.base import Arrays, OptionalSized, Recurrent, Sized
from core_ops.ops.recurrent.weights import Matrices, Packing, padded
from core_ops.schema import (
    Bool,
    Compound,
    Example,
    Float,
    Ints,
    Launches,
    Output,
    Step,
    require,
    require_equal,
    rule,
    sample,
)

_COMMON = f"""A second direction runs backward. With `batch_major`, the batch comes first in
    `input`, the states and `output`. A batch stops at its entry of `lengths`: later outputs are 0,
    and its state stays. An omitted bias or state is 0. Sums are float32; float16 is rounded once.

    The codes of `activations` are {", ".join(f"{f.value} (`{f.name}`)" for f in Function)}. ONNX
    defines them, and which take an α or a β."""


def _spread(*arguments: Any) -> None:
    """Each vector as a row, with each gate's part padded. An omitted one is all zeros."""
    *vectors, units, out = arguments
    out.fill(0)
    for vector, row in zip(vectors, out, strict=True):
        if vector is not None:
            gates = vector.reshape(-1, units)
            row.reshape(-1, padded(units))[: len(gates), :units] = gates


def _gates(stack: Array, units: int, gates: range) -> tuple[Matrices, Arrays]:
    arrays = {str(gate): stack[gate * units :][:units] for gate in gates}
    return Matrices(lambda name: Operand(F32, arrays[name].shape), [[x] for x in arrays]), arrays


def _working_copy(initial: Array | None, shape: Shape) -> Packing:
    yield clearing(state := scratch((shape[0], padded(shape[1])), np.float32))
    if initial is not None:
        yield copying(initial, state[:, : shape[1]])
    return state


def _vectors(call: "_Stacked", direction: int, arrays: Arrays) -> Packing:
    """A row for each of the two biases, and one for any peepholes."""
    units = call.sizes["units"]
    rows: list[Array | None] = [None, None]
    if "bias" in arrays:
        rows[:] = np.split(arrays["bias"][direction], 2)
    if "peepholes" in arrays:
        rows.append(arrays["peepholes"][direction])
    shape = len(rows), call.gate_count * padded(units)
    if all(row is None for row in rows):
        return np.zeros(shape, np.float32)
    return (yield from PackedArray(_spread, shape, np.float32, units)(*rows))


def _run_direction(
    call: "_Stacked", direction: int, arrays: Arrays, out: Array, *finals: Array
) -> Launches:
    units, batches, count = call.sizes["units"], call.sizes["batches"], call.gate_count
    x, stack = arrays["input"], arrays["recurrent_weights"][direction]
    own: Any = np.s_[:, direction] if call.batch_major else direction

    matrices, parts = _gates(arrays["weights"][direction], units, range(count))
    sums = yield from matrices.times(parts, x.reshape(math.prod(x.shape[:2]), x.shape[2]))
    matrices, parts = _gates(stack, units, range(count - (call.kind is Cell.GRU)))
    recurrent = late_weights = yield from matrices.packed(parts)
    gates = late = scratch((batches, matrices.width), np.float32)
    if call.kind is Cell.GRU:  # the candidate's product has to wait for the reset gate
        matrices, parts = _gates(stack, units, range(2, 3))
        late_weights = yield from matrices.packed(parts)
        late = scratch((batches, matrices.width), np.float32)
    vectors = yield from _vectors(call, direction, arrays)

    states = []
    for name in "state_in", "cell_in":
        initial = arrays[name][own] if name in arrays else None
        states.append((yield from _working_copy(initial, (batches, units))))
    inputs = sums, recurrent, late_weights, vectors, arrays.get("lengths", np.zeros(0, np.int32))
    settings = int(call.kind), call.functions(direction), call.walk(direction)
    yield stacked.run.on(*inputs, *settings, gates, late, *states, out.reshape(-1))
    for state, final in zip(states, finals, strict=False):
        yield copying(state[:, :units], final[own])


def _prepare(call: "_Stacked") -> Step:
    def step(*arrays: Any) -> Launches:
        inputs, outputs = call.by_name(arrays), arrays[-len(call.results) :]
        for direction in range(call.sizes["directions"]):
            yield from _run_direction(call, direction, inputs, *outputs)

    return step


class _Stacked(Recurrent):
    gate_count: ClassVar[int]
    default_functions: ClassVar[tuple[Function, ...]]

    input = Sized("T", "steps batches input_size", "The sequence")
    weights = Sized("T", "directions gate_rows input_size", "The input weights, gate after gate")
    recurrent_weights = Sized("T", "directions gate_rows units", "The recurrent weights")
    bias = OptionalSized("T", "directions bias_rows", "The input biases, then the recurrent ones")
    lengths = OptionalSized(I32, "batches", "How many steps each batch has")
    state_in = OptionalSized("T", "directions batches units", "The output before the first step")
    reverse = Bool("Whether a single direction runs backward.", default=False)
    batch_major = Bool(
        "Whether the batch is the first dimension.",
        default=False,
        transposes=dict.fromkeys(["input", "state_in", "cell_in"], (1, 0, 2)),
    )
    clip = Float("The greatest magnitude that a gate's sum keeps.", above=0, default=math.inf)
    activations = Ints("The code of each function, direction after direction.", default=None)
    coefficients = Ints(
        "Each function's α and β; by default 1 and 0.", type=F32, rank=2, default=None
    )
    output = Output("T", "Each step's output: `[steps, directions, batches, units]`.")
    state_out = Output("T", "Each direction's last output, laid out like `state_in`.")

    types = float_rows(_prepare, level=None)
    error = Compound(absolute=True)

    @property
    def kind(self) -> Cell:
        raise NotImplementedError

    def dimensions(self, declared: Sequence[str]) -> Sequence[str]:
        is_swapped = len(declared) == 3 and declared[1] == "batches" and self.batch_major
        return (declared[1], declared[0], declared[2]) if is_swapped else declared

    @rule
    def gates_are_stacked(self) -> None:
        directions, units = self.recurrent_weights.shape[0], self.recurrent_weights.shape[2]
        cause = f"has {directions} directions; it must have 1 or 2"
        require((directions == 1) | (directions == 2), "recurrent_weights", cause)
        require(units > 0, "recurrent_weights", "has no units; it must have 1 or more")
        counts = {"weights": self.gate_count, "bias": 2 * self.gate_count, "peepholes": 3}
        for name in filter(self.has, counts):
            rows, why = self.tensor(name).shape[1], f"{counts[name]} for each unit"
            require_equal(name, "a second dimension of", rows, counts[name] * units, why)

    @rule
    def functions_are_known(self) -> None:
        count = self.weights.shape[0] * len(self.default_functions)
        for name, shape in ("activations", (count,)), ("coefficients", (count, 2)):
            if name in self.list_shapes:
                require_equal(name, "shape", self.list_shapes[name], shape)
        for code in self.activations or ():
            cause = f"holds {code}; each must lie from 0 to {max(Function):d}"
            require(0 <= code <= max(Function), "activations", cause)

    def functions(self, direction: int) -> tuple[Activation, ...]:
        """Three, even if the cell uses fewer. The third takes no gate's sum, so has no clip."""
        count, found = len(self.default_functions), []
        codes = self.activations or self.default_functions * 2
        for place, clip in enumerate((self.clip, self.clip, math.inf)):
            index = direction * count + place % count
            pair = self.coefficients[index] if self.coefficients else (1, 0)
            alpha, beta = map(np.float32, (1, 1) if codes[index] == Function.TANH else pair)
            found.append(Activation(int(codes[index]), alpha, beta, np.float32(clip)))
        return tuple(found)

    def _output_sizes(self) -> Shape:
        return tuple(self.sizes[name] for name in ("steps", "directions", "batches", "units"))

    def walk(self, direction: int) -> Walk:
        steps, directions, batches, units = self._output_sizes()
        course = steps, bool(direction) or (directions == 1 and self.reverse), units
        if self.batch_major:
            row = directions * units
            return Walk(*course, 1, steps, direction * units, row, steps * row)
        plane = batches * units
        return Walk(*course, batches, 1, direction * plane, directions * plane, units)

    def shapes(self) -> list[Shape]:
        steps, directions, batches, units = self._output_sizes()
        if self.batch_major:
            output, state = (batches, steps, directions, units), (batches, directions, units)
        else:
            output, state = (steps, directions, batches, units), (directions, batches, units)
        return [output, *[state] * (len(self.output_parameters) - 1)]


def _example(gates: int) -> Example:
    return Example(
        {
            "input": sample(F32, [[[1.0, 2.0]], [[-1.0, 0.5]]]),
            "weights": sample(F32, [[[0.5, -0.25]] * gates]),
            "recurrent_weights": sample(F32, [[[0.25]] * gates]),
        }
    )


class StackedRnn(_Stacked, name="STACKED_RNN"):
    __doc__ = f"""Runs ONNX's plain recurrent layer over a sequence, in one direction or both.

    A step is h = f(W·x + R·h + both biases). By default f is `TANH`.

    {_COMMON}
    """

    gate_count, default_functions = 1, (Function.TANH,)
    example = _example(gate_count)

    @property
    def kind(self) -> Cell:
        return Cell.RNN


class StackedGru(_Stacked, name="STACKED_GRU"):
    __doc__ = f"""Runs ONNX's gated recurrent unit over a sequence, in one direction or both.

    The gates are update, reset and candidate. The first two, z and r, are f(W·x + R·h + both
    biases). The candidate c is g(W·x + R·(r × h) + both biases), and h becomes z × h + (1 − z) × c.
    By default f is `SIGMOID` and g is `TANH`.

    {_COMMON}
    """

    reset_last = Bool(
        "Whether r scales R·h and its bias instead of h, as in PyTorch.", default=False
    )
    gate_count, default_functions = 3, (Function.SIGMOID, Function.TANH)
    example = _example(gate_count)

    @property
    def kind(self) -> Cell:
        return Cell.GRU_RESET_LAST if self.reset_last else Cell.GRU


class StackedLstm(_Stacked, name="STACKED_LSTM"):
    __doc__ = f"""Runs ONNX's long short-term memory over a sequence, in one direction or both.

    The gates are input, output, forget and candidate. The first three are f(W·x + R·h + both biases
    + peephole × cell state), where the output gate sees the new cell state. The candidate has g
    and no peephole. The cell state becomes forget × itself + input × candidate, and h is the output
    gate times the third function of that. By default the functions are `SIGMOID`, `TANH`, `TANH`.

    {_COMMON}
    """

    cell_in = OptionalSized("T", "directions batches units", "The cell state before the first step")
    peepholes = OptionalSized("T", "directions peephole_rows", "The first three gates' peepholes")
    coupled = Bool("Whether the forget gate is 1 less the input gate.", default=False)
    cell_out = Output("T", "Each direction's last cell state, laid out like `cell_in`.")
    gate_count, default_functions = 4, (Function.SIGMOID, Function.TANH, Function.TANH)
    example = _example(gate_count)

    @property
    def kind(self) -> Cell:
        return Cell.COUPLED_LSTM if self.coupled else Cell.LSTM
