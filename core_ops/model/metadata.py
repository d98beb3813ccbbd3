"""What a model's file says of itself beside its graph, whatever its format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_NUMBERED_LABEL = re.compile(r"\s*(\d{1,9})[\s:]+(.+)")


class Normalization(NamedTuple):
    """A pixel from 0 to 255 becomes (pixel - mean) / std. One number serves every channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Metadata:
    """Inputs and outputs go by their operands' names."""

    about: Mapping[str, str] = field(default_factory=dict)  # its name, author, license...
    files: tuple[str, ...] = ()  # the names of those that are packed in it
    normalization: Mapping[str, Normalization] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # along the last axis
    value_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of class numbers


def decode_text(content: bytes) -> str:
    """A text file as editors save it: in UTF-8, or in UTF-16 with a byte order mark."""
    is_utf_16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace")


def parse_labels(content: bytes) -> tuple[str, ...]:
    """A label on each line, in order or after its class number."""
    text = decode_text(content).rstrip()
    lines = re.split(r"\r\n|\r|\n", text) if text else []
    numbered = [match for line in lines if (match := _NUMBERED_LABEL.fullmatch(line))]
    if [int(match[1]) for match in numbered] == list(range(len(lines))):
        lines = [match[2] for match in numbered]
    return tuple(line.strip() for line in lines)
