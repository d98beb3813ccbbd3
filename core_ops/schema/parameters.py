"""The kinds of parameter. On a bound call each reads as its value: an Operand, an int..."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from core_ops.errors import Invalid, either
from core_ops.model import UNKNOWN, Array, Operand, OperandType, is_known
from core_ops.model.launch import Launch
from core_ops.model.types import BOOL, FLOAT32, I32, INT32, SUBGRAPH, WEIGHT_TYPES

Value = TypeVar("Value")
Code = TypeVar("Code", bound=IntEnum)

# One type; several that this parameter may choose from on its own; or a variable of the rows.
TypeSpec = OperandType | tuple[OperandType, ...] | str
ANY = tuple(type for type in OperandType if type is not SUBGRAPH and type not in WEIGHT_TYPES)
REQUIRED: Any = object()


def is_rank_0(operand: Operand) -> bool:
    return operand.type.is_tensor and operand.shape is not UNKNOWN and not operand.shape


class Parameter(Generic[Value]):
    name: str
    variadic = False

    def __init__(self, type: TypeSpec, doc: str) -> None:
        self.type, self.doc = type, doc

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = name

    if TYPE_CHECKING:  # binding puts the value in the instance's dictionary

        def __get__(self, call: object, owner: object = None) -> Value: ...

    def refuse(self, cause: str, rule: str | None = None) -> Invalid:
        return Invalid(f"`{self.name}` {cause}", operand=self.name, rule=rule)


class Input(Parameter[Value]):
    """`since` is the feature level that giving it, other than at its default, needs.

    The last three options check nothing. They let a call be put in other types or another layout:
    - `fixed_scale` is the scale that it should have when it is quantized.
    - `counted_in` names quantized operands. Its integers count steps of their scales' product.
    - `transposes` is for a flag: how setting it reorders the last axes of each of these inputs.
    """

    is_value = True  # read when the call is bound, not passed to the step

    def __init__(
        self,
        type: TypeSpec,
        doc: str,
        *,
        default: Any = REQUIRED,
        since: int | None = 1,
        rule: str | None = None,
        fixed_scale: float | None = None,
        counted_in: tuple[str, ...] = (),
        transposes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        super().__init__(type, doc)
        self.default, self.since, self.rule = default, since, rule
        self.fixed_scale, self.counted_in, self.transposes = fixed_scale, counted_in, transposes

    def read(self, operand: Operand) -> Any:
        return UNKNOWN if operand.data is None else self.interpret(operand.data.item())

    def interpret(self, value: Any) -> Any:
        return value

    def constraints(self) -> dict[str, Any]:
        """For the catalogue."""
        return {}


class _Array(Input[Value]):
    """`rank` always holds; `nnapi_rank` is a highest rank that only NNAPI insists on."""

    is_value = False

    def __init__(
        self,
        type: TypeSpec,
        doc: str,
        *,
        rank: int | Sequence[int] = (),
        nnapi_rank: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(type, doc, **options)
        self.ranks = (rank,) if isinstance(rank, int) else tuple(rank)
        self.nnapi_rank = nnapi_rank

    def read(self, operand: Operand) -> Any:
        if len(self.ranks) == 1 and not is_known(operand.rank):
            return operand.shaped((UNKNOWN,) * self.ranks[0])
        if self.ranks and operand.shape is not UNKNOWN and operand.rank not in self.ranks:
            cause = f"has rank {operand.rank}; it must have rank {either(self.ranks)}"
            raise self.refuse(cause, self.rule)
        return operand

    def constraints(self) -> dict[str, Any]:
        return {"ranks": list(self.ranks) or None, "nnapi_highest_rank": self.nnapi_rank}


class Tensor(_Array[Operand]):
    """Its `data` is set only if it is a graph's constant."""


class OptionalTensor(_Array[Operand | None]):
    def __init__(self, type: TypeSpec, doc: str, **options: Any) -> None:
        super().__init__(type, doc, default=None, **options)


class Tensors(_Array[list[Operand]]):
    """One or more, written `*name` in a form."""

    variadic = True


class Ints(_Array[Any]):
    """An integer tensor that shapes the output: a tuple (of tuples, at rank 2) of its values.

    It is UNKNOWN until the values are, and `default=None` makes it optional. A tensor of rank 0
    stands for a list of one.
    """

    is_value = True

    def __init__(self, doc: str, *, type: TypeSpec = I32, rank: Any = 1, **options: Any) -> None:
        super().__init__(type, doc, rank=rank, **options)

    def read(self, operand: Operand) -> Any:
        if not (is_rank_0(operand) and self.ranks == (1,)):
            super().read(operand)
        data = None if operand.data is None else np.atleast_1d(operand.data)
        if data is not None and data.size > 4096:
            raise self.refuse(f"has {data.size} elements, far more than a shape needs")
        return UNKNOWN if data is None else _as_tuples(data.tolist())


def _as_tuples(values: Any) -> Any:
    return tuple(map(_as_tuples, values)) if isinstance(values, list) else values


