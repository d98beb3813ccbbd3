"""The float recurrent layers in float64, a step at a time. A cell is a dict of its arrays."""

from typing import NamedTuple

import numpy as np

from tests.oracle.tensors import half_away

GATES = ("input", "forget", "cell", "output")


def logistic(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    0: lambda x: x,
    1: lambda x: np.maximum(x, 0),
    2: lambda x: np.clip(x, -1, 1),
    3: lambda x: np.clip(x, 0, 6),
    4: np.tanh,
    5: lambda x: (np.signbit(x) & ~np.isnan(x)).astype(float),
    6: logistic,
}


class Bytes(NamedTuple):
    """A matrix that quantizes each row that it multiplies."""

    reals: np.ndarray
    asymmetric: bool


class NearTie(Exception):
    """A float32's last bit could decide a whole step."""


def nearest(x):
    if (np.abs(x % 1 - 0.5) < 2e-4).any():
        raise NearTie
    return half_away(x)


def requantized(rows, asymmetric):
    """The numbers that are left of each row once it has been through 8 bits."""
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    scale = (high - low) / 255 if asymmetric else np.maximum(high, -low) / 127
    scale = np.where(scale, scale, 1)
    zero_point = nearest(-128 - low / scale) if asymmetric else 0
    return (np.clip(nearest(zero_point + rows / scale), -128, 127) - zero_point) * scale


def dense(x, weights):
    """Without BLAS, which may skip the zeros that meet an infinity."""
    if isinstance(weights, Bytes):
        x, weights = requantized(x, weights.asymmetric), weights.reals
    return (x[:, None, :] * weights).sum(-1)


def clipped(x, clip):
    return np.clip(x, -clip, clip) if clip > 0 else x


@np.errstate(all="ignore")
def lstm_step(cell, x, aux, states, activation, cell_clip=0.0, projection_clip=0.0):
    h, c = states

    def gate(name, peeped):
        total = dense(x, cell[f"input_to_{name}_weights"])
        total = total + dense(h, cell[f"recurrent_to_{name}_weights"])
        if aux is not None:
            total = total + dense(aux, cell[f"aux_input_to_{name}_weights"])
        if f"cell_to_{name}_weights" in cell:
            total = total + peeped * cell[f"cell_to_{name}_weights"]
        if f"{name}_layer_norm_weights" in cell:
            centred = total - total.mean(1, keepdims=True)
            total = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-8)
            total = total * cell[f"{name}_layer_norm_weights"]
        return total + cell[f"{name}_gate_bias"]

    g = ACTIVATIONS[activation]
    forget = logistic(gate("forget", c))
    admit = logistic(gate("input", c)) if "input_gate_bias" in cell else 1 - forget
    candidate = g(gate("cell", None))
    c = clipped(forget * c + admit * candidate, cell_clip)
    h = logistic(gate("output", c)) * (g(c) if activation else candidate)
    if "projection_weights" in cell:
        h = dense(h, cell["projection_weights"]) + cell.get("projection_bias", 0)
        h = clipped(h, projection_clip)
    return h, c


@np.errstate(all="ignore")
def rnn_step(cell, x, aux, states, activation):
    total = dense(x, cell["weights"]) + dense(states[0], cell["recurrent_weights"]) + cell["bias"]
    if aux is not None:
        total = total + dense(aux, cell["aux_weights"])
    return (ACTIVATIONS[activation](total),)


def unroll(step, cell, x, aux, states, *scalars, time_major, backward=False):
    """Every step's output, and the last states."""
    axis = 0 if time_major else 1
    outputs = [None] * x.shape[axis]
    for t in range(len(outputs))[:: -1 if backward else 1]:
        now = [None if sequence is None else sequence.take(t, axis) for sequence in (x, aux)]
        states = step(cell, *now, states, *scalars)
        outputs[t] = states[0]
    return np.stack(outputs, axis), states


@np.errstate(all="ignore")
def svdf(x, feature_weights, time_weights, bias, state, rank, activation):
    memory = state.reshape(len(x), *time_weights.shape).copy()
    memory[..., -1] = dense(x, feature_weights)
    total = (memory * time_weights).sum(-1).reshape(len(x), -1, rank).sum(-1)
    moved = np.concatenate([memory[..., 1:], np.zeros_like(memory[..., :1])], -1)
    return moved.reshape(state.shape), ACTIVATIONS[activation](
        total + (0 if bias is None else bias)
    )
