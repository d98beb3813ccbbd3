"""Calls of the recurrent layers. Inputs are drawn by name, and put in NNAPI's order here."""

from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps

import numpy as np

from tests.cases import Case, case
from tests.oracle.recurrent import floats as oracle
from tests.oracle.recurrent import quantized as integer
from tests.oracle.recurrent import stacked
from tests.oracle.recurrent.floats import GATES
from tests.oracle.tensors import F16, F32, I32, I64, QS8, QU8, SYMM8, SYMM16, Tensor


def each(pattern, gates=GATES):
    return [pattern.format(gate) for gate in gates]


MATRICES = each("input_to_{}_weights") + each("recurrent_to_{}_weights")
PEEPHOLES = each("cell_to_{}_weights", ("input", "forget", "output"))
BIASES, NORMS = each("{}_gate_bias"), each("{}_layer_norm_weights")
AUX = each("aux_input_to_{}_weights")
WEIGHTS = [*MATRICES, *PEEPHOLES, *BIASES, "projection_weights", "projection_bias"]
STATES, CLIPS = ["output_state_in", "cell_state_in"], ["cell_clip", "projection_clip"]
RNN_CELL = ["weights", "recurrent_weights", "bias", "hidden_state_in"]
SCALES = each("{}_intermediate_scale")
SMOOTH_ACTIVATIONS = [0, 1, 2, 3, 4, 4, 6]  # the sign bit would magnify a rounding error


def both(names):
    return [prefix + name for prefix in ("fw_", "bw_") for name in names]


ORDER = {
    "LSTM": ["input", *WEIGHTS, *STATES, "activation", *CLIPS, *NORMS],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        *("input", *WEIGHTS, *STATES, "activation", *CLIPS, "time_major", *NORMS)
    ],
    "BIDIRECTIONAL_SEQUENCE_LSTM": [
        *("input", *both(WEIGHTS), *both(STATES), "aux_input", *both(AUX)),
        *("activation", *CLIPS, "merge_outputs", "time_major", *both(NORMS)),
    ],
    "RNN": ["input", *RNN_CELL, "activation"],
    "UNIDIRECTIONAL_SEQUENCE_RNN": ["input", *RNN_CELL, "activation", "time_major"],
    "BIDIRECTIONAL_SEQUENCE_RNN": [
        *("input", *both(RNN_CELL), "aux_input", *both(["aux_weights"])),
        *("activation", "time_major", "merge_outputs"),
    ],
    "QUANTIZED_LSTM": [
        *("input", *WEIGHTS, *STATES, *NORMS, *CLIPS, *SCALES),
        *("hidden_state_zero_point", "hidden_state_scale"),
    ],
    "QUANTIZED_16BIT_LSTM": ["input", *MATRICES, *BIASES, *reversed(STATES)],
    "QUANTIZED_16X8_LSTM": ["input", *MATRICES, *BIASES, *STATES, "cell_clip", "time_major"],
}


def in_order(op, named):
    flag = [named["asymmetric"]] if "asymmetric" in named else []
    return [named.get(name) for name in ORDER[op]] + flag


def lstm_shapes(draw, batches, width, aux_width=0, *, normalized=None):
    """The shapes of a cell's tensors, with each optional part there or not."""
    units = outputs = draw.choice([1, 3, 8, 9, 16, 20, 33, 70])
    shapes = {}
    if draw.chance():
        outputs = draw.choice([1, 5, 16, 19, 67])
        shapes["projection_weights"] = outputs, units
        if draw.chance():
            shapes["projection_bias"] = (outputs,)
    has_peepholes = draw.chance()
    normalized = units > 3 and draw.chance() if normalized is None else normalized
    for gate in GATES if draw.chance() else GATES[1:]:
        shapes[f"input_to_{gate}_weights"] = units, width
        shapes[f"recurrent_to_{gate}_weights"] = units, outputs
        shapes[f"{gate}_gate_bias"] = (units,)
        if aux_width:
            shapes[f"aux_input_to_{gate}_weights"] = units, aux_width
        if has_peepholes and gate != "cell":
            shapes[f"cell_to_{gate}_weights"] = (units,)
        if normalized:
            shapes[f"{gate}_layer_norm_weights"] = (units,)
    return shapes | {"output_state_in": (batches, outputs), "cell_state_in": (batches, units)}


