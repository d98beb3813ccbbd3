"""Seeded damage to a valid JSON request."""

import copy
import json

from core_ops.model import OperandType

ODD_VALUES = (
    *(0, -1, 1, 3, 2**31 - 1, -(2**31), 2**64, 1e-45, 3e38, 0.5, float("nan"), float("inf")),
    *(None, True, "", "NaN", "x", "\ud800", "AAAA", [], [[]], [0], [None], {}, {"type": "INT32"}),
    *OperandType.__members__,
)


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def mutated(body, rng):
    body = copy.deepcopy(body)
    parent, key = rng.choice(list(places(body)))
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD_VALUES)
    text = bytearray(json.dumps(body).encode())
    if rng.random() < 0.1:
        text[rng.randrange(len(text))] = rng.randrange(256)
    return bytes(text)
