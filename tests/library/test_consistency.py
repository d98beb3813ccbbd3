"""However a call is reached, it gives the same bytes: cold, warm, in a graph, or traced."""

import numpy as np
import pytest

import core_ops
from core_ops import profiles, wire
from core_ops.model.limits import Limits, limited
from core_ops.runtime import memory, single
from core_ops.runtime.calls import CallCache
from core_ops.runtime.program import Program
from tests.operations.test_every_row import drawn, most_rows, reversed_elements
from tests.support.drawing import Draw

ARITHMETIC = "litert-reference"
FLOATS = {"type": "TENSOR_FLOAT32"}


def outcome(*call, **options):
    try:
        return [(str(y), y.data.tobytes()) for y in core_ops.run(*call, **options)]
    except core_ops.OpserveError as refusal:
        return refusal.detail


def strided(x):
    """The same elements, from an array that is not in row-major order."""
    is_tensor = isinstance(x, core_ops.Operand) and x.rank > 1 and x.data.shape == x.shape
    return x.holding(np.asfortranarray(x.data)) if is_tensor else x


@most_rows
def test_warm_equals_cold(op, row, types, monkeypatch):
    for case, inputs, outputs in drawn(op, row, types, 2):
        variants = [inputs, [reversed_elements(inputs[0]), *inputs[1:]], list(map(strided, inputs))]
        warm = [outcome(op, x, outputs, arithmetic=case.arithmetic) for x in variants * 2][3:]
        with monkeypatch.context() as patch:
            patch.setattr(single, "_CALLS", CallCache(0))
            cold = [outcome(op, x, outputs, arithmetic=case.arithmetic) for x in variants]
        assert warm == cold


class RandomGraph:
    """Matrices of 8 columns and any number of rows, as a graph and as calls one by one."""

    def __init__(self, seed):
        self.draw, self.calls, self.matrices = Draw(seed), [], ["x"]
        self.operands = {"x": FLOATS | {"shape": [None, 8]}}
        for _ in range(self.draw.int(3, 14)):
            self.matrices.append(self.draw.choice(self.LAYERS)(self, self.some()))
        self.outputs = list(dict.fromkeys([self.matrices[-1], self.draw.choice(self.matrices[1:])]))

    def some(self):
        return self.draw.choice(self.matrices[-4:])

    def weights(self, *shape):
        return self.draw.rng.normal(0, 0.4, shape).astype(np.float32)

    def add(self, op, *arguments, like=FLOATS):
        names = []
        for x in arguments:
            if not isinstance(x, str):
                constant = (
                    {"type": "INT32", "value": x} if isinstance(x, int) else core_ops.tensor(x)
                )
                x = f"c{len(self.operands)}"
                self.operands[x] = constant
            names.append(x)
        self.operands[result := f"t{len(self.calls)}"] = like
        self.calls.append({"op": op, "inputs": names, "outputs": [result]})
        return result

    def dense(self, x):
        return self.add("FULLY_CONNECTED", x, self.weights(8, 8), self.weights(8), 0)

    def folded_weights(self, x):
        weights = self.add("CAST", self.weights(2048, 8).astype(np.float16))
        wide = self.add("FULLY_CONNECTED", x, weights, self.weights(2048), 1)
        return self.add("SLICE", wide, np.int32([0, 5]), np.int32([-1, 8]))

    def residual(self, x):
        return self.add("ADD", x, self.some(), 0)

    def reshaped(self, x):
        flat = self.add("EXPAND_DIMS", self.add("RESHAPE", x, np.int32([-1])), 0)
        flat = self.add("TANH", flat) if self.draw.chance() else flat
        shape = self.add("SHAPE", self.some(), like={"type": "TENSOR_INT32"})
        return self.add("RESHAPE", flat, shape)

    def halves(self, x):
        half = {"type": "TENSOR_FLOAT16"}
        product = self.add("MUL", self.add("CAST", x, like=half), np.float16([0.3]), 0, like=half)
        return self.add("CAST", product)

    def late(self, x):
        """The axis depends on data, so the nodes after it are bound as they run."""
        axis = self.add(
            "ARGMAX", self.add("RESHAPE", x, np.int32([-1])), 0, like={"type": "TENSOR_INT32"}
        )
        axis = self.add("FLOOR_MOD", axis, np.int32([2]), like={"type": "TENSOR_INT32"})
        return self.add("REVERSE", x, axis)

    LAYERS = dense, dense, folded_weights, residual, residual, reshaped, halves, late

    def json(self):
        sides = {"inputs": ["x"], "outputs": self.outputs}
        return {"operands": self.operands, "operations": self.calls, **sides}

    def one_by_one(self, x):
        values = self.operands | {"x": x}
        for call in self.calls:
            (name,), inputs = call["outputs"], [values[name] for name in call["inputs"]]
            declared = [self.operands[name]]
            (values[name],) = core_ops.run(call["op"], inputs, declared, arithmetic=ARITHMETIC)
        return values


def assert_same(tensors, expected):
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(tensor, expected[name], name, strict=True)


@pytest.mark.parametrize("seed", range(25))
def test_a_graph_equals_its_operations_one_by_one(seed):
    graph = RandomGraph(seed)
    model = core_ops.compile(graph.json(), arithmetic=ARITHMETIC)
    earlier = []
    for rows in 3, 1, 40, 3:
        x = graph.weights(rows, 8)
        expected = graph.one_by_one(x)
        earlier.append((model.run([x]), expected))
        assert_same(model.trace([x]), expected)
    for outputs, expected in earlier:  # no later run has written over them
        assert_same(outputs, expected)


def dense_plan():
    graph = RandomGraph(0)
    graph.outputs = [graph.dense(graph.dense("x"))]
    return Program(wire.parse_graph(graph.json())).plan(profiles.named(ARITHMETIC))


def rows(count):
    return [core_ops.tensor(np.ones((count, 8), np.float32))]


def test_many_shapes_stay_prepared_and_share_their_weights():
    plan = dense_plan()
    schedules = [plan.schedule(rows(1))]
    packed = plan.weights.nbytes
    schedules += [plan.schedule(rows(count)) for count in range(2, 40)]
    assert [plan.schedule(rows(count)) for count in range(1, 40)] == schedules
    assert plan.weights.nbytes == packed > 0


def test_schedules_and_idle_arenas_stay_within_the_cache_limit(monkeypatch):
    monkeypatch.setattr(memory, "_idle", [])
    plan = dense_plan()
    with limited(Limits(plan_cache_bytes=100_000)):
        first = plan.schedule(rows(1))
        for count in 2, 3, 4, 50_000:
            plan.run(rows(count))
        assert plan.schedule(rows(1)) is not first
    assert sum(arena.nbytes for arena in memory._idle) <= 100_000