def rnn_shapes(draw, batches, width, aux_width=0):
    units = draw.length()
    shapes = [(units, width), (units, units), (units,), (batches, units)]
    aux = {"aux_weights": (units, aux_width)} if aux_width else {}
    return dict(zip(RNN_CELL, shapes, strict=True)) | aux


def floats(draw, type, shapes):
    """Matrices shrink with their width, so that a long run does not magnify rounding errors."""
    spreads = {
        name: 0.6 / np.sqrt(shape[1]) if name.endswith("weights") and len(shape) == 2 else 0.6
        for name, shape in shapes.items()
    }
    return {
        name: draw.tensor(type, shape, special=False, spread=spreads[name])
        for name, shape in shapes.items()
    }


def float_input(draw, type, shape, special):
    x = draw.tensor(type, shape, special=False, spread=draw.choice([0.5, 2.0]))
    if special and draw.chance(0.25):
        x.data.flat[draw.int(0, x.data.size - 1)] = draw.choice([np.nan, np.inf, -np.inf])
    return x


def as_bytes(weights):
    scale = float(np.float32(np.abs(weights.data).max(initial=1e-3) / 127))
    return Tensor(SYMM8, np.rint(weights.data / scale).astype(np.int8), scale)


def with_byte_matrices(tensors):
    is_matrix = {name: name.endswith("weights") and x.data.ndim == 2 for name, x in tensors.items()}
    return {name: as_bytes(x) if is_matrix[name] else x for name, x in tensors.items()}


def real(tensor, asymmetric=False):
    if tensor and tensor.type == SYMM8:
        return oracle.Bytes(tensor.steps() * tensor.scale, asymmetric)
    return None if tensor is None else tensor.data.astype(np.float64)


def float_case(inputs, results):
    """The allowance is a float32 sum's error, relative to the largest result."""
    largest = max(np.abs(y[np.isfinite(y)]).max(initial=1.0) for y in results)
    max_ulp = 1 if inputs[0].type == F16 else 0
    return Case(inputs, [inputs[0].holding(y) for y in results], max_ulp, 1e-5 * largest)


def without_near_ties(function):
    @wraps(function)
    def drawing_again(*arguments, **options):
        while True:
            with suppress(oracle.NearTie):
                return function(*arguments, **options)

    return drawing_again


