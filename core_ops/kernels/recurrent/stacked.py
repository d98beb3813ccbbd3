"""The time steps of the recurrent layers whose gates are stacked in one tensor.

`sums` holds the input's products for every step of every batch. A row of it, or of `gates`, has the
gates side by side, each padded to whole vectors. No result depends on the padding.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out1, Out2, inline, kernel
from core_ops.kernels.math.elementary import exp, log
from core_ops.kernels.math.sigmoid import logistic, tanh
from core_ops.kernels.recurrent.products import multiply
from core_ops.kernels.vector import (
    LANES,
    Vector,
    absolute,
    fma,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_upto,
)


class Cell(IntEnum):
    RNN = 0
    GRU = 1  # the reset gate scales the state, which is then multiplied
    GRU_RESET_LAST = 2  # it scales the product
    LSTM = 3
    COUPLED_LSTM = 4


class Function(IntEnum):
    SIGMOID = 0
    TANH = 1
    RELU = 2
    AFFINE = 3
    LEAKY_RELU = 4
    THRESHOLDED_RELU = 5
    SCALED_TANH = 6
    HARD_SIGMOID = 7
    SOFTSIGN = 8
    ELU = 9
    SOFTPLUS = 10


class Activation(NamedTuple):
    function: int
    alpha: np.float32
    beta: np.float32
    clip: np.float32  # of its input; infinite for none


class Walk(NamedTuple):
    """Time t of batch b is row `t * step + b * batch` of `sums`. `out_` counts elements."""

    steps: int
    is_backward: bool
    units: int
    step: int
    batch: int
    out_start: int
    out_step: int
    out_batch: int


@inline
def _activate(x: Vector, activation: Activation) -> Vector:
    function, alpha, beta, clip = activation
    x = minimum(clip, maximum(-clip, x))  # in this order, NaN passes through
    if function == Function.SIGMOID:
        return logistic(x)
    if function == Function.TANH or function == Function.SCALED_TANH:
        return tanh(x * beta) * alpha
    if function == Function.ELU or function == Function.SOFTPLUS:
        power = exp(-absolute(x))
        if function == Function.ELU:
            return select(x < 0.0, (power - 1.0) * alpha, x)
        return maximum(0.0, x) + log(1.0 + power)
    if function == Function.RELU:
        return maximum(0.0, x)
    if function == Function.LEAKY_RELU:
        return select(x < 0.0, x * alpha, x)
    if function == Function.THRESHOLDED_RELU:
        return select(x <= alpha, 0.0, x)
    if function == Function.SOFTSIGN:
        return x / (1.0 + absolute(x))
    line = x * alpha + beta
    return line if function == Function.AFFINE else minimum(1.0, maximum(0.0, line))


@inline
def _total(gates: Any, sums: Any, vectors: Any, at: int) -> Vector:
    """A gate's two products and its two biases."""
    biases = load(vectors, at, LANES) + load(vectors, vectors.shape[1] + at, LANES)
    return load(gates, at, LANES) + load(sums, at, LANES) + biases


@inline
def _step_lstm(
    kind: int, gates: Any, sums: Any, vectors: Any, functions: Any, state: Any, cell: Any
) -> None:
    pitch, peepholes = state.size, 2 * vectors.shape[1]
    f, g, h = functions
    for i in range(0, pitch, LANES):
        old = load(cell, i, LANES)
        admit = _total(gates, sums, vectors, i)
        forget = _total(gates, sums, vectors, 2 * pitch + i)
        if len(vectors) > 2:
            admit = fma(load(vectors, peepholes + i, LANES), old, admit)
            forget = fma(load(vectors, peepholes + 2 * pitch + i, LANES), old, forget)
        admit = _activate(admit, f)
        forget = 1.0 - admit if kind == Cell.COUPLED_LSTM else _activate(forget, f)
        candidate = _activate(_total(gates, sums, vectors, 3 * pitch + i), g)
        store(cell, i, fma(admit, candidate, forget * old))
    for i in range(0, pitch, LANES):
        new, release = load(cell, i, LANES), _total(gates, sums, vectors, pitch + i)
        if len(vectors) > 2:
            release = fma(load(vectors, peepholes + pitch + i, LANES), new, release)
        store(state, i, _activate(release, f) * _activate(new, h))


@inline
def _open_gru(gates: Any, sums: Any, vectors: Any, f: Activation, state: Any, reset: Any) -> None:
    """Leaves the update and reset gates in `gates`, and the state times the latter in `reset`."""
    for i in range(0, 2 * state.size, LANES):
        store(gates, i, _activate(_total(gates, sums, vectors, i), f))
    for i in range(0, state.size, LANES):
        store(reset, i, load(gates, state.size + i, LANES) * load(state, i, LANES))


@inline
def _close_gru(
    kind: int, gates: Any, late: Any, sums: Any, vectors: Any, g: Activation, state: Any
) -> None:
    pitch = state.size
    for i in range(0, pitch, LANES):
        at = 2 * pitch + i
        recurrent = load(vectors, vectors.shape[1] + at, LANES)
        if kind == Cell.GRU:
            recurrent += load(late, i, LANES)
        else:
            recurrent = (recurrent + load(gates, at, LANES)) * load(gates, pitch + i, LANES)
        candidate = _activate(load(sums, at, LANES) + load(vectors, at, LANES) + recurrent, g)
        update = load(gates, i, LANES)
        store(state, i, fma(update, load(state, i, LANES), (1.0 - update) * candidate))


@kernel
def run(
    sums: In2[np.float32],
    recurrent: In3[np.float32],
    late_weights: In3[np.float32],
    vectors: In2[np.float32],
    lengths: In1[np.int32],
    kind: int,
    functions: tuple[Activation, Activation, Activation],
    walk: Walk,
    gates: Out2[np.float32],
    late: Out2[np.float32],
    state: Out2[np.float32],
    cell: Out2[np.float32],
    out: Out1[np.float32],
) -> None:
    """`vectors` has rows for the two biases, and perhaps the peepholes. `lengths` may be empty.

    A `GRU` keeps its reset state in `cell`, and that times `late_weights` in `late`.
    """
    is_gru = kind == Cell.GRU or kind == Cell.GRU_RESET_LAST
    for turn in range(walk.steps):
        time = walk.steps - 1 - turn if walk.is_backward else turn
        for is_late in range(1 + (kind == Cell.GRU)):  # a loop, so that `multiply` is compiled once
            x, weights, y = (cell, late_weights, late) if is_late else (state, recurrent, gates)
            multiply(x, weights, turn, y)
            for b in range(len(state) if is_gru and not is_late else 0):
                own = sums[time * walk.step + b * walk.batch]
                _open_gru(gates[b], own, vectors, functions[0], state[b], cell[b])
        for b in range(len(state)):
            own = sums[time * walk.step + b * walk.batch]
            is_over = lengths.size > 0 and time >= lengths[b]
            if is_over:
                pass
            elif is_gru:
                _close_gru(kind, gates[b], late[b], own, vectors, functions[1], state[b])
            elif kind == Cell.RNN:
                for i in range(0, walk.units, LANES):
                    store(state[b], i, _activate(_total(gates[b], own, vectors, i), functions[0]))
            else:
                _step_lstm(kind, gates[b], own, vectors, functions, state[b], cell[b])
            to = walk.out_start + time * walk.out_step + b * walk.out_batch
            for i in range(0, walk.units, LANES):
                result = load(state[b], i, LANES)
                store_upto(
                    out, to + i, walk.units - i, splat(np.float32(0), LANES) if is_over else result
                )
