"""The server's refusals, raised again as the classes that it raised."""

from contextlib import suppress
from typing import Any

import httpx

from core_ops.errors import DeadlineExceeded, OpserveError, Unavailable
from service.protocol.problems import LOCATION_FIELDS, STATUS_OF

_CLASS_OF = {status: error for error, status in reversed(STATUS_OF.items())}


class Unreachable(Unavailable):
    """The connection could not be made, or broke before the answer was complete."""


class UnexpectedAnswer(OpserveError):
    """The answer is not one that opserve gives; perhaps a proxy or another server wrote it."""


def refusal(response: httpx.Response) -> OpserveError:
    problem: Any = None
    with suppress(ValueError):
        problem = response.json()
    if not isinstance(problem, dict) or not isinstance(problem.get("detail"), str):
        status = f"{response.status_code} {response.reason_phrase}".strip()
        problem = {"detail": f"{_shown(response.url)} answered {status}"}
    location = {field: problem.get(field) for field in LOCATION_FIELDS}
    return _CLASS_OF.get(response.status_code, UnexpectedAnswer)(problem["detail"], **location)


def failure(error: httpx.RequestError) -> OpserveError:
    url = _shown(error.request.url)
    if isinstance(error, httpx.ReadTimeout):
        return DeadlineExceeded(f"{url} did not answer within the client's timeout")
    return Unreachable(f"cannot reach {url}: {str(error) or type(error).__name__}")


def _shown(url: httpx.URL) -> httpx.URL:
    return url.copy_with(userinfo=b"")
