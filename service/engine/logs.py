"""Logs as JSON lines on standard error. A record's `facts` become its members."""

import json
import logging
import os
import queue
import threading
from contextlib import suppress
from datetime import UTC, datetime

from service.settings import LogLevel

_BACKLOG = 10_000


class JsonLines(logging.Handler):
    """Writes from a thread, and drops lines rather than let a stalled reader stall the server."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[bytes | None] = queue.Queue(_BACKLOG)
        self._writer = threading.Thread(target=self._write, name="log-writer", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = logging.Formatter().formatException(record.exc_info)
        with suppress(queue.Full):
            self._lines.put_nowait(json.dumps(line, default=str).encode() + b"\n")

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(1.0)
        super().close()

    def _write(self) -> None:
        while line := self._lines.get():
            with suppress(OSError):
                while line:
                    line = line[os.write(2, line) :]


def configure(level: LogLevel) -> None:
    logging.basicConfig(handlers=[JsonLines()], level=logging.WARNING, force=True)
    logging.getLogger("opserve").setLevel(level.name)
