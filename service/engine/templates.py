"""Requests that differ from an earlier one only in their tensors' base64.

Clients repeat a call with new data. The text around that data decides everything that parsing and
binding check, so once it has passed, a repeat needs only its data decoded and measured.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pybase64

from core_ops.model import Array, Operand
from core_ops.runtime.calls import Prepared
from core_ops.runtime.single import Ready
from core_ops.wire import parse_json
from core_ops.wire.elements import from_bytes

_DATA = re.compile(rb'"data": ?"([^"]*)"')

Skeleton = tuple[bytes, ...]


def split(body: bytes) -> tuple[Skeleton, list[bytes]]:
    """The text between the `data` members, and those members' strings."""
    parts = _DATA.split(body)
    return tuple(parts[::2]), parts[1::2]


class Template(NamedTuple):
    prepared: Prepared
    arrays: Sequence[Array | None]  # of every input; those without a slot are in the skeleton
    slots: Sequence[tuple[int, Operand]]  # for each `data` string: its input's position, and itself

    def run(self, payloads: Sequence[bytes]) -> list[Operand]:
        """Raises ValueError or an OpserveError if the request needs a closer look."""
        arrays = list(self.arrays)
        for (position, operand), payload in zip(self.slots, payloads, strict=True):
            raw = pybase64.b64decode_as_bytearray(payload, validate=True)
            arrays[position] = from_bytes(raw, operand.type, operand.shape)
        return self.prepared.run(arrays)


def learn(skeleton: Skeleton, inputs: object, ready: Ready) -> Template | None:
    """The template of a request that has just run, if new data could not change its binding."""
    count = len(skeleton) - 1
    if not count or not isinstance(inputs, list):
        return None
    # No valid request has a number as `data`, so numbers show where the parser puts each string.
    numbered = [b'%b"data":%d' % (text, index) for index, text in enumerate(skeleton[:-1])]
    raw_inputs = parse_json(b"".join([*numbered, skeleton[-1]]))["inputs"]
    positions = {raw.get("data"): position for position, raw in enumerate(raw_inputs) if raw}
    sources = [s if isinstance(s, list) else [s] for s in ready.prepared.call.sources]
    read_by_kernels = {position for source in sources for position in source} - {None}
    if not all(positions.get(index) in read_by_kernels for index in range(count)):
        return None
    slots = [(positions[index], inputs[positions[index]]) for index in range(count)]
    return Template(ready.prepared, ready.arrays, slots)
