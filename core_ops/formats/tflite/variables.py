"""Finding a file's variables: resources that operators name by a handle, and variable tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from core_ops.errors import Invalid
from core_ops.formats.tflite.records import Operator, Subgraph, Tensor
from core_ops.runtime.plan import MAX_SUBGRAPH_DEPTH

_CONDITION = "cond_subgraph_index"


@dataclass(slots=True)
class Uses:
    """What one subgraph does with variables. The sets include the subgraphs that it calls."""

    handed: Mapping[int, str]  # the variables whose handles it is given, by the inputs' positions
    handles: dict[int, str] = field(default_factory=dict)  # variables' names, by tensors' indices
    tensors: dict[int, str] = field(default_factory=dict)  # the same, of its variable tensors
    used: set[str] = field(default_factory=set)
    used_by_callees: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    calls_once: bool = False
    refusals: dict[int, str] = field(default_factory=dict)  # by operators' positions


def callees(operator: Operator) -> dict[str, int]:
    """The subgraphs that take an operator's inputs, by the options that name them."""
    if operator.name == "CALL_ONCE":
        return {}
    return {k: number for k, number in operator.options.items() if k.endswith("_subgraph_index")}


class Variables:
    """Every handle is traced to its variable here, so none is left when the model runs."""

    def __init__(self, subgraphs: Sequence[Subgraph], entries: Sequence[int]) -> None:
        """`entries` are the subgraphs that a caller can run."""
        self.subgraphs = subgraphs
        self.uses: dict[int, Uses] = {}
        self.values: dict[str, list[Tensor]] = {}  # the tensors read from or assigned to each
        self.tensors: dict[str, int] = {}  # those that are variable tensors, with their subgraphs
        self.initializers: list[int] = []  # the subgraphs of CALL_ONCE
        self.conditions: set[int] = set()  # the subgraphs that give a loop's condition
        self._names: dict[object, str] = {}
        self._taken: set[str] = set()
        # Any other keeps its initial value, and is a constant.
        self.mutable = {name for number in entries for name in self._visit(number, {}, 0).assigned}
        for number in self.initializers:
            self._visit(number, {}, 1)

    def _name(self, identity: object, wanted: str) -> str:
        if identity not in self._names:
            name = wanted or f"#{len(self._names)}"
            while name in self._taken:
                name += f"#{len(self._names)}"
            self._names[identity] = name
            self._taken.add(name)
        return self._names[identity]

    def _visit(self, number: int, handed: Mapping[int, str], depth: int) -> Uses:
        if number in self.uses:
            return self.uses[number]
        subgraph = self.subgraphs[number]
        uses = self.uses[number] = Uses(handed)
        uses.handles = {index: handed[i] for i, index in enumerate(subgraph.inputs) if i in handed}
        for position, operator in enumerate(subgraph.operators):
            self._note_variable_tensors(number, operator)
            try:
                if not operator.is_custom:
                    self._note(subgraph, operator, uses, depth)
            except Invalid as error:
                uses.refusals[position] = error.detail
        return uses

    def _note_variable_tensors(self, number: int, operator: Operator) -> None:
        subgraph, uses = self.subgraphs[number], self.uses[number]
        for index in operator.inputs:
            if index < 0 or index in uses.tensors or index in uses.handles:
                continue
            tensor = subgraph.tensors[index]
            if tensor.is_variable and index not in subgraph.inputs and 0 not in tensor.shape:
                name = uses.tensors[index] = self._name((number, index), tensor.name)
                self.values[name] = [replace(tensor, signature=tensor.shape)]
                self.tensors[name] = number
                uses.used.add(name)
                uses.assigned.add(name)

    def _note(self, subgraph: Subgraph, operator: Operator, uses: Uses, depth: int) -> None:
        match operator.name, operator.inputs, operator.outputs:
            case "VAR_HANDLE", (), (handle,):
                parts = [operator.options.get(x) or "" for x in ("container", "shared_name")]
                name = self._name(tuple(parts), "/".join(filter(None, parts)))
                _bind(uses, handle, name)
            case "READ_VARIABLE", (handle,), (value,):
                self._access(subgraph, uses, handle, value)
            case "ASSIGN_VARIABLE", (handle, value), () if value >= 0:
                uses.assigned.add(self._access(subgraph, uses, handle, value))
            case "CALL_ONCE", (), ():
                number = self._within(operator.options.get("init_subgraph_index", 0))
                if depth or uses.used.difference(uses.tensors.values()):
                    raise Invalid("it must come before any use of a variable, in a signature")
                uses.calls_once = True
                if number not in self.initializers:
                    self.initializers.append(number)
            case "VAR_HANDLE" | "READ_VARIABLE" | "ASSIGN_VARIABLE" | "CALL_ONCE", _, _:
                raise Invalid("it does not have the inputs and outputs of its kind")
            case _:
                for option, number in callees(operator).items():
                    if 0 < number < len(self.subgraphs):  # else the import refuses the file
                        self._call(operator, uses, option, depth)

    def _within(self, number: int) -> int:
        if not 0 < number < len(self.subgraphs):
            raise Invalid(f"it calls subgraph {number}, of {len(self.subgraphs)}")
        return number

    def _access(self, subgraph: Subgraph, uses: Uses, handle: int, value: int) -> str:
        if handle not in uses.handles:
            raise Invalid("its handle does not come from a VAR_HANDLE")
        name, tensor = uses.handles[handle], subgraph.tensors[value]
        values = self.values.setdefault(name, [])
        if values and values[0].type != tensor.type:
            raise Invalid(f"its variable is {values[0].type} elsewhere, and {tensor.type} here")
        values.append(tensor)
        uses.used.add(name)
        return name

    def _call(self, operator: Operator, uses: Uses, option: str, depth: int) -> None:
        if depth >= MAX_SUBGRAPH_DEPTH:
            raise Invalid(f"subgraphs may nest {MAX_SUBGRAPH_DEPTH} deep at most")
        number, handles = operator.options[option], uses.handles
        arguments = operator.inputs[operator.name == "IF" :]
        handed = {i: handles[index] for i, index in enumerate(arguments) if index in handles}
        inner = self._visit(number, handed, depth + 1)
        if inner.handed != handed:
            raise Invalid(f"subgraph {number} is given other variables elsewhere")
        uses.used |= inner.used
        uses.used_by_callees |= inner.used
        uses.assigned |= inner.assigned
        if option == _CONDITION:
            self.conditions.add(number)
            if inner.assigned:
                raise Invalid("its condition changes a variable")
            return
        callee, returned = self.subgraphs[number], inner.handles
        for place, (theirs, ours) in enumerate(zip(callee.outputs, operator.outputs, strict=False)):
            if theirs in returned:
                if operator.name == "WHILE" and handed.get(place) != returned[theirs]:
                    raise Invalid("its body exchanges one variable's handle for another's")
                _bind(uses, ours, returned[theirs])


def _bind(uses: Uses, handle: int, name: str) -> None:
    if handle in uses.tensors or uses.handles.setdefault(handle, name) != name:
        raise Invalid("which variable its handle names is not known until the model runs")
