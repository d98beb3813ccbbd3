"""ONNX's recurrent layers in float64: one direction of one batch, a step at a time."""

import numpy as np

from tests.oracle.recurrent.floats import logistic

FUNCTIONS = [
    lambda x, a, b: logistic(x),
    lambda x, a, b: np.tanh(x),
    lambda x, a, b: np.maximum(x, 0),
    lambda x, a, b: a * x + b,
    lambda x, a, b: np.where(x < 0, a * x, x),
    lambda x, a, b: np.where(x > a, x, 0),
    lambda x, a, b: a * np.tanh(b * x),
    lambda x, a, b: np.clip(a * x + b, 0, 1),
    lambda x, a, b: x / (1 + abs(x)),
    lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    lambda x, a, b: np.logaddexp(x, 0),
]


def step(op, x, h, c, w, r, bias, peepholes, functions, clip, flag):
    """`flag` is a GRU's `reset_last` or an LSTM's `coupled`."""

    def gate(index, total):
        return functions[index](np.clip(total, -clip, clip))

    gates = len(w) // len(h)
    of_x, of_h = (
        np.split(m @ v + b, gates)
        for m, v, b in zip((w, r), (x, h), np.split(bias, 2), strict=True)
    )
    if op == "STACKED_RNN":
        return gate(0, of_x[0] + of_h[0]), c
    if op == "STACKED_GRU":
        update, reset = gate(0, of_x[0] + of_h[0]), gate(0, of_x[1] + of_h[1])
        recurrent = reset * of_h[2] if flag else r[-len(h) :] @ (reset * h) + bias[-len(h) :]
        return update * h + (1 - update) * gate(1, of_x[2] + recurrent), c
    totals, peep = np.add(of_x, of_h), np.split(peepholes, 3)
    admit = gate(0, totals[0] + peep[0] * c)
    forget = 1 - admit if flag else gate(0, totals[2] + peep[2] * c)
    c = forget * c + admit * gate(1, totals[3])
    return gate(0, totals[1] + peep[1] * c) * functions[2](c), c
