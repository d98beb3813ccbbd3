"""A new format is one module, and everything that takes a model then takes it."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, formats, profiles
from core_ops.formats.builder import GraphBuilder
from core_ops.formats.context import OperatorContext
from core_ops.model import UNKNOWN, Operand
from core_ops.model.limits import Limits, limited
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor
from core_ops.model.types import F32

ROOT = Path(__file__).parents[2]
X = np.array([-1, 2, 3], np.float32)


class ChainBuilder(GraphBuilder):
    """`CHAIN`, then a list of operators, each of which reads the result of the one before."""

    def read_tensor(self, index):
        return Operand(F32, UNKNOWN if index else (UNKNOWN,))

    def translate_operator(self, position):
        context = OperatorContext(self, position)
        if context.name == "Quadruple":
            twice = context.compute("ADD", *context.inputs * 2, 0, like=F32)
            context.emit("ADD", twice, twice, 0)
        elif context.name == "Relu" and self.source.operators[position - 1].name == "Double":
            x = OperatorContext(self, position - 1).input(0)
            context.emit("ADD", x, x, 1)
        else:
            raise Invalid("there is no such operator")
        context.refuse_unread({})


def translate(data, folder):
    chain = json.loads(bytes(data[5:]))
    tensors = [SourceTensor(f"v{index}", "real", ("n",)) for index in range(len(chain) + 1)]
    operators = [
        SourceOperator(op, (i,), (i + 1,), options) for i, (op, options) in enumerate(chain)
    ]
    builder = ChainBuilder(FORMAT, SourceMap(tensors, operators, (0,), (len(chain),)))
    for position, operator in enumerate(operators):
        if operator.name == "Double":
            builder.fuse(position, into=position + 1)
    builder.translate()
    return builder.finish()


FORMAT = formats.Format(
    name="chain",
    suffix=".chain",
    title="a chain",
    platform="chain",
    dialect=profiles.Dialect(),
    recognizes=lambda data: data[:5] == b"CHAIN",
    translate=translate,
)


def chain(*names, **options):
    return b"CHAIN" + json.dumps([[name, options] for name in names]).encode()


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (tmp_path / "chain.py").write_text(f"from {__name__} import FORMAT")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(profiles, "default_for", lambda _: profiles.named("litert-reference"))
    formats.catalogue.cache_clear()
    yield
    formats.catalogue.cache_clear()
    sys.modules.pop("core_ops.formats.chain", None)


def test_it_runs_and_is_traced():
    model = core_ops.load(chain("Double", "Relu", "Quadruple"))
    assert np.asarray(model.run([X])["v3"]).tolist() == [0, 16, 24]
    entries = model.trace([X]).manifest()["tensors"]
    assert [(x["name"], x["op"]) for x in entries] == [
        ("v0", None),
        ("v2", "Relu"),
        ("v3", "Quadruple"),
    ]


def test_it_is_inspected():
    report = formats.inspect(chain("Double", "Relu", "Quadruple"))
    assert [x["runs_as"] for x in report["operators"]] == [[], ["ADD"], ["ADD"]]
    assert report["operators"][0]["rewrites"] == ["it is fused into a Relu"]
    assert [x["shape"] for x in report["tensors"]] == [[None]] * 4


def test_a_fault_is_named_as_the_file_has_it():
    dump = {"v0": X, "v1": 2 * X, "v2": np.maximum(2 * X, 0), "v3": X}
    report = core_ops.compare(chain("Double", "Relu", "Quadruple"), dump)
    assert [(x["operation"], x["op"]) for x in report["faults"]] == [(2, "Quadruple")]
    assert report["layers"][0]["note"] == "It is computed as part of operation 1."
    assert "inside a fused operation, and were left out: 'v1'" in report["assumptions"][0]


def test_all_that_it_lacks_is_listed():
    with pytest.raises(Invalid) as refusal:
        core_ops.load(chain("Halve", "Quadruple", "Halve", exactly=True))
    assert refusal.value.detail.split("\n- ")[1:] == [
        "Halve (operators 0, 2): there is no such operator",
        "Quadruple (operator 1): its option `exactly` is set, which opserve does not support",
    ]


def test_a_json_file_with_too_many_items_is_refused_before_it_is_parsed():
    data = b'{"operands": [' + b"[]," * 1_100_000
    with limited(Limits(max_values=10)), pytest.raises(core_ops.TooLarge, match="JSON items"):
        core_ops.load(data)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}." for alias in node.names)


def test_nothing_outside_a_format_imports_from_it():
    packages = ROOT.glob("core_ops/formats/*/__init__.py")
    folders = [path.parent for path in packages if "FORMAT" in path.read_text()]
    assert len(folders) >= 2
    for path in [*ROOT.glob("core_ops/**/*.py"), *ROOT.glob("service/**/*.py")]:
        others = tuple(f"core_ops.formats.{x.name}." for x in folders if x not in path.parents)
        assert not [name for name in imported(path) if name.startswith(others)], path
