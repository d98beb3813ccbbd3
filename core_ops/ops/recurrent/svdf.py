"""SVDF: a dense layer over the last few inputs, factored into features and time."""

from typing import Any

import numpy as np

from core_ops.kernels.recurrent import floats
from core_ops.kernels.recurrent.floats import Nonlinearity
from core_ops.model import Shape
from core_ops.model.types import F32
from core_ops.ops.recurrent.base import OptionalSized, Recurrent, Sized
from core_ops.ops.recurrent.sequences import ACTIVATION_DOC, float_rows
from core_ops.ops.recurrent.weights import Matrices
from core_ops.schema import (
    Choice,
    Compound,
    Example,
    Int,
    Launches,
    Output,
    Step,
    require,
    require_equal,
    rule,
    sample,
)

_NO_BIAS = np.empty(0, np.float32)


def _prepare(call: "Svdf") -> Step:
    of_input = Matrices(call.tensor, [["feature_weights"]])
    memory = call.sizes["batches"], call.sizes["filters"], call.sizes["memory_size"]

    def step(*arguments: Any) -> Launches:
        arrays, (state_out, out) = call.by_name(arguments), arguments[-2:]
        features = yield from of_input.times(arrays, arrays["input"])
        weights = arrays["time_weights"], arrays.get("bias", _NO_BIAS)
        state, state_out = arrays["state_in"].reshape(memory), state_out.reshape(memory)
        yield floats.svdf.on(features, *weights, state, int(call.activation), state_out, out)

    return step


class Svdf(Recurrent, name="SVDF"):
    """Filters the recent features of an input over time, as a low-rank dense layer.

    The state holds `memory_size` features for each filter, oldest first. Each filter's last place
    takes `feature_weights · input`, whatever it held. A unit's output is the activation of its
    bias plus, for each of its `rank` consecutive filters, `time_weights · state`. The state then
    moves one place toward the oldest, and its last place becomes 0. (LiteRT moves it first, so its
    stored state lags this one by a place.)

    Sums are float32, in another order than NNAPI's. float16 is computed in float32, and rounded
    once. A NaN passes through the activations, where NNAPI may give a bound.
    """

    input = Sized("T", "batches input_size", "The input")
    feature_weights = Sized("T", "filters input_size", "Each filter's weights for the input")
    time_weights = Sized("T", "filters memory_size", "Each filter's weights over time")
    bias = OptionalSized("T", "units", "The bias")
    state_in = Sized("T", "batches state_size", "The state, `filters × memory_size` wide")
    rank = Int("The number of filters for each unit.", minimum=1)
    activation = Choice(Nonlinearity, ACTIVATION_DOC)
    state_out = Output("T", "The new state, shaped like `state_in`.")
    output = Output("T", "The output: `[batches, units]`.")

    types = float_rows(_prepare, level=1)
    error = Compound()
    example = Example(
        {
            "input": sample(F32, [[1.0, 2.0]]),
            "feature_weights": sample(F32, [[0.5, -0.25], [0.75, 1.0]]),
            "time_weights": sample(F32, [[0.25, 0.5, 1.0], [-1.0, 0.0, 1.0]]),
            "state_in": sample(F32, [[1.0, 2.0, 0.0, 3.0, 4.0, 0.0]]),
            "rank": 1,
            "activation": 0,
        }
    )

    @rule
    def filters_fill_the_units_and_the_state(self) -> None:
        filters, memory_size = self.sizes["filters"], self.sizes["memory_size"]
        require(memory_size > 0, "time_weights", "makes memory_size 0; it must be 1 or more")
        cause = f"is {self.rank}; it must divide the number of filters, {filters}"
        require(filters % self.rank == 0, "rank", cause)
        if self.bias is not None:
            units = filters // self.rank
            require_equal("bias", "length", self.sizes["units"], units, "filters / rank")
        width = self.sizes["state_size"]
        require_equal("state_in", "width", width, filters * memory_size, "filters × memory_size")

    def shapes(self) -> list[Shape]:
        batches, filters = self.sizes["batches"], self.sizes["filters"]
        return [(batches, self.sizes["state_size"]), (batches, filters // self.rank)]
