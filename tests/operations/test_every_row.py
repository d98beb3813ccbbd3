"""What holds for every operation and every row of its types. OPSERVE_TEST_DRAWS draws more."""

import itertools
import os
import zlib
from contextlib import suppress

import pytest

import core_ops
from core_ops import ops
from core_ops.model import UNKNOWN, Operand, OperandType
from core_ops.model.operand import merge_shapes
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import match
from tests import cases
from tests.support.comparing import argument, assert_matches, metadata
from tests.support.drawing import Draw

CASES = cases.load()
DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "12"))
OPERATIONS = {name: op for name, op in ops.catalogue().items() if not op.example.graph}


def rows():
    for name, operation in OPERATIONS.items():
        seen = set()
        for row in operation.types:
            for choice in itertools.product(*row.types.values()):
                types = {v: type.name for v, type in zip(row.types, choice, strict=True)}
                label = "-".join([name, *(t.removeprefix("TENSOR_") for t in types.values())])
                if label not in seen:
                    seen.add(label)
                    yield pytest.param(name, row, types, id=label)


def sampled(rows):
    """All of an operation's rows, or a spread of them where it has very many."""
    for _, group in itertools.groupby(rows, key=lambda row: row.values[0]):
        own = list(group)
        yield from own[:: -(-len(own) // 8)]


every_row = pytest.mark.parametrize(("op", "row", "types"), list(rows()))
most_rows = pytest.mark.parametrize(("op", "row", "types"), list(sampled(rows())))


def drawn(op, row, types, count):
    for index in range(count):
        case = CASES[op](Draw([zlib.crc32(repr((op, types)).encode()), index]), types, op)
        if row.level is None and case.arithmetic == "nnapi" and not OPERATIONS[op].beyond_nnapi:
            case.arithmetic = "litert-reference"
        yield case, [argument(x) for x in case.inputs], [metadata(y) for y in case.expected]


def as_graph(op, inputs, outputs, constant):
    """A graph of the one call; the inputs for which `constant(index)` is false come at run time."""
    given = {f"x{i}": x for i, x in enumerate(as_operands(OPERATIONS[op], inputs)) if x}
    late = {name: x for name, x in given.items() if not constant(int(name[1:]))}
    results = {f"y{i}": y for i, y in enumerate(outputs)}
    names = [None if x is None else f"x{i}" for i, x in enumerate(inputs)]
    graph = {
        "operands": given | {name: x.shaped(x.shape) for name, x in late.items()} | results,
        "operations": [{"op": op, "inputs": names, "outputs": list(results)}],
        "inputs": list(late),
        "outputs": list(results),
    }
    return graph, late


def reversed_elements(x):
    if not isinstance(x, Operand):
        return x
    return x.holding(x.data.ravel()[::-1].reshape(x.data.shape).copy())


def test_every_operation_has_a_case():
    assert OPERATIONS.keys() <= CASES.keys()


@pytest.mark.vector
@every_row
def test_equals_the_oracle(op, row, types):
    shares_code = len(row.types.get("T", ())) > 6  # so many types are only ever moved as bytes
    for case, inputs, outputs in drawn(op, row, types, DRAWS // 6 if shares_code else DRAWS):
        assert_matches(core_ops.run(op, inputs, outputs, arithmetic=case.arithmetic), case)


@most_rows
def test_a_repeated_call_takes_its_own_data(op, row, types):
    """All but the first use the launches that were recorded for it."""
    for case, inputs, outputs in drawn(op, row, types, 3):
        other = [reversed_elements(inputs[0]), *inputs[1:]]
        for _ in range(2):
            with suppress(core_ops.Invalid):
                core_ops.run(op, other, outputs, arithmetic=case.arithmetic)
        for _ in range(2):
            assert_matches(core_ops.run(op, inputs, outputs, arithmetic=case.arithmetic), case)


@most_rows
def test_named_inputs_equal_positional(op, row, types):
    for case, inputs, outputs in drawn(op, row, types, 2):
        named = {}
        for parameter, x in zip(match(OPERATIONS[op].parsed_forms, inputs), inputs, strict=True):
            named[parameter.name] = [*named.get(parameter.name, []), x] if parameter.variadic else x
        assert_matches(core_ops.run(op, named, outputs, arithmetic=case.arithmetic), case)


@most_rows
def test_constants_equal_run_time_inputs(op, row, types):
    choices = [lambda i: i > 0, lambda i: False, lambda i: True, lambda i: i > 0]
    for constant, (case, inputs, outputs) in zip(choices, drawn(op, row, types, 4), strict=True):
        graph, late = as_graph(op, inputs, outputs, constant)
        model = core_ops.compile(graph, arithmetic=case.arithmetic)
        # Other data first: a step must not read its inputs early, or rely on what it left behind.
        if (first := late.get("x0")) is not None and first.type.is_tensor:
            with suppress(core_ops.Invalid):
                model.run(late | {"x0": reversed_elements(first)})
        assert_matches(list(model.run(late).values()), case)


@most_rows
def test_hiding_shapes_and_values_never_contradicts_the_result(op, row, types):
    draw = Draw(0)
    for case, inputs, outputs in drawn(op, row, types, 4):
        graph, late = as_graph(op, inputs, outputs, lambda i: draw.chance())
        for name, x in late.items():
            if x.type.is_tensor and x.type.scheme.per in (None, "tensor"):
                shape = tuple(UNKNOWN if draw.chance() else size for size in x.shape)
                graph["operands"][name] = x.shaped(UNKNOWN if draw.chance(0.3) else shape)
        inferred = core_ops.validate(graph, arithmetic=case.arithmetic).outputs
        for got, want in zip(inferred.values(), case.expected, strict=True):
            assert merge_shapes(got.shape, want.shape) == want.shape
        model = core_ops.compile(graph, arithmetic=case.arithmetic)
        assert_matches(list(model.run(late).values()), case)


@pytest.mark.parametrize("op", OPERATIONS)
def test_the_example_runs_and_an_unlisted_type_is_refused(op):
    operation = OPERATIONS[op]
    example, outputs = operation.example, operation.example.outputs or None
    is_nnapi = any(row.level for row in operation.types)
    arithmetic = "nnapi" if is_nnapi else "litert-reference"
    assert all(y.size for y in core_ops.run(op, example.inputs, outputs, arithmetic=arithmetic))
    for name in example.inputs:
        wrong = Operand(OperandType.UINT32, ())
        with pytest.raises(core_ops.Invalid, match="UINT32") as refusal:
            core_ops.validate(op, {**example.inputs, name: wrong}, outputs, arithmetic=arithmetic)
        assert (refusal.value.operand, refusal.value.rule) == (name, "G3")