class _Number(Input[Value]):
    def __init__(
        self,
        type: TypeSpec,
        doc: str,
        *,
        minimum: float | None = None,
        above: float | None = None,
        maximum: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(type, doc, **options)
        self.minimum, self.above, self.maximum = minimum, above, maximum

    def interpret(self, value: Any) -> Any:
        if self.minimum is not None and not value >= self.minimum:
            raise self.refuse(f"is {value}; it must be {self.minimum} or more", self.rule)
        if self.above is not None and not value > self.above:
            raise self.refuse(f"is {value}; it must be above {self.above}", self.rule)
        if self.maximum is not None and not value <= self.maximum:
            raise self.refuse(f"is {value}; it must be {self.maximum} or less", self.rule)
        return value

    def constraints(self) -> dict[str, Any]:
        return {"minimum": self.minimum, "above": self.above, "maximum": self.maximum}


class Int(_Number[int]):
    def __init__(self, doc: str, **options: Any) -> None:
        super().__init__(INT32, doc, **options)


class Float(_Number[float]):
    """FLOAT32, or with `type="S"` whatever scalar type the row gives S."""

    def __init__(self, doc: str, *, type: TypeSpec = FLOAT32, **options: Any) -> None:
        super().__init__(type, doc, **options)


class Bool(Input[bool]):
    def __init__(self, doc: str, **options: Any) -> None:
        super().__init__(BOOL, doc, **options)


class Choice(Input[Code]):
    """An INT32 that is a member of an enumeration, or of the part of it given as `only`."""

    def __init__(
        self, members: type[Code], doc: str, *, only: Sequence[Code] = (), **options: Any
    ) -> None:
        super().__init__(INT32, doc, **options)
        self.members = {int(member): member for member in only or members}

    def interpret(self, value: Any) -> Any:
        if value not in self.members:
            choices = either(f"{code} ({member.name})" for code, member in self.members.items())
            raise self.refuse(f"is {value}; use {choices}", self.rule)
        return self.members[value]

    def constraints(self) -> dict[str, Any]:
        return {"choices": {member.name: code for code, member in self.members.items()}}


class Axis(Input[int]):
    """An axis of the tensor named `of`, read as 0 or more. `extra` counts axes yet to be added."""

    def __init__(self, doc: str, *, of: str, extra: int = 0, **options: Any) -> None:
        super().__init__(INT32, doc, **options)
        self.of, self.extra = of, extra

    def resolve(self, axis: int, tensor: Operand | list[Operand]) -> int:
        rank = (tensor[0] if isinstance(tensor, list) else tensor).rank + self.extra
        if axis is UNKNOWN or rank is UNKNOWN:
            return UNKNOWN
        if not rank:
            raise self.refuse(f"is {axis}, but `{self.of}` has rank 0, and so no axis", self.rule)
        if not -rank <= axis < rank:
            raise self.refuse(f"is {axis}; it must lie from {-rank} to {rank - 1}", self.rule)
        return axis % rank


class Routine(Protocol):
    """A subgraph for one set of input shapes, where those decide all the others."""

    outputs: list[Operand]
    arena_bytes: int
    repeats: bool  # it holds a loop

    def launches(
        self, arena: Array, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> Iterable[Launch]:
        """For a step. An output may be the array of an input only if it is that input."""


class Subgraph(Protocol):
    """What control flow needs of a subgraph. The runtime provides it."""

    name: str
    inputs: list[Operand]
    outputs: list[Operand]
    level: int | None
    changing: list[int]  # the positions of the outputs that are not the input at that position

    def run(self, inputs: Sequence[Operand]) -> list[Operand]: ...

    def routine(self, inputs: Sequence[Operand]) -> Routine | None:
        """None where only `run` will do, as when shapes depend on data."""


class SubgraphName(Input[Subgraph]):
    def __init__(self, doc: str) -> None:
        super().__init__(SUBGRAPH, doc)

    def read(self, operand: Operand) -> Any:
        subgraph = None if operand.data is None else operand.data.item()
        if subgraph is None or isinstance(subgraph, str):
            raise self.refuse("must be a constant that names a subgraph, so send this as a graph")
        return subgraph


class Output(Parameter[Operand]):
    """A quantized output takes the quantization of the input named `like`, or the `fixed`
    (scale, zero_point) of its type. With neither, the caller declares it; `usual` has what to
    declare, where that does not follow from the results."""

    def __init__(
        self,
        type: TypeSpec,
        doc: str,
        *,
        like: str | None = None,
        fixed: Mapping[OperandType, tuple[float, int]] | None = None,
        usual: Mapping[OperandType, tuple[float, int]] | None = None,
        rule: str | None = None,
    ) -> None:
        super().__init__(type, doc)
        self.like, self.usual, self.rule = like, usual or {}, rule
        self.fixed = {t: (float(np.float32(s)), z) for t, (s, z) in (fixed or {}).items()}


class Outputs(Output):
    """The last output parameter, standing for as many outputs as `output_count` leaves."""

    variadic = True

    if TYPE_CHECKING:

        def __get__(self, call: object, owner: object = None) -> list[Operand]: ...  # type: ignore[override]
