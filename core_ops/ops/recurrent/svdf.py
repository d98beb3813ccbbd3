"""SVDF: a dense layer over the last few inputs, factored into features and time."""

from typing import Any

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import clearing, copying, flat
from core_ops.kernels.recurrent import floats, integer
from core_ops.kernels.recurrent.floats import Nonlinearity
from core_ops.model import Array, Shape
from core_ops.model.types import F16, F32, I32, QS8, SYMM8, SYMM16
from core_ops.ops.recurrent.base import MaybeDynamic, OptionalSized, Sized
from core_ops.ops.recurrent.dynamic import ByteMatrices
from core_ops.ops.recurrent.quantized import multiplier, ratio
from core_ops.ops.recurrent.sequences import ACTIVATION_DOC, asymmetric_flag
from core_ops.ops.recurrent.weights import Matrices
from core_ops.schema import (
    Choice,
    Compound,
    Example,
    Int,
    Launches,
    Output,
    Row,
    Step,
    require,
    require_equal,
    rule,
    sample,
)

_NO_BIAS = np.empty(0, np.float32)


def _prepare(call: "Svdf") -> Step:
    names = ["feature_weights"]
    is_dynamic = call.feature_weights.type is SYMM8
    of_input = ByteMatrices(call, names) if is_dynamic else Matrices(call.tensor, [names])

    def step(*arguments: Any) -> Launches:
        arrays, (state_out, out) = call.by_name(arguments), arguments[-2:]
        features = yield from of_input.times(arrays, arrays["input"])
        weights = arrays["time_weights"], arrays.get("bias", _NO_BIAS)
        state, state_out = (x.reshape(call.memory) for x in (arrays["state_in"], state_out))
        yield floats.svdf.on(features, *weights, state, int(call.activation), state_out, out)

    return step


def _prepare_quantized(call: "Svdf") -> Step:
    to_state, to_output = call.multipliers()

    def step(
        x: Array,
        weights: Array,
        time_weights: Array,
        bias: Array | None,
        state: Array,
        state_out: Array,
        out: Array,
    ) -> Launches:
        features, sums = scratch(call.memory[:2], np.int32), scratch(out.shape, np.int32)
        yield clearing(features)
        yield integer.add_products.on(x, 0, call.input.zero_point, weights, 0, features)
        yield clearing(sums) if bias is None else copying(bias, sums)
        states = state.reshape(call.memory), state_out.reshape(call.memory)
        yield integer.svdf.on(features, to_state, time_weights, *states, sums)
        yield integer.requantize.on(
            flat(sums), to_output, call.output.zero_point, *QS8.range, flat(out)
        )

    return step


class Svdf(MaybeDynamic, name="SVDF"):
    """Filters the recent features of an input over time, as a low-rank dense layer.

    The state holds `memory_size` features for each filter, oldest first. Each filter's last place
    takes `feature_weights · input`, whatever it held. A unit's output is the activation of its
    bias plus, for each of its `rank` consecutive filters, `time_weights · state`. The state then
    moves one place toward the oldest, and its last place becomes 0. (LiteRT moves it first, so its
    stored state lags this one by a place.)

    Sums are float32, in another order than NNAPI's. float16 is computed in float32, and rounded
    once. A NaN passes through the activations, where NNAPI may give a bound.

    Outside NNAPI, `feature_weights` may be 8-bit beside float32, as an `LSTM`'s matrices may.

    The whole layer may also be quantized, bit for bit as in LiteRT. Features are summed in 32 bits,
    rescaled to the 16-bit state with two roundings, and saturated; the output likewise. It has no
    activation but the output's range.
    """

    input = Sized("T", "batches input_size", "The input")
    feature_weights = Sized("W", "filters input_size", "Each filter's weights for the input")
    time_weights = Sized("M", "filters memory_size", "Each filter's weights over time")
    bias = OptionalSized("B", "units", "The bias", counted_in=("state_in", "time_weights"))
    state_in = Sized("M", "batches state_size", "The state, `filters × memory_size` wide")
    rank = Int("The number of filters for each unit.", minimum=1)
    activation = Choice(Nonlinearity, ACTIVATION_DOC)
    asymmetric = asymmetric_flag()
    state_out = Output("M", "The new state, shaped like `state_in`.", like="state_in")
    output = Output("T", "The output: `[batches, units]`.")

    types = (
        Row(T=F32, W=F32, M=F32, B=F32, level=1, prepare=_prepare),
        Row(T=F16, W=F16, M=F16, B=F16, level=3, prepare=via_float32(_prepare)),
        Row(T=F32, W=SYMM8, M=F32, B=F32, level=None, prepare=_prepare),
        Row(T=QS8, W=SYMM8, M=SYMM16, B=I32, level=None, prepare=_prepare_quantized),
    )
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

    @rule
    def quantized_layer_only_rescales(self) -> None:
        if self.input.type is QS8:
            self.multipliers()
            require(
                self.activation == Nonlinearity.NONE,
                "activation",
                "must be 0 (NONE) in a quantized layer",
            )

    @property
    def memory(self) -> Shape:
        return self.sizes["batches"], self.sizes["filters"], self.sizes["memory_size"]

    def multipliers(self) -> tuple[integer.Scale, integer.Scale]:
        """From the features' sums to the state, and from the state's to the output."""
        state = self.state_in.scale
        return (
            multiplier(
                "feature_weights", ratio(self.input.scale, self.feature_weights.scale, state)
            ),
            multiplier("time_weights", ratio(state, self.time_weights.scale, self.output.scale)),
        )

    def shapes(self) -> list[Shape]:
        batches, filters = self.sizes["batches"], self.sizes["filters"]
        return [(batches, self.sizes["state_size"]), (batches, filters // self.rank)]
