"""What the translation of an ONNX operator is given, and how it is registered.

A translation returns the operands that are its outputs. It may ask for any value, rank or size.
If that is not known yet, it is called again when it is: see `deferring`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, helper

from core_ops import ops
from core_ops.errors import Invalid, either, quote
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.onnx import schemas, tensors
from core_ops.model import UNKNOWN, Array, NotYetKnown, Operand, OperandType, Shape, is_known
from core_ops.model.types import F32
from core_ops.schema.forms import match

if TYPE_CHECKING:
    from core_ops.formats.onnx.builder import Builder

Value = str | Operand  # the name of an operand, or a new constant
Meaning = TypeVar("Meaning")
Like = Value | OperandType
Translate = Callable[["OnnxContext"], Value | Sequence[Value | None]]
TRANSLATIONS: dict[tuple[str, str], Translate] = {}  # by domain and name


def translates(*names: str, domain: str = "") -> Callable[[Translate], Translate]:
    def register(function: Translate) -> Translate:
        TRANSLATIONS.update({(domain, name): function for name in names})
        return function

    return register


def in_float32(translate: Translate) -> Translate:
    """For operations that lack bfloat16: such inputs are widened, and the results rounded."""

    def widened(op: "OnnxContext") -> Value | Sequence[Value | None]:
        given, narrow = op.given, OperandType.TENSOR_BFLOAT16
        if op.type(0) is not narrow:
            return translate(op)
        op.given = [op.key(op.cast(x, F32)) if x and op.type(x) is narrow else x for x in given]
        try:
            found = translate(op)
        finally:
            op.given = given
        results = [found] if isinstance(found, Value) else found
        return [op.cast(y, narrow) if y and op.type(y) is F32 else y for y in results]

    return widened


class Waiting(NotYetKnown):
    """A translation cannot go on yet."""

    def __init__(self, outputs: Sequence[Operand] = (), wanted: str | None = None) -> None:
        self.outputs = outputs  # if it knows them better than the standard does
        self.wanted = wanted  # the operand whose elements it needs, if any


class OnnxContext:
    """One node: of the file, of a function's body, or of another translation.

    A standard node has been checked against its schema. What is unsupported raises `Invalid`.
    """

    def __init__(
        self,
        builder: "Builder",
        node: NodeProto,
        inputs: Sequence[str | None],
        opsets: schemas.Opsets,
        scope: Mapping[str, str] | None = None,
    ) -> None:
        self.scope = dict(scope or {})  # what its subgraphs read: operands by the file's names
        if node.name == schemas.OWN or schemas.is_early(node, opsets):
            opsets = {"": schemas.NEWEST}
        self.builder, self.node, self.opsets = builder, node, opsets
        self.name, self.domain = node.op_type, schemas.domain_of(node.domain)
        self.given = list(inputs)  # None for one that is omitted
        self.opset = opsets.get(self.domain, 1)
        self.schema = schemas.find(self.name, self.domain, self.opset)
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        self._defaults = schemas.defaults(self.schema) if self.schema else {}
        self._unread = set(self._attributes)
        self.result_type: OperandType | None = None  # for `deferring`, where no schema gives it

    def option(self, name: str, default: Any = None) -> Any:
        """An attribute, or its default in this opset, or else `default`. Lists are tuples."""
        self._unread.discard(name)
        attribute = self._attributes.get(name) or self._defaults.get(name)
        return default if attribute is None else schemas.value_of(attribute)

    def flag(self, name: str) -> bool:
        return bool(self.option(name))

    def choice(self, name: str, meanings: Mapping[Any, Meaning]) -> Meaning:
        """What an attribute's word means. None stands for it in an opset that lacks it."""
        if (word := self.option(name)) not in meanings:
            words = either(x for x in meanings if x is not None)
            raise Invalid(f"its attribute `{name}` is {quote(str(word))}; it must be {words}")
        return meanings[word]

    def no_effect(self, *names: str) -> None:
        """Declare that these attributes cannot change this operator's results."""
        self._unread.difference_update(names)

    def refuse_unread(self) -> None:
        """After the translation: an attribute that it passed over must be at its default."""
        for name in sorted(self._unread):
            default = self._defaults.get(name)
            if default is None or self.option(name) != schemas.value_of(default):
                raise Invalid(f"its attribute `{name}` is set, which opserve does not support")

    def optional(self, index: int) -> str | None:
        return self.given[index] if index < len(self.given) else None

    def has(self, index: int) -> bool:
        return self.optional(index) is not None

    def input(self, index: int) -> str:
        if (key := self.optional(index)) is None:
            raise Invalid(f"its input {index} is missing")
        return key

    @property
    def inputs(self) -> list[str]:
        return [self.input(index) for index in range(len(self.given))]

    @property
    def output_count(self) -> int:
        return len(self.node.output)

    def wants(self, index: int) -> bool:
        """Whether the node names this output."""
        return index < self.output_count and bool(self.node.output[index])

    # The methods down to `integers` take an input's index, or any value.

    def operand(self, x: int | Value) -> Operand:
        """With as much of its shape as is known, and its data if it is a constant."""
        if isinstance(x, Operand):
            return x
        return self.builder.inferred[x if isinstance(x, str) else self.input(x)]

    def type(self, x: int | Value) -> OperandType:
        return self.operand(x).type

    def shape(self, x: int | Value) -> Shape:
        """The rank is known. A size may be UNKNOWN, and to branch on one waits for it."""
        return tuple(self.operand(x).shape)

    def rank(self, x: int | Value) -> int:
        return len(self.shape(x))

    def sizes(self, x: int | Value) -> Shape:
        """The shape, with every size known."""
        if not is_known(shape := self.shape(x)):
            raise NotYetKnown
        return shape

    def constant(self, x: int | Value) -> Array | None:
        """The elements if they are known by now. It never waits."""
        return self.operand(x).data

    def value(self, x: int | Value) -> Array:
        """The elements, for parameters such as axes, sizes and bounds."""
        if (data := self.constant(x)) is None:
            raise Waiting(wanted=self.input(x) if isinstance(x, int) else str(x))
        return data

    def number(self, x: int | Value) -> Any:
        """The one element, as a Python number."""
        if (data := self.value(x)).size != 1:
            raise Invalid(f"an input has {data.size} elements, where it must have one")
        return data.item()

    def integers(self, x: int | Value) -> list[int]:
        return [int(item) for item in self.value(x).reshape(-1)]

    def listed(self, name: str, index: int) -> list[int] | None:
        """Integers that older opsets give as an attribute, and newer ones as an input."""
        stated = self.option(name)
        return self.integers(index) if self.has(index) else stated and list(stated)

    def axis(self, axis: int, rank: int) -> int:
        """As 0 or more."""
        if not -rank <= axis < rank:
            raise Invalid(f"it names axis {axis} of a tensor of rank {rank}")
        return axis % rank

    def tensor(self, values: ArrayLike, like: int | Like) -> Operand:
        """A new constant with that type. A number has rank 0."""
        type = like if isinstance(like, OperandType) else self.type(like)
        with np.errstate(over="ignore", invalid="ignore"):
            return tensors.constant(np.asarray(values).astype(type.dtype))

    def key(self, x: Value) -> str:
        return x if isinstance(x, str) else self.builder.add_operand(x, self.builder.position)

    def emit(self, op: str, *inputs: NodeInput, like: Sequence[Like]) -> list[str]:
        """Add a node of the core, with an output of the type and quantization of each `like`."""
        models = [Operand(x) if isinstance(x, OperandType) else self.operand(x) for x in like]
        outputs = [self.key(model.shaped(UNKNOWN)) for model in models]
        self.builder.add_node(op, inputs, outputs, self.builder.position)
        return outputs

    def compute(self, op: str, *inputs: NodeInput, like: Like | None = None) -> str:
        """Add a node with one output, by default of the type that its declaration implies."""
        return self.emit(op, *inputs, like=[like or self._implied(op, inputs)])[0]

    def _implied(self, op: str, inputs: Sequence[NodeInput]) -> Like:
        operation = ops.find(op)
        wanted = operation.output_parameters[0].type
        if isinstance(wanted, OperandType):
            return wanted
        given = [self.operand(x) if isinstance(x, str) else x for x in inputs]
        pairs = zip(match(operation.parsed_forms, given), given, strict=True)
        tensors = [(p.type != wanted, x) for p, x in pairs if isinstance(x, Operand)]
        return min(tensors, key=lambda pair: pair[0])[1]

    def onnx(self, name: str, *inputs: Value | None, **attributes: Any) -> str:
        """Add a standard operator of the newest opset, which waits by itself if it must."""
        return self.onnx_outputs(name, 1, *inputs, **attributes)[0]

    def onnx_outputs(
        self, name: str, count: int, *inputs: Value | None, **attributes: Any
    ) -> list[str]:
        names = [f"x{i}" if x else "" for i, x in enumerate(inputs)]
        node = helper.make_node(name, names, [f"y{i}" for i in range(count)], **attributes)
        keys = [None if x is None else self.key(x) for x in inputs]
        return [str(key) for key in self.builder.apply(node, keys, {"": schemas.NEWEST})]

    def cast(self, x: Value, type: OperandType) -> Value:
        """Integers that do not fit keep their low bits. A pass may skip a rounding to float16."""
        policy = () if self.type(x).is_float else (1,)
        return x if self.type(x) is type else self.compute("CAST", x, *policy, like=type)

    def reshape(self, x: Value, shape: Sequence[int]) -> str:
        """One size may be -1."""
        return self.compute("RESHAPE", x, ints(shape))

    def transpose(self, x: Value, permutation: Sequence[int]) -> str:
        if list(permutation) == list(range(self.rank(x))):
            return self.key(x)
        return self.compute("TRANSPOSE", x, ints(permutation))

    def channels_last(self, x: Value) -> str:
        """From NCHW, at any rank. A pass removes the transposes between operators."""
        return self.transpose(x, [0, *range(2, self.rank(x)), 1])

    def channels_first(self, x: Value) -> str:
        last = self.rank(x) - 1
        return self.transpose(x, [0, last, *range(1, last)])
