"""Tensors without elements, and tensors without axes, in every operation."""

import warnings
import zlib
from contextlib import suppress

import numpy as np
import pytest

import core_ops
from core_ops import ops, profiles
from tests import cases
from tests.operations.test_every_row import as_graph
from tests.oracle.tensors import BOOL8, DTYPES, F32, I32, QS8, Tensor
from tests.support.comparing import argument, assert_matches, metadata
from tests.support.drawing import Draw
from tests.support.litert import one_operator, run_litert

CASES = cases.load()
WIDE = "litert-reference"
NONE = np.int32([])
ONE = np.array(2.5, np.float32)
VECTOR = np.float32([1, 5, 2])


def zeros(*shape):
    return np.zeros(shape, np.float32)


class Degenerate(Draw):
    """Now and then gives 0 for a size or a rank."""

    def int(self, low, high):
        return 0 if low == 1 and self.chance(0.12) else super().int(low, high)

    def choice(self, options):
        are_sizes = len(options) > 2 and all(type(x) is int and x > 0 for x in options)
        return 0 if are_sizes and self.chance(0.15) else super().choice(options)

    def shape(self, rank=None, *, empty=False):
        is_scalar = rank == 0 or (rank is None and self.chance(0.3))
        return () if is_scalar else super().shape(rank, empty=empty)


def tensors(case):
    return [x for x in case.inputs if isinstance(x, Tensor) and x.type.startswith("TENSOR")]


def degenerate_cases(op):
    """Those with an empty or rank-0 input. Many draws make no sense, and the oracle raises."""
    rows = ops.find(op).types
    for index in range(120):
        row, case = rows[index % len(rows)], None
        types = {variable: choices[0].name for variable, choices in row.types.items()}
        with (
            suppress(ArithmeticError, LookupError, TypeError, ValueError),
            np.errstate(all="ignore"),
        ):
            case = CASES[op](Degenerate([zlib.crc32(op.encode()), index]), types, op)
        if case and any(not x.shape or not x.data.size for x in tensors(case)):
            yield row, case


@pytest.fixture
def unlimited(monkeypatch):
    """NNAPI's arithmetic, which most oracles follow, without its dialect."""
    changes = {"name": "unlimited", "dialect": profiles.Dialect(), "beyond_nnapi": None}
    monkeypatch.setitem(profiles.catalogue(), "unlimited", profiles.named("nnapi").but(**changes))
    return "unlimited"


@pytest.mark.parametrize("op", sorted(CASES.keys() - {"RANGE"}))
def test_equals_the_oracle_or_is_refused_by_name(op, unlimited):
    answered = 0
    with warnings.catch_warnings(action="ignore"):
        drawn = list(degenerate_cases(op))
    for row, case in drawn:
        arithmetic = case.arithmetic
        if arithmetic == "nnapi":
            arithmetic = unlimited if row.level else WIDE
        try:
            inputs, outputs = [*map(argument, case.inputs)], [*map(metadata, case.expected)]
            results = core_ops.run(op, inputs, outputs, arithmetic=arithmetic)
        except core_ops.Invalid as refusal:
            assert refusal.operand or refusal.rule
            continue
        for index, (got, want) in enumerate(zip(results, case.expected, strict=True)):
            if (got.shape, want.shape) == ((), (1,)):  # the oracles have NNAPI's shapes
                case.expected[index] = want.holding(want.data[0])
        assert_matches(results, case)
        answered += 1
        if answered <= 6 and outputs:
            graph, late = as_graph(op, inputs, outputs, lambda index: index > 0)
            model = core_ops.compile(graph, arithmetic=arithmetic)
            assert_matches(list(model.run(late).values()), case)
    assert answered


