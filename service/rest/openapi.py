"""The OpenAPI document: the routes, their models' schemas, and a path for each operation."""

import inspect
import json
import re

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from core_ops import catalogue, ops
from core_ops.wire.encoding import Json
from service.protocol.answers import OperationResult, Problem
from service.protocol.requests import OperationRequest, Query
from service.rest import schemas
from service.rest.problems import problem_type
from service.rest.routing import OPEN_PATHS, ServiceRoute

_REFERENCE = re.compile(schemas.REFERENCE.format(model=r"([\w.-]+)"))
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_TAGS = "operations", "graphs", "models", "debugging", "open inference", "status", "each operation"


def document(app: FastAPI, *, is_guarded: bool) -> Json:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        tags=[{"name": tag} for tag in _TAGS],
    )
    paths, components = spec["paths"], spec.setdefault("components", {})
    each = _each_operation(paths["/v1/graphs/execute"]["post"])
    own = {route.path for route in app.routes if isinstance(route, ServiceRoute)} | each.keys()
    paths |= each
    for path in own & paths.keys():  # routes that the app's user added answer in their own way
        for operation in paths[path].values():
            _add_refusals(operation, path, is_guarded)
    models = [(model, "validation") for model in schemas.MODELS.values()]
    _, generated = models_json_schema(models, ref_template=schemas.REFERENCE)  # type: ignore[arg-type]
    components["schemas"] = _reachable(components.get("schemas", {}) | generated["$defs"], paths)
    components["parameters"] = {
        name: {"name": name, "in": "query", "description": field["description"], "schema": field}
        for name, field in Query.model_json_schema()["properties"].items()
    }
    if is_guarded:
        components["securitySchemes"] = components.get("securitySchemes", {}) | _KEYS
    return spec


def _reachable(known: Json, paths: Json) -> Json:
    """The schemas that the paths refer to, directly or not."""
    found: Json = {}
    unvisited = [paths]
    while unvisited:
        for name in set(_REFERENCE.findall(json.dumps(unvisited.pop()))) - found.keys():
            found[name] = known[name]
            unvisited.append(known[name])
    return dict(sorted(found.items()))


def _add_refusals(operation: Json, path: str, is_guarded: bool) -> None:
    responses = operation["responses"]
    responses.pop("422", None)  # FastAPI adds one in a format of its own, which opserve never sends
    content = schemas.content(Problem, problem_type(path))
    responses["default"] = {"description": "A refusal; `detail` says why.", "content": content}
    if is_guarded and path not in OPEN_PATHS:
        operation["security"] = [{name: []} for name in _KEYS]


def _each_operation(execute_graph: Json) -> Json:
    """These paths exist only in the document; one route serves them all."""
    paths, graphs = {}, execute_graph["requestBody"]["content"]["application/json"]["examples"]
    for name, operation in ops.catalogue().items():
        example = catalogue.describe(operation)["example"]
        if example["path"] != f"/v1/ops/{name}":  # control flow exists only inside a graph
            graphs[name] = {"value": example["body"]}
            continue
        summary, _, description = (inspect.getdoc(operation) or "").partition("\n\n")
        paths[example["path"]] = {
            "post": {
                "operationId": name,
                "tags": ["each operation"],
                "summary": summary,
                "description": description,
                **schemas.takes(OperationRequest, OperationResult, example=example["body"]),
                **schemas.VALUES,
            }
        }
    return paths
