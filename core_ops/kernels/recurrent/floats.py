"""The time steps of the float recurrent layers.

`sums` holds the input's products for every step of every batch. Working rows are padded to whole
vectors, and no result depends on the padding.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out2, Out3, inline, kernel
from core_ops.kernels.math.sigmoid import logistic, tanh
from core_ops.kernels.recurrent.products import multiply
from core_ops.kernels.vector import (
    LANES,
    Vector,
    bitcast,
    convert,
    fma,
    iota,
    load,
    load_upto,
    maximum,
    minimum,
    reduce_sum,
    select,
    splat,
    store,
    store_upto,
)

# An LSTM's gates as they lie side by side, with the one that may be missing last.
GATE_ORDER = ("forget", "cell", "output", "input")
_FORGET, _CELL, _OUTPUT, _INPUT = range(4)
# Where each kind starts among the rows of an LSTM's `vectors`, which have one for each gate.
_PEEPHOLE, _LAYER_NORM, _BIAS, _PROJECTION_BIAS = range(0, 16, 4)
_TERMS = 16  # that a sum takes at a time, on every CPU


class Nonlinearity(IntEnum):
    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5
    LOGISTIC = 6


class Walk(NamedTuple):
    """Step t of batch b is the row `first + t * step + b * batch` of `sums` and of the output."""

    steps: int
    first: int
    step: int
    batch: int
    column: int  # where this layer's part of an output row starts


class LstmOptions(NamedTuple):
    activation: int
    has_input_gate: bool
    has_peepholes: bool
    is_normalized: bool
    cell_clip: np.float32  # infinite for none
    projection_clip: np.float32


@inline
def _clamp(x: Vector, low: float, high: float) -> Vector:
    return minimum(high, maximum(low, x))  # in this order, NaN passes through


@inline
def _activate(x: Vector, activation: int) -> Vector:
    if activation == Nonlinearity.TANH:
        return tanh(x)
    if activation == Nonlinearity.LOGISTIC:
        return logistic(x)
    if activation == Nonlinearity.RELU:
        return maximum(0.0, x)
    if activation == Nonlinearity.RELU1:
        return _clamp(x, -1.0, 1.0)
    if activation == Nonlinearity.RELU6:
        return _clamp(x, 0.0, 6.0)
    if activation == Nonlinearity.SIGN_BIT:
        return convert((bitcast(x, np.int32) < 0) & (x == x), np.float32)  # CPUs differ on NaN's
    return x


@inline
def _get(rows: Any, row: int, at: int) -> Vector:
    return load(rows, row * rows.shape[1] + at, LANES)


@inline
def _put(rows: Any, row: int, at: int, vector: Vector) -> None:
    store(rows, row * rows.shape[1] + at, vector)


@inline
def _pad_rows(source: Any, target: Any) -> None:
    rows, width = source.shape
    for row in range(rows):
        for i in range(0, width, LANES):
            _put(target, row, i, load_upto(source, row * width + i, width - i, LANES))


@inline
def _emit(state: Any, width: int, walk: Walk, first: int, out: Any) -> None:
    for batch in range(state.shape[0]):
        at = (first + batch * walk.batch) * out.shape[1] + walk.column
        for i in range(0, width, LANES):
            store_upto(out, at + i, width - i, _get(state, batch, i))


@inline
def _normalize(gates: Any, batch: int, start: int, units: int, vectors: Any, row: int) -> None:
    at = batch * gates.shape[1] + start
    total = squares = splat(np.float32(0), _TERMS)
    for i in range(0, units, _TERMS):
        some = load_upto(gates, at + i, gates.size - at - i, _TERMS)
        total += select(iota(_TERMS) < units - i, some, 0.0)
    mean = reduce_sum(total) / np.float32(units)
    for i in range(0, units, _TERMS):
        some = load_upto(gates, at + i, gates.size - at - i, _TERMS)
        centred = select(iota(_TERMS) < units - i, some - mean, 0.0)
        squares = fma(centred, centred, squares)
    factor = np.float32(1) / np.sqrt(reduce_sum(squares) / np.float32(units) + np.float32(1e-8))
    for i in range(0, units, LANES):
        standard = (_get(gates, batch, start + i) - mean) * factor
        _put(gates, batch, start + i, standard * _get(vectors, row, i))


@inline
def _complete(
    gate: int, gates: Any, batch: int, cell: Any, units: int, vectors: Any, options: LstmOptions
) -> None:
    """A gate's peephole and layer normalization."""
    start = gate * cell.shape[1]
    if options.has_peepholes and gate != _CELL:
        for i in range(0, units, LANES):
            peeped = _get(vectors, _PEEPHOLE + gate, i) * _get(cell, batch, i)
            _put(gates, batch, start + i, _get(gates, batch, start + i) + peeped)
    if options.is_normalized:
        _normalize(gates, batch, start, units, vectors, _LAYER_NORM + gate)


@inline
def _biased(gate: int, gates: Any, batch: int, pitch: int, i: int, vectors: Any) -> Vector:
    return _get(gates, batch, gate * pitch + i) + _get(vectors, _BIAS + gate, i)


