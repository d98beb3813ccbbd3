"""`opserve inspect DIR`: what a server would make of a folder of models."""

import json
from collections.abc import Iterator
from pathlib import Path

from core_ops import formats
from core_ops.errors import Invalid, OpserveError, quote
from core_ops.runtime.program import Program
from core_ops.wire.encoding import Json
from service.cli._messages import printable
from service.engine.model_files import ModelFolder
from service.engine.open_inference.preparing import prepare
from service.engine.versions import Listing, Source, State
from service.protocol.open_inference.config import ModelConfig
from service.protocol.open_inference.interface import Interface


def show(root: Path, as_json: bool) -> None:
    """Refuses, after the report, if any model would not serve."""
    folder = ModelFolder(root)
    found = folder.scan()
    models: list[Json] = [
        {"name": name, "versions": _versions(listing)} for name, listing in found.items()
    ]
    misplaced = list(folder.misplaced(found))
    files = [
        {"file": str(x.path.relative_to(root.absolute())), "advice": x.advice} for x in misplaced
    ]
    report = {"models": models, "misplaced": files}
    print(json.dumps(report, indent=1) if as_json else "\n".join(map(printable, _lines(report))))
    served = {x["name"] for x in models if any(map(_serves, x["versions"]))}
    if unserved := sorted({*found, *(x.name for x in misplaced)} - served):
        raise Invalid(f"these would not serve: {', '.join(map(quote, unserved))}")
    if not found:
        raise Invalid("the folder has no models; a model is NAME.SUFFIX or NAME/1/model.SUFFIX")


def _serves(version: Json) -> bool:
    return version["state"] is State.READY


def _versions(listing: Listing) -> list[Json]:
    versions: list[Json] = []
    for version, source in reversed(listing.sources.items()):
        cause = listing.config.policy.excludes_because(version, sum(map(_serves, versions)))
        facts = {"reason": cause} if cause else _tried(source, listing.config)
        state = State.UNAVAILABLE if "reason" in facts else State.READY
        versions.insert(0, {"version": version, "state": state, "warnings": [], **facts})
    return versions


def _tried(source: Source, config: ModelConfig) -> Json:
    path, refusal = source.file, source.refusal
    assert isinstance(path, Path)
    if not refusal:
        try:
            program = Program(formats.read(path.read_bytes(), path.parent))
            program.plan()
            facts = prepare(Interface(program, config))
            return facts | {"warnings": [*program.graph.warnings, *facts["warnings"]]}
        except (OpserveError, OSError) as error:
            refusal = f"{path.name}: {error}"
    return {"reason": refusal, "warnings": list(config.warnings)}


def _lines(report: Json) -> Iterator[str]:
    for model in report["models"]:
        yield model["name"]
        for x in model["versions"]:
            outcome = f"does not serve: {x['reason']}" if "reason" in x else "serves"
            if x.get("dynamic_batching"):
                outcome += f", in batches of up to {x['max_batch_size']}"
            yield from f"  version {x['version']} {outcome}".replace("\n", "\n    ").split("\n")
        warnings = dict.fromkeys(line for x in model["versions"] for line in x["warnings"])
        yield from (f"  warning: {warning}" for warning in warnings)
    yield from (f"{x['file']} is misplaced: {x['advice']}" for x in report["misplaced"])
