"""Puts the routes together. A module of routes has a FastAPI `router`, a `job_router`, or both."""

from functools import cache
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from core_ops import ops
from core_ops.errors import Invalid, NotFound, either, quote, suggest
from service.engine.engine import Engine
from service.engine.open_inference.metadata import version
from service.rest import model_tools, models, open_inference, openapi, operations, page, status
from service.rest.middleware import RequestMiddleware
from service.rest.problems import HttpRefusal

_ROUTERS = operations.router, models.router, open_inference.router, status.router, page.router
_JOB_ROUTES = [
    *operations.job_router.routes,
    *models.job_router.routes,
    *model_tools.job_router.routes,
    *open_inference.job_router.routes,
]


def create_app(engine: Engine) -> RequestMiddleware:
    ops.catalogue()
    app: FastAPI = FastAPIOffline(
        title="opserve",
        version=version(),
        description="Exact NNAPI and LiteRT arithmetic on the CPU: operations, graphs and models.",
        openapi_url="/openapi.json",
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"defaultModelsExpandDepth": 0, "validatorUrl": None},
        exception_handlers={
            HTTPException: _no_route,
            RequestValidationError: _bad_parameter,
            Exception: _leave_to_the_middleware,
        },
    )
    for router in _ROUTERS:
        app.include_router(router)

    @cache
    def document() -> dict[str, Any]:
        return openapi.document(app, _JOB_ROUTES, is_guarded=bool(engine.settings.api_key))

    vars(app)["openapi"] = document
    return RequestMiddleware(engine, _JOB_ROUTES, app)


def _known_routes() -> list[tuple[str, str]]:
    routes: list[Any] = [route for router in _ROUTERS for route in router.routes]
    known = [(method, route.path) for route in routes for method in route.methods]
    known += [(route.method, route.path) for route in _JOB_ROUTES]
    return [*known, ("GET", "/docs"), ("GET", "/openapi.json")]


async def _no_route(request: Request, error: HTTPException) -> NoReturn:
    path, known = request.scope["path"], _known_routes()
    allowed = sorted({method for method, route in known if compile_path(route)[0].fullmatch(path)})
    if allowed and request.method not in allowed:
        cause = f"{quote(path)} does not take {request.method}; use {either(allowed)}"
        raise HttpRefusal(405, cause, [(b"allow", ", ".join(allowed).encode())])
    if error.status_code != 404:
        raise HttpRefusal(error.status_code, error.detail)
    hint = suggest(path, {route for _, route in known}) or "; /docs lists them"
    raise NotFound(f"there is no route {quote(path)}{hint}")


async def _bad_parameter(request: Request, error: RequestValidationError) -> NoReturn:
    first = error.errors()[0]
    raise Invalid(f"parameter {quote(first['loc'][-1])}: {first['msg']}")


async def _leave_to_the_middleware(request: Request, error: Exception) -> NoReturn:
    """It is the one place that writes problem documents."""
    raise error