@without_near_ties
def draw_layers(draw, op, type=F32, *, special=True, alike=False, matrices=None):
    """A call of a float LSTM or RNN by name, with its sequences and its last states.

    With `alike`, both directions have the same shapes.
    """
    is_lstm, is_bidirectional = op.endswith("LSTM"), op.startswith("BI")
    shapes, step = (lstm_shapes, oracle.lstm_step) if is_lstm else (rnn_shapes, oracle.rnn_step)
    batches, width = draw.choice([1, 1, 2, 3, 4, 7, 13]), draw.choice([1, 2, 7, 16, 35])
    flags = {}
    if matrices == SYMM8:  # few elements, so that most draws have no near tie
        batches, special, flags = min(batches, 2), False, {"asymmetric": draw.chance()}
    steps, time_major = draw.int(1, 4) if "SEQUENCE" in op else 1, draw.chance()
    leading = (steps, batches) if time_major else (batches, steps)
    named = {"input": float_input(draw, type, (*leading, width), special)} | flags
    scalars = {"activation": draw.choice(SMOOTH_ACTIVATIONS)}
    if is_lstm:
        scalars |= {name: draw.choice([0.0, 0.25, 1.5]) for name in CLIPS}
    linking = draw.choice([None, "parallel", "cross"]) if is_bidirectional else None
    if linking:
        aux_width = width if alike or (is_lstm and linking == "cross") else draw.choice([width, 5])
        named["aux_input"] = float_input(draw, type, (*leading, aux_width), special)
    sequences, states, sizes = [], [], None
    for prefix in ("fw_", "bw_") if is_bidirectional else ("",):
        x = named["aux_input" if (linking, prefix) == ("parallel", "bw_") else "input"]
        aux = named["aux_input"] if linking == "cross" else None
        if not (alike and sizes):
            sizes = shapes(draw, batches, x.shape[2], aux.shape[2] if aux else 0)
        tensors = floats(draw, type, sizes)
        tensors = with_byte_matrices(tensors) if flags else tensors
        named |= {prefix + name: tensor for name, tensor in tensors.items()}
        cell = {name: real(tensor, **flags) for name, tensor in tensors.items()}
        initial = [cell[name] for name in cell if name.endswith("state_in")]
        arguments = step, cell, real(x), real(aux), initial, *scalars.values()
        outputs, last = oracle.unroll(*arguments, time_major=time_major, backward=prefix == "bw_")
        sequences.append(outputs)
        states += last
    if "SEQUENCE" not in op:
        named["input"] = replace(named["input"], data=named["input"].data.reshape(batches, width))
        return named | scalars, [sequences[0].reshape(batches, -1)], states
    named["time_major"] = int(time_major) if op == "UNIDIRECTIONAL_SEQUENCE_RNN" else time_major
    if is_bidirectional:
        named["merge_outputs"] = draw.chance()
        sequences = [np.concatenate(sequences, -1)] if named["merge_outputs"] else sequences
    return named | scalars, sequences, states


@case("LSTM")
def lstm(draw, types, op):
    named, outputs, states = draw_layers(draw, op, types["T"], matrices=types["W"])
    inputs = in_order(op, named)
    if not named.keys() & {NORMS[-1], "asymmetric"} and draw.chance():
        del inputs[23:]
    cleared = np.tile(np.zeros_like(states[1]), 4 if BIASES[0] in named else 3)
    return float_case(inputs, [cleared, *states, *outputs])


@case("RNN")
def rnn(draw, types, op):
    named, outputs, states = draw_layers(draw, op, types["T"], matrices=types["W"])
    return float_case(in_order(op, named), states + outputs)


@case(*(op for op in ORDER if "SEQUENCE" in op))
def sequence(draw, types, op):
    named, outputs, states = draw_layers(draw, op, types["T"], matrices=types["W"])
    return float_case(in_order(op, named), outputs + states * draw.chance())


@case("SVDF")
@without_near_ties
def svdf(draw, types, op, special=True):
    batches, width, memory_size = draw.int(1, 3), draw.length(), draw.choice([1, 2, 8, 9, 10, 35])
    units, rank = draw.choice([1, 4, 9, 33]), draw.int(1, 3)
    shapes = {
        "feature_weights": (units * rank, width),
        "time_weights": (units * rank, memory_size),
        "bias": (units,),
        "state": (batches, units * rank * memory_size),
    }
    if types["T"] == QS8:
        return quantized_svdf(draw, (batches, width), *shapes.values(), rank)
    flag = [draw.chance()] if types.get("W") == SYMM8 else []
    x = float_input(draw, types["T"], (batches, width), special and not flag)
    tensors = [x, *floats(draw, types["T"], shapes).values()]
    if draw.chance():
        tensors[3] = None
    scalars = [rank, draw.choice(SMOOTH_ACTIVATIONS)]
    if flag:
        tensors[1] = as_bytes(tensors[1])
    reals = [real(tensor, *flag) for tensor in tensors]
    return float_case(tensors + scalars + flag, oracle.svdf(*reals, *scalars))


def quantized_svdf(draw, input, features, times, bias, state, rank):
    tensors = [
        draw.tensor(QS8, input, scale=near(draw, -7)),
        draw.tensor(SYMM8, features, scale=near(draw, -8)),
        draw.tensor(SYMM16, times, scale=near(draw, -14), special=False),
        Tensor(I32, draw.tensor(I32, bias).data >> 10) if draw.chance() else None,
        draw.tensor(SYMM16, state, scale=near(draw, draw.int(-14, -11)), special=False),
    ]
    output = draw.output(QS8, scale=near(draw, draw.int(-7, -3)))
    return Case([*tensors, rank, 0], integer.svdf(*tensors, rank, output))


