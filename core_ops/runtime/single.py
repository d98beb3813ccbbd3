"""A single operation, as the library and the service call it."""

from collections.abc import Mapping, Sequence
from typing import Any

from core_ops.errors import Invalid, OpserveError
from core_ops.model import Array, Operand
from core_ops.profiles import Profile
from core_ops.runtime.calls import CallCache, Prepared
from core_ops.schema import Argument, Operation, bind
from core_ops.schema.forms import Form, by_position, match

Arguments = Sequence[Argument] | Mapping[str, Any]
Declared = Sequence[Operand | None] | None

_CALLS = CallCache(32 * 2**20)


def validate(
    operation: type[Operation], inputs: Arguments, outputs: Declared, profile: Profile
) -> Operation:
    """The bound call, with its `results` and `level`. Needs no tensor data and runs nothing."""
    try:
        form, arguments = _positional(operation, inputs)
        return bind(operation, arguments, outputs, profile, form=form)
    except OpserveError as error:
        error.locate(operation.name)
        raise


class Ready:
    """A call that has passed every check that needs no kernel."""

    def __init__(
        self,
        operation: type[Operation],
        inputs: Arguments,
        outputs: Declared,
        profile: Profile,
        *,
        max_work: float | None = None,
    ) -> None:
        """A call that may touch more than `max_work` elements is `TooLarge`."""
        try:
            form, arguments = _positional(operation, inputs)
            self.arrays: list[Array | None] = [None] * len(arguments)
            for index, x in enumerate(arguments):
                if isinstance(x, Operand):
                    if x.data is None:
                        raise _without_data(operation, form, arguments, index)
                    self.arrays[index] = x.data
            self.prepared: Prepared = _CALLS.prepared(
                operation, arguments, outputs, profile, form=form, max_work=max_work
            )
        except OpserveError as error:
            error.locate(operation.name)
            raise

    @property
    def level(self) -> int | None:
        return self.prepared.call.level

    def run(self) -> list[Operand]:
        try:
            return self.prepared.run(self.arrays)
        except OpserveError as error:
            error.locate(self.prepared.call.name)
            raise


def _positional(
    operation: type[Operation], inputs: Arguments
) -> tuple[Form | None, Sequence[Argument]]:
    if isinstance(inputs, list) or not isinstance(inputs, Mapping):
        return None, inputs
    return by_position(operation.parsed_forms, inputs)


def _without_data(
    operation: type[Operation], form: Form | None, arguments: Sequence[Argument], index: int
) -> Invalid:
    parameter = match([form] if form else operation.parsed_forms, arguments)[index]
    return parameter.refuse(
        f"(input {index}) is only metadata; give a tensor `data` or `values`, and a scalar `value`",
        "O6",
    )
