"""The OpenAPI document is true, and nothing derived from it draws a 500."""

import random
import re

import hypothesis
import jsonschema_rs
import pytest
import schemathesis

from core_ops.model import OperandType
from tests.service.calls import ABS, GRAPHS, one_node_graph
from tests.service.mutating import mutated

# Their kernels are few, and other tests have compiled them; the rest are validated, not run.
EXECUTED = "ABS", "RSQRT", "CAST", "ROI_POOLING", "ADD", "RESHAPE", "CONCATENATION", "WHILE"


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


@pytest.fixture(scope="module")
def examples(server):
    listing = server.http.get("/v1/ops").json()
    names = [entry["name"] for entry in listing["operations"] + listing["outside_nnapi"]]
    return {name: server.http.get(f"/v1/ops/{name}").json()["example"] for name in names}


def validator(document, schema):
    return jsonschema_rs.validator_for({**schema, "components": document["components"]})


def test_every_operation_is_documented_with_an_example_that_works(server, document, examples):
    assert set(OperandType.__members__) <= document["components"]["schemas"].keys()
    assert set(EXECUTED) <= examples.keys()
    for name, example in examples.items():
        operation = document["paths"][example["path"]]["post"]
        media = operation["requestBody"]["content"]["application/json"]
        body = media["example"] if "example" in media else media["examples"][name]["value"]
        validator(document, media["schema"]).validate(body)
        check_path = example["path"].removesuffix("/execute") + "/validate"
        response = server.http.post(example["path"] if name in EXECUTED else check_path, json=body)
        assert response.status_code == 200, response.text
        result = operation["responses"]["200"]["content"]["application/json"]["schema"]
        validator(document, result).validate(response.json())


def test_the_schemas_have_the_fields_that_the_server_takes(server, document):
    """A refusal of an unknown field lists those that the checking model has."""
    schemas, graph = document["components"]["schemas"], one_node_graph("ABS")
    unknown = {"qqqqqq": 1}
    for schema, path, body in [
        ("OperationRequest", ABS, unknown),
        ("TENSOR_FLOAT32", ABS, {"inputs": [{"type": "TENSOR_FLOAT32"} | unknown]}),
        ("Parameters", ABS, {"inputs": [], "parameters": unknown}),
        ("GraphRequest", GRAPHS, unknown),
        ("GraphModel", GRAPHS, {"graph": unknown}),
        ("NodeModel", GRAPHS, {"graph": graph | {"operations": [unknown]}}),
        ("SubgraphModel", GRAPHS, {"graph": graph | {"subgraphs": {"a": unknown}}}),
    ]:
        listed = server.http.post(path, json=body).json()["detail"].partition("; use ")[2]
        assert set(re.split(", | or ", listed)) == schemas[schema]["properties"].keys()
        media = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        assert not validator(document, media["schema"]).is_valid({"inputs": []} | body)


def test_the_docs_page_needs_no_other_host(server):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert any(address.endswith(".js") for address in addresses)
    for address in addresses:
        assert re.match("/[^/]", address)
        assert server.http.get(address).status_code == 200


def test_schemathesis_finds_no_fault(server, document):
    # One route serves the paths of all operations, so two of those stand for the rest.
    paths = {
        path: item
        for path, item in document["paths"].items()
        if not re.fullmatch(r"/v1/ops/(?!ABS|CAST)[A-Z0-9_]+", path)
    }
    schema = schemathesis.openapi.from_dict({**document, "paths": paths})
    checks = schemathesis.checks
    wanted = [checks.not_a_server_error, checks.response_schema_conformance]
    wanted += [checks.status_code_conformance, checks.content_type_conformance]
    statuses = set()
    for result in schema.get_all_operations():

        @hypothesis.given(result.ok().as_strategy())
        @hypothesis.settings(
            max_examples=8,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        def probe(case):
            statuses.add(case.call_and_validate(base_url=server.url, checks=wanted).status_code)

        probe()
    assert {200, 404, 422} <= statuses


def test_mutated_requests_get_no_server_error(server, examples):
    rng, statuses = random.Random(0), set()
    for name in EXECUTED:
        for _ in range(150):
            body = mutated(examples[name]["body"], rng)
            response = server.http.post(examples[name]["path"], content=body)
            assert response.status_code < 500, (name, body, server.log()[-2000:])
            statuses.add(response.status_code)
    assert {200, 400, 422} <= statuses
