"""A graph in the wire format, saved as a file."""

import re
from pathlib import Path

from core_ops.errors import TooLarge
from core_ops.formats.format import Format, Translation
from core_ops.wire import parse_graph, parse_json
from core_ops.wire.requests import exceeded_item_limit

_OBJECT = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]{0,256}\{")  # in any Unicode encoding


def _translate(data: memoryview, folder: Path | None) -> Translation:
    text = bytes(data)
    if most := exceeded_item_limit(text):
        raise TooLarge(f"the file has more than {most:,} JSON items; give tensors as base64 `data`")
    return Translation(parse_graph(parse_json(text, "the file")))


FORMAT = Format(
    name="json",
    suffix=".json",
    title="a graph in JSON",
    platform="opserve_graph",
    dialect=None,
    recognizes=lambda data: bool(_OBJECT.match(data)),
    translate=_translate,
)
