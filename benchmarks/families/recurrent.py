"""LSTMs, RNNs and SVDF with constant weights."""

import numpy as np

import core_ops
from benchmarks.families._compiled import compiled, normal, rng
from benchmarks.onnx_peer import node, onnx_call

ONNX_GATES = ("input", "output", "forget", "cell")


def onnx_layer(kind, x, directions, gates, units, states):
    weights = {
        "w": normal(directions, gates * units, x.shape[2]),
        "r": normal(directions, gates * units, units),
        "b": normal(directions, 2 * gates * units),
    }
    inputs = {"x": x} | {name: normal(directions, x.shape[1], units) for name in states}
    direction = "forward" if directions == 1 else "bidirectional"
    layer = node(kind, ["x", *weights, "", *states], ["y"], hidden_size=units, direction=direction)
    return onnx_call([layer], inputs, weights)


def lstm(steps, batches, width, units, prefixes=("",)):
    x = normal(steps, batches, width)
    named = {"input": x, "activation": 4, "cell_clip": 0.0, "projection_clip": 0.0}
    for prefix in prefixes:
        for gate in ONNX_GATES:
            named[f"{prefix}input_to_{gate}_weights"] = normal(units, width)
            named[f"{prefix}recurrent_to_{gate}_weights"] = normal(units, units)
            named[f"{prefix}{gate}_gate_bias"] = normal(units)
        for state in "output", "cell":
            named[f"{prefix}{state}_state_in"] = normal(batches, units)
    if len(prefixes) == 2:
        op, flags = "BIDIRECTIONAL_SEQUENCE_LSTM", {"time_major": True, "merge_outputs": True}
    else:
        op, flags = "UNIDIRECTIONAL_SEQUENCE_LSTM", {"time_major": True}
    peer = onnx_layer("LSTM", x, len(prefixes), 4, units, ["h", "c"])
    label = f"{op} {steps} steps of {batches}x{width}, {units} units"
    return label, {"opserve": compiled(op, named | flags, 1), "ORT": peer}


def rnn(steps, batches, width, units):
    op, x = "UNIDIRECTIONAL_SEQUENCE_RNN", normal(steps, batches, width)
    named = {"input": x, "weights": normal(units, width), "recurrent_weights": normal(units, units)}
    named |= {"bias": normal(units), "hidden_state_in": normal(batches, units)}
    ours = compiled(op, named | {"activation": 4, "time_major": 1}, 1)
    label = f"{op} {steps} steps of {batches}x{width}, {units} units"
    return label, {"opserve": ours, "ORT": onnx_layer("RNN", x, 1, 1, units, ["h"])}


def svdf(batches, width, filters, memory):
    x, state = normal(batches, width), normal(batches, filters, memory)
    features, times = normal(filters, width), normal(filters, memory)

    def with_numpy():
        newest, moved = x @ features.T, np.zeros_like(state)
        moved[..., :-2], moved[..., -2] = state[..., 1:-1], newest
        total = np.einsum("bfm,fm->bf", state[..., :-1], times[:, :-1]) + newest * times[:, -1]
        return moved, np.maximum(total, 0)

    named = {"input": x, "feature_weights": features, "time_weights": times}
    named |= {"state_in": state.reshape(batches, -1), "rank": 1, "activation": 1}
    label = f"SVDF {batches}x{width}, {filters} filters of {memory}"
    return label, {"opserve": compiled("SVDF", named, 2), "NumPy": with_numpy}


def quantized_lstm(batches, size):
    """The peer has 8-bit products too, and float gates."""

    def tensor(type, dtype, shape, scale=2.0**-7):
        return core_ops.tensor(rng.integers(-127, 128, shape, dtype), type, scale=scale)

    named = {
        "input": tensor("TENSOR_QUANT8_ASYMM_SIGNED", np.int8, (batches, size)),
        "output_state_in": tensor("TENSOR_QUANT8_ASYMM_SIGNED", np.int8, (batches, size)),
        "cell_state_in": tensor("TENSOR_QUANT16_SYMM", np.int16, (batches, size), 2.0**-11),
    }
    for gate in ONNX_GATES:
        for source in "input", "recurrent":
            weights = tensor("TENSOR_QUANT8_SYMM", np.int8, (size, size), 2.0**-10)
            named[f"{source}_to_{gate}_weights"] = weights
        named[f"{gate}_gate_bias"] = np.zeros(size, np.int32)
        named[f"{gate}_intermediate_scale"] = 2.0**-12
    named |= {"cell_clip": 0.0, "projection_clip": 0.0}
    named |= {"hidden_state_zero_point": 0, "hidden_state_scale": 2.0**-7}
    nodes = [
        node("MatMulInteger", ["x", "w"], ["sums"]),
        node("Cast", ["sums"], ["floats"], to=1),
        node("Mul", ["floats", "scale"], ["gates"]),
        node("Split", ["gates"], ["i", "o", "f", "g"], axis=1, num_outputs=4),
        *(node("Sigmoid", [gate], [gate.upper()]) for gate in "iof"),
        node("Tanh", ["g"], ["G"]),
        node("Mul", ["I", "G"], ["added"]),
        node("Mul", ["F", "c"], ["kept"]),
        node("Add", ["added", "kept"], ["cell"]),
        node("Tanh", ["cell"], ["squashed"]),
        node("Mul", ["O", "squashed"], ["y"]),
    ]
    inputs = {"x": rng.integers(0, 256, (batches, 2 * size), np.uint8), "c": normal(batches, size)}
    weights = rng.integers(-127, 128, (2 * size, 4 * size), np.int8)
    peer = onnx_call(nodes, inputs, {"w": weights, "scale": np.float32([2**-17])}, ("y", "cell"))
    label = f"QUANTIZED_LSTM {batches}x{size}, {size} units"
    return label, {"opserve": compiled("QUANTIZED_LSTM", named, 3), "ORT": peer}


def jobs():
    yield lstm(28, 1, 28, 20)
    yield lstm(50, 1, 128, 256)
    yield lstm(32, 16, 128, 128, ("fw_", "bw_"))
    yield rnn(50, 4, 128, 256)
    yield svdf(1, 256, 512, 16)
    yield quantized_lstm(1, 512)
