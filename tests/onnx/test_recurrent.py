import numpy as np
import pytest

import core_ops
from tests.onnx.building import check, floats
from tests.support.drawing import Draw

CELLS = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}  # gates, and functions
# With the number of coefficients that each takes.
FUNCTIONS = {"Sigmoid": 0, "Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "Elu": 1}
FUNCTIONS |= {"LeakyRelu": 1, "HardSigmoid": 2, "Affine": 2, "ScaledTanh": 2}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", CELLS)
def test_layers(name, seed):
    draw, (gates, functions) = Draw(seed), CELLS[name]
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    ways, steps, batches, units = 1 + (direction[0] == "b"), 4, draw.int(1, 5), draw.int(1, 20)

    def some(*shape, chance=0.6):
        return (
            floats(*shape, seed=draw.int(0, 99)) * np.float32(0.3) if draw.chance(chance) else None
        )

    inputs = [some(steps, batches, 3, chance=1)]
    inputs += [some(ways, gates * units, depth, chance=1) for depth in (3, units)]
    lengths = np.int32(draw.rng.integers(1, steps + 1, batches)) if draw.chance() else None
    inputs += [some(ways, 2 * gates * units), lengths, some(ways, batches, units)]
    options = {"direction": direction, "hidden_size": units, "opset": draw.choice([9, 14])}
    if name == "LSTM":
        inputs += [some(ways, batches, units), some(ways, 3 * units)]
    if flag := {"LSTM": "input_forget", "GRU": "linear_before_reset"}.get(name):
        options[flag] = draw.int(0, 1)
    if draw.chance(0.3):
        options["clip"] = 0.4
    if draw.chance():
        names = ["Tanh"] * ways if name == "RNN" else []
        names = names or [draw.choice(list(FUNCTIONS)) for _ in range(ways * functions)]
        options["activations"] = names
        for place, coefficient in enumerate(["activation_alpha", "activation_beta"]):
            values = [draw.rng.uniform(0.1, 0.6) for x in names if FUNCTIONS[x] > place]
            options |= {coefficient: values} if values else {}
    check(name, *inputs, outputs=2 + (name == "LSTM"), **options)


def test_an_activation_that_it_lacks_is_named():
    with pytest.raises(core_ops.Invalid, match="activation 'Gelu'"):
        check(
            "RNN",
            floats(1, 1, 2),
            floats(1, 3, 2),
            floats(1, 3, 3),
            hidden_size=3,
            activations=["Gelu"],
        )
