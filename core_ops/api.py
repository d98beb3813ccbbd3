"""The library's functions. Each runs on the calling thread, and on more if `threads` asks."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from core_ops import formats, ops, profiles, trace
from core_ops.errors import OpserveError
from core_ops.formats import description
from core_ops.model import Graph, Operand
from core_ops.model.limits import checked_threads, on_threads
from core_ops.profiles import Profile
from core_ops.runtime import program, single
from core_ops.runtime.float_modes import in_default_modes
from core_ops.runtime.state import State
from core_ops.runtime.variables import NO_VARIABLES
from core_ops.schema import Operation
from core_ops.trace import Network, Trace
from core_ops.wire import parse_graph, parse_outputs
from core_ops.wire.arguments import (
    GraphSource,
    Inputs,
    Outputs,
    Validation,
    as_arguments,
    graph_json,
)
from core_ops.wire.arrays import as_declared

_DEFAULT = profiles.default_for("json").name


@in_default_modes
def run(
    op: str,
    inputs: Inputs,
    outputs: Outputs = None,
    *,
    arithmetic: str = _DEFAULT,
    threads: int = 1,
) -> list[Operand]:
    """Run one operation.

    `inputs` is a list in NNAPI's order or a dict by parameter name, of arrays, `tensor`s, Python
    numbers and None. `outputs` declares what the inputs do not determine, such as
    `[{"type": "TENSOR_UINT8"}]`. The result is the same for any number of `threads`.
    """
    if type(threads) is not int or threads != 1:
        alone = partial(run, op, inputs, outputs, arithmetic=arithmetic)
        return on_threads(checked_threads(threads), alone)
    return single.Ready(*_call(op, inputs, outputs, arithmetic)).run()


@in_default_modes
def validate(
    op: str | Mapping[str, Any],
    inputs: Inputs = (),
    outputs: Outputs = None,
    *,
    arithmetic: str = _DEFAULT,
) -> Validation:
    """Check an operation, or a graph given as a dict, without running it.

    Tensors may be metadata, such as `{"type": "TENSOR_FLOAT32", "shape": [None, 4]}`.
    """
    if isinstance(op, str):
        call = single.validate(*_call(op, inputs, outputs, arithmetic))
        return Validation(call.results, call.level)
    graph = parse_graph(op)
    named = program.by_name(graph, inputs) if inputs else {}
    given = {name: as_declared(x, graph.operands[name], name) for name, x in named.items()}
    return Validation(*program.validate(graph, given, profiles.named(arithmetic)))


class Model:
    """A checked, compiled graph, from `compile` or `load`. Threads may share one."""

    def __init__(self, source: Graph, arithmetic: str | None = None, threads: int = 1) -> None:
        self._threads = checked_threads(threads)
        self._program = program.Program(source)
        profile = profiles.named(arithmetic) if arithmetic else None
        self._plan = on_threads(self._threads, self._program.warm, profile)

    @property
    def inputs(self) -> dict[str, Operand]:
        """The inputs' metadata, by name."""
        return _metadata(self._program.graph.declared_inputs.items())

    @property
    def outputs(self) -> dict[str, Operand]:
        """The outputs' metadata, by name."""
        return _metadata(zip(self._program.graph.output_names, self._plan.outputs, strict=True))

    @property
    def state(self) -> dict[str, Operand]:
        """The metadata of what a session keeps between calls, by name. Most models have none."""
        return _metadata((name, x.declared) for name, x in self._program.graph.state.items())

    @property
    def signatures(self) -> list[str]:
        """The names that `load` takes as `signature`."""
        return list(self._program.graph.signatures)

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file says of itself, such as its outputs' `labels`."""
        return description.metadata(self._program.graph)

    @property
    def feature_level(self) -> int | None:
        return self._plan.level

    @property
    def warnings(self) -> list[str]:
        """The harmless oddities of the file that it came from."""
        return list(self._program.graph.warnings)

    @in_default_modes
    def run(self, inputs: Inputs, *, arithmetic: str | None = None) -> dict[str, Operand]:
        """Run on a list or a dict of inputs. A bare array takes its input's quantization.

        A model with state starts afresh each time; see `session`.
        """
        own = self._program
        operands = own.operands(inputs)
        plan = own.plan(profiles.named(arithmetic)) if arithmetic else self._plan
        return own.named(on_threads(self._threads, plan.step, operands, NO_VARIABLES)[0])

    def trace(
        self,
        inputs: Inputs,
        tensors: Sequence[str | int] | None = None,
        *,
        arithmetic: str | None = None,
    ) -> Trace:
        """Run, and keep the tensors with these names or indices; by default, all but constants."""
        return self.session().trace(inputs, tensors, arithmetic=arithmetic)

    def session(self) -> "Session":
        """A caller of this model that keeps its state from one call to the next."""
        return Session(self)

    @cached_property
    def _network(self) -> Network:
        return Network(self._program)

    def _profile(self, arithmetic: str | None) -> Profile:
        return profiles.named(arithmetic) if arithmetic else self._plan.profile


