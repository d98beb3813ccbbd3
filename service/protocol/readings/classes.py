"""The best classes of an output of scores."""

import numpy as np

from core_ops.model import Operand
from service.protocol.answers import LabelledClass, Ranking
from service.protocol.readings.labels import Labels, label_at
from service.protocol.readings.numbers import is_whole, real


def rankings(
    name: str, output: Operand, labels: Labels, top: int, most_rows: int, is_sole: bool
) -> list[Ranking]:
    """One for each row. Without labels, only one row counts as scores: of probabilities, or the
    sole output for a picture. Landmarks and class numbers would look like a result if ranked."""
    shape = np.shape(output)
    classes = output.size if output.size == max(shape, default=1) else shape[-1]
    rows = output.size // classes
    if rows > most_rows:
        labels.leave_out(name, rows, classes)
        return []
    names, scores = labels.of_scores(name, classes), real(output).reshape(rows, classes)
    if not names:
        are_shares = scores.min() >= 0 and abs(scores.sum() - 1) < 0.1
        if rows > 1 or classes == 1 or is_whole(output) or not (is_sole or are_shares):
            return []
    return [
        Ranking(
            output=name,
            classes=[
                LabelledClass(index=i, label=label_at(names, i), score=row[i])
                for i in np.argsort(-row, kind="stable")[:top].tolist()
            ],
        )
        for row in scores
    ]
