"""The quantized LSTMs and SVDF on int64 arrays. A cell is a dict of its tensors and scalars."""

import math
from dataclasses import replace

import numpy as np

from tests.oracle.elementwise.words import sigmoid
from tests.oracle.fixed_functions import inverse_sqrt
from tests.oracle.fixed_point import divide_by_power_of_two, multiplier_and_shift, rescale
from tests.oracle.recurrent.floats import GATES

f32 = np.float32


def wrap(x, dtype):
    return np.asarray(x, np.int64).astype(dtype).astype(np.int64)


def saturate(x, dtype=np.int16):
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)


def toward_zero(x, divisor):
    return np.sign(x) * (np.abs(x) // divisor)


def times(a, b):
    """The product of two 16-bit fixed-point numbers."""
    product = np.asarray(a, np.int64) * b
    return saturate(toward_zero(product + np.where(product >= 0, 2**14, 1 - 2**14), 2**15))


def constant(raw):
    """gemmlowp writes its constants in 32 bits."""
    return int(divide_by_power_of_two(raw, 16))


def exp_of_negative(a, integer_bits):
    one = 2 ** (15 - integer_bits)
    within = a % (one // 4) - one // 4
    x = saturate(within * 2**integer_bits) + 4096
    x2 = times(x, x)
    x3, x4 = times(x2, x), times(x2, x2)
    tail = times(divide_by_power_of_two(x4, 2) + x3, constant(715827883)) + x2
    centre = constant(1895147668)
    result = saturate(centre + times(centre, x + divide_by_power_of_two(tail, 1)))
    factors = 1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242
    for exponent, factor in zip(range(-2, integer_bits), factors, strict=False):
        has_bit = (within - a) & int(one * 2.0**exponent)
        result = np.where(has_bit, times(result, constant(factor)), result)
    return np.where(a < -32 * one, 0, result)


def newton_reciprocal(a):
    half = (a + 32767 + 1) // 2
    x = constant(1515870810) + times(half, constant(-1010580540))
    for _ in range(3):
        x = x + saturate(4 * times(x, 8192 - times(half, x)))
    return x


def logistic(a):
    positive = saturate(2 * newton_reciprocal(exp_of_negative(-np.abs(a), 3)))
    return np.select([a > 0, a < 0], [positive, 32767 - positive], 16384)


def tanh(a, integer_bits=3):
    exp = exp_of_negative(-np.abs(a), integer_bits + 1)
    return np.sign(a) * saturate(4 * (newton_reciprocal(exp) - 8192))


def scaled(x, real, extra_shift=0):
    multiplier, shift = multiplier_and_shift(f32(real))
    return rescale(wrap(x, np.int32), multiplier, shift + extra_shift)


def layer_norm(row, weights, bias):
    mean = toward_zero(row.sum() * 1024, len(row))
    variance = toward_zero((row * row).sum() * (2**20 // len(row)) - mean * mean, 2**20)
    standard = rescale(1024 * row - mean, *inverse_sqrt(np.maximum(variance, 1)))
    weighted = wrap(standard * weights.steps() + bias.steps(), np.int32)
    rounded = toward_zero(weighted + np.where(weighted > 0, 512, -512), 1024)
    return saturate(scaled(rounded, weights.scale, 12))


def clipped(x, clip, scale, most):
    steps = int(min(f32(clip) / f32(scale), most)) if clip > 0 else 0
    return np.clip(x, -steps, steps) if steps else x


def quantized_lstm(cell):
    """The output and the new cell state."""
    x, h, c = cell["input"], cell["output_state_in"], cell["cell_state_in"]
    exponent = round(math.log2(c.scale))

    def gate(name, peeped):
        total, target = 0, f32(cell[f"{name}_intermediate_scale"])
        for source, kind in (x, "input"), (h, "recurrent"):
            weights = cell[f"{kind}_to_{name}_weights"]
            real = f32(weights.scale) * f32(source.scale) / target
            total = saturate(total + scaled(source.steps() @ weights.steps().T, real))
        if peephole := cell.get(f"cell_to_{name}_weights"):
            real = 2.0**exponent * peephole.scale / float(target)
            total = saturate(total + scaled(peeped * peephole.steps(), real))
        if weights := cell.get(f"{name}_layer_norm_weights"):
            total = np.stack([layer_norm(row, weights, cell[f"{name}_gate_bias"]) for row in total])
        return total

    forget = logistic(gate("forget", c.steps()))
    admit = logistic(gate("input", c.steps())) if "input_gate_bias" in cell else 32767 - forget
    kept = wrap(divide_by_power_of_two(forget * c.steps(), 15), np.int16)
    added = wrap(divide_by_power_of_two(admit * tanh(gate("cell", None)), 30 + exponent), np.int16)
    state = clipped(saturate(kept + added), cell["cell_clip"], c.scale, 32767)
    squashed = tanh(state, exponent + 15) if exponent >= -15 else admit
    zero_point, scale = wrap(cell["hidden_state_zero_point"], np.int8), cell["hidden_state_scale"]
    hidden = scaled(logistic(gate("output", state)) * squashed, 2.0**-30 / scale)
    out = saturate(hidden - zero_point, np.int8)
    if weights := cell.get("projection_weights"):
        bias = cell["projection_bias"].steps() if "projection_bias" in cell else 0
        real = f32(weights.scale) * f32(scale) / f32(h.scale)
        out = scaled((out + zero_point) @ weights.steps().T + bias, real) + h.zero_point
        out = clipped(saturate(out, np.int8), cell["projection_clip"], weights.scale, 127)
    return h.holding(out), c.holding(state)


def quantized_16bit_lstm(cell):
    """The new cell state and the output."""
    h, c = cell["output_state_in"], cell["cell_state_in"]
    joined, gates = np.hstack([cell["input"].steps(), h.steps()]), {}
    for name in GATES:
        matrices = [cell[f"{kind}_to_{name}_weights"].steps() for kind in ("recurrent", "input")]
        bias = cell[f"{name}_gate_bias"]
        total = joined @ np.hstack(matrices).T + bias.steps()
        gates[name] = saturate(scaled(total, 4096 * bias.scale))
    added = divide_by_power_of_two(times(logistic(gates["input"]), tanh(gates["cell"])), 4)
    state = saturate(added + times(logistic(gates["forget"]), c.steps()))
    out = times(logistic(gates["output"]), tanh(saturate(2 * state)))
    return c.holding(state), h.holding(saturate(divide_by_power_of_two(out, 8), np.int8) + 128)


def svdf(x, feature_weights, time_weights, bias, state, rank, output):
    """The new state, and the output."""

    def rescaled(sums, first, second, target):
        factor = f32(first.scale) * f32(second.scale) / f32(target.scale)
        return rescale(wrap(sums, np.int32), *multiplier_and_shift(float(factor)))

    memory = state.steps().reshape(len(x.data), *time_weights.shape)
    features = x.steps() @ feature_weights.steps().T
    memory[..., -1] = saturate(rescaled(features, x, feature_weights, state))
    total = (memory * time_weights.steps()).sum(-1).reshape(len(memory), -1, rank).sum(-1)
    total = rescaled(total + (0 if bias is None else bias.data), state, time_weights, output)
    moved = np.concatenate([memory[..., 1:], np.zeros_like(memory[..., :1])], -1)
    result = saturate(total + output.zero_point, np.int8)
    return [state.holding(moved.reshape(state.shape)), output.holding(result)]


def word_lstm(cell):
    """Every step's output, and the last states."""

    def product(x, name):
        real = f32(x.scale) * f32(cell[name].scale) * 2**12
        multiplier, shift = multiplier_and_shift(float(real))
        bias = cell[name.split("_")[2] + "_gate_bias"].data if name.startswith("input") else 0
        total = (x.steps() @ cell[name].steps().T + bias) * min((multiplier + 2**15) >> 16, 32767)
        return saturate((total + 2 ** (14 - shift)) >> (15 - shift))

    def gate(name, x):
        total = product(x, f"input_to_{name}_weights") + product(h, f"recurrent_to_{name}_weights")
        sums = replace(x, scale=2.0**-12).holding(saturate(total))
        return sigmoid("TANH" if name == "cell" else "LOGISTIC", sums)

    def through(products, real):
        return saturate(rescale(products, *multiplier_and_shift(real)))

    x, h, c, outputs = cell["input"], cell["output_state_in"], cell["cell_state_in"], []
    axis, bound = 0 if cell["time_major"] else 1, min(cell["cell_clip"] // c.scale, 32767)
    for row in np.moveaxis(x.data, axis, 0):
        i, f, g, o = (gate(name, x.holding(row)) for name in GATES)
        total = saturate(through(f * c.steps(), 2.0**-15) + through(i * g, 2.0**-30 / c.scale))
        c = c.holding(np.clip(total, -bound, bound) if cell["cell_clip"] > 0 else total)
        h = h.holding(through(o * sigmoid("TANH", c), 2.0**-30 / h.scale))
        outputs.append(h.data)
    return [h.holding(np.stack(outputs, axis)), h, c]
