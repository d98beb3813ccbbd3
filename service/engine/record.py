"""What every transport notes of a request, for the response's headers, metrics and the log."""

import itertools
import logging
import os
import re
from time import perf_counter

from core_ops.errors import OpserveError
from service.engine.admission import Ticket

CLIENT_GONE = 499  # nginx's status for it

_log = logging.getLogger("opserve")
_SAFE_ID = re.compile(rb"[\w.:/+=@-]{1,128}")
_ID_PREFIX = os.urandom(6).hex().encode()
_LONGEST_PATH = 256
_serial = itertools.count(1)


def new_request_id() -> bytes:
    return b"%b-%x" % (_ID_PREFIX, next(_serial))


class RequestRecord:
    def __init__(self, given_id: bytes | None) -> None:
        self.started = perf_counter()
        self.id = given_id if given_id and _SAFE_ID.fullmatch(given_id) else new_request_id()
        self.target = ""  # the operation or model, for metrics, once it is known to exist
        self.ticket: Ticket | None = None
        self.stages: dict[str, float] = {}
        self.status = self.received = self.sent = 0  # the status is HTTP's, whatever the transport
        self.detail: str | None = None

    def timing(self) -> str:
        """Ends the `total` stage, and gives the value of a `Server-Timing` header."""
        self.stages["total"] = perf_counter() - self.started
        return ", ".join([f"{name};dur={1e3 * s:.3f}" for name, s in self.stages.items()])

    def refusal(self, error: Exception) -> OpserveError:
        """What the client is told of an exception."""
        if not isinstance(error, OpserveError):
            _log.error("bug", extra={"facts": {"request_id": self.id.decode()}}, exc_info=error)
            return OpserveError("this is a bug in opserve; the log has it under `request_id`")
        self.detail = error.detail
        return error.with_traceback(None)  # its frames hold the body, in a cycle

    def log(self, method: str, path: str) -> None:
        facts = {
            "request_id": self.id.decode(),
            "method": method,
            "path": path[:_LONGEST_PATH],
            "status": self.status,
            "ms": {name: round(1e3 * s, 3) for name, s in self.stages.items()},
            **({"detail": self.detail} if self.detail else {}),
        }
        level = logging.WARNING if self.status >= 500 else logging.INFO
        _log.log(level, "request", extra={"facts": facts})
