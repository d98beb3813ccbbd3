"""Choosing the row of an operation's type table, one operand at a time."""

from collections.abc import Sequence
from typing import Any

from core_ops.errors import either
from core_ops.model import OperandType
from core_ops.schema.operation import Row
from core_ops.schema.parameters import Parameter


class RowChooser:
    """Keeps the rows that still fit, so that a refusal can say what would have."""

    def __init__(self, rows: Sequence[Row], *, only_nnapi: bool = False) -> None:
        self._only_nnapi = only_nnapi
        self.rows = self._expected = rows
        self.given: list[tuple[Parameter[Any], OperandType]] = []
        self._bound: dict[str, tuple[OperandType, str]] = {}

    def accepted(self, parameter: Parameter[Any]) -> Sequence[OperandType]:
        spec = parameter.type
        if not isinstance(spec, str):
            return (spec,) if isinstance(spec, OperandType) else spec
        if spec in self._bound:
            return (self._bound[spec][0],)
        return list(dict.fromkeys(type for row in self.rows for type in row.types.get(spec, ())))

    def expect(self, output: Parameter[Any], type: OperandType) -> None:
        """A declared output, which may decide what a Python number stands for (FILL's value)."""
        self._expected = [row for row in self.rows if type in row.types.get(str(output.type), ())]

    def for_number(self, parameter: Parameter[Any], is_whole: bool) -> Sequence[OperandType]:
        """The accepted types, the likeliest first."""
        variable = str(parameter.type)
        likely = {type for row in self._expected for type in row.types.get(variable, ())}
        return sorted(
            self.accepted(parameter), key=lambda t: (t not in likely, t.is_float == is_whole)
        )

    def give(self, parameter: Parameter[Any], type: OperandType) -> None:
        accepted, variable = self.accepted(parameter), parameter.type
        if type not in accepted:
            context = ""
            if isinstance(variable, str) and self._bound:
                other, name = self._bound.get(variable) or next(iter(self._bound.values()))
                context = f"as `{name}` is {other}, "
            if self._only_nnapi and isinstance(variable, str):  # suggest only NNAPI's types
                own = {t for row in self.rows if row.level for t in row.types.get(variable, ())}
                accepted = [t for t in accepted if t in own] or accepted
            wanted = f"be {either(accepted)}" if accepted else "be omitted"
            raise parameter.refuse(f"is {type}; {context}it must {wanted}", "G3")
        self.given.append((parameter, type))
        if isinstance(variable, str) and variable not in self._bound:
            self._bound[variable] = type, parameter.name
            self.rows = [row for row in self.rows if type in row.types.get(variable, ())]
