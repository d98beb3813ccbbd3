"""Mutates generated models, in their bytes and in their fields, and loads and runs each.

For a long run: `NUMBA_BOUNDSCHECK=1 python -m tests.onnx.fuzz 20000 [SEED]`. That also starts from
ONNX's node tests, with their inputs as constants, so it covers every operator.
"""

import json
import random
import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import core_ops
from core_ops import formats
from core_ops.model import UNKNOWN
from core_ops.model.limits import Limits, limited
from tests.onnx import networks, test_control_flow
from tests.onnx.building import floats

LIMITS = Limits(max_bytes=2**23, loop_seconds=0.05)
EDGES = [0, 1, -1, 2, 3, -2, 5, 127, 2**15, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 1e-38, 1e38, float("inf"), float("nan")]


@cache
def files():
    found = [make().file(varying=varying) for make in networks.ALL for varying in (False, True)]
    return [*found, test_control_flow.scan_model(floats(4, 2, 3))[0]]


def files_of_the_node_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = [x for x in load_model_tests(kind="node") if "expanded" not in x.name]
    by_operator = {}
    for case in cases:
        model = case.model
        for stated, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(value, np.ndarray) and value.size < 4096:
                model.graph.initializer.append(numpy_helper.from_array(value, stated.name))
        by_operator.setdefault(model.graph.node[0].op_type, []).append(model.SerializeToString())
    return [file for own in by_operator.values() for file in (own * 6)[:: max(len(own), 1)]]


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    return bytes(data)


def parts(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from parts(part)


def mutate_field(rng, data):
    model = onnx.load_from_string(data)
    everything = list(parts(model))
    words = [
        x
        for part in everything
        if isinstance(part, onnx.NodeProto)
        for x in (*part.input, *part.output, part.op_type)
    ]
    likely = [x for x in everything if isinstance(x, onnx.AttributeProto | onnx.TensorProto)]
    part = rng.choice(rng.choice([everything, likely or everything]))
    if isinstance(part, onnx.TensorProto) and part.data_type in (1, 7) and rng.random() < 0.7:
        array = numpy_helper.to_array(part).copy()
        if array.size:
            array.flat[rng.randrange(array.size)] = rng.choice(
                REALS if part.data_type == 1 else EDGES
            )
        part.CopyFrom(numpy_helper.from_array(array, part.name))
    elif fields := [x for x in part.ListFields() if x[0].name != "name" or rng.random() < 0.1]:
        field, value = rng.choice(fields)
        try:
            mutate(rng, part, field, value, words)
        except (TypeError, ValueError):  # the field cannot hold that
            return None
    return model.SerializeToString()


def mutate(rng, part, field, value, words):
    def other(old):
        if isinstance(old, str | bytes):
            return rng.choice([*words, ""]) if isinstance(old, str) else old[1:]
        return (
            rng.choice(REALS)
            if isinstance(old, float)
            else rng.choice([rng.choice(EDGES), rng.randrange(20)])
        )

    if rng.random() < 0.1 or hasattr(value, "ListFields"):
        part.ClearField(field.name)
    elif isinstance(value, int | float | str | bytes):
        setattr(part, field.name, other(value))
    elif field.message_type or rng.random() < 0.3:
        at = rng.randrange(len(value))
        value.append(value[at]) if rng.random() < 0.5 else value.pop(at)
    else:
        at = rng.randrange(len(value))
        value[at] = other(value[at])


def filled(rng, operand, usual):
    """Integers may be indices and sizes."""
    if operand.shape is UNKNOWN:
        shape = (2,)
    elif usual is not None and usual.ndim == operand.rank and not operand.is_shaped:
        shape = usual.shape
    else:
        shape = [rng.randrange(4) if size is UNKNOWN else size for size in operand.shape]
    if np.prod(shape, dtype=float) > 2**20:
        shape = (1,)
    number = rng.choice([1, 1, *EDGES]) if operand.type.dtype.kind == "i" else 1
    return np.full(shape, number).astype(operand.type.dtype)


def attempt(rng, data, usual):
    try:
        json.dumps(formats.inspect(data), allow_nan=False)
        model = core_ops.Model(formats.read(data))
        inputs = [filled(rng, x, usual.get(name)) for name, x in model.inputs.items()]
        (model.trace if rng.random() < 0.2 else model.run)(inputs)
    except core_ops.OpserveError:
        return "refused"
    return "ran"


def mutants(rng, count, more=()):
    corpus = [*files() * max(len(more) // 40, 1), *more]
    for _ in range(count):
        if data := (mutate_bytes if rng.random() < 0.2 else mutate_field)(rng, rng.choice(corpus)):
            yield data


def usual_inputs():
    return {name: x for make in networks.ALL for name, x in make().inputs.items()}


def run(seed, count, more=()):
    rng, usual = random.Random(seed), usual_inputs()
    with limited(LIMITS):
        return Counter(attempt(rng, data, usual) for data in mutants(rng, count, more))


if __name__ == "__main__":
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    print(dict(run(seed, int(sys.argv[1]), files_of_the_node_tests())))
