"""A device's tensors, read from its files, with all that had to be assumed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Node, Operand
from core_ops.model.types import F32
from core_ops.trace.bounds import as_float64, by_channel
from core_ops.trace.decoding import Assumption, Conventions, Dumped, decode
from core_ops.trace.files import Content, Files, opened, unpacked
from core_ops.trace.layer import Layer
from core_ops.trace.naming import describe, match_files
from core_ops.trace.network import Network, Tensor

_SAMPLED_LAYERS = 8  # on which a way to read the files is tried
_CONVENTION_PENALTY = 0.15  # in layers: how much better than the plain reading one must fit


@dataclass(frozen=True)
class Dump:
    tensors: dict[str, Dumped]  # by their names in the graph
    assumptions: list[str]
    state: dict[str, Operand]  # what the call is taken to start from, where no file says it

    @property
    def values(self) -> dict[str, Operand]:
        return self.state | {key: dumped.operand for key, dumped in self.tensors.items()}


@dataclass(frozen=True)
class _File:
    name: str
    tensor: Tensor
    content: Content

    def read(self, like: Operand, conventions: Conventions) -> Dumped:
        try:
            return decode(self.name, self.content, like, conventions)
        except Invalid as error:
            where = f"{quote(self.name)}, for {describe(self.tensor)},"
            raise Invalid(f"{where} {error.detail}", operand=self.name) from None


@np.errstate(all="ignore")
def read_dump(
    network: Network, files: Files, layout: str | None = None, is_float16: bool = False
) -> Dump:
    if layout not in (None, "nhwc", "nchw"):
        raise Invalid(f"there is no layout {quote(layout)}; use nhwc or nchw", operand="layout")
    found, ignored = _classify_files(network, unpacked(files))
    reader = _Reader(network, found, is_float16)
    tensors = reader.read(*reader.likeliest_conventions(layout))
    by_assumption: dict[Assumption, list[str]] = defaultdict(list)
    for dumped in tensors.values():
        for assumption in dumped.assumptions:
            by_assumption[assumption].append(dumped.file)
    said = [_sentence(what, names) for what, names in by_assumption.items()]
    if lacking := [name for name, tensor in network.state.items() if tensor.key in reader.initial]:
        said.append(
            f"The call started from the initial state of {_some(lacking)}. For a later call, add"
            f" the state before it, as {quote(network.state[lacking[0]].name + '.npy')}."
        )
    return Dump(tensors, said + ignored, reader.initial)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(map(quote, names[:3])) + more


def _sentence(what: str, names: Sequence[str]) -> str:
    return f"These files {what}: {_some(names)}."


def _classify_files(
    network: Network, files: Mapping[str, Content]
) -> tuple[dict[str, _File], list[str]]:
    """The files that hold inputs and results, and sentences on the others."""
    found: dict[str, _File] = {}
    unmatched, constants, fused, varying = [], [], [], set(network.varying)
    inner = {y for op in network.operators if op.fused_into is not None for y in op.outputs}
    for name, tensor in match_files(network, files).items():
        if tensor is None:
            unmatched.append(name)
        elif tensor in inner:
            fused.append(name)
        elif tensor not in varying:
            constants.append(name)
        else:
            file = _File(name, tensor, opened(name, files[name]))
            first = found.setdefault(tensor.key, file)
            if first is not file and not _are_same(first.content, file.content):
                both = f"{quote(first.name)} and {quote(name)} both stand for {describe(tensor)}"
                raise Invalid(f"{both}, and they differ; keep one", operand=name)
    hint = f"; no tensor is called {_some(unmatched)}" if unmatched else ""
    inputs = network.varying[: len(network.graph.input_names)]
    for tensor in inputs:
        if tensor.key not in found:
            raise Invalid(
                f"the dump lacks the model's input, {describe(tensor)}; add it as a .npy, .bin or"
                f" .raw file named by its index or name, such as {tensor.number}.npy{hint}"
            )
    if found.keys() <= set(network.graph.inputs):
        cause = "the dump holds nothing that the model computes, so there is nothing to compare"
        raise Invalid(f"{cause}; name each file by its tensor's index or name{hint}")
    # An operator that copies a variable shows the state that the device had.
    for key, copy in network.copies_of_state.items():
        if copy in found:
            found.setdefault(key, found[copy])
    ignored = (
        ("hold constants or state, which are taken from the model", constants),
        ("hold results inside a fused operation, and were left out", fused),
        ("are no tensor of the model, and were left out", unmatched),
    )
    return found, [_sentence(what, names) for what, names in ignored if names]


def _are_same(first: Content, second: Content) -> bool:
    one, other = (x if isinstance(x, bytes) else x.tobytes() for x in (first, second))
    return one == other


class _Reader:
    """Reads the files under given conventions, and finds those under which the layers fit."""

    def __init__(self, network: Network, files: dict[str, _File], is_float16: bool) -> None:
        self._network = network
        self._inputs = {key: files[key] for key in network.graph.inputs if key in files}
        initial = network.program.initial_state
        self.initial = {
            x.key: initial[name] for name, x in network.state.items() if x.key not in files
        }
        self._results = {key: file for key, file in files.items() if key not in self._inputs}
        self._likes = {key: network.graph.to_caller(x) for key, x in network.operands.items()}
        inputs = self._read(self._inputs, Conventions(float16=is_float16))
        self._likes |= _shapes(network, self.initial | {k: x.operand for k, x in inputs.items()})
        # One file of half the length is as likely to be cut short.
        raw = [(f.content, self._likes[key]) for key, f in self._results.items()]
        halves = [
            like.is_shaped and 2 * len(content) == like.nbytes
            for content, like in raw
            if isinstance(content, bytes) and like.type is F32
        ]
        self._plain = Conventions(float16=is_float16 or (len(halves) > 1 and all(halves)))

    def _read(self, files: Mapping[str, _File], conventions: Conventions) -> dict[str, Dumped]:
        return {key: file.read(self._likes[key], conventions) for key, file in files.items()}

    def read(self, of_inputs: Conventions, of_results: Conventions) -> dict[str, Dumped]:
        return self._read(self._inputs, of_inputs) | self._read(self._results, of_results)

    def likeliest_conventions(self, layout: str | None) -> tuple[Conventions, Conventions]:
        """For the inputs, which people often save themselves, and for what the device wrote."""
        plain = self._read(self._results, self._plain)
        layers = [x for x in self._network.layers if plain.keys() & set(x.graph.outputs)]
        step = -(-len(layers) // _SAMPLED_LAYERS)
        layers = list(dict.fromkeys(layers[:2] + layers[::step]))
        if layout is None:  # if one header shows NCHW, files whose shape fits both likely are
            is_nchw = any(Assumption.NCHW in dumped.assumptions for dumped in plain.values())
            layouts = [is_nchw, not is_nchw]
        else:
            layouts = [layout == "nchw"]
        options = [
            self._plain._replace(nchw=nchw, unsigned=unsigned)
            for unsigned, nchw in product((False, True), layouts)
        ]
        input_options = options if layout else sorted(options, key=sum)
        best, best_score = (input_options[0], options[0]), -np.inf
        for of_results, results in self._distinct(self._results, options):
            for of_inputs, inputs in self._distinct(self._inputs, input_options):
                values = self.initial | {key: x.operand for key, x in (inputs | results).items()}
                departures = (of_results != options[0]) + (of_inputs != input_options[0])
                score = (
                    sum(self._fit(layer, values) for layer in layers)
                    - _CONVENTION_PENALTY * departures
                )
                if score > best_score:
                    best, best_score = (of_inputs, of_results), score
                if best_score >= len(layers) - _CONVENTION_PENALTY:
                    return best
        return best

    def _distinct(
        self, files: Mapping[str, _File], options: Sequence[Conventions]
    ) -> Iterable[tuple[Conventions, dict[str, Dumped]]]:
        """The readings that differ from those before them."""
        seen = []
        for conventions in options:
            tensors = self._read(files, conventions)
            if (assumed := [dumped.assumptions for dumped in tensors.values()]) not in seen:
                seen.append(assumed)
                yield conventions, tensors

    def _fit(self, layer: Layer, values: Mapping[str, Operand]) -> float:
        try:
            results = self._network.span(layer, values).run(self._network.profile)
        except OpserveError:
            return 0.0
        key = next(key for key in results if key in values)
        return similarity(results[key], values[key]) ** 2


def similarity(expected: Operand, actual: Operand) -> float:
    """1 for equal tensors, and about 0 for unrelated ones, even if their biases are the same."""
    if expected.shape != actual.shape or not expected.size:
        return float(expected.shape == actual.shape)
    ours, theirs = by_channel(as_float64(expected)), by_channel(as_float64(actual))
    centres = ours.mean(0) if len(ours) >= 16 else ours.mean()
    error, spread = np.abs(ours - theirs).mean(), np.abs(ours - centres).mean()
    return 1.0 if error == 0 else float(np.nan_to_num(np.clip(1 - error / spread, 0, 1)))


def _shapes(network: Network, given: Mapping[str, Operand]) -> dict[str, Operand]:
    """The results' metadata for these inputs. A length that depends on data stays open."""
    planned = network.plan.schedule([given[key] for key in network.graph.inputs]).operands
    likes = {key: network.graph.to_caller(x) for key in network.writers if (x := planned[key])}

    def note(_: Node, outputs: Mapping[str, Operand]) -> None:
        for key in outputs.keys() & likes.keys():
            if not likes[key].is_shaped and (shape := outputs[key].shape):
                likes[key] = outputs[key].shaped((UNKNOWN, *shape[1:]))

    if not all(like.is_shaped for like in likes.values()):
        network.observe_from(given, note)
    return likes
