"""Finding the requests in a connection's bytes."""

import re

import httptools

from service.rest.problems import HttpRefusal

MAX_HEAD_BYTES = 64 * 1024

_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


class RequestSplitter:
    """Cuts a connection's bytes where each request's head ends, and where its body does."""

    def __init__(self) -> None:
        self.is_in_body = False
        self._parser = httptools.HttpRequestParser(self)
        self._head = bytearray()
        self._body_left = 0  # 0 for a chunked body too

    def take(self, data: bytes, start: int) -> tuple[bytes, int]:
        """A whole head, a piece of a body or nothing yet, and where in `data` to go on."""
        was_in_body = self.is_in_body
        if was_in_body and self._body_left:
            end = min(start + self._body_left, len(data))
            self._body_left -= end - start
        else:
            end = _next_blank_line(data, start)
        piece = data[start:end]
        if was_in_body:
            self._parse(piece)
            return piece, end
        self._head += piece
        if len(self._head) > MAX_HEAD_BYTES:
            raise HttpRefusal(431, f"the request's headers exceed {MAX_HEAD_BYTES:,} bytes")
        self._has_head = False
        self._parse(piece)
        if not self._has_head:
            return b"", end
        head, self._head = bytes(self._head), bytearray()
        return head, end

    def _parse(self, piece: bytes) -> None:
        try:
            self._parser.feed_data(piece)
            return
        except httptools.HttpParserError:
            pass
        except httptools.HttpParserUpgrade:
            # Java's client and `curl --http2` offer h2c, and the parser would skip their bodies.
            head, count = _UPGRADE.subn(b"", self._head)
            if count:
                self._head, self._parser = bytearray(head), httptools.HttpRequestParser(self)
                self._parse(head)
                return
        raise HttpRefusal(400, "the request is not valid HTTP/1.1")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.is_in_body and name.lower() == b"content-length":
            self._body_left = int(value)

    def on_headers_complete(self) -> None:
        self._has_head = self.is_in_body = True

    def on_message_complete(self) -> None:
        self.is_in_body = False


def _next_blank_line(data: bytes, start: int) -> int:
    """The first place where a head or a chunked body could end, or else the end of `data`."""
    if data.startswith((b"\n", b"\r\n"), start):  # the rest of one that began in the last read
        return data.index(b"\n", start) + 1
    found = data.find(b"\r\n\r\n", start)
    return len(data) if found < 0 else found + 4
