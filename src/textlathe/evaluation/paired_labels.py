"""Two classifiers' predictions for the same rows, on a common label axis, and their metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textlathe.evaluation.significance import build_change, compute_margins, iterate_swaps
from textlathe.inference.row_predictions import RowPredictions
from textlathe.report.comparison_results import MetricChange
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.intervals import Z_TWO_SIDED_95, compute_paired_difference
from textlathe.tasks.label_spelling import match_model_names

_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class PairedLabels:
    """Three sparse 0/1 matrices [rows, labels], each as the flat indices of its nonzero cells.

    Attributes:
        label_names: The labels of either model. Further columns are labels that both lack.
        baseline_has_label: Whether the baseline model has each label [labels].
        candidate_has_label: Whether the candidate model has each label [labels].
        is_selected: Whether each row [rows] is evaluated. Other rows have no cells.
        group_ids: An id [rows] that correlated rows share.
        targets: The true labels.
        baseline: The baseline model's predictions.
        candidate: The candidate model's predictions.
    """

    label_names: list[str]
    baseline_has_label: BoolArray
    candidate_has_label: BoolArray
    is_selected: BoolArray
    group_ids: IntArray
    targets: IntArray
    baseline: IntArray
    candidate: IntArray

    @classmethod
    def align(cls, baseline: RowPredictions, candidate: RowPredictions) -> Self:
        """Match the labels of two models that were evaluated on the same rows."""
        baseline_count = len(baseline.label_names)
        matches = _match_label_names(candidate.label_names, baseline.label_names)
        candidate_indices = {
            matches.get(name, name): index for index, name in enumerate(candidate.label_names)
        }
        added_names = [name for name in candidate.label_names if name not in matches]
        names = baseline.label_names + added_names

        added_rows = [candidate.target_rows[candidate_indices[name]] for name in added_names]
        unknown_rows = _subtract_row_sets(baseline.target_rows[baseline_count:], added_rows)
        target_rows = baseline.target_rows[:baseline_count] + added_rows + unknown_rows
        candidate_rows = [
            candidate.predicted_rows[candidate_indices[name]]
            if name in candidate_indices
            else _NO_ROWS
            for name in names
        ]
        label_count = len(target_rows)
        group_ids = candidate.group_ids if baseline.group_ids is None else baseline.group_ids
        return cls(
            label_names=names,
            baseline_has_label=np.arange(label_count) < baseline_count,
            candidate_has_label=np.pad(
                [name in candidate_indices for name in names], (0, len(unknown_rows))
            ),
            is_selected=np.ones(baseline.row_count, bool),
            group_ids=np.arange(baseline.row_count) if group_ids is None else group_ids,
            targets=_flatten_cells(target_rows, label_count),
            baseline=_flatten_cells(baseline.predicted_rows, label_count),
            candidate=_flatten_cells(candidate_rows, label_count),
        )

    @property
    def row_count(self) -> int:
        return int(self.is_selected.sum())

    @property
    def label_count(self) -> int:
        return len(self.baseline_has_label)

    @property
    def is_shared_label(self) -> BoolArray:
        return self.baseline_has_label & self.candidate_has_label

    @property
    def has_same_labels(self) -> bool:
        return np.array_equal(self.baseline_has_label, self.candidate_has_label)

    def select_rows(self, row_mask: BoolArray) -> Self:
        """Return the selected rows that are in row_mask [rows]."""
        return self._select_cells(row_mask, np.ones(self.label_count, bool))

    def select_shared_labels(self) -> Self:
        """Return the labels that both models have, without the rows that have only other labels.

        A remaining row that a model assigns to another label has no prediction, so it is an error.
        """
        is_shared = self.is_shared_label
        shared_targets = self.targets[is_shared[self.targets % self.label_count]]
        row_mask = self._mark_rows(shared_targets) | ~self._mark_rows(self.targets)
        return self._select_cells(row_mask, is_shared)

    def count_labels(self, cells: IntArray) -> IntArray:
        """Return the number of cells in each column [labels]."""
        return np.bincount(cells % self.label_count, minlength=self.label_count)

    def compare_accuracy(self) -> MetricChange:
        """Return the change in the fraction of the rows whose whole set of labels is correct."""
        is_baseline_correct, is_candidate_correct = (
            ~self._mark_rows(np.setxor1d(predictions, self.targets))[self.is_selected]
            for predictions in (self.baseline, self.candidate)
        )
        difference = compute_paired_difference(
            is_candidate_correct, is_baseline_correct, self.group_ids[self.is_selected]
        )
        return build_change(
            is_baseline_correct.mean(), is_candidate_correct.mean(), difference["interval"]
        )

    def compare_f1(self) -> tuple[MetricChange, list[MetricChange]]:
        """Return the change in macro F1, and in the F1 of each label."""
        actual_counts = self.count_labels(self.targets)
        # A swap moves only the cells that one model predicts and the other does not.
        common_cells = np.intersect1d(self.baseline, self.candidate)
        common_predicted = self.count_labels(common_cells)
        common_correct = self.count_labels(np.intersect1d(common_cells, self.targets))
        disputed_cells = np.setxor1d(self.baseline, self.candidate)
        is_candidate_cell = np.isin(disputed_cells, self.candidate)
        is_correct_cell = np.isin(disputed_cells, self.targets)
        # The rows of a group are swapped together.
        disputed_groups, group_indices = np.unique(
            self.group_ids[disputed_cells // self.label_count], return_inverse=True
        )

        def compute_scores(cell_mask: BoolArray) -> FloatArray:
            """Return macro F1, then each label's F1, of the common cells and those in cell_mask."""
            predicted = common_predicted + self.count_labels(disputed_cells[cell_mask])
            correct_cells = disputed_cells[cell_mask & is_correct_cell]
            correct = common_correct + self.count_labels(correct_cells)
            f1 = 2 * correct / np.maximum(actual_counts + predicted, 1)
            # As in tasks/metrics.py, the average is over the labels that occur or are predicted.
            macro_f1 = f1.sum() / max(np.count_nonzero(actual_counts + predicted), 1)
            return np.concatenate([[macro_f1], f1])

        def compute_differences(is_swapped: BoolArray) -> FloatArray:
            cell_mask = is_candidate_cell ^ is_swapped[group_indices]
            return compute_scores(cell_mask) - compute_scores(~cell_mask)

        margins = compute_margins(map(compute_differences, iterate_swaps(len(disputed_groups))))
        # As for accuracy, one more disagreement is assumed. Otherwise two models that agree on a
        # few rows would get an interval of width zero.
        margins = np.hypot(margins, Z_TWO_SIDED_95 * _estimate_row_effects(actual_counts))
        baseline_scores = compute_scores(~is_candidate_cell)
        candidate_scores = compute_scores(is_candidate_cell)
        differences = candidate_scores - baseline_scores
        intervals = np.column_stack([differences - margins, differences + margins]).clip(-1, 1)
        changes = list(map(build_change, baseline_scores, candidate_scores, intervals, strict=True))
        return changes[0], changes[1:]

    def _mark_rows(self, cells: IntArray) -> BoolArray:
        """Return whether each row [rows] has any of cells."""
        return np.bincount(cells // self.label_count, minlength=len(self.is_selected)) > 0

    def _select_cells(self, row_mask: BoolArray, label_mask: BoolArray) -> Self:
        def select(cells: IntArray) -> IntArray:
            row_indices, label_indices = np.divmod(cells, self.label_count)
            return np.asarray(cells[row_mask[row_indices] & label_mask[label_indices]])

        return replace(
            self,
            is_selected=self.is_selected & row_mask,
            targets=select(self.targets),
            baseline=select(self.baseline),
            candidate=select(self.candidate),
        )


def _estimate_row_effects(actual_counts: IntArray) -> FloatArray:
    """Return about how much one wrong row changes macro F1, and then each label's F1."""
    label_effects = 1 / np.maximum(2 * actual_counts, 1)
    # The row counts against two labels: its own, and the predicted one.
    occurring_count = max(int(np.count_nonzero(actual_counts)), 1)
    macro_effect = 2 * label_effects[actual_counts > 0].sum() / occurring_count**2
    return np.concatenate([[macro_effect], label_effects])


def _match_label_names(names: list[str], baseline_names: list[str]) -> dict[str, str]:
    """Map names one-to-one to the baseline names that they spell, such as "1.0" to "1"."""
    matches = match_model_names(names, baseline_names)
    match_counts = Counter(matches.values())
    return {
        name: match for name, match in matches.items() if name == match or match_counts[match] == 1
    }


def _subtract_row_sets(row_sets: Sequence[IntArray], others: Sequence[IntArray]) -> list[IntArray]:
    """Return row_sets without one occurrence of each of others. Its rows identify a label."""
    counts = Counter(rows.tobytes() for rows in row_sets)
    counts -= Counter(rows.tobytes() for rows in others)
    return [np.frombuffer(content, np.int64) for content in counts.elements()]


def _flatten_cells(rows_by_label: Sequence[IntArray], label_count: int) -> IntArray:
    return np.concatenate([rows * label_count + index for index, rows in enumerate(rows_by_label)])
