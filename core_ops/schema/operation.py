"""The base class of operations. An instance is one call, bound and checked."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from core_ops.errors import Invalid
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape, show_shape
from core_ops.model.launch import Launch
from core_ops.profiles import Profile
from core_ops.schema.example import Example
from core_ops.schema.facts import ErrorBound, Weighted
from core_ops.schema.forms import Form, parse_forms
from core_ops.schema.fusion import Clamping, Fusion, Member
from core_ops.schema.parameters import Input, Output, Subgraph

Launches = Iterable[Launch]

# Called with the arrays of the tensor inputs in the order they are declared, then the outputs'.
# Their contents are not there yet: it takes views and scratch, and yields the launches that do
# the work. It is asked once, and those launches serve every run.
Step = Callable[..., Launches]


@dataclass(frozen=True, slots=True)
class Computed:
    """The step of an operation whose output shapes depend on data: input arrays to new arrays."""

    function: Callable[..., Sequence[Array]]


Prepare = Callable[[Any], Step | Computed]
Method = TypeVar("Method", bound=Callable[..., None])


class Row:
    """Types that an operation accepts, their feature level (None outside NNAPI), and their code."""

    def __init__(
        self, *, level: int | None, prepare: Prepare, **types: OperandType | Sequence[OperandType]
    ) -> None:
        self.level, self.prepare = level, prepare
        self.types = {v: (t,) if isinstance(t, OperandType) else tuple(t) for v, t in types.items()}


class Operation:
    """Declare one with `class Abs(Operation, name="ABS")`; see docs/adding-an-operation.md."""

    name: ClassVar[str]
    types: ClassVar[Sequence[Row]]  # the first that fits is taken
    example: ClassVar[Example]
    error: ClassVar[ErrorBound]  # it has no default: a wrong one would hide faults or invent them
    forms: ClassVar[Sequence[str]] = ()  # such as "input axis [keep]"; by default, all inputs
    nnapi_empty: ClassVar[bool] = False  # whether NNAPI lets an input have a dimension of 0
    profile_fields: ClassVar[Sequence[str]] = ()  # those that it reads, for its reference page
    weighted: ClassVar[Weighted | None] = None
    keeps_quantization: ClassVar[bool] = False  # it never rescales its first input's elements
    foldable: ClassVar[bool] = True  # whether constant inputs make constant outputs
    reads_elements: ClassVar[bool] = True  # if not, known shapes make constant outputs
    beyond_nnapi: ClassVar[bool] = False  # whether every dialect allows the rows that NNAPI lacks

    declared: ClassVar[dict[str, type["Operation"]]] = {}
    input_parameters: ClassVar[dict[str, Input[Any]]]
    output_parameters: ClassVar[list[Output]]
    parsed_forms: ClassVar[list[Form]]
    rules: ClassVar[list[Callable[[Any], None]]]

    # Set by binding, beside one attribute for each parameter.
    profile: Profile
    row: Row
    level: int | None
    outside_nnapi: list[Invalid]  # why the level is None
    results: list[Operand]  # every output, in order
    sources: list[int | list[int] | None]  # where each array of the step stands in the call
    list_shapes: dict[str, Shape]  # of each `Ints` that is given
    is_complete: bool  # every shape and value was known, so every rule has run

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is None:
            return
        members: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            members.update(vars(base))
        cls.name = name
        cls.input_parameters = {key: m for key, m in members.items() if isinstance(m, Input)}
        cls.output_parameters = [m for m in members.values() if isinstance(m, Output)]
        cls.rules = [m for m in members.values() if hasattr(m, "only_nnapi")]
        cls.parsed_forms = parse_forms(cls.forms, cls.input_parameters)
        reserved = Operation.__annotations__.keys() | vars(Operation).keys()
        if clash := reserved & {*cls.input_parameters, *(p.name for p in cls.output_parameters)}:
            raise TypeError(f"{name} has a parameter with a reserved name: {clash}")
        if not hasattr(cls, "error"):
            raise TypeError(f"{name} must declare its `error`, an ErrorBound")
        if Operation.declared.setdefault(name, cls) is not cls:
            raise TypeError(f"{name} is declared twice")

    def shapes(self) -> list[Shape]:
        """Of each output, once the rules have passed. What depends on data is UNKNOWN."""
        raise NotImplementedError

    def length_of(self, parameter: str) -> int:
        """Of an `Ints`, which may be known before its values are."""
        return self.list_shapes[parameter][0]

    def output_count(self, declared: int | None) -> int:
        """Overridden beside `Outputs`. `declared` is how many the caller gave, if any."""
        return len(self.output_parameters)

    def output_parameter(self, index: int) -> Output:
        return self.output_parameters[min(index, len(self.output_parameters) - 1)]

    def implied_output(self, index: int) -> Operand | None:
        """An output's type and quantization, where neither the rows nor the caller give them."""
        return None

    def extra_level(self) -> int | None:
        """A feature level that depends on more than types and optional inputs."""
        return 1

    def is_copy(self) -> bool:
        """Whether the output holds the first input's bytes, so that a graph may let them share."""
        return False

    def views(self) -> list[int] | None:
        """If each output is one stretch of the first input's bytes: where each starts."""
        return [0] if self.is_copy() else None

    def passed_unchanged(self) -> dict[int, int]:
        """For each input of its subgraphs that is always one of its own, that one's position."""
        return {}

    def inlined(self, inputs: Sequence[Operand | None]) -> Subgraph | None:
        """The subgraph that it is certain to run on its last inputs. Constants have their data."""
        return None

    def dequantizes(self) -> bool:
        """Whether the output is the first input's `(element - zero point) * scale` in float32."""
        return False

    def takes_quantized_weights(self, weights: Operand) -> bool:
        """Whether its float32 code can take these in place of the floats that they stand for."""
        return False

    def clamping(self) -> Clamping | None:
        """If that is all it does, so that a layer before it may do it too."""
        return None

    def zero_margins(self) -> Sequence[Sequence[int]] | None:
        """If all it does is surround images with real zeros: how many, at the ends of each axis."""
        return None

    def fusion(self, members: Iterator[Member]) -> Fusion | None:
        """How many of these it can run as one step: its own node, and then those that depend on
        it, in their order. Every node is asked for every new shape, so this must be quick."""
        return None

    @classmethod
    def unwritten(cls, result: Array, results: Sequence[Array]) -> Array | bool:
        """Which elements of one of a run's `results`, in any order, a back end may leave alone."""
        return False

    def work(self) -> float:
        """About how many elements a run touches; only calls known to be tiny run inline."""
        return math.inf