class Session:
    """The state of one stream of calls, from `Model.session`. One thread uses it at a time.

    A call that is refused leaves the state as it was.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._state: State = {}

    @in_default_modes
    def run(
        self, inputs: Inputs, *, arithmetic: str | None = None, signature: str | None = None
    ) -> dict[str, Operand]:
        """As `Model.run`. `signature` runs another of the file's, on the same state."""
        model = self._model
        chosen, profile = model._program.signature(signature), model._profile(arithmetic)
        outputs, _, self._state = on_threads(
            model._threads, chosen.advance, chosen.operands(inputs), self._state, profile
        )
        return chosen.named(outputs)

    @in_default_modes
    def trace(
        self,
        inputs: Inputs,
        tensors: Sequence[str | int] | None = None,
        *,
        arithmetic: str | None = None,
    ) -> Trace:
        """As `Model.trace`. After the first call, it also has the state that it started from."""
        network, profile = self._model._network, self._model._profile(arithmetic)
        arguments = network, network.program.operands(inputs), tensors, profile.name, self._state
        traced, self._state = on_threads(self._model._threads, trace.trace, *arguments)
        return traced

    def reset(self) -> None:
        """Go back to the initial state."""
        self._state = {}


def _metadata(operands: Iterable[tuple[str, Operand]]) -> dict[str, Operand]:
    """New objects, so that a caller who changes one leaves the model as it is."""
    return {name: x.shaped(x.shape) for name, x in operands}


@in_default_modes
def compile(graph: GraphSource, *, arithmetic: str | None = None, threads: int = 1) -> Model:
    """Check and compile a graph: a dict in the wire format, or the path of such a JSON file."""
    return Model(parse_graph(graph_json(graph)), arithmetic, threads)


@in_default_modes
def load(
    model: str | os.PathLike[str] | bytes,
    *,
    arithmetic: str | None = None,
    signature: str | None = None,
    threads: int = 1,
) -> Model:
    """Check and compile a model's file, such as a `.tflite` one, from its path or its bytes.

    With one of its `signatures`, inputs and outputs have that signature's names.
    Each run may use that many `threads`, and gives the same result for any number.
    The file's harmless oddities are logged as warnings.
    """
    if isinstance(model, str | os.PathLike):
        graph = formats.read(Path(model).read_bytes(), Path(model).parent, signature)
    else:
        graph = formats.read(bytes(model), None, signature)
    loaded = Model(graph, arithmetic, threads)
    for warning in loaded.warnings:
        logging.getLogger("core_ops").warning("warning: %s", warning)
    return loaded


@in_default_modes
def compare(
    model: Model | str | os.PathLike[str] | bytes,
    dump: Mapping[Any, Any] | str | os.PathLike[str],
    *,
    precision: str | None = None,
    layout: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> dict[str, Any]:
    """Find the layers that a device got wrong. The result is that of `opserve compare --json`.

    `dump` is a .npz file, a folder, or arrays by their tensors' names or indices.
    """
    return trace.compare(*_compared(model, dump), progress, precision, layout)


@in_default_modes
def reproduce(
    model: Model | str | os.PathLike[str] | bytes,
    dump: Mapping[Any, Any] | str | os.PathLike[str],
    operation: int,
    *,
    arithmetic: str | None = None,
    precision: str | None = None,
    layout: str | None = None,
) -> dict[str, Any]:
    """One layer with the device's inputs, as a body for POST /v1/graphs/execute."""
    return trace.reproduce(*_compared(model, dump), operation, arithmetic, precision, layout)


def _compared(model: Any, dump: Any) -> tuple[Network, Mapping[str, Any]]:
    network = (model if isinstance(model, Model) else load(model))._network
    return network, dump if isinstance(dump, Mapping) else trace.files_at(dump)


def _call(
    op: str, inputs: Inputs, outputs: Outputs, arithmetic: str
) -> tuple[type[Operation], single.Arguments, single.Declared, Profile]:
    operation = ops.find(op)
    try:
        arguments = as_arguments(inputs, operation.input_parameters)
        return operation, arguments, parse_outputs(outputs), profiles.named(arithmetic)
    except OpserveError as error:
        error.locate(operation.name)
        raise
