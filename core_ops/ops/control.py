"""CALL, IF and WHILE, which run subgraphs."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any, cast

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import copy_step, flat
from core_ops.errors import Invalid, quote
from core_ops.kernels import control
from core_ops.kernels.jit.clock import working_time
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.launch import Label, Launch, checked, in_python, jump
from core_ops.model.limits import LIMITS
from core_ops.model.operand import merge_shapes
from core_ops.model.types import BOOL8, F32, I32
from core_ops.schema import (
    ANY,
    Computed,
    Elementwise,
    Example,
    Launches,
    Operation,
    Outputs,
    Routine,
    Row,
    Step,
    Subgraph,
    SubgraphName,
    Tensor,
    Tensors,
    require,
    require_equal,
    rule,
    sample,
)

# When the outermost running loop must end. The loops inside it share its time.
_LOOP_DEADLINE: ContextVar[float | None] = ContextVar("loop_deadline", default=None)


def _new_deadline() -> float:
    return _LOOP_DEADLINE.get() or working_time() + LIMITS.get().loop_seconds


def _check_clock(clock: Array) -> None:
    """A loop in machine code comes here every few milliseconds, and a short one never."""
    deadline = clock.view(np.float64)[control.DEADLINE :]
    deadline[0] = deadline[0] or _new_deadline()
    _check_time(deadline[0])


def _check_time(deadline: float | None) -> None:
    if deadline is not None and working_time() > deadline:
        limit = LIMITS.get().loop_seconds
        raise Invalid(f"the loop ran past its limit of {limit:g} s; its condition must turn false")


def _require_fit(
    name: str, subgraph: Subgraph, side: str, own: Sequence[Operand], others: Sequence[Operand]
) -> None:
    where = f"is the subgraph {quote(subgraph.name)}"
    cause = f"{where} with {len(own)} {side}s; it must have {len(others)}"
    require(len(own) == len(others), name, cause)
    for index, (mine, other) in enumerate(zip(own, others, strict=True)):
        fits = (mine.type, mine.quantization) == (other.type, other.quantization)
        require(
            fits and merge_shapes(mine.shape, other.shape) is not None,
            name,
            f"{where}, whose {side} {index} is {mine}; it must be {other}",
        )


def _holding(operands: Sequence[Operand], arrays: Sequence[Array]) -> list[Operand]:
    return [operand.holding(array) for operand, array in zip(operands, arrays, strict=True)]


def _arrays(operands: Sequence[Operand]) -> list[Array]:
    return [operand.__array__() for operand in operands]


def _shapes(operands: Sequence[Operand]) -> list[Shape]:
    return [operand.shape for operand in operands]


class _ControlFlow(Operation):
    foldable = False
    error = Elementwise()

    def find_routines(self) -> tuple[Routine, Routine] | None:
        """Of both subgraphs, if the call can be launches. The last one's shapes are the call's."""
        raise NotImplementedError

    @cached_property
    def routines(self) -> tuple[Routine, Routine] | None:
        return self.find_routines() if self.is_complete else None

    def shapes(self) -> list[Shape]:
        if self.routines:
            return _shapes(self.routines[-1].outputs[: len(self.results)])
        return [UNKNOWN if result.type.is_tensor else () for result in self.results]

    def extra_level(self) -> int | None:
        names = [n for n, p in self.input_parameters.items() if isinstance(p, SubgraphName)]
        levels = [getattr(self, name).level for name in names]
        return None if None in levels else int(max(levels))


def _arena(routines: Sequence[Routine]) -> Array:
    return scratch(max(routine.arena_bytes for routine in routines), np.uint8)


def _unless(truth: Array, label: Label) -> Launch:
    return checked(control.is_false.on(flat(truth)), jump(label))


def _copies(sources: Sequence[Array], targets: Sequence[Array]) -> Launches:
    for source, target in zip(sources, targets, strict=False):
        if target.size and source is not target:
            yield from copy_step(source, target)


def _prepare_if(call: "If") -> Step | Computed:
    def branch(condition: Array, arrays: list[Array]) -> list[Array]:
        _check_time(_LOOP_DEADLINE.get())
        taken = call.then_branch if condition.item() else call.else_branch
        return _arrays(taken.run(_holding(call.inputs, arrays)))

    if not (routines := call.routines):
        return Computed(branch)

    def step(condition: Array, inputs: list[Array], outputs: list[Array]) -> Launches:
        arena, otherwise, end = _arena(routines), Label(), Label()
        yield _unless(condition, otherwise)
        yield from routines[0].launches(arena, inputs, outputs)
        yield jump(end)
        yield otherwise.here()
        yield from routines[1].launches(arena, inputs, outputs)
        yield end.here()

    return step


def _prepare_while(call: "While") -> Step | Computed:
    def loop(arrays: list[Array]) -> list[Array]:
        token = _LOOP_DEADLINE.set(_new_deadline())
        try:
            return _last_values(call, _holding(call.inputs, arrays))
        finally:
            _LOOP_DEADLINE.reset(token)

    return _rounds(*call.routines, call.body.changing) if call.routines else Computed(loop)


def _rounds(condition: Routine, body: Routine, changing: Sequence[int]) -> Step:
    """Even and odd rounds take turns: each writes its values where the other reads them."""

    def step(inputs: list[Array], outputs: list[Array]) -> Launches:
        even, odd = list(inputs), list(inputs)
        for index in changing:
            like = inputs[index].shape, inputs[index].dtype
            even[index] = outputs[index] if index < len(outputs) else scratch(*like)
            odd[index] = scratch(*like)
        arena, truth = _arena((condition, body)), scratch(1, np.bool_)
        clock = scratch(control.CLOCK_WORDS, np.int64)
        again, after_odd, end = Label(), Label(), Label()
        yield from _copies(inputs, even)
        yield control.start_clock.on(clock)
        yield again.here()
        for values, following, way_out in (even, odd, end), (odd, even, after_odd):
            yield from condition.launches(arena, values, [truth])
            yield _unless(truth, way_out)
            yield checked(control.is_check_due.on(clock), in_python(_check_clock, clock))
            yield from body.launches(arena, values, following[: len(body.outputs)])
        yield jump(again)
        yield after_odd.here()
        yield from _copies(odd, even)
        yield end.here()
        yield from _copies(even, outputs)

    return step


def _last_values(call: "While", values: list[Operand]) -> list[Array]:
    """Round by round, where shapes change or depend on data."""
    given = values[: len(call.outputs)]
    while _is_true(call.condition.run(values)[0]):
        _check_time(_LOOP_DEADLINE.get())
        updated = call.body.run(values)
        values[: len(updated)] = updated
    return [np.array(x, copy=x in given) for x in values[: len(given)]]


def _is_true(condition: Operand) -> bool:
    _require_one_truth("an output of shape", condition.shape)
    return bool(condition.__array__().item())


def _require_one_truth(what: str, shape: Shape) -> None:
    """Of shape [1], or of rank 0 where there is such a thing."""
    if shape is not UNKNOWN and shape:
        require_equal("condition", what, shape, (1,))


def _one_step(op: str, inputs: list[str], output: str, **operands: Any) -> dict[str, Any]:
    """A subgraph of the examples: its inputs are those of its operands that have no value."""
    given = [n for n, x in operands.items() if n != output and not {"value", "values"} & x.keys()]
    node = {"op": op, "inputs": inputs, "outputs": [output]}
    return {"operands": operands, "operations": [node], "inputs": given, "outputs": [output]}


_FLOATS = {"type": F32.name, "shape": [2]}
_COUNT = {"type": I32.name, "shape": [1]}
_TRUTH = {"type": BOOL8.name, "shape": [1]}


def _naming(subgraph: str) -> dict[str, str]:
    return {"type": "SUBGRAPH", "value": subgraph}


def _prepare_call(call: "Call") -> Computed:
    return Computed(lambda arrays: _arrays(call.subgraph.run(_holding(call.inputs, arrays))))


class Call(_ControlFlow, name="CALL"):
    """Runs a subgraph.

    NNAPI has no such operation. The subgraph takes `inputs` and gives `outputs`, as a branch of IF
    does. Where it can, a graph puts the subgraph's operations in the place of the call. CALL exists
    only inside a graph.
    """

    subgraph = SubgraphName("What to run.")
    inputs = Tensors(ANY, "Passed to the subgraph.")
    outputs = Outputs(ANY, "The subgraph's outputs.")

    types = (Row(level=None, prepare=_prepare_call),)
    beyond_nnapi = True
    example = Example(
        {"x": sample(F32, [-1.5, 2.5])},
        graph=_one_step("CALL", ["f", "x"], "y", f=_naming("absolute"), x=_FLOATS, y=_FLOATS)
        | {"subgraphs": {"absolute": _one_step("ABS", ["a"], "b", a=_FLOATS, b=_FLOATS)}},
    )

    def output_count(self, declared: int | None) -> int:
        return len(self.subgraph.outputs)

    def find_routines(self) -> None:
        return None

    def inlined(self, inputs: Sequence[Operand | None]) -> Subgraph:
        return self.subgraph

    @rule
    def subgraph_fits(self) -> None:
        _require_fit("subgraph", self.subgraph, "input", self.subgraph.inputs, self.inputs)
        _require_fit("subgraph", self.subgraph, "output", self.subgraph.outputs, self.outputs)


class If(_ControlFlow, name="IF"):
    """Runs one of two subgraphs, as a condition says.

    Both subgraphs take `inputs` and give `outputs`: the same types and quantization, and shapes
    that do not contradict each other. Only the chosen one runs. IF exists only inside a graph.
    """

    condition = Tensor(BOOL8, "One element: anything but 0 is true.", rank=(0, 1))
    then_branch = SubgraphName("Runs if the condition is true.")
    else_branch = SubgraphName("Runs otherwise.")
    inputs = Tensors(ANY, "Passed to the subgraph.")
    outputs = Outputs(ANY, "The subgraph's outputs.")

    forms = ("condition then_branch else_branch [*inputs]",)
    types = (Row(level=4, prepare=_prepare_if),)
    example = Example(
        {"pick": sample(BOOL8, [True]), "x": sample(F32, [-1.5, 2.5])},
        graph=_one_step(
            "IF",
            ["pick", "then", "else", "x"],
            "y",
            **{"then": _naming("absolute"), "else": _naming("floor")},
            pick=_TRUTH,
            x=_FLOATS,
            y=_FLOATS,
        )
        | {
            "subgraphs": {
                "absolute": _one_step("ABS", ["a"], "b", a=_FLOATS, b=_FLOATS),
                "floor": _one_step("FLOOR", ["a"], "b", a=_FLOATS, b=_FLOATS),
            }
        },
    )

    def output_count(self, declared: int | None) -> int:
        return len(self.then_branch.outputs)

    def inlined(self, inputs: Sequence[Operand | None]) -> Subgraph | None:
        if not inputs[0] or inputs[0].data is None:
            return None
        return self.then_branch if inputs[0].data.item() else self.else_branch

    def find_routines(self) -> tuple[Routine, Routine] | None:
        then = self.then_branch.routine(self.inputs)
        other = then and self.else_branch.routine(self.inputs)
        if then and other and _shapes(then.outputs) == _shapes(other.outputs):
            return then, other
        return None

    @rule
    def branches_fit(self) -> None:
        _require_one_truth("shape", self.condition.shape)
        for name in "then_branch", "else_branch":
            branch = getattr(self, name)
            _require_fit(name, branch, "input", branch.inputs, self.inputs)
            _require_fit(name, branch, "output", branch.outputs, self.outputs)


class While(_ControlFlow, name="WHILE"):
    """Runs a subgraph for as long as another says so.

    Both subgraphs take all of `inputs`. The body's outputs replace the first of them for the next
    round, and may change shape where it is declared unknown; the rest stay as they are. The
    operation's outputs are the first of the final values. A loop, with all loops inside it, is
    refused once it has run for the loop limit, 2 s by default. WHILE exists only inside a graph.
    """

    condition = SubgraphName("Gives one `TENSOR_BOOL8` of shape [1], or of rank 0.")
    body = SubgraphName("Gives the next values.")
    inputs = Tensors(ANY, "The first values.")
    outputs = Outputs(ANY, "The last values.")

    types = (Row(level=4, prepare=_prepare_while),)
    example = Example(
        {"start": sample(I32, [3])},
        graph=_one_step(
            "WHILE",
            ["test", "step", "start"],
            "end",
            test=_naming("below_100"),
            step=_naming("double"),
            start=_COUNT,
            end=_COUNT,
        )
        | {
            "subgraphs": {
                "below_100": _one_step(
                    "LESS", ["n", "top"], "go", n=_COUNT, top=_COUNT | {"values": [100]}, go=_TRUTH
                ),
                "double": _one_step(
                    "ADD",
                    ["n", "n", "none"],
                    "next",
                    n=_COUNT,
                    none={"type": "INT32", "value": 0},
                    next=_COUNT,
                ),
            }
        },
    )

    def output_count(self, declared: int | None) -> int:
        return declared or 1

    def find_routines(self) -> tuple[Routine, Routine] | None:
        test = self.condition.routine(self.inputs)
        body = test and self.body.routine(self.inputs)
        # Loops inside this one must learn its deadline, which only Python can tell them.
        if not test or not body or test.repeats or body.repeats:
            return None
        is_steady = _shapes(body.outputs) == _shapes(self.inputs[: len(body.outputs)])
        return (test, body) if is_steady and test.outputs[0].shape in ((), (1,)) else None

    def passed_unchanged(self) -> dict[int, int]:
        positions = enumerate(cast(list[int], self.sources[-1]))
        return {index: at for index, at in positions if index not in self.body.changing}

    @rule
    def subgraphs_fit(self) -> None:
        condition, body = self.condition, self.body
        _require_fit("condition", condition, "input", condition.inputs, self.inputs)
        is_scalar = [x.shape is not UNKNOWN and not x.shape for x in condition.outputs] == [True]
        truth = Operand(BOOL8, () if is_scalar else (1,))
        _require_fit("condition", condition, "output", condition.outputs, [truth])
        _require_fit("body", body, "input", body.inputs, self.inputs)
        carried = len(body.outputs)
        require(
            len(self.outputs) <= carried <= len(self.inputs),
            "body",
            f"has {carried} outputs; it must have from {len(self.outputs)}, as the loop has,"
            f" to {len(self.inputs)}, its inputs",
        )
        _require_fit("body", body, "output", body.outputs, body.inputs[:carried])
        _require_fit("body", body, "output", body.outputs[: len(self.outputs)], self.outputs)
