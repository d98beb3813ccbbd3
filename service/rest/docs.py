"""/openapi.json, and Swagger UI at /docs, served without a CDN."""

from functools import cache
from importlib import resources

from fastapi import APIRouter, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from core_ops.errors import NotFound, quote
from service.web import reference_html

router = APIRouter(include_in_schema=False)

_FOLDER = "/static-offline-docs"
_FILES = "swagger-ui-bundle.js", "swagger-ui.css", "favicon.png"
_OPTIONS = {"defaultModelsExpandDepth": 0, "validatorUrl": None}


@router.get("/openapi.json")
@router.head("/openapi.json")
def openapi_document(request: Request) -> JSONResponse:
    prefix = _prefix(request)
    return JSONResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))


@router.get("/docs")
async def swagger_ui(request: Request) -> HTMLResponse:
    prefix = _prefix(request)
    script, style, icon = (f"{prefix}{_FOLDER}/{name}" for name in _FILES)
    return get_swagger_ui_html(
        openapi_url=f"{prefix}/openapi.json",
        title="opserve - Swagger UI",
        swagger_js_url=script,
        swagger_css_url=style,
        swagger_favicon_url=icon,
        swagger_ui_parameters=_OPTIONS,
    )


@cache
def asking_for_key() -> str:
    script, style, _ = (f"{_FOLDER}/{name}" for name in _FILES)
    return reference_html({"script": script, "style": style, "options": _OPTIONS})


@router.get(_FOLDER + "/{name}")
async def swagger_ui_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound(f"Swagger UI has no file {quote(name)}")
    return FileResponse(str(resources.files("fastapi_offline") / "static" / name))


def _prefix(request: Request) -> str:
    prefix: str = request.scope.get("root_path", "")
    return prefix.rstrip("/")
