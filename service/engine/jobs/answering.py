"""Writing the answers of /v1, with their tensors in base64, as numbers or in binary."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto

import numpy as np
from pydantic_core import to_json

from core_ops.errors import TooLarge
from core_ops.model import Operand, storage
from core_ops.model.limits import LIMITS
from core_ops.model.types import C64
from core_ops.runtime.state import State
from core_ops.wire import encode_chunks, parse_operand
from core_ops.wire.encoding import Json, metadata_to_json, operand_to_json, raw_bytes
from service.engine.pool.job import Chunks, JobResult
from service.protocol import framing

Outputs = Sequence[Operand] | Mapping[str, Operand]


class TensorFormat(Enum):
    """How an answer writes its tensors' elements."""

    BASE64 = auto()
    VALUES = auto()
    BINARY = auto()


def answer(
    outputs: Outputs, level: int | None, tensor_format: TensorFormat, state: State | None = None
) -> JobResult[Chunks]:
    """A binary answer's `info` is the length of its JSON."""
    parts = {"outputs": outputs} if state is None else {"outputs": outputs, "state": state}
    if tensor_format is TensorFormat.BASE64:
        return JobResult(_in_pieces(parts, level))
    if tensor_format is TensorFormat.BINARY:
        return JobResult(*framing.pack(_document(parts, level, _with_bytes)))
    check_values(
        x for part in parts.values() for x in (part.values() if isinstance(part, Mapping) else part)
    )
    return JobResult([to_json(_document(parts, level, _with_values), inf_nan_mode="strings")])


def in_values(document: Json) -> Json:
    """A document whose tensors are in base64, with `values` in place of that."""
    tensors = [(name, raw) for name, raw in framing.tensors(document) if "data" in raw]
    operands = [parse_operand(raw, name) for name, raw in tensors]
    check_values(operands)
    for (_, raw), operand in zip(tensors, operands, strict=True):
        del raw["data"]
        raw.update(_with_values(operand))
    return document


def _document(
    parts: Mapping[str, Outputs], level: int | None, describe: Callable[[Operand], Json]
) -> Json:
    described = {
        field: {name: describe(operand) for name, operand in part.items()}
        if isinstance(part, Mapping)
        else [describe(operand) for operand in part]
        for field, part in parts.items()
    }
    return {**described, "feature_level": level}


def _with_bytes(operand: Operand) -> Json:
    if operand.data is None or not operand.type.is_tensor:
        return operand_to_json(operand)
    return {**metadata_to_json(operand), "data": raw_bytes(operand.data)}


def _with_values(operand: Operand) -> Json:
    if operand.data is None or not operand.type.is_tensor:
        return operand_to_json(operand)
    return {
        **metadata_to_json(operand),
        "values": storage.parts(np.asarray(operand)).ravel().tolist(),
    }


def check_values(
    operands: Iterable[Operand],
    whole: str = "the answer",
    advice: str = "leave out `?values=true` to get base64 `data`",
) -> None:
    """Metadata will do, so that a run can be refused before it starts. Unknown sizes pass."""
    count = sum(x.size * (2 if x.type is C64 else 1) for x in operands if x.is_shaped)
    if count > (limit := LIMITS.get().max_values):
        raise TooLarge(
            f"{whole} has {count:,} elements, and `values` may hold {limit:,}, the limit; {advice}"
        )


def _in_pieces(parts: Mapping[str, Outputs], level: int | None) -> Iterator[bytes]:
    """The answer in base64, of which no large tensor is ever copied whole."""
    before = b"{"
    for field, part in parts.items():
        if isinstance(part, list) or not isinstance(part, Mapping):
            opening, closing, entries = b"[", b"]", [(b"", operand) for operand in part]
        else:
            opening, closing = b"{", b"}"
            entries = [(to_json(name) + b":", operand) for name, operand in part.items()]
        yield b'%b"%b":%b' % (before, field.encode(), opening)
        for index, (key, operand) in enumerate(entries):
            yield b"," + key if index else key
            yield from encode_chunks(operand)
        before = closing + b","
    yield b'%b"feature_level":%b}' % (before, b"null" if level is None else b"%d" % level)


def answer_metadata(outputs: Outputs, level: int | None) -> JobResult[Chunks]:
    return JobResult([to_json(_document({"outputs": outputs}, level, metadata_to_json))])
