"""Going through a sequence where each step is several launches. `done` counts the steps."""

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, kernel
from core_ops.kernels.recurrent.floats import Walk


@kernel
def add_rows(sums: In2[np.float32], done: In1[np.int64], walk: Walk, out: Out2[np.float32]) -> None:
    """Adds this step's row of `sums` for each batch."""
    for batch in range(len(out)):
        row, own = sums[walk.first + done[0] * walk.step + batch * walk.batch], out[batch]
        for i in range(own.size):
            own[i] += row[i]


@kernel
def finish_step(
    state: In2[np.float32], done: Out1[np.int64], walk: Walk, out: Out2[np.float32]
) -> bool:
    """Writes this step's output. Returns whether there is another step."""
    for batch in range(len(state)):
        row = out[walk.first + done[0] * walk.step + batch * walk.batch, walk.column :]
        for i in range(state.shape[1]):
            row[i] = state[batch, i]
    done[0] += 1
    return bool(done[0] < walk.steps)
