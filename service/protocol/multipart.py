"""multipart/form-data bodies, read in a worker and in memory."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from core_ops.errors import Invalid, Malformed, TooLarge, quote, suggest_or_list

MEDIA_TYPE = "multipart/form-data"
MOST_PARTS = 50_000

_STEP = 2**20
# It logs what it then raises, and a worker's log is for faults of the server.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


class Upload(NamedTuple):
    name: str  # the file's, or the field's if it came without one
    content: bytes


@dataclass
class _Part:
    headers: list[tuple[bytearray, bytearray]] = field(default_factory=list)
    chunks: list[bytes] = field(default_factory=list)


def read_form(
    body: memoryview, content_type: bytes, fields: Collection[str]
) -> dict[str, list[Upload]]:
    """The parts of each field that is there. A field that is not among `fields` is refused."""
    return _Reader(body, content_type, fields).uploads


class _Reader:
    def __init__(self, body: memoryview, content_type: bytes, fields: Collection[str]) -> None:
        self._fields = fields
        self.uploads: dict[str, list[Upload]] = {}
        media_type, options = parse_options_header(content_type)
        if media_type.decode("latin-1") != MEDIA_TYPE or not options.get(b"boundary"):
            raise Malformed(
                f"the body must be {MEDIA_TYPE} with a boundary, as `curl -F` sends it; its fields"
                f" are {', '.join(fields)}"
            )
        self._part, self._count, self._is_whole = _Part(), 0, False
        try:
            self._parse(body, options[b"boundary"])
        except FormParserError as error:
            raise Malformed(f"the body is not well-formed {MEDIA_TYPE}: {error}") from None
        if not self._is_whole:
            raise Malformed("the form is cut short: its closing boundary is missing")

    def _parse(self, body: memoryview, boundary: bytes) -> None:
        def on_header_begin() -> None:
            self._part.headers.append((bytearray(), bytearray()))

        def on_header_field(data: bytes, start: int, end: int) -> None:
            self._part.headers[-1][0].extend(data[start:end])

        def on_header_value(data: bytes, start: int, end: int) -> None:
            self._part.headers[-1][1].extend(data[start:end])

        def on_part_data(data: bytes, start: int, end: int) -> None:
            self._part.chunks.append(data[start:end])

        def on_end() -> None:
            self._is_whole = True

        parser = MultipartParser(
            boundary,
            {
                "on_header_begin": on_header_begin,
                "on_header_field": on_header_field,
                "on_header_value": on_header_value,
                "on_part_data": on_part_data,
                "on_part_end": self._keep_part,
                "on_end": on_end,
            },
        )
        for start in range(0, len(body), _STEP):
            parser.write(bytes(body[start : start + _STEP]))

    def _keep_part(self) -> None:
        part, self._part = self._part, _Part()
        self._count += 1
        if self._count > MOST_PARTS:
            raise TooLarge(f"the form has more than {MOST_PARTS:,} parts; send them as one .zip")
        headers = {bytes(name.lower()): bytes(value) for name, value in part.headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        name = _text(options.get(b"name", b""))
        if name not in self._fields:
            hint = suggest_or_list(name, self._fields)
            raise Invalid(f"the form takes no field {quote(name)}{hint}")
        file_name = _text(options.get(b"filename", b"")) or name
        self.uploads.setdefault(name, []).append(Upload(file_name, b"".join(part.chunks)))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