ANSWERS = [
    ("ABS", [-ONE], ONE),
    ("CAST", [ONE], ONE),
    ("ADD", [ONE, VECTOR, 0], ONE + VECTOR),
    ("LESS", [zeros(0), ONE], zeros(0) < ONE),
    ("REDUCE_SUM", [ONE, NONE, False], ONE),
    ("REDUCE_SUM", [VECTOR, np.array(0, np.int32), False], VECTOR.sum()),
    ("REDUCE_SUM", [zeros(0, 2), np.int32([0]), False], zeros(2)),
    ("REDUCE_ALL", [np.zeros((2, 0), bool), np.int32([1]), True], np.ones((2, 1), bool)),
    ("RESHAPE", [VECTOR[:1], NONE], VECTOR[0]),
    ("RESHAPE", [zeros(0, 3), np.int32([-1, 3])], zeros(0, 3)),
    ("RESHAPE", [zeros(0, 6), np.int32([0, 2, -1])], zeros(0, 2, 3)),
    ("FILL", [NONE, 2.5], ONE),
    ("BROADCAST_TO", [ONE, NONE], ONE),
    ("SQUEEZE", [ONE, None], ONE),
    ("TRANSPOSE", [ONE, NONE], ONE),
    ("SHAPE", [ONE], NONE),
    ("GATHER", [VECTOR, 0, np.array(1, np.int32)], VECTOR[1]),
    ("GATHER", [zeros(0, 2), 0, NONE], zeros(0, 2)),
    ("PACK", [0, ONE, ONE], np.stack([ONE, ONE])),
    ("PAD", [ONE, np.zeros((0, 2), np.int32)], ONE),
    ("PAD_V2", [zeros(0), np.int32([[1, 1]]), 2.5], np.stack([ONE, ONE])),
    ("ONE_HOT", [np.array(1, np.int32), 2, ONE, zeros(), 0], np.float32([0, 2.5])),
    ("RANGE", [zeros(), ONE, ONE / 2], np.float32([0, 1.25])),
    ("FULLY_CONNECTED", [zeros(2, 0), zeros(3, 0), VECTOR, 0], np.stack([VECTOR, VECTOR])),
    ("BATCH_MATMUL", [zeros(0, 2), zeros(0, 3), True, False], zeros(2, 3)),
    (
        "CONV_2D",
        [zeros(1, 0, 1, 1), zeros(3, 2, 1, 1), VECTOR, 0, 0, 1, 1, 1, 1, 0],
        VECTOR.reshape(1, 1, 1, 3),
    ),
    ("MAX_POOL_2D", [zeros(1, 0, 4, 1), 1, 2, 2, 3, 3, 0], zeros(1, 0, 2, 1)),
    ("TOPK_V2", [VECTOR, 0], zeros(0)),
]


@pytest.mark.parametrize(("op", "inputs", "expected"), ANSWERS)
def test_nnapi_refuses_what_the_others_answer_without_a_level(op, inputs, expected):
    inputs = [np.asarray(x) if isinstance(x, np.generic) else x for x in inputs]
    outputs = [{"type": F32}] if op == "CAST" else None
    result = core_ops.run(op, inputs, outputs, arithmetic=WIDE)[0]
    np.testing.assert_array_equal(result, expected, strict=True)
    assert core_ops.validate(op, inputs, outputs, arithmetic=WIDE).feature_level is None
    with pytest.raises(core_ops.Invalid):
        core_ops.run(op, inputs, outputs)


@pytest.mark.parametrize(("x", "rule"), [(ONE, "O5"), (zeros(0), "G4")])
@pytest.mark.parametrize("op", ["ABS", "CAST"])
def test_nnapi_names_the_rule(op, x, rule):
    with pytest.raises(core_ops.Invalid) as refusal:
        core_ops.run(op, [x], [{"type": F32}])
    assert (refusal.value.operand, refusal.value.rule) == ("input", rule)


@pytest.mark.parametrize(
    ("op", "inputs", "operand"),
    [
        ("ARGMAX", [zeros(2, 0), 1], "input"),
        ("ARGMAX", [ONE, 0], "axis"),
        ("SOFTMAX", [ONE, 1.0], "axis"),
        ("TOPK_V2", [ONE, 1], "input"),
        ("CONCATENATION", [ONE, ONE, 0], "axis"),
        ("GATHER", [zeros(0, 2), 0, np.int32([0])], "indices"),
        ("GATHER_ND", [zeros(0, 2), np.int32([[0]])], "indices"),
        ("GATHER_ND", [VECTOR, np.array(0, np.int32)], "indices"),
        ("EMBEDDING_LOOKUP", [np.int32([0]), zeros(0, 2)], "lookups"),
        ("HASHTABLE_LOOKUP", [np.int32([0]), np.int32([0]), ONE], "values"),
        ("STRIDED_SLICE", [zeros(0), *np.int32([[-1], [0], [1]]), 0, 0, 1], "input"),
        ("MIRROR_PAD", [zeros(0), np.int32([[1, 0]]), 1], "paddings"),
        ("RESIZE_BILINEAR", [zeros(1, 0, 1, 1), 2, 2], "input"),
    ],
)
def test_a_call_without_an_answer_is_refused(op, inputs, operand):
    with pytest.raises(core_ops.Invalid) as refusal:
        core_ops.run(op, inputs, arithmetic=WIDE)
    assert refusal.value.operand == operand


