"""Finding the requests in a connection's bytes."""

import re

import httptools

from service.rest.problems import HttpRefusal

MAX_HEAD_BYTES = 64 * 1024

_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)
_FRAMING_NAMES = b"content-length", b"transfer-encoding"
_FRAMING = re.compile(rb"\r\n(?:%b):[^\r]*" % b"|".join(_FRAMING_NAMES), re.IGNORECASE)


class RequestSplitter:
    """Gives each request's head, as that of a request without a body, and then the body's bytes."""

    def __init__(self) -> None:
        self.is_in_body = False
        self.framing: list[tuple[bytes, bytes]] = []  # the headers that were cut from the last head
        self._head = b""
        self._body_left = 0  # 0 for a chunked body too
        self._chunks: list[bytes] = []

    def take_head(self, data: bytes, start: int) -> tuple[bytes, int]:
        """A whole head or nothing yet, and where in `data` to go on."""
        if not self._head:
            self._start_parser()
        end = _next_blank_line(data, start)
        self._head += data[start:end]
        if len(self._head) > MAX_HEAD_BYTES:
            raise HttpRefusal(431, f"the request's headers exceed {MAX_HEAD_BYTES:,} bytes")
        self._parse(data[start:end])
        if not self._has_head:
            return b"", end
        head, self._head = self._head, b""
        return _FRAMING.sub(b"", head), end

    def take_body(self, data: bytes, start: int) -> tuple[bytes, int]:
        """A piece of the body, and where in `data` to go on."""
        if self._body_left:
            end = min(start + self._body_left, len(data))
            self._body_left -= end - start
            self.is_in_body = self._body_left > 0
            return data[start:end], end
        end = _next_blank_line(data, start)
        self._parse(data[start:end])
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks), end

    def _start_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._has_head, self.framing = False, []

    def _parse(self, piece: bytes) -> None:
        try:
            self._parser.feed_data(piece)
            return
        except httptools.HttpParserError:
            pass
        except httptools.HttpParserUpgrade:
            # Java's client and `curl --http2` offer h2c, and the parser would skip their bodies.
            self._head, count = _UPGRADE.subn(b"", self._head)
            if count:
                self._start_parser()
                self._parse(self._head)
                return
        raise HttpRefusal(400, "the request is not valid HTTP/1.1")

    # What the parser calls.

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._has_head and (name := name.lower()) in _FRAMING_NAMES:
            self.framing.append((name, value.strip()))
            if name == b"content-length":
                self._body_left = int(value)

    def on_headers_complete(self) -> None:
        self._has_head = self.is_in_body = True

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.is_in_body = False


def _next_blank_line(data: bytes, start: int) -> int:
    """The first place where a head or a chunked body could end, or else the end of `data`."""
    if data.startswith((b"\n", b"\r\n"), start):  # the rest of one that began in the last read
        return data.index(b"\n", start) + 1
    found = data.find(b"\r\n\r\n", start)
    return len(data) if found < 0 else found + 4
