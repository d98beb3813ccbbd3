"""The LSTM with 16-bit activations. Its gates are in the order input, forget, cell, output."""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In2, In3, Out2, inline, kernel
from core_ops.kernels.math.rounding import clamp, rescale, wrap_int32
from core_ops.kernels.recurrent.floats import Walk
from core_ops.kernels.recurrent.integer import Scale
from core_ops.kernels.recurrent.squashing import saturate

_CELL_GATE = 2
_LOGISTIC, _TANH, _CELL_TANH = range(3)  # the rows of `tables`


@inline
def _product(x: Any, weights: Any, bias: int, factor: Any) -> int:
    """Summed in 64 bits, and rounded once by a 16-bit multiplier and a right shift."""
    total = bias
    for i in range(x.size):
        total += int(np.int32(x[i] * weights[i]))
    return saturate(wrap_int32((total * factor[0] + (1 << factor[1] >> 1)) >> factor[1]))  # type: ignore[no-any-return]


@inline
def _times(first: int, second: int, scale: Scale) -> int:
    return saturate(rescale(first * second, scale[0], scale[1]))  # type: ignore[no-any-return]


@kernel
def lstm(
    x: In2[np.int16],
    weights: In3[np.int8],
    recurrent: In3[np.int8],
    biases: In2[np.int64],
    factors: In3[np.int64],
    tables: In2[np.int16],
    scales: tuple[Scale, Scale, Scale],
    clip: tuple[int, int],
    walk: Walk,
    gates: Out2[np.int16],
    state: Out2[np.int16],
    cell: Out2[np.int16],
    out: Out2[np.int16],
) -> None:
    """`scales` are those of what the forget, input and output gates let through."""
    batches, units = state.shape
    for step in range(walk.steps):
        for batch in range(batches):
            row = walk.first + step * walk.step + batch * walk.batch
            for gate in range(len(gates)):
                table = tables[_TANH if gate == _CELL_GATE else _LOGISTIC]
                for i in range(units):
                    total = _product(x[row], weights[gate, i], biases[gate, i], factors[0, gate])
                    total += _product(
                        state[batch], recurrent[gate, i], np.int64(0), factors[1, gate]
                    )
                    gates[gate, i] = table[np.uint16(saturate(total))]
            for i in range(units):
                kept = _times(gates[1, i], cell[batch, i], scales[0])
                added = _times(gates[0, i], gates[2, i], scales[1])
                cell[batch, i] = clamp(kept + added, clip[0], clip[1])
                squashed = tables[_CELL_TANH, np.uint16(cell[batch, i])]
                out[row, i] = state[batch, i] = _times(gates[3, i], squashed, scales[2])
