"""LSTMs, RNNs and SVDF. A file keeps their state in variable tensors; here it starts from zero."""

from collections.abc import Iterable, Sequence

from core_ops.errors import Invalid
from core_ops.model import Operand, is_known
from core_ops.model.types import QS8, SYMM8
from core_ops.tflite.draft import Source
from core_ops.tflite.operators.common import refuse_hybrid
from core_ops.tflite.site import Site, ints, translates

_TANH = 4
_LSTM_STATES, _LSTM_NORMS = (18, 19), range(20, 24)
_BASIC_KERNEL = 1
_MOST_STEPS = 4096  # of a quantized LSTM, which takes a node for each


def _optionals(site: Site, indices: Iterable[int]) -> list[str | None]:
    """Some converters write an omitted input as an empty tensor."""
    return [
        site.input(index) if site.has(index) and 0 not in site.stored(index).shape else None
        for index in indices
    ]


def _activation(site: Site) -> int:
    return int(site.option("fused_activation_function"))


def _lstm_options(site: Site) -> list[Source]:
    return [_activation(site), float(site.option("cell_clip")), float(site.option("proj_clip"))]


def _next_states(site: Site, indices: Sequence[int]) -> list[str]:
    """Operands for the states afterwards, which later operators read in their place."""
    if any(site.constant(index) is not None for index in indices):
        site.rewrite("the state in variable tensors becomes inputs, which are zero on every run")
    states = [site.temporary(site.input(index)) for index in indices]
    site.draft.updated.update(zip((site.operator.inputs[i] for i in indices), states, strict=True))
    return states


def _emit_sequence(site: Site, inputs: Sequence[Source], states: Sequence[int]) -> None:
    """The last states need feature level 4, so they are asked for only if they are read."""
    last = _next_states(site, states)
    is_read = any(site.draft.readers[site.operator.inputs[index]] > 1 for index in states)
    site.emit(site.name, *inputs, to=site.outputs + last * is_read)


@translates("RNN")
def _rnn(site: Site) -> None:
    refuse_hybrid(site, 1)
    inputs = [site.input(index) for index in range(5)]
    site.emit("RNN", *inputs, _activation(site), to=[*_next_states(site, [4]), site.output])


@translates("SVDF")
def _svdf(site: Site) -> None:
    refuse_hybrid(site, 1)
    inputs = *_optionals(site, range(4)), site.input(4), site.option("rank"), _activation(site)
    site.emit("SVDF", *inputs, to=[*_next_states(site, [4]), site.output])


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(site: Site) -> None:
    refuse_hybrid(site, 1)
    options = _activation(site), int(site.flag("time_major"))
    _emit_sequence(site, [*map(site.input, range(5)), *options], [4])


