"""What an operation says of itself for those who inspect a model or judge a device's results."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Weighted:
    """The parameters of an operation that multiplies an input by weights and adds a bias."""

    input: str
    weights: str
    bias: str | None
    stacked: bool = False  # the weights are a stack of matrices, and each result uses one


@dataclass(frozen=True, kw_only=True)
class ErrorBound:
    """How far a correct runtime's rounding can move a result. Each subclass is a kind."""

    steps: int = 1  # of a quantized result: 2 where runtimes round in several stages
    absolute: bool = False  # runtimes approximate it to an absolute error, however small it is
    cancels: bool = False  # it adds or subtracts its inputs, so its error scales with them
    window: tuple[str, ...] = ()  # parameters whose product is the number of terms in a sum


@dataclass(frozen=True, kw_only=True)
class Elementwise(ErrorBound):
    """A result comes from a few elements, by a few roundings."""


@dataclass(frozen=True, kw_only=True)
class Proportional(Elementwise):
    """It moves, converts or multiplies elements, so it can stand before or after a sum."""


@dataclass(frozen=True, kw_only=True)
class SumOfProducts(ErrorBound):
    """Run on the magnitudes of its inputs, it gives the sum of the magnitudes of its terms."""


@dataclass(frozen=True, kw_only=True)
class Compound(ErrorBound):
    """A result has passed through a sum along an axis, or through many, and other functions."""
