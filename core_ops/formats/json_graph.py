"""A graph in the wire format, saved as a file."""

import re
from pathlib import Path

from core_ops.formats.format import Format, Translation
from core_ops.wire import parse_graph, parse_json

_OBJECT = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]{0,256}\{")  # in any Unicode encoding


def _translate(data: memoryview, folder: Path | None) -> Translation:
    return Translation(parse_graph(parse_json(bytes(data), "the file")))


FORMAT = Format(
    name="json",
    suffix=".json",
    title="a graph in JSON",
    platform="opserve_graph",
    dialect=None,
    recognizes=lambda data: bool(_OBJECT.match(data)),
    translate=_translate,
)
