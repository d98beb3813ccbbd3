"""Puts the routes together."""

from functools import cache, partial
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from core_ops import ops
from service.engine.open_inference.metadata import version
from service.rest import (
    docs,
    model_tools,
    models,
    open_inference,
    openapi,
    operations,
    page,
    status,
)
from service.rest.lifespan import Lifespan
from service.rest.routing import ServiceRoute
from service.settings import Settings

# Routes are tried in order, so the busiest come first.
_MODULES = operations, open_inference, models, status, model_tools, page, docs
_OPTIONS = (
    *("methods", "status_code", "tags", "responses", "response_class"),
    *("openapi_extra", "include_in_schema"),
)


def build_app(settings: Settings, engine: Lifespan, **options: Any) -> FastAPI:
    """`options` are FastAPI's own."""
    ops.catalogue()
    app = FastAPI(
        title="opserve",
        version=version(),
        description="Exact NNAPI and LiteRT arithmetic on the CPU: operations, graphs and models.",
        lifespan=engine,
        openapi_url=None,  # `docs` serves it, behind the API key
        redirect_slashes=False,
        **options,
    )

    class Route(ServiceRoute):
        lifespan, own_app = engine, app

    for declared in (route for module in _MODULES for route in module.router.routes):
        assert isinstance(declared, APIRoute)
        app.router.add_api_route(
            declared.path,
            declared.endpoint,
            operation_id=declared.name,
            route_class_override=Route,
            **{option: getattr(declared, option) for option in _OPTIONS},
        )
    app.router.default = Route.not_found
    vars(app)["openapi"] = cache(partial(openapi.document, app, is_guarded=bool(settings.api_key)))
    return app
