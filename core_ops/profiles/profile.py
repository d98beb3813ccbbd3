"""What a profile says."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from core_ops.profiles import rules
from core_ops.profiles.dialect import Dialect

Rule = TypeVar("Rule")


class BySign(NamedTuple, Generic[Rule]):
    """A rule for uint8 and one for int8."""

    unsigned: Rule
    signed: Rule

    @classmethod
    def both(cls, rule: Rule) -> "BySign[Rule]":
        return cls(rule, rule)

    def of(self, is_signed: bool) -> Rule:
        return self.signed if is_signed else self.unsigned


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Profile:
    name: str
    summary: str
    position: int  # in lists of profiles
    default_for: tuple[str, ...] = ()  # formats
    dialect: Dialect  # of single operations and JSON graphs
    beyond_nnapi: "Profile | None" = None  # takes over a model's operators that NNAPI lacks
    delegated_by: "Profile | None" = None  # takes over the calls that a delegate declines
    # By operation, where its back end can be off by more than rounding. Each follows "NAME's".
    known_errors: Mapping[str, str] = field(default_factory=dict)

    scales: rules.ScalePrecision
    multiply_add: rules.MultiplyAdd
    clamp: rules.Clamp
    convolution: BySign[rules.Rounding]
    grouped_convolution: BySign[rules.Rounding]
    depthwise_convolution: BySign[rules.Rounding]
    transposed_convolution: BySign[rules.Rounding]
    fully_connected: BySign[rules.Rounding]
    word_fully_connected: rules.Rounding
    batch_matmul: rules.Rounding
    dynamic_range: rules.DynamicRange
    dynamic_scaling: rules.DynamicScaling
    add: rules.Add
    multiply: rules.Multiply
    extreme: rules.Extreme
    cast: rules.Cast
    quotient: rules.Quotient
    compare: rules.Compare
    copy: rules.Copy
    overflow: rules.Overflow
    relu: rules.Relu
    relu6: rules.Relu6
    elu: rules.Table
    sigmoid: rules.Sigmoid
    word_sigmoid: rules.WordSigmoid
    hard_swish: rules.HardSwish
    reciprocal_root: rules.ReciprocalRoot
    leaky_relu: rules.Slopes
    quantize: rules.Quantize
    quantize_overflow: rules.QuantizeOverflow
    requantize: rules.Requantize
    dequantize: rules.Dequantize
    mean: rules.Mean
    sum: rules.Sum
    product: rules.Product
    search: rules.Search
    nan_rank: rules.NanRank
    softmax: rules.Softmax
    top_k: rules.Ties
    local_response: rules.Window
    max_pool: rules.PoolBounds
    places: rules.Places
    nearest: rules.Nearest
    bilinear: BySign[rules.Bilinear]
    detection: rules.Detection
    quantized_lstm: rules.QuantizedLstm
    basic_lstm: rules.BasicLstm

    def but(self, **changes: Any) -> "Profile":
        """Another profile with these rules. It inherits no format, and no known error."""
        return replace(self, **{"default_for": (), "known_errors": {}, **changes})

    def declining(self, is_declined: bool = True) -> "Profile":
        """Whose rules hold for a call that a delegate would decline."""
        return self.delegated_by if is_declined and self.delegated_by else self

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__
