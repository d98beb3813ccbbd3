"""Refusals as RFC 9457 problem documents."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Response

from core_ops.errors import OpserveError
from service.protocol.problems import LOCATION_FIELDS, status_of

_ADVICE = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class HttpRefusal(OpserveError):
    """A refusal that only HTTP has, such as a wrong method."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers


def is_open_inference(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem_type(path: str) -> str:
    """Open Inference clients read an error only if it is plain JSON."""
    return "application/json" if is_open_inference(path) else "application/problem+json"


def problem(error: OpserveError, path: str, request_id: str) -> Response:
    if isinstance(error, HttpRefusal):
        status, headers = error.status, error.headers
    else:
        status = status_of(error)
        headers = _ADVICE.get(status)
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": error.detail,
        **{name: value for name in LOCATION_FIELDS if (value := getattr(error, name)) is not None},
        "request_id": request_id,
        **({"error": error.detail} if is_open_inference(path) else {}),
    }
    return Response(json.dumps(document), status, headers, problem_type(path))
