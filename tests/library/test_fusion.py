"""The pass that fuses nodes, with a fusion made up for it: of ABS and all that may follow."""

import numpy as np
import pytest

import core_ops
from core_ops import ops
from core_ops.blocks.memory import scratch
from core_ops.schema import Fusion
from tests.library.test_graphs import NONE, X, graph
from tests.support.fusion import fused_nodes


def one_by_one(members):
    def step(*lists):
        results = []
        for member, (*given, out) in zip(members, lists, strict=True):
            pairs = zip(given, member.producers, strict=True)
            inputs = [x if producer is None else results[producer] for x, producer in pairs]
            shape = member.call.results[0].shape
            results.append(scratch(shape, np.float32) if out is None else out)
            yield from member.call.row.prepare(member.call)(*inputs, results[-1])

    return step


def longest(call, members):
    members = list(members)
    count = max(i + 1 for i, member in enumerate(members) if member.may_end)
    return Fusion(count, lambda: one_by_one(members[:count])) if count > 1 else None


@pytest.fixture(autouse=True)
def only_abs_fuses(monkeypatch):
    for name in "NEG", "ADD", "FLOOR":
        monkeypatch.setattr(ops.find(name), "fusion", lambda call, members: None)
    monkeypatch.setattr(ops.find("ABS"), "fusion", longest)


@pytest.mark.parametrize(
    ("nodes", "outputs", "launched"),
    [
        (["ABS x > a", "NEG a > y"], "y", ["ABS+NEG"]),
        (["ABS x > a", "NEG a > y"], "ya", ["ABS", "NEG"]),
        (["ABS x > a", "NEG a > b", "FLOOR b > y"], "yb", ["ABS+NEG", "FLOOR"]),
        (["ABS x > a", "NEG a > b", "FLOOR a > y"], "yb", ["ABS", "NEG", "FLOOR"]),
        (["ABS x > a", "FLOOR a > b", "ADD a b none > y"], "y", ["ABS+FLOOR+ADD"]),
        (["ABS x > a", "ADD a a none > y"], "y", ["ABS+ADD"]),
        (["ABS x > a", "FLOOR x > b", "ADD b a none > y"], "y", ["FLOOR", "ABS+ADD"]),
        (["ABS x > a", "ABS x > b", "ADD b a none > y"], "y", ["ABS", "ABS+ADD"]),
    ],
)
def test_only_results_that_nobody_else_needs_are_fused_away(nodes, outputs, launched):
    model = core_ops.compile(graph(*nodes, outputs=outputs, none=NONE))
    assert fused_nodes(model, [X]) == launched


def test_a_trace_sees_through_fusion():
    model = core_ops.compile(graph("ABS x > a", "NEG a > y"))
    assert fused_nodes(model, [X]) == ["ABS+NEG"]
    assert np.asarray(model.trace([X])["a"]).tolist() == [2.5, 9]


def test_empty_tensors_are_not_fused():
    model = core_ops.compile(graph("ABS x > a", "NEG a > y"), arithmetic="litert-reference")
    assert fused_nodes(model, [X[:0]]) == ["ABS", "NEG"]
