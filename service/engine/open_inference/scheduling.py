"""An inference as the front process queues it, without parsing it."""

from service.engine.open_inference import serving
from service.engine.pool.job import Batchable, Bytes, Job
from service.engine.versions import ModelVersion


def job(
    model: ModelVersion, form: serving.Form, body: list[Bytes], encoding: str | None = None
) -> Job:
    """A compressed request runs alone, as nothing says how much it holds."""
    served, batchable = serving.Served(model.key, model.name, model.version), None
    if model.resident and model.resident.policy.max_rows and not encoding:
        rows, *rest = form.first_shape(body) or [1]
        batchable = Batchable(serving.infer_together, max(rows, 1), tuple(rest))
    return Job(serving.infer, (served, form), body, encoding, batchable)