def near(draw, exponent):
    """A scale a little above a power of two, or that power itself, which makes ties."""
    return float(np.float32(2.0 ** (exponent + draw.chance() * draw.rng.uniform(0, 1))))


def draw_quantized_lstm(draw):
    batches, width = draw.int(1, 3), draw.length()
    named = {"input": draw.tensor(QS8, (batches, width), scale=near(draw, -7))}
    for name, shape in lstm_shapes(draw, batches, width, normalized=draw.chance(0.7)).items():
        if name == "output_state_in":
            named[name] = draw.tensor(QS8, shape, scale=near(draw, -7))
        elif name == "cell_state_in":
            named[name] = draw.tensor(SYMM16, shape, scale=2.0 ** draw.int(-17, -9))
        elif name.endswith("bias"):
            named[name] = draw.tensor(I32, shape)
            named[name].data[:] >>= draw.choice([0, 8, 20])
        elif len(shape) == 2:
            named[name] = draw.tensor(SYMM8, shape, scale=near(draw, draw.int(-11, -6)))
        else:
            named[name] = draw.tensor(SYMM16, shape, scale=near(draw, draw.int(-16, -12)))
    named |= {name: near(draw, draw.choice([-14, -12, -12, -7, 0])) for name in SCALES}
    named |= {name: draw.choice([0.0, 0.0, -1.0, 1e-4, 0.125, 1.5, 1e9]) for name in CLIPS}
    zero_point = draw.choice([0, 0, -7, 30, 300])
    return named | {"hidden_state_zero_point": zero_point, "hidden_state_scale": near(draw, -8)}


@case("QUANTIZED_LSTM")
def quantized_lstm(draw, types, op):
    named = draw_quantized_lstm(draw)
    output, cell_state = integer.quantized_lstm(named)
    return Case(in_order(op, named), [output, cell_state, output])


def draw_16bit_lstm(draw):
    batches, width, units = draw.int(1, 3), draw.length(), draw.choice([1, 4, 17, 40])
    unit, scale = {"scale": 1 / 128, "zero_point": 128}, near(draw, draw.int(-10, -4))
    named = {
        "input": draw.tensor(QU8, (batches, width), **unit),
        "output_state_in": draw.tensor(QU8, (batches, units), **unit),
        "cell_state_in": draw.tensor(SYMM16, (batches, units), scale=2.0**-11),
    }
    zero_point = draw.choice([0, 100, 128, 255])
    for name in MATRICES:
        shape = units, width if name.startswith("input") else units
        named[name] = draw.tensor(QU8, shape, scale=scale, zero_point=zero_point)
    for name in BIASES:
        bias = draw.tensor(I32, (units,)).data >> draw.choice([0, 16, 16])
        named[name] = Tensor(I32, bias, scale / 128)
    return named


@case("QUANTIZED_16BIT_LSTM")
def quantized_16bit_lstm(draw, types, op):
    named = draw_16bit_lstm(draw)
    return Case(in_order(op, named), list(integer.quantized_16bit_lstm(named)))


def draw_word_lstm(draw):
    steps, batches, width, units = draw.int(1, 3), draw.int(1, 2), draw.length(), draw.int(1, 19)
    named = {"time_major": draw.chance(), "cell_clip": draw.choice([0.0, 0.125, 10.0, 1e9])}
    leading = (steps, batches) if named["time_major"] else (batches, steps)
    named["input"] = draw.tensor(SYMM16, (*leading, width), scale=near(draw, -14))
    scales = near(draw, -15), 2.0 ** draw.int(-15, -9)
    for name, scale in zip(STATES, scales, strict=True):
        named[name] = draw.tensor(SYMM16, (batches, units), scale=scale)
    for name in MATRICES:
        shape = units, width if name.startswith("input") else units
        named[name] = draw.tensor(SYMM8, shape, scale=near(draw, draw.int(-10, -7)))
    return named | {name: Tensor(I64, draw.rng.integers(-(2**22), 2**22, units)) for name in BIASES}


