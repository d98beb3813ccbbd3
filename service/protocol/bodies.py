"""Request bodies within their limits: inflating, and JSON without copies of its large tensors."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pybase64

from core_ops.errors import Malformed, TooLarge
from core_ops.model.limits import LIMITS, Limits
from core_ops.wire import parse_json
from core_ops.wire.elements import Bytes
from core_ops.wire.requests import exceeded_item_limit
from service.protocol import framing
from service.settings import MIB, Settings

_DATA = re.compile(rb'"data"\s{0,64}:\s{0,64}"')
_BINARY_SIZE = re.compile(framing.SIZE.encode())
_LARGE_DATA = 4096  # characters of base64, from which it is decoded without being parsed
_MARK = os.urandom(12).hex()  # no client can write a placeholder


def core_limits(settings: Settings) -> Limits:
    return Limits(
        max_bytes=settings.max_result_bytes,
        max_values=settings.max_values,
        loop_seconds=settings.loop_timeout,
        plan_cache_bytes=settings.plan_cache_bytes,
        threads=settings.threads,
    )


def apply_limits(settings: Settings) -> None:
    LIMITS.set(core_limits(settings))


def inflate(body: memoryview, encoding: str, limit: int) -> memoryview:
    """gzip, of one member or several, and deflate, with or without its zlib wrapper."""
    is_wrapped = len(body) > 1 and body[0] & 15 == 8 and (body[0] << 8 | body[1]) % 31 == 0
    window = 31 if encoding == "gzip" else 15 if is_wrapped else -15
    inflated, inflater = bytearray(), zlib.decompressobj(window)
    try:
        # Deflate expands about 1,000 times at most, so a step overshoots the limit by little.
        for start in range(0, len(body), MIB // 256):
            piece: bytes | memoryview = body[start : start + MIB // 256]
            while piece:
                if inflater.eof:
                    inflater = zlib.decompressobj(window)
                inflated += inflater.decompress(piece)
                piece = inflater.unused_data
            if len(inflated) > limit:
                raise TooLarge(f"the body inflates to more than {limit:,} bytes, the limit")
    except zlib.error as error:
        raise Malformed(f"the body is not {encoding}, as its encoding says: {error}") from None
    if not inflater.eof:
        raise Malformed(f"the body's {encoding} stream is cut short")
    return memoryview(inflated).toreadonly()


def deflate(chunks: Iterable[Bytes], encoding: str) -> Iterator[bytes]:
    """At the quickest level: tensors gain little from the others."""
    deflater = zlib.compressobj(1, wbits=31 if encoding == "gzip" else 15)
    yield from map(deflater.compress, chunks)
    yield deflater.flush()


def parse_body(body: memoryview) -> Any:
    """The JSON in a job's body, or in a leading slice of it. Large `data` comes back decoded.

    Parsing a long string costs more than decoding it, and two copies. So long, plain base64 is
    decoded where it lies and only the text around it is parsed. Anything unusual, errors
    included, takes the ordinary way.
    """
    if len(body) > _LARGE_DATA:
        remainder, tensors = _extract_tensors(body)
        if tensors:
            try:
                parsed = _parse(remainder)
            except Malformed:
                tensors.clear()
            else:
                _restore_tensors(parsed, tensors)
                if not tensors:
                    return parsed
    return _parse(bytes(body))


def parse_framed(body: memoryview, json_length: int | None) -> Any:
    """The JSON in a body that may end in binary tensors, which become their operands' `data`."""
    text, tail = framing.split(body, json_length)
    try:
        document = parse_body(text)
    except Malformed as error:
        if json_length is not None:
            error.locate(f"{framing.LENGTH_HEADER} is {json_length}")
        elif _BINARY_SIZE.search(body[:_LARGE_DATA]):
            error.detail += f"; with binary tensors, give its length as {framing.LENGTH_HEADER}"
        raise
    if json_length is not None:
        framing.attach(document, tail)
    return document


def aligned(data: memoryview) -> memoryview | bytearray:
    """A binary tensor where it lies if any element type could start there, or else a copy."""
    is_aligned = len(data) >= 8 and np.frombuffer(data, np.uint64, 1).flags.aligned
    return data if is_aligned else bytearray(data)


def _extract_tensors(body: memoryview) -> tuple[bytes, dict[str, bytearray]]:
    whole: Any = body.obj  # a memoryview has no `find`
    parts: list[bytes | memoryview] = []
    tensors: dict[str, bytearray] = {}
    copied = end = 0
    while key := _DATA.search(body, end):
        start = key.end()
        end = whole.find(b'"', start, len(body))
        if end < 0:
            break
        if end - start >= _LARGE_DATA:
            placeholder = f"{_MARK}{len(tensors)}"
            try:
                tensors[placeholder] = pybase64.b64decode_as_bytearray(
                    body[start:end], validate=True
                )
            except ValueError:
                continue
            parts += body[copied:start], placeholder.encode()
            copied = end
    return b"".join([*parts, body[copied:]]) if tensors else b"", tensors


def _restore_tensors(node: Any, tensors: dict[str, bytearray]) -> None:
    if isinstance(node, dict):
        data = node.get("data")
        if isinstance(data, str) and data in tensors and isinstance(node.get("type"), str):
            node["data"] = tensors.pop(data)
            return
        node = [child for key, child in node.items() if key != "values" or isinstance(child, dict)]
    for child in node if isinstance(node, list) else ():
        if tensors and isinstance(child, dict | list):
            _restore_tensors(child, tensors)


def _parse(text: bytes) -> Any:
    if most := exceeded_item_limit(text):
        raise TooLarge(
            f"the body has more than {most:,} JSON items, and a list of elements may hold"
            f" {LIMITS.get().max_values:,}; send tensors as base64 `data` or in binary"
        )
    return parse_json(text)
