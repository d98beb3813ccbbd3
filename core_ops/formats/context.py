"""One operator of a file, as the function that translates it sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from core_ops.errors import Invalid
from core_ops.formats.builder import GraphBuilder, NodeInput
from core_ops.model import UNKNOWN, Array, Operand, OperandType
from core_ops.model.types import F32, I32, I64, SUBGRAPH


def ints(values: ArrayLike) -> Operand:
    """Of the same rank as `values`."""
    return Operand(I32).holding(np.array(np.asarray(values, np.int64).clip(*I32.range), np.int32))


def longs(values: ArrayLike) -> Operand:
    return Operand(I64).holding(np.array(values, np.int64))


def naming(subgraph: str) -> Operand:
    """The constant by which a node refers to a subgraph."""
    return Operand(SUBGRAPH, (), np.array(subgraph, object))


def real(value: float) -> Operand:
    """Of rank 0, so that it broadcasts to any shape."""
    return Operand(F32).holding(np.array(value, np.float32))


class OperatorContext:
    """Inputs and outputs are numbered as the file has them. What is unsupported is `Invalid`."""

    def __init__(self, builder: GraphBuilder, position: int) -> None:
        self.builder, self.position = builder, position
        self.operator = builder.source.operators[position]
        self.name = self.operator.name
        self._handled: set[str] = set()  # the options that were read, or that have no effect

    def option(self, name: str, default: Any = 0) -> Any:
        self._handled.add(name)
        return self.operator.options.get(name, default)

    def flag(self, name: str) -> bool:
        return bool(self.option(name))

    def no_effect(self, *names: str) -> None:
        """Declare that these options cannot change this operator's results."""
        self._handled.update(names)

    def refuse_unread(self, defaults: Mapping[str, Any]) -> None:
        """After the translation: an option that it passed over must be at its default."""
        for name, value in self.operator.options.items():
            if name not in self._handled and (name not in defaults or value != defaults[name]):
                raise Invalid(f"its option `{name}` is set, which opserve does not support")

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def tensor_index(self, index: int) -> int:
        """An input's index among the file's tensors."""
        if not self.has(index):
            raise Invalid(f"its input {index} is missing")
        return cast(int, self.operator.inputs[index])

    def input(self, index: int) -> str:
        return self.builder.key(self.tensor_index(index))

    def optional(self, index: int) -> str | None:
        return self.input(index) if self.has(index) else None

    @property
    def inputs(self) -> list[str]:
        return [self.input(index) for index in range(len(self.operator.inputs))]

    @property
    def outputs(self) -> list[str]:
        return [self.builder.key(index) for index in self.operator.outputs]

    def exactly(self, count: int) -> list[str]:
        """The outputs."""
        if len(self.operator.outputs) != count:
            raise Invalid(f"it has {len(self.operator.outputs)} outputs, not {count}")
        return self.outputs

    @property
    def output(self) -> str:
        return self.exactly(1)[0]

    def operand(self, name: str) -> Operand:
        """With as much of its shape as inference has found."""
        return self.builder.inferred[name]

    def type(self, index: int) -> OperandType:
        return self.operand(self.input(index)).type

    def constant(self, index: int) -> Array | None:
        return self.operand(self.input(index)).data

    def number(self, index: int) -> NodeInput:
        """An input of one element, where the operation takes a scalar."""
        data = self.constant(index)
        if data is not None and data.size != 1:
            raise Invalid(f"its input {index} has {data.size} elements, not 1")
        return self.input(index) if data is None else data.item()

    def indices(self, index: int) -> NodeInput:
        """An input of axes or sizes. A constant is made int32, which is all that NNAPI has."""
        data = self.constant(index)
        if data is None or self.type(index) is not I64:
            return self.input(index)
        self.rewrite(f"its input {index} becomes int32")
        return ints(data)

    def stand_in(self, index: int, constant: Operand) -> str:
        """A new constant that takes the place of an input."""
        name = self.builder.add_operand(constant, self.position)
        self.builder.source.stand_ins[name] = self.tensor_index(index)
        return name

    def subgraph(self, name: str) -> Operand:
        self.builder.called.append(name)
        return naming(name)

    def temporary(self, like: str | OperandType | Operand) -> str:
        """A new operand with that type and quantization."""
        if isinstance(like, OperandType):
            like = Operand(like)
        model = self.operand(like) if isinstance(like, str) else like
        return self.builder.add_operand(model.shaped(UNKNOWN), self.position)

    def emit(self, op: str, *inputs: NodeInput, to: Sequence[str] | None = None) -> None:
        """Add a node, which by default writes the operator's outputs."""
        self.builder.add_node(op, inputs, self.outputs if to is None else to, self.position)

    def compute(self, op: str, *inputs: NodeInput, like: str | OperandType | Operand) -> str:
        """Add a node that writes a temporary."""
        result = self.temporary(like)
        self.emit(op, *inputs, to=[result])
        return result

    def decline(self, is_declined: bool = True) -> None:
        """Before emitting: say that a delegate would leave this operator to other kernels."""
        if is_declined:
            self.builder.declined.add(self.position)

    def rewrite(self, what: str) -> None:
        """Report a change beyond reordering the inputs and renumbering the options."""
        self.operator.rewrites.append(what)

    def warn(self, warning: str) -> None:
        self.builder.warn(warning, self.operator.outputs[0])
