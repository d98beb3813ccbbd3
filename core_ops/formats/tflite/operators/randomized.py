"""Operators that draw random numbers."""

from collections.abc import Callable
from dataclasses import replace

from core_ops.errors import Invalid
from core_ops.formats.context import ints, longs
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.records import Subgraph, Tensor
from core_ops.model.types import I64

_INPUT_COUNTS = {"RANDOM_UNIFORM": 1, "RANDOM_STANDARD_NORMAL": 1, "MULTINOMIAL": 2}
_THREEFRY = 2  # 0, the default, and 1 are Philox


def _seeds(option: Callable[[str, int], int]) -> list[int]:
    """The file has 64 bits of each, of which LiteRT keeps 32."""
    return [(option(name, 0) + 2**31) % 2**32 - 2**31 for name in ("seed", "seed2")]


def with_stream_positions(subgraph: Subgraph) -> Subgraph:
    """A seeded operator goes on where it stopped, so it gets a variable tensor as an input."""
    tensors, operators = list(subgraph.tensors), list(subgraph.operators)
    for position, operator in enumerate(operators):
        if len(operator.inputs) == _INPUT_COUNTS.get(operator.name) and any(
            _seeds(operator.options.get)
        ):
            operators[position] = replace(operator, inputs=(*operator.inputs, len(tensors)))
            tensors.append(
                Tensor(f"random/{position}", "INT64", (1,), (1,), None, is_variable=True)
            )
    return replace(subgraph, tensors=tensors, operators=operators)


@translates(*_INPUT_COUNTS)
def _draw(context: TfliteContext) -> None:
    last = _INPUT_COUNTS[context.name]
    stream = longs(_seeds(context.option)), context.optional(last) or longs([0])
    results = [context.output, context.temporary(I64)]
    if context.name == "MULTINOMIAL":
        context.emit("RANDOM_CLASSES", *stream, context.input(0), context.number(1), to=results)
    else:
        is_normal = context.name == "RANDOM_STANDARD_NORMAL"
        context.emit("RANDOM_FLOATS", *stream, context.indices(0), is_normal, to=results)
    if context.has(last):
        context.rewrite("its position in the stream of random numbers is the model's state")
        context.builder.updated[context.tensor_index(last)] = results[1]


@translates("STABLEHLO_RNG_BIT_GENERATOR")
def _bits(context: TfliteContext) -> None:
    context.exactly(2)
    if (algorithm := context.option("algorithm")) not in range(_THREEFRY + 1):
        raise Invalid(
            f"its option `algorithm` is {algorithm}, which is neither Philox nor Threefry"
        )
    shape = ints(context.tensors[context.operator.outputs[1]].shape)
    context.emit("RANDOM_BITS", context.input(0), shape, algorithm == _THREEFRY)
