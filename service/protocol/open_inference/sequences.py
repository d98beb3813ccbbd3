"""One request of a sequence: the inputs that the server supplies, and the state that it leaves."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import Operand
from core_ops.model.limits import check_operand_size
from core_ops.runtime.state import State
from core_ops.wire import elements
from core_ops.wire.operands import with_elements
from service.protocol.open_inference.config import Control, SequenceState
from service.protocol.open_inference.inference import Call, Results
from service.protocol.open_inference.interface import Interface, dimensions

_LONGEST_ID = 128


class Position(NamedTuple):
    """What a request's parameters say of its sequence."""

    id: int | str
    is_start: bool
    is_end: bool


class CarriedState(NamedTuple):
    """All that a sequence keeps between requests. It starts empty."""

    own: State  # the model's variables
    configured: State  # the next values of the inputs that the configuration calls state


def position(parameters: Mapping[str, Any]) -> Position | None:
    """None for a request that is in no sequence, as one with the id 0 or "" is."""
    id = parameters.get("sequence_id", 0)
    start, end = (parameters.get(f"sequence_{flag}", False) for flag in ("start", "end"))
    if not (isinstance(start, bool) and isinstance(end, bool)):
        raise Invalid("`sequence_start` and `sequence_end` must be true or false")
    is_number = type(id) is int and 0 <= id < 2**64
    if not is_number and not (isinstance(id, str) and len(id) <= _LONGEST_ID):
        cause = f"give an unsigned 64-bit number, or up to {_LONGEST_ID} characters"
        raise Invalid(f"`sequence_id` is {quote(id)}; {cause}")
    if not id and (start or end):
        raise Invalid("`sequence_start` and `sequence_end` need a `sequence_id` other than 0")
    return Position(id, start, end) if id else None


def supplied(interface: Interface, at: Position, kept: CarriedState) -> dict[str, Operand]:
    declared, inputs = interface.program.graph.declared_inputs, {}
    parts: list[Control | SequenceState] = [*interface.controls, *interface.states]
    for part in parts:
        try:
            if isinstance(part, Control):
                inputs[part.input] = _control(part, at, declared[part.input])
            else:
                last = kept.configured.get(part.input)
                inputs[part.input] = last or _initial(part, interface, declared[part.input])
        except OpserveError as error:
            error.locate(f"`sequence_batching`, input {quote(part.input)}")
            raise
    return inputs


def step(call: Call, kept: CarriedState) -> tuple[Results, CarriedState]:
    (results, _), own = call.interface.program.step(call.inputs, kept.own, call.profile)
    return results, CarriedState(own, {x.input: results[x.output] for x in call.interface.states})


def _control(control: Control, at: Position, declared: Operand) -> Operand:
    flags = {"START": at.is_start, "END": at.is_end, "READY": True}
    if control.kind in flags:
        value: Any = (control.false_true or (0, 1))[-1 if flags[control.kind] else 0]
    elif isinstance(value := at.id, str):
        raise Invalid("it takes the `sequence_id`, which must then be a number")
    like = declared.shaped(tuple(map(abs, dimensions(declared))) if declared.type.is_tensor else ())
    return with_elements(like, np.full(like.shape, value))


def _initial(state: SequenceState, interface: Interface, declared: Operand) -> Operand:
    """Zeros, unless a file gives it. A size that varies starts at 1."""
    batch, given = (1,) if interface.config.max_batch_size else (), state.initial
    like = declared.shaped((*batch, *map(abs, given.dims if given else state.dims)))
    check_operand_size(like, "the initial state")
    if given and isinstance(given.data, bytes):
        return like.holding(elements.from_bytes(given.data, like.type, like.shape))
    return like.holding(np.zeros(like.array_shape, like.type.dtype))