@translates("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(site: Site) -> None:
    refuse_hybrid(site, 1)
    options = _activation(site), site.flag("time_major"), site.flag("merge_outputs")
    _emit_sequence(site, [*_optionals(site, range(12)), *options], [4, 8])


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(site: Site) -> None:
    refuse_hybrid(site, 2)
    options = *_lstm_options(site), site.flag("merge_outputs"), site.flag("time_major")
    _emit_sequence(site, [*_optionals(site, range(48)), *options, *[None] * 8], range(35, 39))


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(site: Site) -> None:
    refuse_hybrid(site, 2)
    if site.flag("diagonal_recurrent_tensors"):
        raise Invalid("its recurrent weights are diagonal, which NNAPI does not have")
    if site.type(0).is_quantized:
        _unroll_quantized_lstm(site)
        return
    options = *_lstm_options(site), site.flag("time_major")
    inputs = *_optionals(site, range(20)), *options, *_optionals(site, _LSTM_NORMS)
    _emit_sequence(site, inputs, _LSTM_STATES)


@translates("LSTM")
def _lstm(site: Site) -> None:
    if site.option("kernel_type") == _BASIC_KERNEL:
        _basic_lstm(site)
        return
    refuse_hybrid(site, 2)
    if site.type(0).is_quantized:
        x, states = site.input(0), [site.input(index) for index in _LSTM_STATES]
        _quantized_step(site, x, states, [*_next_states(site, _LSTM_STATES), site.output])
        return
    norms = _optionals(site, _LSTM_NORMS)
    inputs = *_optionals(site, range(20)), *_lstm_options(site), *norms * any(norms)
    scratch = site.temporary(site.output)
    site.emit("LSTM", *inputs, to=[scratch, *_next_states(site, _LSTM_STATES), site.output])


def _basic_lstm(site: Site) -> None:
    """Its one matrix has a block of rows for each gate, and the recurrent columns first."""
    weights, biases = site.operand(site.input(2)), site.operand(site.input(3))
    if not site.type(0).is_quantized or weights.data is None or biases.data is None:
        raise Invalid("its basic kernel is supported with constant 8-bit weights only")
    if weights.rank != 2 or weights.shape[0] % 4 or biases.shape != weights.shape[:1]:
        raise Invalid(f"its weights are {weights} and its biases {biases}")
    site.rewrite("the weights are split by gate for QUANTIZED_16BIT_LSTM")
    cells = weights.shape[0] // 4
    rows = [slice(gate * cells, (gate + 1) * cells) for gate in (0, 2, 1, 3)]
    columns = slice(cells, None), slice(cells)
    blocks = [weights.holding(weights.data[r, c].copy()) for c in columns for r in rows]
    parts = [biases.holding(biases.data[r]) for r in rows]
    tensors = site.operator.outputs
    if len(tensors) != 4:
        raise Invalid(f"it has {len(tensors)} outputs, not 4")
    results = [site.draft.key(tensors[1]), site.draft.key(tensors[0])]
    states = site.input(4), site.input(1)
    site.emit("QUANTIZED_16BIT_LSTM", site.input(0), *blocks, *parts, *states, to=results)


def _unroll_quantized_lstm(site: Site) -> None:
    axis, shape = 0 if site.flag("time_major") else 1, site.shape(0)
    if len(shape) != 3 or not is_known(shape[axis]) or not 0 < shape[axis] <= _MOST_STEPS:
        raise Invalid(f"a quantized sequence needs rank 3 and a fixed 1 to {_MOST_STEPS} steps")
    site.rewrite(f"it is unrolled into {shape[axis]} steps of QUANTIZED_LSTM")
    x, outputs = site.input(0), []
    steps = [site.temporary(x) for _ in range(shape[axis])]
    site.emit("SPLIT", x, axis, len(steps), to=steps)
    states = [site.input(index) for index in _LSTM_STATES]
    last = _next_states(site, _LSTM_STATES)
    for step in steps:
        following = last if step is steps[-1] else [site.temporary(state) for state in states]
        output = site.temporary(states[0])
        row = site.compute("SQUEEZE", step, ints(axis), like=x)
        _quantized_step(site, row, states, [*following, output])
        outputs.append(output)
        states = following
    site.emit("PACK", axis, *outputs)


def _quantized_step(site: Site, x: str, states: Sequence[str], outputs: Sequence[str]) -> None:
    tensors = [site.draft.subgraph.tensors[index] for index in site.operator.intermediates]
    norms = _optionals(site, _LSTM_NORMS)
    if len(tensors) != 5 or not tensors[4].scales or _activation(site) != _TANH:
        raise Invalid("a quantized LSTM needs TANH, and five intermediates for its scales")
    *gates, hidden = tensors
    scales = [gate.scales[0] if any(norms) and gate.scales else 2.0**-12 for gate in gates]
    weights = [name and _symmetric(site, name) for name in _optionals(site, range(1, 18))]
    zero_point = hidden.zero_points[0] if hidden.zero_points else 0
    options = *_lstm_options(site)[1:], *scales, zero_point, hidden.scales[0]
    site.emit("QUANTIZED_LSTM", x, *weights, *states, *norms, *options, to=outputs)


def _symmetric(site: Site, name: str) -> Source:
    weights = site.operand(name)
    if weights.type is not QS8 or weights.data is None or weights.zero_point:
        return name
    return Operand(SYMM8, scale=weights.scale).holding(weights.data)
