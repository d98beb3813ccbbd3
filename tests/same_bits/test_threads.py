"""Whole models give the same bytes on any number of threads, which also changes what is fused."""

import pytest

from tests.same_bits import corpus
from tests.same_bits.jobs import REFUSED

pytestmark = pytest.mark.same_bits


@pytest.mark.parametrize("group", [corpus.networks, corpus.shared_models])
def test_one_thread_or_several(group):
    found = {job.name: {job.digest(threads) for threads in (1, 2, 5)} for job in corpus.jobs(group)}
    assert not [name for name, digests in found.items() if len(digests) > 1]
    assert sum(digests != {REFUSED} for digests in found.values()) > 0.9 * len(found)
