"""The orders in which an operation takes its inputs, and which one a call uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from core_ops.errors import Invalid, either, quote, suggest_or_list
from core_ops.model import Operand, OperandType
from core_ops.model.types import BOOL
from core_ops.schema.parameters import REQUIRED, Float, Input

Number = int | float | bool | np.number[Any] | np.bool_
Argument = Operand | Number | None


@dataclass(frozen=True, slots=True)
class Form:
    parameters: tuple[Input[Any], ...]

    @property
    def is_variadic(self) -> bool:
        return any(parameter.variadic for parameter in self.parameters)

    def spread(self, count: int) -> Sequence[Input[Any]] | None:
        """The parameter at each of `count` positions, if the form can have that many."""
        extra = count - len(self.parameters)
        if extra == 0:
            return self.parameters
        if extra < 0 or not self.is_variadic:
            return None
        return [p for p in self.parameters for _ in range(1 + extra * p.variadic)]

    def __str__(self) -> str:
        return "(" + ", ".join(p.name + "..." * p.variadic for p in self.parameters) + ")"


def parse_forms(texts: Sequence[str], inputs: Mapping[str, Input[Any]]) -> list[Form]:
    """Each `[` marks a place where the list may end."""
    if not texts:
        names = list(inputs)
        last = max((i for i, p in enumerate(inputs.values()) if p.default is REQUIRED), default=-1)
        texts = [" [".join([" ".join(names[: last + 1]), *names[last + 1 :]])]
    forms = []
    for text in texts:
        so_far: list[Input[Any]] = []
        for group in text.replace("]", "").replace("*", "").split("["):
            so_far += [inputs[name] for name in group.split()]
            forms.append(Form(tuple(so_far)))
    return forms


def match(forms: Sequence[Form], arguments: Sequence[Argument]) -> Sequence[Input[Any]]:
    """The parameter of each argument: by their count, then by the fewest wrong types."""
    fitting = [spread for form in forms if (spread := form.spread(len(arguments))) is not None]
    if not fitting:
        counts = sorted({(len(form.parameters), form.is_variadic) for form in forms})
        raise Invalid(
            f"got {len(arguments)} inputs; it takes "
            f"{either(f'{count} or more' if more else count for count, more in counts)}: "
            f"{either(forms) if len(forms) <= 4 else max(forms, key=lambda f: len(f.parameters))}",
            operand="inputs",
            rule="G1",
        )
    if len(fitting) == 1:
        return fitting[0]
    return min(fitting, key=lambda spread: sum(map(_misfits, spread, arguments)))


def _misfits(parameter: Input[Any], argument: Argument) -> bool:
    if argument is None:
        return parameter.default is REQUIRED
    if isinstance(argument, Operand):
        if isinstance(parameter.type, OperandType):
            return argument.type is not parameter.type
        if isinstance(parameter, Float):
            return argument.type.is_tensor or not argument.type.is_float
        return not argument.type.is_tensor
    if isinstance(argument, bool | np.bool_):
        return parameter.type is not BOOL
    return parameter.type is BOOL or isinstance(argument, Integral) == isinstance(parameter, Float)


def by_position(forms: Sequence[Form], named: Mapping[str, Any]) -> tuple[Form, list[Any]]:
    """Named inputs in the order of the shortest form that has them all.

    A variadic parameter takes a list, or the names `name.0`, `name.1`...
    """
    known = {parameter.name: parameter for form in forms for parameter in form.parameters}
    named = dict(named)
    for name in [name for name, parameter in known.items() if parameter.variadic]:
        numbered: list[Any] = []
        while f"{name}.{len(numbered)}" in named and not isinstance(named.get(name), list):
            numbered.append(named.pop(f"{name}.{len(numbered)}"))
        if numbered:
            named[name] = numbered
    for name in named:
        if name not in known:
            hint = suggest_or_list(name, known)
            raise Invalid(f"there is no input {quote(name)}{hint}", operand=name, rule="G1")
    named = {name: value for name, value in named.items() if value is not None}
    covering = [form for form in forms if named.keys() <= {p.name for p in form.parameters}]
    if not covering:
        raise Invalid(f"these inputs belong to different forms; use {either(forms)}", rule="G1")

    def missing(form: Form) -> int:
        return sum(p.default is REQUIRED and p.name not in named for p in form.parameters)

    form = min(covering, key=lambda form: (missing(form), len(form.parameters)))
    arguments: list[Any] = []
    for parameter in form.parameters:
        value = named.get(parameter.name)
        arguments += (value or [None]) if isinstance(value, list) else [value]
    return form, arguments
