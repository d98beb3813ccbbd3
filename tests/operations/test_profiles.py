"""A profile is data: any mix of rules runs, and nothing else knows a profile by name."""

import re
from dataclasses import fields
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

import core_ops
from core_ops import ops, profiles
from core_ops.profiles import Profile
from core_ops.profiles.profile import BySign
from core_ops.schema import Operation
from tests import cases
from tests.support.comparing import argument, metadata
from tests.support.drawing import Draw

ROOT = Path(__file__).parents[2]
CASES = cases.load()
BASE = profiles.named("litert-reference")
CHOICES = [x.name for x in fields(Profile) if isinstance(getattr(BASE, x.name), Enum | BySign)]


def calls(op):
    """One for each row of types."""
    for index, row in enumerate(ops.find(op).types):
        types = {variable: choices[0].name for variable, choices in row.types.items()}
        case = CASES[op](Draw(index), types, op)
        yield [argument(x) for x in case.inputs], [metadata(y) for y in case.expected]


def rules_for(choice):
    rule = getattr(BASE, choice)
    return map(BySign.both, type(rule.signed)) if isinstance(rule, BySign) else type(rule)


def test_no_profile_is_named_outside_its_folder():
    names = "|".join(name.replace("-", "[-_]") for name in profiles.catalogue())
    pattern = re.compile(rf"(?<![\w-])({names})(?![\w-])")
    paths = [path for top in ("core_ops", "service", "tools") for path in (ROOT / top).rglob("*")]
    sources = [path for path in paths if path.suffix in (".py", ".js", ".html")]
    naming = {path.parent for path in sources if pattern.search(path.read_text("utf-8"))}
    assert naming == {ROOT / "core_ops" / "profiles"}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_new_profile_runs_with_every_rule(choice, monkeypatch):
    readers = [op for op in CASES if choice in ops.find(op).profile_fields]
    assert readers
    for rule in rules_for(choice):
        monkeypatch.setitem(profiles.catalogue(), "new", BASE.but(name="new", **{choice: rule}))
        for op in readers:
            for inputs, outputs in calls(op):
                results = core_ops.run(op, inputs, outputs, arithmetic="new")
                assert [y.type.name for y in results] == [y["type"] for y in outputs]


@pytest.mark.parametrize("op", CASES)
def test_an_operation_reads_only_the_choices_that_it_lists(op, monkeypatch):
    """So the test above covers it, and its reference page is whole."""
    read = set()

    class Watched(Profile):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    own = {x.name: getattr(BASE, x.name) for x in fields(Profile)} | {"name": "new"}
    monkeypatch.setitem(profiles.catalogue(), "new", Watched(**own))
    for inputs, outputs in calls(op):
        core_ops.run(op, inputs, outputs, arithmetic="new")
    assert read.intersection(CHOICES) <= set(ops.find(op).profile_fields)


@pytest.mark.parametrize(
    ("choice", "op", "rest", "function"),
    [("mean", "MEAN", [np.int32([1]), 1], lambda x: x), ("sigmoid", "TANH", [], np.tanh)],
)
def test_a_rule_of_nnapi_honours_an_output_that_nnapi_refuses(
    choice, op, rest, function, monkeypatch
):
    rule = getattr(profiles.named("nnapi"), choice)
    monkeypatch.setitem(profiles.catalogue(), "new", BASE.but(name="new", **{choice: rule}))
    x = core_ops.tensor([[1], [2], [3]], "TENSOR_QUANT8_ASYMM", scale=0.5)
    outputs = [{"type": "TENSOR_QUANT8_ASYMM", "scale": 0.05, "zero_point": 7}]
    (y,) = core_ops.run(op, [x, *rest], outputs, arithmetic="new")
    np.testing.assert_array_equal(y, np.round(function(np.asarray(x) * 0.5) / 0.05) + 7)


def test_an_operation_must_state_its_error_bound():
    with pytest.raises(TypeError, match="must declare its `error`"):

        class Unbounded(Operation, name="UNBOUNDED"):
            pass

    assert "UNBOUNDED" not in Operation.declared
