"""The web page, at /."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from service.rest.exchange import Exchange
from service.rest.problems import Response
from service.web import page_html

router = APIRouter(include_in_schema=False)

_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-cache",
    "x-frame-options": "DENY",
}


@router.get("/")
async def page() -> HTMLResponse:
    return HTMLResponse(page_html(), headers=_HEADERS)


def shown_to_browser(exchange: Exchange, refusal: Response) -> Response:
    """A browser cannot send a key with an address, so its 401 carries the page, which asks."""
    is_browser = b"text/html" in exchange.headers.get(b"accept", b"")
    if refusal.status != 401 or exchange.scope["path"] != "/" or not is_browser:
        return refusal
    own = {name.encode(): value.encode() for name, value in _HEADERS.items()}
    return Response([page_html().encode()], 401, [*(dict(refusal.headers) | own).items()])
