"""Whatever is proved to keep its rows apart gives each row the bytes that it gives alone."""

import json

import numpy as np
import pytest

import core_ops
from core_ops import formats, ops, profiles
from core_ops.errors import OpserveError
from core_ops.model import UNKNOWN, Graph, Node
from core_ops.model.quantization import PerAxis
from core_ops.runtime.program import Program
from core_ops.schema.binding import as_operands
from core_ops.wire import parse_operand
from service.engine.open_inference import batching
from service.engine.open_inference.rows import CHECKS, mixes_because
from service.protocol.open_inference import inference
from service.protocol.open_inference.config import ModelConfig
from service.protocol.open_inference.interface import Interface
from tests.operations import test_every_row as every
from tests.service.calls import noise, scalar, tensor
from tests.support.shared import MODELS

ROWS = 5
TYPED = [row.values for row in every.sampled(every.rows())]
# Their cases seldom leave the first axis whole for any number of rows, so graphs test these.
SELDOM_PROVED = {
    "BROADCAST_TO",
    "RESAMPLE",
    "RESHAPE",
    "SLICE",
    "STRIDED_SLICE",
    "TRANSPOSE_CONV_2D",
}


def is_invariant(plan, inputs):
    together, _ = plan.run(inputs)
    rows = range(inputs[0].shape[0])
    apart = [plan.run([x.holding(x.data[i : i + 1].copy()) for x in inputs])[0] for i in rows]
    pairs = zip(together, zip(*apart, strict=True), strict=True)
    return all(y.data.tobytes() == b"".join(x.data.tobytes() for x in xs) for y, xs in pairs)


def can_have_rows(x):
    return not (x.type.storage.is_packed or x.channel_scales or isinstance(x.quantization, PerAxis))


def batched(op, inputs, outputs, choice, rows=ROWS):
    """A graph of the call, in which one or all of its tensors take any number of rows."""
    given = {f"x{i}": x for i, x in enumerate(as_operands(ops.find(op), inputs)) if x}
    tensors = [k for k, x in given.items() if x.shape and x.size and can_have_rows(x)]
    chosen = [tensors[:1], tensors, tensors[-1:]][choice % 3]
    rng = np.random.default_rng(choice)
    late = [
        given[k].holding(rng.choice(given[k].data.ravel(), (rows, *given[k].shape[1:])))
        for k in chosen
    ]
    operands = given | {
        k: x.shaped((UNKNOWN, *x.shape[1:])) for k, x in zip(chosen, late, strict=True)
    }
    results = {f"y{i}": parse_operand(y, "y").shaped(UNKNOWN) for i, y in enumerate(outputs)}
    names = tuple(None if x is None else f"x{i}" for i, x in enumerate(inputs))
    node = Node(op, names, tuple(results), 0)
    return Graph(operands | results, (node,), tuple(chosen), tuple(results)), late


@pytest.mark.parametrize("op", CHECKS)
def test_each_listed_operation_under_every_profile(op):
    proved = 0
    fields, typed = ops.find(op).profile_fields, [values for values in TYPED if values[0] == op]
    distinct = {tuple(getattr(x, f) for f in fields): x.name for x in profiles.catalogue().values()}
    for values in typed:
        if proved and not fields:  # its other types are laid out in the same way
            break
        for choice, (case, inputs, outputs) in enumerate(
            every.drawn(*values, every.DRAWS // 3 if fields else every.DRAWS)
        ):
            graph, late = batched(op, inputs, outputs, choice)
            names = {case.arithmetic, *distinct.values()} if fields else [case.arithmetic]
            for name in names if late else ():
                try:
                    plan = Program(graph).plan(profiles.named(name))
                    if mixes_because(plan, late) is None:
                        assert is_invariant(plan, late), (values[2], choice, name)
                        proved += 1
                except OpserveError:
                    continue
    assert proved or op in SELDOM_PROVED


def program(operations, constants, x=(None, 4), type="TENSOR_FLOAT32", **results):
    """Each operation is a name, its inputs and its output. The last output is the graph's."""
    operands = {name: {"type": "TENSOR_FLOAT32"} for _, _, name in operations}
    graph = {
        "operands": operands | results | constants | {"x": {"type": type, "shape": list(x)}},
        "operations": [{"op": o, "inputs": i.split(), "outputs": [y]} for o, i, y in operations],
        "inputs": ["x"],
        "outputs": [operations[-1][2]],
    }
    return Program(formats.read(json.dumps(graph).encode()))


def ints(*values):
    return tensor(np.int32(values), "TENSOR_INT32")


WHOLE = {"type": "TENSOR_INT32"}
CONSTANTS = {
    "none": scalar("INT32", 0),
    "one": scalar("FLOAT32", 1),
    "keep": scalar("INT32", 1),
    "first": ints(0),
    "swap": ints(1, 0),
    "halves": ints(-1, 2),
    "wide": ints(4, -1),
    "back": ints(-1, 4),
    "count": ints(1),
    "inner": ints(0, 1),
    "forward": ints(1, 2),
    "backward": ints(-1, 1),
    "both": scalar("INT32", 3),
}


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([("RESHAPE", "x halves", "a"), ("SOFTMAX", "a one", "y")], None),
        ([("SHAPE", "x", "s"), ("FILL", "s one", "a"), ("ADD", "x a none", "y")], None),
        ([("SHAPE", "x", "s"), ("ABS", "x", "a"), ("RESHAPE", "a s", "y")], None),
        ([("SLICE", "x inner halves", "y")], None),
        ([("STRIDED_SLICE", "x inner inner forward keep both none", "y")], None),
        ([("SHAPE", "x", "s"), ("MEAN", "x count keep", "a"), ("BROADCAST_TO", "a s", "y")], None),
        ([("STRIDED_SLICE", "x inner inner backward keep both none", "y")], "STRIDED_SLICE"),
        ([("MEAN", "x first keep", "a"), ("SUB", "x a none", "y")], "MEAN"),
        ([("REVERSE", "x first", "y")], "REVERSE"),
        ([("TRANSPOSE", "x swap", "a"), ("RESHAPE", "a back", "y")], "TRANSPOSE"),
        (
            [("RESHAPE", "x wide", "a"), ("SOFTMAX", "a one", "b"), ("RESHAPE", "b back", "y")],
            "RESHAPE",
        ),
        ([("CONCATENATION", "x x none", "y")], "CONCATENATION"),
        (
            [
                ("SHAPE", "x", "s"),
                ("SLICE", "s first count", "t"),
                ("CAST", "t", "n"),
                ("MUL", "x n none", "y"),
            ],
            "batch size",
        ),
    ],
)
def test_graphs(operations, cause):
    sizes = {name: WHOLE for _, _, name in operations if name in "st"}
    plan = program(operations, CONSTANTS, **sizes).plan(profiles.named("litert-reference"))
    x = [core_ops.tensor(noise((ROWS, 4)))]
    found = mixes_because(plan, x)
    assert cause in found if cause else found is None
    assert is_invariant(plan, x) == (cause is None)