@pytest.mark.parametrize("arithmetic", ["nnapi", WIDE, "litert-optimized", "xnnpack"])
@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("MEAN", [VECTOR, np.int32([0]), 0]),
        ("ARGMAX", [VECTOR, 0]),
        ("SQUEEZE", [VECTOR[:1], None]),
        ("STRIDED_SLICE", [VECTOR, *np.int32([[0], [1], [1]]), 0, 0, 1]),
    ],
)
def test_a_result_without_an_axis_has_rank_1_unless_it_is_declared(op, inputs, arithmetic):
    (result,) = core_ops.run(op, inputs, arithmetic=arithmetic)
    assert result.shape == (1,)
    declared = [{"type": result.type.name, "rank": 0}]
    if arithmetic == "nnapi":
        with pytest.raises(core_ops.Invalid, match="rank 0"):
            core_ops.run(op, inputs, declared)
    else:
        assert core_ops.run(op, inputs, declared, arithmetic=arithmetic)[0].shape == ()


def test_a_sequence_of_no_steps_keeps_its_state():
    state = np.float32([[1, 2]])
    inputs = [zeros(0, 1, 3), zeros(2, 3), zeros(2, 2), zeros(2), state, 4, 1]
    op, outputs = "UNIDIRECTIONAL_SEQUENCE_RNN", [{"type": F32}] * 2
    sequence, last = core_ops.run(op, inputs, outputs, arithmetic=WIDE)
    assert sequence.shape == (0, 1, 2)
    np.testing.assert_array_equal(last, state)


def single(op, inputs, outputs, **operands):
    """A graph of one operation. Its inputs are the operands that have no value."""
    given = [name for name, x in operands.items() if not {"value", "values"} & x.keys()]
    return {
        "operands": operands,
        "operations": [{"op": op, "inputs": inputs, "outputs": outputs}],
        "inputs": [name for name in given if name not in outputs],
        "outputs": outputs,
    }


@pytest.mark.parametrize("x", [-ONE, zeros(0, 2)], ids=["rank 0", "empty"])
@pytest.mark.parametrize("op", ["IF", "WHILE"])
def test_control_flow_carries_them(op, x):
    like, truth = {"type": F32, "shape": list(x.shape), "rank": x.ndim}, {"type": BOOL8, "rank": 0}
    named = {name: {"type": "SUBGRAPH", "value": name} for name in ("test", "body")}
    body = single("ABS", ["x"], ["y"], x=like, go=truth, y=like)
    body["operations"].append({"op": "LOGICAL_NOT", "inputs": ["go"], "outputs": ["stop"]})
    body["operands"]["stop"] = truth
    body["outputs"] = ["y", "stop"]
    test = single("LOGICAL_AND", ["go", "go"], ["on"], x=like, go=truth, on=truth)
    inputs = ["go", "body", "body"] if op == "IF" else ["test", "body"]
    graph = single(op, [*inputs, "x", "go"], ["y", "z"], x=like, go=truth, y=like, z=truth, **named)
    graph["subgraphs"] = {"test": test, "body": body}
    y, z = core_ops.compile(graph, arithmetic=WIDE).run([np.asarray(x), np.array(True)]).values()
    np.testing.assert_array_equal(y, np.abs(x), strict=True)
    np.testing.assert_array_equal(z, np.array(False), strict=True)
    with pytest.raises(core_ops.Invalid):
        core_ops.compile(graph)


@pytest.mark.parametrize("type", [F32, I32, QS8])
@pytest.mark.parametrize("op", ["MEAN", "REDUCE_MAX", "REDUCE_MIN"])
def test_a_reduction_of_nothing_is_litert_s(op, type):
    quantization = (0.5, 3) if type == QS8 else ()
    x, y = (Tensor(type, np.zeros(shape, DTYPES[type]), *quantization) for shape in [(2, 0), 2])
    axes = Tensor(I32, np.int32([1]))
    (expected,) = run_litert(one_operator(op, [x, axes], [y], "ReducerOptions"), [x.data])
    (result,) = core_ops.run(op, [argument(x), axes.data, 0], arithmetic=WIDE)
    np.testing.assert_array_equal(result, expected, strict=True)
