"""Mutates generated models, in their bytes and in their fields, and loads and runs each.

For a long run: `NUMBA_BOUNDSCHECK=1 python -m tests.tflite.fuzz 50000 [SEED]`. That starts from
the first model of each test in this folder, so a new operator is covered once it is tested.
"""

import copy
import io
import json
import random
import struct
import sys
from collections import Counter
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import core_ops
from core_ops import formats
from core_ops.model.limits import Limits, limited
from tests.support.drawing import Draw
from tests.tflite import (
    loops,
    streaming,
    test_models,
    test_movement,
    test_operators,
    test_recurrent,
    weighted,
)
from tests.tflite.models import Net, s8
from tests.tflite.samples import more_samples

LIMITS = Limits(max_bytes=2**23, loop_seconds=0.05)
EDGES = [0, 1, -1, 2, 3, 5, 127, 255, 2**15, 2**31 - 1, -(2**31)]
REALS = [0.0, -1.0, 1e-38, 1e38, float("inf"), float("nan")]


@cache
def nets():
    others = [*test_models.recurrent_nets(), *map(test_models.sparse_net, (1, 4))]
    others += [test_models.upsampler(), test_models.looping(2), test_models.detector(False, 3)]
    others += [test_models.int8_lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", True, True)]
    others += [streaming.running_total(), streaming.window(s8(1, 3), s8(4, 3))]
    others += [streaming.branching(), streaming.looping(), streaming.counter()]
    indexed = [*test_movement.samples(), *more_samples()]
    others += [loops.keras_layer("gru", 3, 1, 2, 2, sequences=True), *test_recurrent.samples()[::3]]
    for layer, kinds in weighted.LAYERS.items():
        indexed += [layer(weighted.Layer(Draw(1), weighted.KINDS[kind])) for kind in kinds]
    return test_operators.NETS + 2 * indexed + 8 * others + 24 * [streaming.classifier()]


def nets_of_the_tests():
    """Each test is stopped as it builds its first model."""
    found = []

    def stop(net):
        found.append(net)
        pytest.skip()

    class Collector:
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(self):
            with mock.patch.object(Net, "build", stop):
                return (yield)

    with redirect_stdout(io.StringIO()):
        pytest.main([str(Path(__file__).parent), "-p", "no:cacheprovider"], [Collector()])
    return [net for net in found if min((len(x.operators) for x in net.model.subgraphs), default=0)]


def built(net):
    return streaming.packed(net.build()) if net.model.metadata else net.build()


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) - 4)
        if rng.random() < 0.5:
            data[at] = rng.randrange(256)
        else:
            struct.pack_into("<i", data, at // 4 * 4, rng.choice(EDGES))
    return bytes(data)


def mutate_field(rng, net):
    net = copy.deepcopy(net)
    graph = rng.choice(net.model.subgraphs)
    operator, tensor = rng.choice(graph.operators), rng.choice(graph.tensors)
    listed = [*(net.model.metadata or ())]
    for signature in net.model.signatureDefs or ():
        listed += [signature, *signature.inputs, *signature.outputs]
    code = rng.choice(net.model.operatorCodes)
    owners = [
        graph,
        operator,
        operator,
        tensor,
        tensor,
        tensor.quantization,
        code,
        *listed[:1],
        *rng.sample(listed, len(listed) // 3),
    ]
    details = tensor.quantization and tensor.quantization.details
    options = [operator.builtinOptions, operator.builtinOptions2]
    owner = rng.choice([x for x in [*owners, details, *options * 3] if x])
    plain = [name for name, value in vars(owner).items() if isinstance(value, int | float | list)]
    if plain:
        name = rng.choice(plain)
        setattr(owner, name, mutated(rng, getattr(owner, name)))
    try:
        return built(net)
    except (TypeError, AttributeError, OverflowError):  # the field cannot hold that
        return None


def mutated(rng, value):
    if isinstance(value, list):
        at = rng.randrange(len(value) + 1)
        changed = [mutated(rng, item) for item in value[at : at + 1]]
        middle = rng.choice([changed, changed, [], value[:1] * 2])
        return [*value[:at], *middle, *value[at + 1 :]]
    if isinstance(value, float):
        return rng.choice(REALS)
    return rng.choice([rng.choice(EDGES), rng.randrange(8), rng.randrange(160)])


def filled(rng, operand):
    """Integers may be indices and sizes."""
    number = rng.choice([1, 1, *EDGES]) if operand.type.dtype.kind == "i" else 1
    return np.full(operand.shape, number).astype(operand.type.dtype)


def attempt(rng, data):
    try:
        json.dumps(formats.inspect(data), allow_nan=False)
        model = core_ops.Model(formats.read(data))
        session = model.session()
        for name in None, *model.signatures[:3]:
            inputs = model._program.signature(name).plan().usual_inputs
            if sum(x.nbytes for x in inputs) < LIMITS.max_bytes:
                arrays = [filled(rng, x) for x in inputs]
                session.run(arrays, signature=name)
                if model.state and name is None:
                    model.run(arrays)
                    session.trace(arrays)
    except core_ops.OpserveError:
        return "refused"
    return "ran"


def run(seed, count, more=()):
    rng, outcomes = random.Random(seed), Counter()
    corpus = [*nets(), *more]
    with limited(LIMITS):
        for _ in range(count):
            net = rng.choice(corpus)
            data = mutate_bytes(rng, built(net)) if rng.random() < 0.4 else mutate_field(rng, net)
            outcomes[attempt(rng, data) if data else "not built"] += 1
    return outcomes


if __name__ == "__main__":
    print(dict(run(int(sys.argv[2]) if sys.argv[2:] else 0, int(sys.argv[1]), nets_of_the_tests())))
