"""The result of evaluating a classifier, as `evaluate` returns it and metrics.json holds it."""

from typing import NotRequired

from textlathe.tasks.calibration import Coverage
from textlathe.tasks.metrics import ClassificationMetrics
from textlathe.tasks.operating_points import OperatingPoint


class CoverageResult(Coverage):
    asked: float  # the min_accuracy that the threshold was chosen for


class SelectiveMetrics(ClassificationMetrics):
    abstention: NotRequired[list[CoverageResult]]  # one for each requested min_accuracy
    operating_point: NotRequired[OperatingPoint]  # the one that min_recall or min_precision chose


class EvaluationResult(SelectiveMetrics):
    overlap_rows: int | None  # rows that the model trained or validated on; None if unknown
    without_overlap: SelectiveMetrics | None  # None if no row or every row overlaps
