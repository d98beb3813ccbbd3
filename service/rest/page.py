"""The web page, at /."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from service.rest import docs
from service.web import page_html

router = APIRouter(include_in_schema=False)

_HEADERS = {"cache-control": "no-cache", "x-frame-options": "DENY"}
_ASKING = {"/": page_html, "/docs": docs.asking_for_key}


@router.get("/")
async def page() -> HTMLResponse:
    return HTMLResponse(page_html(), headers=_HEADERS)


def shown_to_browser(refusal: Response, path: str, accept: bytes) -> Response:
    """A browser cannot send a key with an address, so its 401 carries a page that asks."""
    if refusal.status_code != 401 or path not in _ASKING or b"text/html" not in accept:
        return refusal
    challenge = {"www-authenticate": refusal.headers["www-authenticate"]}
    return HTMLResponse(_ASKING[path](), 401, _HEADERS | challenge)
