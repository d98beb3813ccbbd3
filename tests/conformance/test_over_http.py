"""Android's conformance cases and the edge cases, against a real server."""

import json

import pytest

from core_ops import catalogue, ops
from tests.support.shared import CONFORMANCE, runner

pytestmark = pytest.mark.shared


@pytest.mark.parametrize("single", [False, True], ids=["graphs", "single"])
@pytest.mark.parametrize("folder", ["edges", "nnapi"])
def test_every_case_passes_with_its_feature_level(server, folder, single):
    cases = runner().load_cases([CONFORMANCE / folder])
    results = runner().run_cases(server.url, cases, single=single, feature_levels=True)
    assert len(results) > 1900
    assert not any(result.error for result in results), runner().summarize(results)


def test_the_catalogue_has_nnapis_operations_at_their_levels():
    listed = json.loads((CONFORMANCE / "nnapi" / "operations.json").read_text())["operations"]
    ours = [catalogue.summary(op) for op in ops.catalogue().values() if catalogue.is_nnapi(op)]
    levels = [{op["name"]: op["feature_level"] for op in side} for side in (ours, listed)]
    assert levels[0] == levels[1]
