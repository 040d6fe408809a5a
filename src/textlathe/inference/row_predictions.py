"""The true and the predicted labels of some rows, without their text, for paired comparisons."""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.inference.overlap import ScoredRows
from textlathe.runtime.array_types import IntArray


@dataclass(frozen=True, kw_only=True, eq=False)
class RowPredictions:
    """One classifier's predictions, as the ascending indices of the rows that have each label.

    This layout serves single-label and multi-label tasks alike.

    Attributes:
        digest: The SHA-256 of the rows' texts, in order.
        row_count: The number of rows.
        label_names: The model's labels.
        predicted_rows: For each of label_names, the rows that the model gave it.
        target_rows: For each of label_names, the rows that have it. Further entries belong to
            labels that the model lacks. They have no name, because such a cell can hold any text.
        overlap_rows: The rows that the model trained or validated on, or None if that is unknown.
        group_ids: An id [rows] that near-duplicates share, or None if the rows are independent.
    """

    digest: str
    row_count: int
    label_names: list[str]
    predicted_rows: list[IntArray]
    target_rows: list[IntArray]
    overlap_rows: IntArray | None
    group_ids: IntArray | None = None

    @classmethod
    def from_scored_rows(cls, scored_rows: ScoredRows, inputs: InputBatch) -> Self:
        """Return the predictions in scored_rows, whose texts are inputs."""
        task = scored_rows.task
        targets, target_names = task.encode_targets(scored_rows.targets)
        predictions = task.predict_targets(scored_rows.probabilities)
        is_overlap = scored_rows.is_overlap

        def group_rows(encoded_labels: IntArray, label_count: int) -> list[IntArray]:
            masks = (task.has_label(index, encoded_labels) for index in range(label_count))
            return [np.flatnonzero(mask) for mask in masks]

        return cls(
            digest=_compute_digest(inputs),
            row_count=len(inputs),
            label_names=task.label_names,
            predicted_rows=group_rows(predictions, len(task.labels)),
            target_rows=group_rows(targets, len(target_names)),
            overlap_rows=None if is_overlap is None else np.flatnonzero(is_overlap),
            group_ids=scored_rows.group_ids,
        )

    def to_json(self) -> str:
        """Return the content of test-predictions.json."""
        record = {
            "digest": self.digest,
            "rows": self.row_count,
            "labels": self.label_names,
            "predictions": [rows.tolist() for rows in self.predicted_rows],
            "targets": [rows.tolist() for rows in self.target_rows],
            "overlap": None if self.overlap_rows is None else self.overlap_rows.tolist(),
            "groups": None if self.group_ids is None else self.group_ids.tolist(),
        }
        return json.dumps(record, separators=(",", ":")) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Invert to_json. Raise ValueError, KeyError or TypeError if text is corrupt."""
        record = json.loads(text)
        row_count = record["rows"]
        if not len(record["labels"]) == len(record["predictions"]) <= len(record["targets"]):
            raise ValueError('"predictions" or "targets" lacks an entry for a label')

        group_ids = record.get("groups")
        if group_ids is not None and len(group_ids) != row_count:
            raise ValueError(f'"groups" does not have an entry for each of {row_count:,} rows')

        def parse_rows(values: list[int]) -> IntArray:
            if not all(0 <= value < row_count for value in values):
                raise ValueError(f"a row index is outside the {row_count:,} test rows")
            return np.array(values, np.int64)

        return cls(
            digest=record["digest"],
            row_count=row_count,
            label_names=record["labels"],
            predicted_rows=list(map(parse_rows, record["predictions"])),
            target_rows=list(map(parse_rows, record["targets"])),
            overlap_rows=None if record["overlap"] is None else parse_rows(record["overlap"]),
            group_ids=None if group_ids is None else parse_rows(group_ids),
        )

    def has_same_rows(self, other: RowPredictions) -> bool:
        """Return whether other has the same texts, and its labels form the same sets of rows."""
        return self.digest == other.digest and self._list_row_sets() == other._list_row_sets()

    def _list_row_sets(self) -> list[bytes]:
        return sorted(rows.tobytes() for rows in self.target_rows if len(rows))


def _compute_digest(inputs: InputBatch) -> str:
    digest = hashlib.sha256()
    for key in inputs.iterate_keys():
        digest.update(key.encode("utf-8", "surrogatepass") + b"\0")
    return digest.hexdigest()
