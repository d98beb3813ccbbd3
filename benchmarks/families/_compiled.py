"""Operations with weights, which a graph packs once."""

import numpy as np

import core_ops
from core_ops import ops
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import by_position

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def compiled(op, named, outputs):
    """A call of a one-operation graph. All but the input and the states are constants."""
    operation = ops.find(op)
    named = {k: core_ops.tensor(x) if isinstance(x, np.ndarray) else x for k, x in named.items()}
    form, arguments = by_position(operation.parsed_forms, named)
    names = [parameter.name if parameter.name in named else None for parameter in form.parameters]
    given = dict(zip(names, as_operands(operation, arguments, form), strict=True))
    given.pop(None, None)
    fed = {name: x for name, x in given.items() if name == "input" or name.endswith("state_in")}
    results = core_ops.validate(op, named, [None] * outputs).outputs
    declared = {f"y{index}": y for index, y in enumerate(results)}
    model = core_ops.compile(
        {
            "operands": given | {name: x.shaped(x.shape) for name, x in fed.items()} | declared,
            "operations": [{"op": op, "inputs": names, "outputs": list(declared)}],
            "inputs": list(fed),
            "outputs": list(declared),
        }
    )
    return lambda: model.run(fed)
