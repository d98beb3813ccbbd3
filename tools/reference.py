"""Writes docs/operations/, docs/errors.md and the tables of docs/arithmetic.md.

Run it as `python -m tools.reference`.
"""

import json
import re
from pathlib import Path

import numpy as np

from core_ops import catalogue, ops, profiles, wire
from core_ops.model.error_codes import CODES
from core_ops.model.storage import parts
from core_ops.model.types import C64, TENSOR_TYPES
from core_ops.profiles import Profile, tables
from core_ops.profiles.tables import table
from core_ops.runtime import program, single

FOLDER = Path(__file__).parents[1] / "docs" / "operations"
ARITHMETIC = FOLDER.parent / "arithmetic.md"
ERRORS = FOLDER.parent / "errors.md"
DEFAULT = profiles.default_for("json")
NOTICE = "<!-- Written by `python -m tools.reference` from the declarations in core_ops/ops. -->"
LIMITS = {"minimum": "At least {}.", "above": "Above {}.", "maximum": "At most {}."}


def level(number):
    return "outside NNAPI" if number is None else number


def type_names(names):
    if len(names) >= len(TENSOR_TYPES):
        return "any tensor" if len(names) == len(TENSOR_TYPES) else "any"
    if len(names) == len(TENSOR_TYPES) - 1 and C64.name not in names:
        return "any real tensor"
    return ", ".join(f"`{name}`" for name in names) or "omitted"


def notes(parameter):
    yield parameter["description"]
    if parameter["variadic"]:
        yield "One or more."
    if ranks := parameter.get("ranks"):
        yield f"Rank {' or '.join(map(str, ranks))}."
    if highest := parameter.get("nnapi_highest_rank"):
        yield f"Rank {highest} at most in NNAPI."
    yield from (text.format(parameter[key]) for key, text in LIMITS.items() if key in parameter)
    if choices := parameter.get("choices"):
        yield ", ".join(f"{code} `{name}`" for name, code in choices.items()) + "."
    if "default" in parameter:
        yield f"Default {json.dumps(parameter['default'])}."
    elif parameter.get("optional"):
        yield "Optional."
    if (since := parameter.get("feature_level", 1)) != 1:
        yield "Outside NNAPI." if since is None else f"Needs level {since}."
    if like := parameter.get("quantized_like"):
        yield f"Quantized like `{like}`."
    for name, fixed in parameter.get("fixed_quantization", {}).items():
        yield f"`{name}`: scale {fixed['scale']}, zero point {fixed['zero_point']}."


def parameters(title, described):
    rows = [
        [f"`{p['name']}`", p.get("type_variable") or type_names(p["types"]), " ".join(notes(p))]
        for p in described
    ]
    return table([title, "Type", "Meaning"], rows)


def types(rows):
    variables = list(dict.fromkeys(variable for row in rows for variable in row["types"]))
    cells = [
        [*(type_names(row["types"].get(v, ())) for v in variables), level(row["feature_level"])]
        for row in rows
    ]
    return table([*variables, "Feature level"], cells)


def compact(value, indent=""):
    """JSON that breaks a line only where it is long, and never inside a list of numbers."""
    line = json.dumps(value)
    if len(indent + line) <= 90 or "{" not in line[1:]:
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {compact(item, inner)}" for key, item in value.items()]
    else:
        items = [compact(item, inner) for item in value]
    return line[0] + ",".join(f"\n{inner}{item}" for item in items) + f"\n{indent}{line[-1]}"


def answer(operation, body):
    """The example's outputs, by name. Floats show four decimals, which every CPU agrees on."""
    inputs = wire.parse_inputs(body["inputs"])
    arithmetic = profiles.named(body.get("arithmetic", DEFAULT.name))
    if "graph" in body:
        named = program.run_json(body["graph"], inputs, arithmetic).outputs.items()
    else:
        ready = single.Ready(operation, inputs, wire.parse_outputs(body.get("outputs")), arithmetic)
        call = ready.prepared.call
        named = [(call.output_parameter(i).name, y) for i, y in enumerate(ready.run())]
    for name, y in named:
        values = parts(y.data)
        if y.type.is_float or y.type is C64:
            values = np.round(values.astype(float), 4) + 0.0
        yield f"- `{name}`, {y}: `{json.dumps(values.tolist())}`"


