"""Files that stand at the format's edges give LiteRT's answer, or are refused where they may be."""

import json

import numpy as np
import pytest

import core_ops
from tests.support.shared import CONFORMANCE

FOLDER = CONFORMANCE / "tflite_edges"


def array(tensor):
    return np.atleast_1d(np.array(tensor["values"], tensor["dtype"]).reshape(tensor["shape"]))


def check(case):
    try:
        model = core_ops.load(FOLDER / case["file"])
        outputs = model.run([*map(array, case["inputs"])]).values()
    except (core_ops.Invalid, core_ops.Malformed):
        if case.get("may_refuse"):
            return
        raise
    for got, want in zip(outputs, map(array, case["expected"]), strict=True):
        np.testing.assert_allclose(got, want, 1e-6 * (want.dtype.kind == "f"), strict=True)


@pytest.mark.shared
def test_every_edge_file():
    cases = [*map(json.loads, (FOLDER / "cases.jsonl").read_text().splitlines())]
    assert {case["file"] for case in cases} == {path.name for path in FOLDER.glob("*.tflite")}
    failures = {}
    for case in cases:
        try:
            check(case)
        except (AssertionError, core_ops.OpserveError) as error:
            failures[case["file"]] = str(error)
    assert not failures
