"""Refusals as HTTP statuses, in one table that both sides read."""

from core_ops.errors import (
    DeadlineExceeded,
    Invalid,
    Malformed,
    NotFound,
    OpserveError,
    Overloaded,
    TooLarge,
    Unavailable,
)


class Unauthorized(OpserveError):
    """The API key is missing or wrong."""


class Forbidden(OpserveError):
    """The server does not allow this change."""


STATUS_OF: dict[type[OpserveError], int] = {
    Malformed: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    TooLarge: 413,
    Invalid: 422,
    Overloaded: 429,
    Unavailable: 503,
    DeadlineExceeded: 504,
}


def status_of(error: OpserveError) -> int:
    return next((STATUS_OF[kind] for kind in type(error).__mro__ if kind in STATUS_OF), 500)


# Members of a problem document, beside RFC 9457's, that are attributes of the exception.
LOCATION_FIELDS = "operand", "rule", "operation"