def page(operation):
    described = catalogue.describe(operation)
    example, forms = described["example"], described["forms"]
    parts = [f"# {operation.name}", NOTICE, described["summary"], described["description"]]
    parts += ["## Parameters", parameters("Input", described["inputs"])]
    if len(forms) > 1 or forms[0] != [p["name"] for p in described["inputs"]]:
        parts += ["As a list, the inputs come in one of these orders:"]
        parts += ["\n".join(f"- `{' '.join(form)}`" for form in forms)]
    if not described["takes_empty_tensors"]:
        parts += ["In NNAPI, no input may have a dimension of 0."]
    parts += [parameters("Output", described["outputs"])]
    parts += ["## Types", types(described["rows"]), "## Example", f"`POST {example['path']}`"]
    parts += [f"```json\n{compact(example['body'])}\n```", "The answer, decoded:"]
    parts += ["\n".join(answer(operation, example["body"]))]
    return "\n\n".join(filter(None, parts)) + "\n"


def index():
    summaries = [catalogue.summary(operation) for operation in ops.catalogue().values()]
    links = {s["name"]: f"[{s['name']}]({s['name']}.md)" for s in summaries}
    within = [
        [links[s["name"]], s["feature_level"], s["summary"]]
        for s in summaries
        if s["feature_level"]
    ]
    others = [[links[s["name"]], s["summary"]] for s in summaries if not s["feature_level"]]
    parts = [
        "# Operations",
        NOTICE,
        "[Arithmetic](../arithmetic.md) lists the rules that these pages name, and says what holds"
        " for tensors that are empty or have rank 0.",
        f"## NNAPI's {len(within)}",
        table(["Operation", "From level", "Summary"], within),
        "## Outside NNAPI",
        f"For model files. A direct call needs an `arithmetic` other than `{DEFAULT}`.",
        table(["Operation", "Summary"], others),
    ]
    return "\n\n".join(parts) + "\n"


def pages():
    return {"README.md": index()} | {f"{name}.md": page(op) for name, op in ops.catalogue().items()}


def readers():
    """Each of a profile's choices, with the operations that read it."""
    found = {}
    for name, operation in ops.catalogue().items():
        for field in operation.profile_fields:
            found.setdefault(field, []).append(f"[{name}](operations/{name}.md)")
    return {field: found[field] for field in Profile.__annotations__ if field in found}


def arithmetic_page():
    """The page as it stands, with the tables between its markers written anew."""
    rows = [[f"`{field}`", ", ".join(names)] for field, names in readers().items()]
    written = {
        "profiles": tables.profiles_table(),
        "rules": f"{tables.rules_table(readers())}\n\n{tables.delegation()}",
        "readers": table(["Choice", "Read by"], rows),
    }
    return re.sub(
        r"(<!-- tools.reference: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{written[found[2]]}\n{found[3]}",
        ARITHMETIC.read_text("utf-8"),
        flags=re.DOTALL,
    )


def errors_page():
    parts = [
        "# Error codes",
        NOTICE.replace("the declarations in core_ops/ops", "core_ops/model/error_codes.py"),
        "A refusal that breaks one of these rules has its code as `rule`: in the"
        " [problem document](api.md#errors), whose status is then 422, and on Python's exceptions."
        " Its `detail` says what was wrong in that call. Rules that only one operation has mostly"
        " carry no code; they are on [its page](operations/README.md).",
    ]
    for subject, codes in CODES.items():
        rows = [[f"`{code}`", text] for code, text in codes.items()]
        parts += [f"## {subject}", table(["Code", "The rule"], rows)]
    return "\n\n".join(parts) + "\n"


def main():
    """Every page is made before any file is touched, so that a failure leaves the docs whole."""
    texts = {FOLDER / name: text for name, text in pages().items()}
    texts |= {ARITHMETIC: arithmetic_page(), ERRORS: errors_page()}
    FOLDER.mkdir(exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, "utf-8")
    for stale in set(FOLDER.glob("*.md")) - texts.keys():
        stale.unlink()


if __name__ == "__main__":
    main()
