"""Refusals as RFC 9457 problem documents."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

from core_ops.errors import OpserveError
from service.engine.pool.job import Bytes
from service.protocol.problems import LOCATION_FIELDS, status_of

Headers = Sequence[tuple[bytes, bytes]]

JSON = ((b"content-type", b"application/json"),)
PROBLEM_TYPE = "application/problem+json"
_ADVICE = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class Response(NamedTuple):
    chunks: list[Bytes]
    status: int = 200
    headers: Headers = JSON


class HttpRefusal(OpserveError):
    """A refusal that only HTTP has, such as a wrong method."""

    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers


def problem(error: OpserveError, path: str, request_id: str) -> Response:
    if isinstance(error, HttpRefusal):
        status, headers = error.status, error.headers
    else:
        status = status_of(error)
        headers = _ADVICE.get(status, ())
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": error.detail,
        **{name: value for name in LOCATION_FIELDS if (value := getattr(error, name)) is not None},
        "request_id": request_id,
    }
    content_type = PROBLEM_TYPE
    if path == "/v2" or path.startswith("/v2/"):  # what Open Inference clients read
        document["error"], content_type = error.detail, "application/json"
    body = json.dumps(document).encode()
    return Response([body], status, [(b"content-type", content_type.encode()), *headers])
