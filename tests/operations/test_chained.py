"""Every elementwise operation equals its oracle as a member of a chain, too."""

import pytest

import core_ops
from core_ops.blocks import chains
from tests.operations.test_every_row import OPERATIONS, as_graph, drawn, rows, sampled
from tests.support.comparing import assert_matches

ROWS = [x for x in sampled(rows()) if issubclass(OPERATIONS[x.values[0]], chains.Chainable)]


@pytest.mark.parametrize(("op", "row", "types"), ROWS)
def test_in_pieces_or_as_a_table(op, row, types, monkeypatch):
    for name in "_WORTH_A_TABLE", "_WORTH_PIECES", "_PIECE":
        monkeypatch.setattr(chains, name, 8)
    monkeypatch.setattr(chains, "_FEWEST_IN_PIECES", 2)
    for case, inputs, outputs in drawn(op, row, types, 3):
        if not case.expected[0].data.size:
            continue  # NNAPI casts no empty tensor
        graph, late = as_graph(op, inputs, outputs, lambda index: index > 0)
        graph["operands"]["copy"], graph["outputs"] = outputs[0], ["copy"]
        graph["operations"].append({"op": "CAST", "inputs": ["y0"], "outputs": ["copy"]})
        model = core_ops.compile(graph, arithmetic=case.arithmetic)
        assert_matches(list(model.run(late).values()), case)
