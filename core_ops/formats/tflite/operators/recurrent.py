"""LSTMs, RNNs and SVDF. A file keeps their state in variable tensors."""

from collections.abc import Iterable, Sequence

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.model import Operand, is_known
from core_ops.model.types import F32, QS8, QU8, SYMM8, SYMM16

_RELU, _TANH = 1, 4
_LSTM_STATES, _LSTM_NORMS = (18, 19), range(20, 24)
_BASIC_KERNEL = 1
_MOST_STEPS = 4096  # of a quantized LSTM, which takes a node for each


def _optionals(context: TfliteContext, indices: Iterable[int]) -> list[str | None]:
    """Some converters write an omitted input as an empty tensor."""
    return [
        context.input(index)
        if context.has(index) and (index == 0 or 0 not in context.stored(index).shape)
        else None
        for index in indices
    ]


def _inputs(context: TfliteContext, indices: Sequence[int]) -> list[NodeInput]:
    """As `_optionals`, with 8-bit constants as LiteRT reads them: signed, and without zero points.

    Only matrices stay 8-bit in a float layer.
    """
    inputs: list[NodeInput] = []
    for index, name in zip(indices, _optionals(context, indices), strict=True):
        x = context.operand(name) if name else None
        if x and x.data is not None and x.type in (QS8, QU8):
            signed = Operand(SYMM8, scale=x.scale).holding(x.data.view(np.int8))
            name = context.stand_in(index, signed)
            if context.type(0) is F32 and x.rank == 1:
                name = context.compute("DEQUANTIZE", name, like=F32)
        inputs.append(name)
    return inputs


def _asymmetric(context: TfliteContext, weights: int) -> list[bool]:
    """The last input of a dynamic-range layer. Any other has none."""
    flag = context.flag("asymmetric_quantize_inputs")
    return [flag] if context.type(0).is_float and not context.type(weights).is_float else []


def _activation(context: TfliteContext) -> int:
    return int(context.option("fused_activation_function"))


def _lstm_options(context: TfliteContext) -> list[NodeInput]:
    return [
        _activation(context),
        float(context.option("cell_clip")),
        float(context.option("proj_clip")),
    ]


def _next_states(context: TfliteContext, indices: Sequence[int]) -> list[str]:
    """Operands for the states afterwards, which later operators read in their place."""
    if any(context.stored(index).is_variable for index in indices):
        context.rewrite("the state in variable tensors becomes inputs and outputs")
    states = [context.temporary(context.input(index)) for index in indices]
    context.builder.updated.update(zip(map(context.tensor_index, indices), states, strict=True))
    return states


def _emit_sequence(
    context: TfliteContext, inputs: Sequence[NodeInput], states: Sequence[int]
) -> None:
    """The last states need feature level 4, so they are asked for only if they are read."""
    last = _next_states(context, states)
    is_read = any(context.builder.readers[context.operator.inputs[index]] > 1 for index in states)
    context.emit(context.name, *inputs, to=context.outputs + last * is_read)


@translates("RNN")
def _rnn(context: TfliteContext) -> None:
    inputs = (
        *_inputs(context, range(4)),
        context.input(4),
        _activation(context),
        *_asymmetric(context, 1),
    )
    context.emit("RNN", *inputs, to=[*_next_states(context, [4]), context.output])


@translates("SVDF")
def _svdf(context: TfliteContext) -> None:
    x, features, times, bias = _inputs(context, range(4))
    activation, asymmetric = _activation(context), _asymmetric(context, 1)
    if asymmetric:
        times = context.compute("DEQUANTIZE", times, like=F32)
    elif context.type(0).is_quantized and activation == _RELU:
        context.rewrite("as in LiteRT, only the output's range stands for its RELU")
        activation = 0
    inputs = (
        x,
        features,
        times,
        bias,
        context.input(4),
        context.option("rank"),
        activation,
        *asymmetric,
    )
    context.emit("SVDF", *inputs, to=[*_next_states(context, [4]), context.output])


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(context: TfliteContext) -> None:
    options = _activation(context), int(context.flag("time_major")), *_asymmetric(context, 1)
    _emit_sequence(context, [*_inputs(context, range(4)), context.input(4), *options], [4])


