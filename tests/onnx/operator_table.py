"""Writes the lists of operators in docs/onnx-operators.md. Run it as a module."""

import re
from pathlib import Path

from onnx import defs

from core_ops.formats.onnx import schemas
from core_ops.formats.onnx.operators import catalogue
from tools.reference import table

PATH = Path(__file__).parents[2] / "docs" / "onnx-operators.md"
_WRITTEN = re.compile(
    r"(?<=<!-- Begin: python -m tests.onnx.operator_table -->\n).*(?=<!-- End -->)", re.S
)


def _names(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def translated():
    rows = {}
    for domain, name in sorted(catalogue()):
        rows.setdefault(f"Translated, in `{domain}`" if domain else "Translated", []).append(name)
    return [[how, _names(names)] for how, names in rows.items()]


def page():
    others = [x for x in defs.get_all_schemas() if not x.domain and ("", x.name) not in catalogue()]
    # SequenceMap has a body, but that needs sequences.
    expanded = {x.name for x in others if schemas.has_body(x)} - {"SequenceMap"}
    rows = [
        *translated(),
        ["Expanded to their function body", _names(expanded)],
        ["Refused", _names({x.name for x in others} - expanded)],
    ]
    lists = f"\nUp to opset {schemas.NEWEST}:\n\n{table(['How', 'Operators'], rows).strip()}\n\n"
    return _WRITTEN.sub(lambda _: lists, PATH.read_text("utf-8"))


if __name__ == "__main__":
    PATH.write_text(page(), "utf-8")
