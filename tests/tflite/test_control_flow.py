"""Operators that run subgraphs: LiteRT's answers, and loops that stay in machine code."""

import numpy as np
import pytest

import core_ops
from core_ops.kernels.jit import chain
from tests.support.litert import BACK_ENDS, run_litert
from tests.tflite.loops import keras_layer
from tests.tflite.models import (
    Fed,
    Net,
    assert_as_litert,
    assert_same,
    f32,
    i32,
    ours,
    subgraph,
    truths,
)


def assert_stays_in_machine_code(net, monkeypatch):
    """Each entry into a chain is counted. Only a slow round may add one, to look at the clock."""
    model, entries, runner = core_ops.load(net.build()), [], chain._runner(False)
    monkeypatch.setattr(chain, "_runner", lambda _: lambda *x: entries.append(x) or runner(*x))
    counts = []
    for _ in range(5):
        entries.clear()
        outputs = model.run(list(map(np.atleast_1d, net.feed)))
        counts.append(len(entries))
    assert min(counts) == 1
    assert_same(list(map(np.asarray, outputs.values())), run_litert(net.build(), net.feed))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("steps", [1, 6, 7])
@pytest.mark.parametrize("form", [{}, {"sequences": True}, {"weights_as_values": True}], ids=str)
def test_keras_layers(cell, steps, form, monkeypatch):
    assert_stays_in_machine_code(keras_layer(cell, steps, 2, 5, 9, **form), monkeypatch)


def counted_loop(body, *values, rounds=5):
    """`body(net, round, *values)` gives the next values."""
    net, likes = Net(), (i32(0), *values)
    more = subgraph(net, lambda i, *_: net.add("LESS", [i, i32(rounds)], truths()), *likes)
    step = subgraph(
        net, lambda i, *x: [net.add("ADD", [i, i32(1)], i32(0), "Add"), *body(net, i, *x)], *likes
    )
    indices = {"condSubgraphIndex": more, "bodySubgraphIndex": step}
    return net.giving(
        net.add("WHILE", [likes[0], *map(Fed, values)], list(likes), "While", **indices)[1:]
    )


def sliding(net, i, x, total):
    start = net.add("RESHAPE", [i, i32([1])], i32([0]))
    box = net.add("SLICE", [x, start, i32([2])], f32(2))
    total = net.add("ADD", [total, box], f32(2), "Add")
    return net.add("DYNAMIC_UPDATE_SLICE", [x, total, start], f32(6)), total


def indexing(net, i, x, total):
    """`x[-1 - i, :, i]`, and two of its elements from `i` on."""
    back = net.add("SUB", [i32(-1), i], i32(0), "Sub")
    begin = net.add("PACK", [back, i32(7), i], i32([0] * 3), "Pack", valuesCount=3)
    masks = {"beginMask": 2, "endMask": 2, "shrinkAxisMask": 5}
    row = net.add("STRIDED_SLICE", [x, begin, begin, i32([1] * 3)], f32(6), "StridedSlice", **masks)
    lists = net.add("RESHAPE", [i, i32([1])], i32([0])), i32([2]), i32([1])
    pair = net.add("STRIDED_SLICE", [row, *lists], f32(2), "StridedSlice", offset=True)
    return x, net.add("ADD", [total, pair], f32(2), "Add")


def branching(net, i, x, y):
    then, other = (
        subgraph(net, lambda z, op=op: net.add(op, [z], f32(3)), f32(3)) for op in ("NEG", "SIN")
    )
    is_early = net.add("LESS", [i, i32(2)], truths())
    return y, net.add(
        "IF", [is_early, x], f32(3), "If", thenSubgraphIndex=then, elseSubgraphIndex=other
    )


def test_indices_that_move(monkeypatch):
    assert_stays_in_machine_code(counted_loop(indexing, f32(5, 6, 5), f32(2)), monkeypatch)


def test_boxes_that_move(monkeypatch):
    assert_stays_in_machine_code(counted_loop(sliding, f32(6), f32(2)), monkeypatch)
    net = counted_loop(sliding, f32(6), f32(2), rounds=6)
    with pytest.raises(core_ops.Invalid, match=r"WHILE.*subgraph '2'.*`start` holds 5"):
        ours(net.build(), net.feed)


@pytest.mark.parametrize("rounds", range(5))
def test_a_branch_in_a_loop_whose_values_change_places(rounds):
    x, y = f32(3), f32(3)
    net, want = counted_loop(branching, x, y, rounds=rounds), (x.data, y.data)
    for i in range(rounds):
        want = want[1], -want[0] if i < 2 else np.sin(want[0])
    assert_same(ours(net.build(), net.feed), want)


def test_a_value_that_grows():
    def doubling(net, i, x):
        return [net.add("CONCATENATION", [x, x], f32(2), "Concatenation")]

    net = counted_loop(doubling, f32(2), rounds=3)
    for graph in net.model.subgraphs[1:]:
        graph.tensors[graph.inputs[1]].shapeSignature = [-1]
    assert_as_litert(net)


def test_slices_that_set_no_single_item_are_left_as_they_are():
    net = keras_layer("gru", 4, 1, 3, 2, sequences=True)
    body = net.model.subgraphs[2]
    head, tail = (x for x in body.operators if len(x.inputs) == 3 and x.inputs[0] == body.inputs[1])
    join = body.operators[-1]
    join.inputs = [tail.outputs[0], join.inputs[1], head.outputs[0]]
    assert_as_litert(net)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_composite_is_its_decomposition(back_end):
    net, x, weights = Net(), f32(2, 4), f32(3, 4)
    body = subgraph(
        net,
        lambda y, w: [
            net.add("FULLY_CONNECTED", [y, w, None], f32(2, 3), "FullyConnected"),
            net.add("NEG", [y], x),
        ],
        x,
        weights,
    )
    fields = {
        "name": "my.layer",
        "decompositionSubgraphIndex": body,
        "compositeAttributes": [0, 0, 1],
    }
    outputs = net.add(
        "STABLEHLO_COMPOSITE", [Fed(x), weights], [f32(2, 3), x], "StableHLOComposite", **fields
    )
    assert_as_litert(net.giving(outputs), back_end)


@pytest.mark.parametrize("index", [-1, 0, 1, 2])
def test_a_case_takes_its_last_branch_for_any_other_index(index):
    net, x = Net(), f32(3)
    branches = [subgraph(net, lambda y, op=op: net.add(op, [y], x), x) for op in ("NEG", "ABS")]
    y = net.add(
        "STABLEHLO_CASE",
        [Fed(i32(index)), Fed(x)],
        x,
        "StablehloCase",
        branchSubgraphIndices=branches,
    )
    assert_as_litert(net.giving(y), "litert-optimized")
