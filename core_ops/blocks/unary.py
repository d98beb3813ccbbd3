"""The base of operations that map each element of one tensor."""

from core_ops.model import Shape
from core_ops.schema import Operation, Output, Tensor


class Unary(Operation):
    input = Tensor("T", "A tensor of any rank.")
    output = Output("T", "The result for each element.")

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def work(self) -> float:
        return self.input.size
