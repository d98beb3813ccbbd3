"""The OpenAPI document: FastAPI's routes, the job routes, and a path for each operation."""

import inspect
from collections.abc import Sequence

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from core_ops import ops
from core_ops.runtime import catalogue
from service.rest import schemas
from service.rest.middleware import OPEN_PATHS
from service.rest.problems import PROBLEM_TYPE
from service.rest.routing import JobRoute
from service.rest.schemas import Json

_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_TAGS = "operations", "graphs", "models", "debugging", "open inference", "status", "each operation"


def document(app: FastAPI, routes: Sequence[JobRoute], *, is_guarded: bool) -> Json:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        tags=[{"name": tag} for tag in _TAGS],
    )
    paths = spec["paths"]
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _job_operation(route)
    _add_each_operation(paths)
    for path, methods in paths.items():
        media_type = "application/json" if path.startswith("/v2") else PROBLEM_TYPE
        content = schemas.content("Problem", media_type=media_type)
        refusal = {"description": "A refusal; `detail` says why.", "content": content}
        for operation in methods.values():
            # FastAPI adds a 422 in a format of its own, which opserve never sends.
            own = {code: r for code, r in operation["responses"].items() if code != "422"}
            operation["responses"] = {**own, "default": refusal}
            if is_guarded and path not in OPEN_PATHS:
                operation["security"] = [{name: []} for name in _KEYS]
    known = spec.get("components", {}).get("schemas", {})
    own = {name: schema for name, schema in known.items() if "ValidationError" not in name}
    spec["components"] = {"schemas": {**own, **schemas.components()}}
    if is_guarded:
        spec["components"]["securitySchemes"] = _KEYS
    return spec


def _job_operation(route: JobRoute) -> Json:
    name = route.handler.__name__
    return {
        "operationId": name,
        "summary": name.replace("_", " ").title(),
        "description": inspect.getdoc(route.handler),
        "parameters": [
            {"name": parameter, "in": "path", "required": True, "schema": {"type": "string"}}
            for parameter in route.pattern.groupindex
        ],
        **route.openapi,
    }


def _add_each_operation(paths: Json) -> None:
    """These paths exist only in the document; one route serves them all."""
    graph_examples = {"two operations": {"value": schemas.GRAPH_EXAMPLE}}
    for name, operation in ops.catalogue().items():
        example = catalogue.describe(operation)["example"]
        if example["path"] != f"/v1/ops/{name}":  # control flow exists only inside a graph
            graph_examples[name] = {"value": example["body"]}
            continue
        summary, _, description = (inspect.getdoc(operation) or "").partition("\n\n")
        paths[example["path"]] = {
            "post": {
                "operationId": name,
                "tags": ["each operation"],
                "summary": summary,
                "description": description,
                **schemas.takes("OperationRequest", "OperationResult", example["body"]),
            }
        }
    body = {"application/json": {"schema": schemas.ref("GraphRequest"), "examples": graph_examples}}
    paths["/v1/graphs/execute"]["post"]["requestBody"] = {"required": True, "content": body}
