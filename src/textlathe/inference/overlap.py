"""Evaluate a classifier with and without the overlap: the rows that it trained or validated on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self, cast

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.formatting import format_count
from textlathe.tasks.calibration import ConfidenceThreshold, compute_coverage
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.intervals import (
    Z_TWO_SIDED_95,
    compute_effective_row_count,
    compute_wilson_interval,
)
from textlathe.tasks.labels import Target
from textlathe.tasks.results import EvaluationResult, SelectiveMetrics

# The threshold for each requested min_accuracy, or None if no threshold reaches it.
type Thresholds = Mapping[float, ConfidenceThreshold | None]


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """A model's probabilities for labeled rows."""

    task: ClassificationTask
    probabilities: FloatArray  # [rows, classes]
    targets: Sequence[Target]
    is_overlap: BoolArray | None  # None if the model has no row hashes
    is_out_of_scope: BoolArray | None = None  # the rows that no confidence threshold accepts
    group_ids: IntArray | None = None  # shared by correlated rows, which widen the intervals

    def select_rows(self, mask: BoolArray) -> Self:
        return replace(
            self,
            probabilities=self.probabilities[mask],
            targets=list(compress(self.targets, mask)),
            is_overlap=None if self.is_overlap is None else self.is_overlap[mask],
            is_out_of_scope=None if self.is_out_of_scope is None else self.is_out_of_scope[mask],
            group_ids=None if self.group_ids is None else self.group_ids[mask],
        )

    def mark_correct(self) -> BoolArray:
        """Return whether each row's prediction equals its target."""
        encoded_targets, _ = self.task.encode_targets(self.targets)
        return self.task.is_correct(self.probabilities, encoded_targets)

    def compute_metrics(self, thresholds: Thresholds) -> SelectiveMetrics:
        """Return the metrics of all rows, and the coverage and accuracy at each threshold."""
        metrics = cast(
            SelectiveMetrics, self.task.compute_metrics(self.probabilities, self.targets)
        )
        effective_row_count = compute_effective_row_count(self.mark_correct(), self.group_ids)
        if effective_row_count < metrics["rows"]:
            _widen_intervals(metrics, effective_row_count)
        if thresholds:
            confidence = self.task.compute_confidence(self.probabilities)
            if self.is_out_of_scope is not None:
                confidence = np.where(self.is_out_of_scope, -np.inf, confidence)
            is_correct = self.mark_correct()
            metrics["abstention"] = [
                {"asked": min_accuracy, **compute_coverage(confidence, is_correct, threshold)}
                for min_accuracy, threshold in thresholds.items()
            ]
        return metrics

    def evaluate(
        self, thresholds: Thresholds, is_excluded: BoolArray | None = None
    ) -> EvaluationResult:
        """Return the metrics of all rows, with `overlap_rows` and `without_overlap`.

        `without_overlap` omits the rows of is_excluded, by default this model's overlap. It is
        None if that omits no row or every row.
        """
        if is_excluded is None:
            is_excluded = self.is_overlap
        without_overlap = None
        if is_excluded is not None and is_excluded.any() and not is_excluded.all():
            without_overlap = self.select_rows(~is_excluded).compute_metrics(thresholds)
        return {
            **self.compute_metrics(thresholds),
            "overlap_rows": None if self.is_overlap is None else int(self.is_overlap.sum()),
            "without_overlap": without_overlap,
        }


def _widen_intervals(metrics: SelectiveMetrics, effective_row_count: float) -> None:
    """Replace the intervals in metrics by those of effective_row_count independent rows."""
    bounds = compute_wilson_interval(metrics["accuracy"], effective_row_count, Z_TWO_SIDED_95)
    metrics["accuracy_interval"] = np.clip(bounds, 0, 1).tolist()
    macro_f1 = metrics["macro_f1"]
    margin = max(abs(bound - macro_f1) for bound in metrics["macro_f1_interval"])
    margin *= math.sqrt(metrics["rows"] / effective_row_count)
    metrics["macro_f1_interval"] = np.clip([macro_f1 - margin, macro_f1 + margin], 0, 1).tolist()


def describe_overlap(evaluation: EvaluationResult, row_noun: str = "text") -> list[str]:
    """Return the warning about the overlap in evaluation, or [] if there is no overlap."""
    overlap_count = evaluation["overlap_rows"]
    if overlap_count is None:
        return [
            "The model has no hashes of its training rows, so rows that it trained on cannot be "
            "detected and would inflate the scores. Train it again to enable the check."
        ]
    if overlap_count == 0:
        return []
    summary = describe_overlap_count(overlap_count, evaluation["rows"], row_noun)
    if overlap_count == evaluation["rows"]:
        return [f"{summary} No row is new, so the scores do not estimate accuracy on new texts."]
    return [f"{summary} This overlap can inflate the scores."]


def describe_overlap_count(overlap_count: int, row_count: int, row_noun: str) -> str:
    """Return a sentence that says how many of row_count rows overlap."""
    verb = "is" if overlap_count == 1 else "are"
    return (
        f"{overlap_count:,} of the {format_count(row_count, row_noun)} {verb} also in the "
        "training or validation data."
    )