@inline
def _run_gates(
    gates: Any, batch: int, units: int, vectors: Any, options: LstmOptions, cell: Any, hidden: Any
) -> None:
    """From the products of one batch to its new cell state and hidden state."""
    pitch, clip = cell.shape[1], options.cell_clip
    for gate in range(3 + options.has_input_gate):
        if gate != _OUTPUT:
            _complete(gate, gates, batch, cell, units, vectors, options)
    for i in range(0, units, LANES):
        forget = logistic(_biased(np.intp(_FORGET), gates, batch, pitch, i, vectors))
        admit = 1.0 - forget
        if options.has_input_gate:
            admit = logistic(_biased(np.intp(_INPUT), gates, batch, pitch, i, vectors))
        candidate = _biased(np.intp(_CELL), gates, batch, pitch, i, vectors)
        updated = fma(
            admit, _activate(candidate, options.activation), forget * _get(cell, batch, i)
        )
        _put(cell, batch, i, _clamp(updated, -clip, clip))
    _complete(np.intp(_OUTPUT), gates, batch, cell, units, vectors, options)
    for i in range(0, units, LANES):
        release = logistic(_biased(np.intp(_OUTPUT), gates, batch, pitch, i, vectors))
        released = _activate(_get(cell, batch, i), options.activation)
        if options.activation == Nonlinearity.NONE:  # NNAPI's buffer still holds the cell gate
            released = _biased(np.intp(_CELL), gates, batch, pitch, i, vectors)
        _put(hidden, batch, i, release * released)


@kernel
def lstm(
    sums: In2[np.float32],
    recurrent: In3[np.float32],
    vectors: In2[np.float32],
    projection: In3[np.float32],
    first_state: In2[np.float32],
    first_cell: In2[np.float32],
    walk: Walk,
    options: LstmOptions,
    gates: Out2[np.float32],
    hidden: Out2[np.float32],
    state: Out2[np.float32],
    cell: Out2[np.float32],
    out: Out2[np.float32],
) -> None:
    """Without a projection, `projection` is empty and `hidden` is `state` itself."""
    (batches, outputs), units = first_state.shape, first_cell.shape[1]
    _pad_rows(first_state, state)
    _pad_rows(first_cell, cell)
    for step in range(walk.steps):
        first = walk.first + step * walk.step
        multiply(state, recurrent, step, gates)
        for batch in range(batches):
            row = first + batch * walk.batch
            for i in range(0, gates.shape[1], LANES):
                _put(gates, batch, i, _get(gates, batch, i) + _get(sums, row, i))
            _run_gates(gates, batch, units, vectors, options, cell, hidden)
        if projection.size:
            multiply(hidden, projection, step, state)
            clip = options.projection_clip
            for batch in range(batches):
                for i in range(0, outputs, LANES):
                    biased = _get(state, batch, i) + _get(vectors, _PROJECTION_BIAS, i)
                    _put(state, batch, i, _clamp(biased, -clip, clip))
        _emit(state, outputs, walk, first, out)


@kernel
def rnn(
    sums: In2[np.float32],
    recurrent: In3[np.float32],
    bias: In2[np.float32],
    first_state: In2[np.float32],
    walk: Walk,
    activation: int,
    products: Out2[np.float32],
    state: Out2[np.float32],
    out: Out2[np.float32],
) -> None:
    batches, units = first_state.shape
    _pad_rows(first_state, state)
    for step in range(walk.steps):
        first = walk.first + step * walk.step
        multiply(state, recurrent, step, products)
        for batch in range(batches):
            for i in range(0, units, LANES):
                total = _get(sums, first + batch * walk.batch, i) + load(bias, i, LANES)
                _put(state, batch, i, _activate(total + _get(products, batch, i), activation))
        _emit(state, units, walk, first, out)


@kernel
def svdf(
    features: In2[np.float32],
    weights: In2[np.float32],
    bias: In1[np.float32],
    state: In3[np.float32],
    activation: int,
    state_out: Out3[np.float32],
    out: Out2[np.float32],
) -> None:
    """`bias` may be empty."""
    (batches, filters, memory), units = state.shape, out.shape[1]
    rank, past = filters // units, memory - 1
    for i in range(0, state.size - 1, LANES):
        left = state.size - 1 - i
        store_upto(state_out, i, left, load_upto(state, i + 1, left, LANES))
    for batch in range(batches):
        for unit in range(units):
            lanes, total = splat(np.float32(0), _TERMS), bias[unit] if bias.size else np.float32(0)
            for own in range(unit * rank, (unit + 1) * rank):
                for i in range(0, past, _TERMS):
                    at, weight = (batch * filters + own) * memory + i, own * memory + i
                    terms = load_upto(state, at, state.size - at, _TERMS)
                    terms *= load_upto(weights, weight, weights.size - weight, _TERMS)
                    lanes += select(iota(_TERMS) < past - i, terms, 0.0)
                total += features[batch, own] * weights[own, past]
                state_out[batch, own, max(past - 1, 0)] = features[batch, own]
                state_out[batch, own, past] = 0
            out[batch, unit] = total + reduce_sum(lanes)
    for i in range(0, out.size, LANES):
        left = out.size - i
        store_upto(out, i, left, _activate(load_upto(out, i, left, LANES), activation))