@translates("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(context: TfliteContext) -> None:
    inputs, asymmetric = _inputs(context, range(12)), _asymmetric(context, 1)
    time_major, (aux_input, aux_weights, _) = context.flag("time_major"), inputs[9:]
    if asymmetric and time_major:
        raise Invalid(
            "it is time-major with 8-bit weights, where LiteRT runs the whole sequence once for"
            " each step; convert it batch-major"
        )
    if aux_input and not aux_weights and not time_major:
        context.warn("as in LiteRT, a batch-major backward RNN ignores its auxiliary input")
        inputs[9] = None
    options = _activation(context), time_major, context.flag("merge_outputs"), *asymmetric
    _emit_sequence(context, [*inputs, *options], [4, 8])


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(context: TfliteContext) -> None:
    options = *_lstm_options(context), context.flag("merge_outputs"), context.flag("time_major")
    _emit_sequence(
        context,
        [*_inputs(context, range(48)), *options, *[None] * 8, *_asymmetric(context, 2)],
        range(35, 39),
    )


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(context: TfliteContext) -> None:
    asymmetric = _asymmetric(context, 2)
    if context.flag("diagonal_recurrent_tensors"):
        raise Invalid("its recurrent weights are diagonal, which NNAPI does not have")
    if context.type(0) is SYMM16:
        _word_lstm(context)
        return
    if context.type(0).is_quantized:
        _unroll_quantized_lstm(context)
        return
    options = *_lstm_options(context), context.flag("time_major")
    inputs = *_inputs(context, range(20)), *options, *_optionals(context, _LSTM_NORMS), *asymmetric
    _emit_sequence(context, inputs, _LSTM_STATES)


@translates("LSTM")
def _lstm(context: TfliteContext) -> None:
    asymmetric = _asymmetric(context, 2)
    if context.option("kernel_type") == _BASIC_KERNEL:
        _basic_lstm(context)
        return
    if context.type(0).is_quantized:
        x, states = context.input(0), [context.input(index) for index in _LSTM_STATES]
        _quantized_step(context, x, states, [*_next_states(context, _LSTM_STATES), context.output])
        return
    norms = _optionals(context, _LSTM_NORMS)
    tail = [*norms, *asymmetric] if any(norms) or asymmetric else []
    inputs = *_inputs(context, range(20)), *_lstm_options(context), *tail
    scratch = context.temporary(context.output)
    context.emit(
        "LSTM", *inputs, to=[scratch, *_next_states(context, _LSTM_STATES), context.output]
    )


def _basic_lstm(context: TfliteContext) -> None:
    """Its one matrix has a block of rows for each gate, and the recurrent columns first."""
    weights, biases = context.operand(context.input(2)), context.operand(context.input(3))
    if not context.type(0).is_quantized or weights.data is None or biases.data is None:
        raise Invalid("its basic kernel is supported with constant 8-bit weights only")
    if weights.rank != 2 or weights.shape[0] % 4 or biases.shape != weights.shape[:1]:
        raise Invalid(f"its weights are {weights} and its biases {biases}")
    if _activation(context) not in (0, _TANH):
        raise Invalid("its basic kernel has no activation but TANH")
    context.rewrite("the weights are split by gate for QUANTIZED_16BIT_LSTM")
    cells = weights.shape[0] // 4
    rows = [slice(gate * cells, (gate + 1) * cells) for gate in (0, 2, 1, 3)]
    columns = slice(cells, None), slice(cells)
    blocks = [weights.holding(weights.data[r, c].copy()) for c in columns for r in rows]
    parts = [biases.holding(biases.data[r]) for r in rows]
    tensors = context.operator.outputs
    if len(tensors) != 4:
        raise Invalid(f"it has {len(tensors)} outputs, not 4")
    results = [context.builder.key(tensors[1]), context.builder.key(tensors[0])]
    states = context.input(4), context.input(1)
    context.emit("QUANTIZED_16BIT_LSTM", context.input(0), *blocks, *parts, *states, to=results)
    for index, result in zip((4, 1), results, strict=True):  # LiteRT copies these back
        context.builder.updated[context.tensor_index(index)] = result


def _word_lstm(context: TfliteContext) -> None:
    if any(_optionals(context, (9, 10, 11, 16, 17, *_LSTM_NORMS))) or _activation(context) != _TANH:
        raise Invalid("a 16x8 LSTM needs TANH, and has no peepholes, projection or normalization")
    context.no_effect("proj_clip")
    context.rewrite("it follows TFLite Micro, as LiteRT has no kernel for it")
    inputs = _inputs(context, (*range(9), *range(12, 16), *_LSTM_STATES))
    options = float(context.option("cell_clip")), context.flag("time_major")
    # Its elements are the state's, whatever scale the file gives the output.
    output = context.temporary(context.input(_LSTM_STATES[0]))
    context.emit(
        "QUANTIZED_16X8_LSTM", *inputs, *options, to=[output, *_next_states(context, _LSTM_STATES)]
    )
    context.emit("BITCAST", output)


def _unroll_quantized_lstm(context: TfliteContext) -> None:
    axis, shape = 0 if context.flag("time_major") else 1, context.shape(0)
    if len(shape) != 3 or not is_known(shape[axis]) or not 0 < shape[axis] <= _MOST_STEPS:
        raise Invalid(f"a quantized sequence needs rank 3 and a fixed 1 to {_MOST_STEPS} steps")
    context.rewrite(f"it is unrolled into {shape[axis]} steps of QUANTIZED_LSTM")
    x, outputs = context.input(0), []
    steps = [context.temporary(x) for _ in range(shape[axis])]
    context.emit("SPLIT", x, axis, len(steps), to=steps)
    states = [context.input(index) for index in _LSTM_STATES]
    last = _next_states(context, _LSTM_STATES)
    for step in steps:
        following = last if step is steps[-1] else [context.temporary(state) for state in states]
        output = context.temporary(states[0])
        row = context.compute("SQUEEZE", step, ints([axis]), like=x)
        _quantized_step(context, row, states, [*following, output])
        outputs.append(output)
        states = following
    context.emit("PACK", axis, *outputs)


def _quantized_step(
    context: TfliteContext, x: str, states: Sequence[str], outputs: Sequence[str]
) -> None:
    tensors = [context.tensors[index] for index in context.record.intermediates]
    norms = _optionals(context, _LSTM_NORMS)
    if len(tensors) != 5 or not tensors[4].scales or _activation(context) != _TANH:
        raise Invalid("a quantized LSTM needs TANH, and five intermediates for its scales")
    *gates, hidden = tensors
    scales = [gate.scales[0] if any(norms) and gate.scales else 2.0**-12 for gate in gates]
    weights = _inputs(context, range(1, 18))
    zero_point = hidden.zero_points[0] if hidden.zero_points else 0
    options = *_lstm_options(context)[1:], *scales, zero_point, hidden.scales[0]
    context.emit("QUANTIZED_LSTM", x, *weights, *states, *norms, *options, to=outputs)
