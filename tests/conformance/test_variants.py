"""Android's cases again, in the variants that its own suite derives from a model."""

import base64
import json

import numpy as np
import pytest

from tests.conformance.in_process import failure
from tests.support.shared import CONFORMANCE, runner

pytestmark = pytest.mark.shared

UNSIGNED = "TENSOR_QUANT8_ASYMM"
# These have no signed form, or give results that depend on the stored bytes.
ONLY_UNSIGNED = {"CAST", "HASHTABLE_LOOKUP", "LSH_PROJECTION", "QUANTIZED_16BIT_LSTM"}


def without_output_shapes(case):
    graph = case["graph"]
    for name in graph["outputs"]:
        graph["operands"][name].pop("shape", None)
    return "subgraphs" not in graph and "distribution_tolerance" not in case  # its check needs one


def constants_at_run_time(case):
    """Scalars too. The feature level may rise, since defaults are no longer plain to see."""
    graph, case["feature_level"] = case["graph"], None
    for name, operand in graph["operands"].items():
        if operand.keys() & {"data", "value"} and operand["type"] != "SUBGRAPH":
            case["inputs"][name] = operand
            graph["operands"][name] = {k: operand[k] for k in operand.keys() - {"data", "value"}}
            graph["inputs"].append(name)
    return True


def signed(case):
    graphs = [case["graph"], *case["graph"].get("subgraphs", {}).values()]
    groups = [case["inputs"], case["expected"], *(graph["operands"] for graph in graphs)]
    operands = [x for group in groups for x in group.values() if x and x["type"] == UNSIGNED]
    for operand in operands:
        operand |= {"type": f"{UNSIGNED}_SIGNED", "zero_point": operand.get("zero_point", 0) - 128}
        if "data" in operand:
            stored = np.frombuffer(base64.b64decode(operand["data"]), np.uint8)
            operand["data"] = base64.b64encode(stored ^ 128).decode()
    if "PAD_V2" in case["ops"] or ONLY_UNSIGNED & set(case["ops"]):
        return False
    case["feature_level"] = case["feature_level"] and max(case["feature_level"], 4)
    return bool(operands)


@pytest.mark.parametrize("vary", [without_output_shapes, constants_at_run_time, signed])
def test_every_variant_passes(vary):
    cases = [json.loads(json.dumps(c)) for c in runner().load_cases([CONFORMANCE / "nnapi"])]
    varied = [case for case in cases if not case["expect_failure"] and vary(case)]
    errors = {case["name"]: error for case in varied if (error := failure(case, False))}
    assert len(varied) > 1000
    assert not errors, "\n".join(f"{name}: {error}" for name, error in errors.items())