@case("QUANTIZED_16X8_LSTM")
def word_lstm(draw, types, op):
    named = draw_word_lstm(draw)
    return Case(in_order(op, named), integer.word_lstm(named))


@case("STACKED_RNN", "STACKED_GRU", "STACKED_LSTM")
def stacked_layer(draw, types, op):
    gates, count = {"STACKED_RNN": (1, 1), "STACKED_GRU": (3, 2), "STACKED_LSTM": (4, 3)}[op]
    steps, batches, directions = draw.int(1, 4), draw.int(1, 7), draw.int(1, 2)
    width, units, is_lstm = draw.int(1, 9), draw.choice([1, 3, 8, 17, 33]), op == "STACKED_LSTM"

    def some(*shape, chance=1.0, spread=0.5):
        x = draw.tensor(types["T"], shape, special=False, spread=spread)
        return x if draw.chance(chance) else None

    def numbers(x, *shape):
        return np.zeros(shape) if x is None else x.data.astype(np.float64)

    x, w = some(steps, batches, width), some(directions, gates * units, width)
    r = some(directions, gates * units, units, spread=0.5 / np.sqrt(units))
    bias = some(directions, 2 * gates * units, chance=0.7)
    peepholes = some(directions, 3 * units, chance=0.5 * is_lstm)
    firsts = [some(directions, batches, units, chance=chance) for chance in (0.6, 0.6 * is_lstm)]
    lengths = np.int32(draw.rng.integers(0, steps + 1, batches)) if draw.chance() else None
    reverse, batch_major, flag = draw.chance(), draw.chance(), draw.chance()
    clip, is_custom = draw.choice([np.inf, 0.75]), draw.chance()
    codes = [1] if count == 1 else [0, 1, 1][:count]
    codes = np.int32(
        draw.rng.integers(0, 11, directions * count) if is_custom else codes * directions
    )
    # A threshold of 0 keeps THRESHOLDED_RELU continuous.
    pairs = np.float32([(0 if code == 5 else 0.25, 0.5) for code in codes])

    y = np.zeros((steps, directions, batches, units))
    h, c = (numbers(first, directions, batches, units) for first in firsts)
    for d, b in np.ndindex(directions, batches):
        own = list(zip(codes, pairs, strict=True))[d * count :][:count]
        functions = [partial(stacked.FUNCTIONS[code], a=ab[0], b=ab[1]) for code, ab in own]
        cell = [numbers(w)[d], numbers(r)[d], numbers(bias, directions, 2 * gates * units)[d]]
        cell += [numbers(peepholes, directions, 3 * units)[d], functions, clip, flag]
        times = range(steps if lengths is None else lengths[b])
        for t in reversed(times) if d or (reverse and directions == 1) else times:
            h[d, b], c[d, b] = stacked.step(op, numbers(x)[t, b], h[d, b], c[d, b], *cell)
            y[t, d, b] = h[d, b]
    results = [x.holding(result) for result in (y, h, c)[: 2 + is_lstm]]
    if batch_major:
        x, *firsts = (t and t.holding(t.data.swapaxes(0, 1)) for t in (x, *firsts))
        results = [t.holding(np.moveaxis(t.data, -2, 0)) for t in results]
    inputs = [x, w, r, bias, None if lengths is None else Tensor(I32, lengths), firsts[0]]
    inputs += [reverse, batch_major, clip]
    inputs += [Tensor(I32, codes), Tensor(F32, pairs)] if is_custom else [None, None]
    inputs += [firsts[1], peepholes, flag] if is_lstm else [flag] * (gates == 3)
    return Case(inputs, results, max_ulp=1, absolute=1e-5 * max(1, np.abs(y).max(initial=0)))
