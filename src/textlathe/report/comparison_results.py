"""The result of comparing models, as `compare --json` and `lm sweep --json` print it."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from textlathe.runs.results import SplitName
from textlathe.tasks.intervals import AccuracyDifference
from textlathe.tasks.objective_metrics import MetricName
from textlathe.training.history import TrainingCurves

type ComparedMetricName = MetricName | Literal["bits_per_byte"]
type Verdict = Literal["better", "worse", "inconclusive"]


class ComparedMetrics(TypedDict, total=False):
    """The subset of an evaluation that a comparison shows."""

    # Classifiers
    rows: int
    accuracy: float
    accuracy_interval: list[float]
    macro_f1: float
    binary_f1: float | None
    positive_label: str | None
    overlap_rows: int | None
    without_overlap: ComparedMetrics | None
    # Language models
    tokens: int
    perplexity: float
    bits_per_byte: float


class MetricChange(TypedDict):
    """One metric of the first run and of a later one, on the same data."""

    baseline: float
    value: float
    difference: float  # value - baseline
    interval: list[float]  # of the difference, paired, at 95%
    verdict: Verdict  # "inconclusive" if the interval contains zero


class SubsetChange(TypedDict):
    """The changes on one subset of the data."""

    count: int  # rows for classifiers, blocks of text for language models
    metrics: dict[ComparedMetricName, MetricChange]
    verdict: Verdict  # that of the comparison's metric


class ClassChange(TypedDict):
    label: str
    rows: int
    status: Literal["shared", "added", "removed"]  # "added" if the first run lacks the label
    f1: MetricChange  # for a shared label, on the rows of the shared labels


class PairedComparison(TypedDict):
    """A run against the first one, on the rows that no compared model trained or validated on."""

    verdict: Verdict  # "worse" if that of overall or of shared_labels is
    overall: SubsetChange
    shared_labels: SubsetChange | None  # None if both models have the same labels
    per_class: list[ClassChange]  # the greatest loss first


class ComparedRun(TypedDict):
    """One model of a comparison."""

    name: str
    split: SplitName | Literal["data"]  # "data" if it was evaluated for this comparison
    scores: ComparedMetrics
    metric: ComparedMetricName | None  # that the run optimized; None without metrics.json
    seconds: float | None  # the training time; None without metrics.json
    parameters: int | None  # language models only
    curves: dict[str, TrainingCurves]  # by the name of each network
    # From the first run. None for the first run itself, and unless both share the same rows.
    difference: AccuracyDifference | None
    difference_without_overlap: AccuracyDifference | None
    paired: PairedComparison | None
    unpaired_reason: str | None  # why a run after the first has no paired comparison
    is_best: bool
    inspection: NotRequired[Mapping[str, Any]]  # sweeps only


class ComparisonResult(TypedDict):
    """The metrics of several models of one kind."""

    kind: Literal["classifier", "language_model"]
    data: list[str]  # the sources that all models were evaluated on, if any
    metric: ComparedMetricName  # that decides the verdicts
    runs: list[ComparedRun]
    notes: list[str]
    title: NotRequired[str]  # sweeps only