@pytest.mark.parametrize("scales", [[1, 2], [2, 1]])
def test_resampling_keeps_rows_apart_only_along_other_axes(scales):
    graph = program([("ABS", "x", "y")], {}).graph
    given = {"input": "x", "scales": "scales", "mode": "mode"}
    names = tuple(given.get(key) for key in ops.find("RESAMPLE").input_parameters)
    constants = {"scales": tensor(np.float32(scales)), "mode": scalar("INT32", 1)}
    operands = graph.operands | {key: parse_operand(x, key) for key, x in constants.items()}
    graph = Graph(operands, (Node("RESAMPLE", names, ("y",), 0),), ("x",), ("y",))
    plan = Program(graph).plan(profiles.named("litert-reference"))
    x = [core_ops.tensor(noise((ROWS, 4)))]
    assert (mixes_because(plan, x) is None) == is_invariant(plan, x) == (scales[0] == 1)


def calls(model, sizes, **parameters):
    interface = Interface(model, ModelConfig(written={"max_batch_size": 4}, max_batch_size=4))
    for seed, shape in enumerate(sizes):
        x = {"name": "x", "datatype": "FP32", "shape": shape, "data": noise(shape, seed).tolist()}
        request = inference.parse_request({"inputs": [x], "parameters": parameters})
        yield inference.Call(interface, request)


def batch_rows(requests):
    ran = batching.run_all(requests)
    for call in requests:
        assert ran[call].results["y"].data.tobytes() == call.run()["y"].data.tobytes()
    return [ran[call].batch_rows for call in requests]


def test_batches_keep_to_their_size_and_to_one_shape():
    model = program([("ABS", "x", "y")], {}, x=(None, None))
    sizes = [[1, 3], [2, 5], [3, 3], [1, 3], [2, 5], [9, 3]]
    assert batch_rows(list(calls(model, sizes))) == [4, 4, 0, 1, 0, 9]


def test_a_profile_that_rounds_by_position_runs_apart():
    y = {"type": "TENSOR_QUANT8_ASYMM", "scale": 0.1, "zero_point": 128}
    model = program([("QUANTIZE", "x", "y")], {}, y=y)
    for arithmetic, rows in ("litert-reference", [2, 0]), ("litert-optimized", [1, 1]):
        assert batch_rows(list(calls(model, [[1, 4]] * 2, arithmetic=arithmetic))) == rows


def test_a_batch_that_differs_from_its_parts_is_dropped_whatever_the_proof_says(monkeypatch):
    monkeypatch.setattr(batching, "mixes_because", lambda *_: None)
    model = program([("REVERSE", "x first", "y")], CONSTANTS)
    for _ in range(2):
        assert batch_rows(list(calls(model, [[1, 4]] * 2))) == [1, 1]


def test_once_the_time_for_trials_is_spent_only_known_shapes_are_batched(monkeypatch):
    model = program([("ABS", "x", "y")], {})
    assert batch_rows(list(calls(model, [[1, 4]] * 2))) == [2, 0]
    monkeypatch.setattr(batching, "_TRIAL_BURST", -1.0)
    assert batch_rows(list(calls(model, [[1, 4]] * 3))) == [1, 1, 1]
    assert batch_rows(list(calls(model, [[1, 4]] * 2))) == [2, 0]


@pytest.mark.shared
@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("converted/keras_[cmu][nb]*")), ids=lambda x: x.stem
)
def test_converted_models(path):
    plan, rng = Program(formats.read(path.read_bytes())).plan(), np.random.default_rng(0)
    shapes = [(ROWS, *x.shape[1:]) for x in plan.usual_inputs]
    inputs = [
        x.holding(rng.uniform(0, 100, shape).astype(x.type.dtype))
        for x, shape in zip(plan.inputs, shapes, strict=True)
    ]
    assert mixes_because(plan, inputs) is None
    assert is_invariant(plan, inputs)
