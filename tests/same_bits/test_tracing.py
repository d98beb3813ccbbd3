"""A trace, which keeps every tensor, ends in the bytes of a plain run."""

import pytest

import core_ops
from tests.same_bits import corpus
from tests.same_bits.jobs import digest

pytestmark = pytest.mark.same_bits


@pytest.mark.parametrize("group", corpus.GROUPS)
def test_traced_or_not(group):
    checked, differing = 0, []
    for job in corpus.jobs(group):
        try:
            model = job.load()
            outputs = model.run(job.inputs)
        except core_ops.OpserveError:
            continue
        traced, checked = model.trace(job.inputs, list(outputs)), checked + 1
        if digest(outputs.values()) != digest(traced[name] for name in outputs):
            differing.append(job.name)
    assert not differing
    assert checked > 0.7 * len(corpus.jobs(group))
