"""The language that operations are declared in, and binding a call to its declaration."""

from core_ops.schema.binding import bind
from core_ops.schema.example import Example, sample
from core_ops.schema.forms import Argument
from core_ops.schema.operation import (
    Computed,
    Launches,
    Operation,
    Prepare,
    Row,
    Step,
    nnapi_rule,
    require,
    require_equal,
    rule,
)
from core_ops.schema.parameters import (
    ANY,
    Axis,
    Bool,
    Choice,
    Float,
    Int,
    Ints,
    OptionalTensor,
    Output,
    Outputs,
    Subgraph,
    SubgraphName,
    Tensor,
    Tensors,
)

__all__ = [
    "ANY",
    "Argument",
    "Axis",
    "Bool",
    "Choice",
    "Computed",
    "Example",
    "Float",
    "Int",
    "Ints",
    "Launches",
    "Operation",
    "OptionalTensor",
    "Output",
    "Outputs",
    "Prepare",
    "Row",
    "Step",
    "Subgraph",
    "SubgraphName",
    "Tensor",
    "Tensors",
    "bind",
    "nnapi_rule",
    "require",
    "require_equal",
    "rule",
    "sample",
]
