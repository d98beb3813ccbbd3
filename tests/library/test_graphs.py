"""Graphs: their rules, their plans, and control flow."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, TooLarge, ops, profiles, wire
from core_ops.model.limits import Limits, limited
from core_ops.runtime import program
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.memory import ArenaPlanner

FLOATS = {"type": "TENSOR_FLOAT32", "shape": [None]}
NONE = {"type": "INT32", "value": 0}
X = np.array([-2.5, 9], np.float32)


def graph(*nodes, inputs=("x",), outputs=("y",), like=FLOATS, **operands):
    """Each node is "OP input... > output..."; an operand that is not given is `like`."""
    operations = []
    for text in nodes:
        (op, *reads), writes = (side.split() for side in text.split(">"))
        operations.append({"op": op, "inputs": reads, "outputs": writes})
    names = [*inputs, *outputs, *(n for o in operations for n in o["inputs"] + o["outputs"])]
    operands = dict.fromkeys(names, like) | operands
    sides = {"inputs": list(inputs), "outputs": list(outputs)}
    return {"operands": operands, "operations": operations, **sides}


def subgraph(name):
    return {"type": "SUBGRAPH", "value": name}


def run(raw, *inputs):
    return core_ops.compile(raw).run(list(inputs))["y"].data.tolist()


def example(op):
    return copy.deepcopy(dict(ops.find(op).example.graph))


def test_operations_may_come_in_any_order_and_shapes_may_change():
    model = core_ops.compile(graph("SQRT a > y", "ABS x > a"))
    assert model.feature_level == 3
    for size in [1, 5, 1, *range(2, 14)]:
        x = -(np.arange(size, dtype=np.float32) ** 2)
        np.testing.assert_array_equal(model.run({"x": x})["y"], np.arange(size))


@pytest.mark.parametrize(
    ("raw", "position", "operand", "words"),
    [
        (graph("ABS x > y", "ABS b > a", "ABS a > b"), (1, 2), ("a", "b"), "cycle"),
        (graph("ABS y > y"), (0,), ("y",), "cycle"),
        (graph("ABS x > y", "EXP x > y"), (1,), ("y",), "written twice, first by operation 0"),
        (graph("ABS x > y", "ABS a > b"), (1,), ("a",), "never written"),
        (graph("ABS x > a"), (None,), ("y",), "never written"),
        (graph("ABS x > y", "ABS y > x"), (1,), ("x",), "cannot be written"),
        (graph("ABS x > y", inputs=("x", "x")), (None,), ("x",), "listed twice"),
        (graph("ABZ x > y"), (0,), (None,), "did you mean 'ABS'"),
        (graph("ABS x > y", "EXP a > b", a=NONE), (1,), ("a",), "is INT32"),
        (graph("ABS x > y", y=FLOATS | {"shape": [1, 1]}), (0,), ("y",), "comes out as"),
        (graph("ABS x > y", x=FLOATS | {"shape": [0]}), (0,), ("x",), "no dimension may be 0"),
        (graph("ABS x > y", y=FLOATS | {"shape": [2**31] * 4}), (0,), ("y",), "overflows"),
        (graph("IF x s s > y", s=subgraph("gone")), (0,), ("s",), "no subgraph 'gone'"),
        (graph("ABS x > y") | {"version": 2}, (None,), (None,), "format version 2"),
    ],
)
def test_a_broken_graph_names_the_position_and_the_operand(raw, position, operand, words):
    with pytest.raises(Invalid, match=words) as refusal:
        core_ops.validate(raw)
    assert refusal.value.operation in position
    assert refusal.value.operand in operand


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "'x' is missing"),
        ({"x": X, "z": X}, "no input 'z'"),
        ([X, X], "got 2 inputs"),
        ([None], r"operation 0 \(ABS\), operand 'x'.* omitted"),
        ([X.astype(np.float16)], "must be float32"),
        ([X.reshape(1, 2)], r"has shape \[1, 2\]"),
        ([core_ops.tensor(X, "TENSOR_FLOAT16")], "is TENSOR_FLOAT16"),
        ([FLOATS], "only metadata"),
    ],
)
def test_inputs_must_fit_the_graph(inputs, words):
    with pytest.raises(Invalid, match=words):
        core_ops.compile(graph("ABS x > y")).run(inputs)


def test_a_refusal_that_needs_the_data_names_its_node():
    image = {"type": "TENSOR_FLOAT32", "shape": [1, 1, 1, 1], "values": [1]}
    raw = graph(
        "ABS x > a",
        "ROI_POOLING map a index one one stride stride nhwc > y",
        like={"type": "TENSOR_FLOAT32"},
        map=image,
        index={"type": "TENSOR_INT32", "shape": [1], "values": [0]},
        one=NONE | {"value": 1},
        stride={"type": "FLOAT32", "value": 1},
        nhwc={"type": "BOOL", "value": False},
    )
    model = core_ops.compile(raw)
    with pytest.raises(Invalid, match=r"operation 1 \(ROI_POOLING\), operand 'a'.*leaves the map"):
        model.run([np.full((1, 4), 7, np.float32)])
    assert model.run([np.zeros((1, 4), np.float32)])["y"].data.ravel().tolist() == [1]


def test_constants_are_folded_and_intermediates_share_the_arena():
    fixed = {"type": "TENSOR_FLOAT32", "shape": [1024]}
    chain = [f"ABS t{i} > t{i + 1}" for i in range(20)]
    nodes = "SQRT nine > three", "ADD x three none > t0", *chain, "FLOOR t20 > y"
    raw = graph(*nodes, like=fixed, nine=fixed | {"values": [9] * 1024}, none=NONE)
    plan = program.Program(wire.parse_graph(raw)).warm()
    assert [bound.node.op for bound in plan.folded] == ["SQRT"]
    assert plan.schedule(plan.inputs).arena.size == 2 * 4096
    assert set(run(raw, np.full(1024, -4.5, np.float32))) == {1}


def test_tensors_alive_together_never_overlap():
    rng, arena, alive = np.random.default_rng(0), ArenaPlanner(), {}
    for name in map(str, range(2000)):
        if alive and rng.random() < 0.5:
            arena.release(gone := rng.choice(list(alive)))
            del alive[gone]
        else:
            arena.place(name, size := int(rng.integers(1, 1000)))
            start, end = alive[name] = arena.offsets[name], arena.offsets[name] + size
            assert sum(a < end and start < b for a, b in alive.values()) == 1
            assert end <= arena.size


def test_threads_share_a_model_and_keep_their_results():
    model = core_ops.compile(graph("ABS x > a", "SQRT a > y"))
    inputs = [np.full(100_000, -(n**2), np.float32) for n in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.run([x])["y"].data, inputs))
    assert [set(result) for result in results] == [{n} for n in range(32)]


def test_a_repeated_graph_reuses_its_plan_within_the_cache_limit(monkeypatch):
    parsed = []
    monkeypatch.setattr(program, "parse_graph", lambda x: parsed.append(x) or wire.parse_graph(x))
    small = graph("EXP x > y")
    large = graph("ADD x w none > y", w=core_ops.tensor(np.ones((2**18, 2), "f4")), none=NONE)
    large = wire.graph_to_json(
        wire.parse_graph(
            large | {"operands": large["operands"] | {"y": {"type": "TENSOR_FLOAT32"}}}
        )
    )
    with limited(Limits(plan_cache_bytes=2**20 + 1)):
        for raw, count in (small, 1), (small, 1), (large, 2), (large, 3), (small, 3):
            program.run_json(raw, [core_ops.tensor(X)], profiles.named("nnapi"))
            assert len(parsed) == count


def test_the_cache_drops_the_least_recently_used():
    cache = BoundedCache()
    cache.put("a", 1, 4, 10)
    cache.put("b", 2, 4, 10)
    cache.get("a")
    assert (cache.put("c", 3, 4, 10), cache.put("d", 4, 11, 10)) == ([2], [4])
    assert [cache.get(key) for key in "abcd"] == [1, None, 3, None]


def test_intermediates_count_against_the_limit_together():
    raw = graph("ABS x > a", "EXP x > b", "ADD a b none > y", none=NONE)
    with limited(Limits(max_bytes=10_000)), pytest.raises(TooLarge, match="the graph's tensors"):
        run(raw, np.ones(1000, np.float32))


def test_a_saved_graph_opens_with_or_without_its_version(tmp_path):
    saved = wire.graph_to_json(wire.parse_graph(example("WHILE")))
    assert saved["version"] == 1
    for raw in saved, example("WHILE"):
        (tmp_path / "graph.json").write_text(json.dumps(raw), "utf-16")
        assert core_ops.compile(tmp_path / "graph.json").run([[3]])["end"].data.tolist() == [192]


@pytest.mark.parametrize(("pick", "expected"), [(True, [2.5, 9]), (False, [-3, 9])])
def test_if_runs_the_chosen_branch(pick, expected):
    assert run(example("IF"), [pick], X) == expected


@pytest.mark.parametrize("start", [1, 50, 99, 100, 1000])
def test_while_runs_until_its_condition_fails(start):
    end = start
    while end < 100:
        end *= 2
    assert core_ops.compile(example("WHILE")).run([[start]])["end"].data.tolist() == [end]


def loop(*body, state, **operands):
    """While the first of `state` is under 1000. The body gives the next `state` in capitals."""
    counts = {"type": "TENSOR_INT32", "shape": [1]}
    common = {"inputs": state, "like": counts}
    truth = {"type": "TENSOR_BOOL8", "shape": [1]}
    subgraphs = {
        "test": graph(
            f"LESS {state[0]} top > y", top=counts | {"values": [1000]}, y=truth, **common
        ),
        "step": graph(*body, outputs=list(state.upper()), none=NONE, **common, **operands),
    }
    names = {name: subgraph(name) for name in subgraphs}
    top = graph(f"WHILE test step {' '.join(state)} > y", **names, **common)
    return top | {"subgraphs": subgraphs}


def test_a_loop_carries_several_tensors_again_and_again():
    body = "ADD a b none > t", "ADD a t none > u", "ADD t t none > B", "SUB u c none > A"
    raw = loop(*body, "NEG u > C", state="abc")
    a, b, c = 1, 0, 1
    while a < 1000:
        a, b, c = 2 * a + b - c, 2 * (a + b), -2 * a - b
    model = core_ops.compile(raw)
    assert [model.run([[1], [0], [1]])["y"].data.tolist() for _ in range(3)] == [[a]] * 3


def test_a_refusal_in_a_late_round_names_its_subgraph_and_operation():
    table = {"type": "TENSOR_INT32", "shape": [5], "values": [1, 2, 3, 4, 5]}
    with pytest.raises(Invalid, match=r"subgraph 'step'.*operation 0.*GATHER"):
        run(loop("GATHER table none a > A", state="a", table=table), [0])


def nested_loops():
    """An outer loop that never ends, around an inner one that always does."""
    raw, counts = example("WHILE"), {"type": "TENSOR_INT32", "shape": [1]}
    loop = graph(
        "WHILE test step n > unused",
        "ABS n > y",
        inputs=["n"],
        like=counts,
        test=subgraph("below_100"),
        step=subgraph("double"),
    )
    raw["subgraphs"]["inner"] = loop
    raw["operands"]["step"] = subgraph("inner")
    return raw


@pytest.mark.parametrize(("raw", "start"), [(example("WHILE"), 0), (nested_loops(), 1)])
def test_an_endless_loop_ends_at_its_limit(raw, start):
    model = core_ops.compile(raw)
    with limited(Limits(loop_seconds=0.05)), pytest.raises(Invalid, match=r"limit of 0\.05 s"):
        model.run([[start]])
    assert model.run([[100]])["end"].data.tolist() == [100]


def calling(*callees):
    """A graph that calls the first of these subgraphs, each of which calls the next."""
    truth = {"type": "TENSOR_BOOL8", "shape": [1], "values": [1]}
    callers = [graph("IF yes s s x > y", yes=truth, s=subgraph(name)) for name in callees]
    subgraphs = dict(zip(callees, callers[1:], strict=False))
    return callers[0] | {"subgraphs": {"leaf": graph("ABS x > y")} | subgraphs}


def test_subgraphs_nest_but_never_call_themselves():
    assert run(calling(*"abcdefgh", "leaf"), X) == [2.5, 9]
    with pytest.raises(Invalid, match="'a' calls itself"):
        core_ops.validate(calling("a", "b", "a"))
    with pytest.raises(Invalid, match="32 deep"):
        core_ops.validate(calling(*map(str, range(1000)), "leaf"))


def test_an_if_on_a_constant_still_needs_its_feature_level():
    (x,) = core_ops.run("NEG", [X])
    assert program.run_json(calling("leaf"), [x], None).level == 4


def test_a_subgraph_must_fit_its_caller():
    raw = example("IF")
    raw["subgraphs"]["floor"] = graph("FLOOR x > y", like={"type": "TENSOR_FLOAT16"})
    with pytest.raises(Invalid, match=r"operand 'else'.*input 0 is TENSOR_FLOAT16"):
        core_ops.validate(raw)
