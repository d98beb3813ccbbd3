"""Every operation gives the same bytes on any number of threads."""

import numpy as np
import pytest

import core_ops
from core_ops.blocks.recording import Recorder
from core_ops.model.launch import Share, Split
from tests.operations.test_every_row import DRAWS, drawn, every_row
from tests.support.threads import every_launch_splits  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.vector, pytest.mark.usefixtures("every_launch_splits")]


def in_reverse(launch):
    """Single units from the last to the first, so that a store past a share's end always shows."""
    if not launch.cycles:
        return [launch]
    (_, units), *rest = launch.arguments
    edges = np.unique(np.linspace(0, units, 12).astype(int)).tolist()
    shares = map(Share, edges[-2::-1], edges[:0:-1])
    return [launch._replace(arguments=(x, *rest), cycles=0, split=Split()) for x in shares]


@every_row
def test_any_split_gives_the_same_bytes(op, row, types, monkeypatch):
    record, can_split = Recorder.record, []

    def record_in_reverse(self, step, *arrays):
        def reversed_step(*arrays):
            for launch in step(*arrays):
                can_split.append(launch.cycles > 0)
                yield from in_reverse(launch)

        return record(self, reversed_step, *arrays)

    def results(threads):
        found = core_ops.run(op, inputs, outputs, arithmetic=case.arithmetic, threads=threads)
        return [np.asarray(y).tobytes() for y in found]

    for case, inputs, outputs in drawn(op, row, types, DRAWS // 3):  # noqa: B007 (in `results`)
        with monkeypatch.context() as patch:
            patch.setattr(Recorder, "record", record_in_reverse)
            backwards = results(4)
        if not any(can_split):
            break
        alone = results(1)
        assert backwards == alone
        for threads in 2, 3, 5:
            assert results(threads) == alone
