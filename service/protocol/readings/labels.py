"""Which labels belong to an output. Those of another count would name the wrong classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from core_ops.errors import Invalid, quote
from core_ops.model.metadata import parse_labels


def given_labels(content: bytes) -> tuple[str, ...]:
    if not (labels := parse_labels(content)):
        raise Invalid("the file of labels is empty; put a label on each line", operand="labels")
    return labels


def label_at(labels: Sequence[str], index: float) -> str | None:
    return labels[int(index)] if 0 <= index < len(labels) and index == int(index) else None


class Labels:
    """Labels that a person gave take the place of the model's own, and must fit some output."""

    def __init__(self, given: Sequence[str], metadata: Mapping[str, Any]) -> None:
        self._given, self._has_fitted = given, False
        self._own = metadata.get("value_labels", {}) | metadata.get("labels", {})
        self._misfits: list[str] = []

    def of_scores(self, output: str, classes: int) -> Sequence[str]:
        """For an output whose number of classes is known."""
        labels = self._given or self._own.get(output, ())
        cause = f"{quote(output)} has {classes:,} {'class' if classes == 1 else 'classes'}"
        if abs(len(labels) - classes) == 1:
            cause += " (one of the two may count a background class)"
        return self._if_fitting(labels, len(labels) == classes, cause)

    def of_ids(self, output: str, highest: int, classes: int | None = None) -> Sequence[str]:
        """For an output of class numbers. A model's own labels may go on past its classes."""
        if self._given and classes:
            return self.of_scores(output, classes)
        labels = self._given or self._own.get(output, ())
        cause = f"{quote(output)} holds the class {highest:,}"
        return self._if_fitting(labels, highest < len(labels), cause)

    def leave_out(self, output: str, rows: int, classes: int) -> None:
        if len(self._given) == classes:
            self._misfits.append(f"{quote(output)} has {rows:,} rows, too many to rank")

    def _if_fitting(self, labels: Sequence[str], fits: bool, cause: str) -> Sequence[str]:
        if labels and not fits:
            self._misfits.append(cause if self._given else f"{len(labels):,} labels, but {cause}")
        self._has_fitted |= fits
        return labels if fits else ()

    def warnings(self) -> list[str]:
        if not self._given:
            return [f"the counts differ: the model has {misfit}" for misfit in self._misfits]
        if self._has_fitted:
            return []
        causes = ", and ".join(self._misfits) or "no output has as many classes"
        return [f"the counts differ: the file has {len(self._given):,} labels, but {causes}"]
