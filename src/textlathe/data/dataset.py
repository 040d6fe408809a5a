"""A labeled dataset in memory, with the origin of each row."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from textlathe.data.auxiliary.cell_column import CellColumn
from textlathe.data.auxiliary.suggestions import ColumnSuggestion
from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.schema.columns import (
    NO_AUXILIARY_COLUMNS,
    AuxiliaryColumns,
    AuxiliaryRole,
    Columns,
)
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.formatting import format_count, format_list
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Label, Target, format_label, get_target_labels
from textlathe.tasks.registry import infer_task

# The parameters of TextClassifier.fit that take the values of an auxiliary column.
PARAMETER_NAMES: dict[AuxiliaryRole, str] = {
    "group": "groups",
    "date": "dates",
    "weight": "sample_weight",
}


@dataclass(frozen=True)
class DatasetOrigin:
    """Relates a training dataset to the labeled rows of its sources, which label-errors reads."""

    digest: str  # of the rows as they were read
    # The index [rows] of each row among those, or -1 if its label comes from a correction.
    row_indices: IntArray


@dataclass(frozen=True, kw_only=True)
class CorrectionCounts:
    """The effect of the corrections. Each corrected text counts once, except in replaced_rows."""

    replaced: int
    replaced_rows: int  # the copies of those texts whose label changed
    replaced_in_validation: int  # texts that only the validation data has
    unchanged: int
    added: int

    def format_summary(self) -> str:
        """Return a line such as "Corrections: 3 replaced, 1 unchanged, 2 added."."""
        replaced = f"{self.replaced:,} replaced"
        if self.replaced_rows != self.replaced:
            replaced += f" (in {self.replaced_rows:,} rows)"
        if self.replaced_in_validation:
            replaced += f", {self.replaced_in_validation:,} replaced in the validation data"
        return f"Corrections: {replaced}, {self.unchanged:,} unchanged, {self.added:,} added."


@dataclass(frozen=True, kw_only=True)
class LabeledDataset:
    """The rows that have a label, and where each came from."""

    name: str  # for messages
    inputs: InputBatch
    targets: list[Target]  # one for each row
    columns: Columns  # the columns that were read
    available_columns: list[str]  # all columns of the source
    unlabeled_row_count: int  # rows of the source that were excluded
    # Each row's number in its source, such as its line.
    row_numbers: IntArray = field(compare=False)
    # Index of a source's first row -> the text before a row number, such as "a.csv, line".
    location_prefixes: dict[int, str] = field(compare=False)
    # Label name in the source -> resolved name, where they differ.
    respelled_labels: dict[str, str] = field(compare=False)
    # What the readers skipped, changed or found ambiguous. File readers have already logged it.
    warnings: list[str] = field(default_factory=list, compare=False)
    # Rows with the same id [rows] stay on one side of every split. Ids are not negative.
    group_ids: IntArray | None = field(default=None, compare=False)
    # The time [rows] of each row, in seconds since 1970, or NaN where the cell is blank.
    timestamps: FloatArray | None = field(default=None, compare=False)
    # The positive, finite weight [rows] of each row in the training loss.
    weights: FloatArray | None = field(default=None, compare=False)
    # The source columns of the last three fields, and their cells until prepare_training_data
    # parses them.
    auxiliary_columns: AuxiliaryColumns = field(default=NO_AUXILIARY_COLUMNS, compare=False)
    auxiliary_cells: dict[AuxiliaryRole, list[Cell]] = field(default_factory=dict, compare=False)
    zero_weight_row_count: int = field(default=0, compare=False)  # rows that were excluded
    # None unless rows were excluded or corrected after reading.
    origin: DatasetOrigin | None = field(default=None, compare=False)
    correction_counts: CorrectionCounts | None = field(default=None, compare=False)
    # Unused columns that could fill a role which has no column yet.
    suggested_columns: list[ColumnSuggestion] = field(default_factory=list, compare=False)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the inputs and targets, in order. Runs save it, so it must not change."""
        digest = hashlib.sha256()
        for texts, target in zip(self.inputs.iterate_rows(), self.targets, strict=True):
            label_names = tuple(map(format_label, get_target_labels(target)))
            record = "\0".join(texts + label_names) + "\0\n"
            digest.update(record.encode("utf-8", "replace"))
        return digest.hexdigest()

    @property
    def empty_row_count(self) -> int:
        """The number of rows in which the text, or either text of a pair, is blank."""
        return len(
            {
                index
                for texts in self.inputs.text_fields
                for index, text in enumerate(texts)
                if not text.strip()
            }
        )

    @property
    def is_multi_label(self) -> bool:
        """Whether a row can have any number of labels."""
        label_counts = {len(get_target_labels(target)) for target in set(self.targets)}
        return len(self.columns.label) > 1 or label_counts != {1}

    @property
    def is_corrected(self) -> BoolArray:
        """Whether each row [rows] was relabeled or added by a correction."""
        if self.origin is None:
            return np.zeros(len(self.targets), bool)
        return self.origin.row_indices < 0

    def list_labels(self) -> list[Label]:
        """Return the distinct labels, including any 0/1 column that no row sets."""
        labels: list[Label] = list(self.columns.label) if len(self.columns.label) > 1 else []
        for target in dict.fromkeys(self.targets):
            labels += get_target_labels(target)
        return list(dict.fromkeys(labels))

    def get_origin(self) -> DatasetOrigin:
        """Return the relation of these rows to the labeled rows of the sources."""
        return self.origin or DatasetOrigin(self.digest, np.arange(len(self.targets)))

    def get_auxiliary_column(self, role: AuxiliaryRole) -> CellColumn | None:
        """Return the unparsed cells that have this role, or None if there are none."""
        if role not in self.auxiliary_cells:
            return None
        column_name = self.auxiliary_columns.get(role)
        name = PARAMETER_NAMES[role] if column_name is None else f"column {column_name!r}"
        return CellColumn(name, self.auxiliary_cells[role], self.format_full_location)

    def take(self, row_indices: IntArray) -> Self:
        """Return the rows at row_indices, which must be strictly ascending."""
        if len(row_indices) == len(self.targets):
            return self
        indices = row_indices.tolist()
        origin = self.get_origin()
        return replace(
            self,
            inputs=self.inputs.take(indices),
            targets=[self.targets[index] for index in indices],
            row_numbers=self.row_numbers[row_indices],
            location_prefixes={
                bisect_left(indices, start_index): prefix
                for start_index, prefix in self.location_prefixes.items()
            },
            group_ids=None if self.group_ids is None else self.group_ids[row_indices],
            timestamps=None if self.timestamps is None else self.timestamps[row_indices],
            weights=None if self.weights is None else self.weights[row_indices],
            auxiliary_cells={
                role: [cells[index] for index in indices]
                for role, cells in self.auxiliary_cells.items()
            },
            origin=replace(origin, row_indices=origin.row_indices[row_indices]),
        )

    def count_labels(self) -> dict[str, int]:
        """Return the row count of each label name, most frequent first."""
        label_counts = Counter[str]()
        for target, row_count in Counter(self.targets).items():
            label_names = map(format_label, get_target_labels(target))
            label_counts.update(dict.fromkeys(label_names, row_count))
        return dict(label_counts.most_common())

    def infer_task(self, positive_label: Label | None = None) -> ClassificationTask:
        """Return the task of these training rows. positive_label defaults to the rarer of two."""
        task = infer_task(self.targets, self.columns.label, self.name)
        if positive_label is not None:
            return task.replace_positive_label(positive_label)
        return task.choose_positive_label(self.count_labels())

    def format_location(self, row_index: int) -> str:
        """Return where a row is in its source, such as "a.csv, line 7"."""
        start_indices = list(self.location_prefixes)
        start_index = start_indices[bisect_right(start_indices, row_index) - 1]
        return f"{self.location_prefixes[start_index]} {self.row_numbers[row_index]}"

    def format_full_location(self, row_index: int) -> str:
        """Return format_location's result, with the name of the source if it has none."""
        location = self.format_location(row_index)
        return location if ", " in location else f"{self.name}, {location}"

    def format_summary(self) -> str:
        """Return a line with the size and the columns, then any irregularities and corrections."""
        roles = [f"text: {' + '.join(self.columns.text)}"]
        if self.columns.pair is not None:
            roles.append(f"pair: {self.columns.pair}")
        roles.append(f"label: {', '.join(self.columns.label)}")
        roles += [f"{role}: {name}" for role, name in self.auxiliary_columns.items()]
        row_count = format_count(len(self.targets), "row")
        label_count = format_count(len(self.count_labels()), "label")
        heading = f"{self.name}: {row_count}, {label_count} ({'; '.join(roles)})"
        lines = [heading, "; ".join(self._list_irregularities())]
        if self.correction_counts is not None:
            lines.append(self.correction_counts.format_summary())
        return "\n".join(filter(None, lines))

    def _list_irregularities(self) -> list[str]:
        items = []
        multi_label_count = sum(
            row_count
            for target, row_count in Counter(self.targets).items()
            if len(get_target_labels(target)) > 1
        )
        if multi_label_count:
            items.append(f"{format_count(multi_label_count, 'row')} with several labels")
        if self.unlabeled_row_count:
            unlabeled_rows = format_count(self.unlabeled_row_count, "unlabeled row")
            items.append(f"{unlabeled_rows} excluded")
        if self.zero_weight_row_count:
            items.append(f"{format_count(self.zero_weight_row_count, 'row')} of weight 0 excluded")
        if self.timestamps is not None and np.isnan(self.timestamps).any():
            undated_row_count = int(np.isnan(self.timestamps).sum())
            items.append(f"{format_count(undated_row_count, 'row')} without a date")
        if self.respelled_labels:
            source_names = format_list(self.respelled_labels, max_count=4)
            resolved_names = format_list(self.respelled_labels.values(), max_count=4)
            items.append(f"labels {source_names} read as {resolved_names}")
        if empty_row_count := self.empty_row_count:
            items.append(f"{format_count(empty_row_count, 'empty text')} kept")
        used_columns = self.columns.input_names + self.columns.label
        used_columns += tuple(self.auxiliary_columns.values())
        unused_columns = [name for name in self.available_columns if name not in used_columns]
        if unused_columns:
            items.append(f"not read: {format_list(unused_columns, max_count=8)}")
        return items
