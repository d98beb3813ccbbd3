"""The base of operations whose result has the shape of their one tensor."""

from core_ops.blocks.chains import Chainable
from core_ops.model import Shape
from core_ops.schema import Operation, Output, Tensor


class Unary(Operation):
    input = Tensor("T", "A tensor of any rank.")
    output = Output("T", "The result for each element.")

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def work(self) -> float:
        return self.input.size


class Pointwise(Unary, Chainable):
    """Maps each element on its own."""