def rule(method: Method) -> Method:
    """Marks a check. Checks run in order, before `shapes`, and again once unknowns are known.

    One that branches on UNKNOWN stops there, and the next runs all the same.
    """
    method.only_nnapi = False  # type: ignore[attr-defined]
    return method


def nnapi_rule(method: Method) -> Method:
    """Marks a limit of NNAPI's that the kernels do not need: other dialects may exceed it."""
    method.only_nnapi = True  # type: ignore[attr-defined]
    return method


def require(condition: object, parameter: str, cause: str, rule: str | None = None) -> None:
    """Refuse unless the condition holds or is UNKNOWN. `cause` continues "`parameter` ..."."""
    if condition is not UNKNOWN and not condition:
        raise Invalid(f"`{parameter}` {cause}", operand=parameter, rule=rule)


def require_rank(parameter: str, tensor: Operand, least: int) -> None:
    cause = f"has rank {tensor.rank}; it must have rank {least} or more"
    require(tensor.rank >= least, parameter, cause)


def require_elements(parameter: str, tensor: Operand) -> None:
    cause = f"has shape {show_shape(tensor.shape)}; no dimension may be 0"
    require(tensor.size != 0, parameter, cause, "G4")


def require_equal(
    parameter: str, what: str, got: object, wanted: object, why: str = "", rule: str | None = None
) -> None:
    """For numbers and shapes: "`bias` has length 3; it must be 4, the number of filters"."""
    if isinstance(got, tuple) and isinstance(wanted, tuple):
        pairs = zip(got, wanted, strict=False)
        known = all(a is UNKNOWN or b is UNKNOWN or a == b for a, b in pairs)
        agrees: object = len(got) == len(wanted) and known
        got, wanted = list(got), list(wanted)
    else:
        agrees = got == wanted
    reason = f", {why}" if why else ""
    require(agrees, parameter, f"has {what} {got}; it must be {wanted}{reason}", rule)
