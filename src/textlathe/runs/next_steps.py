"""The schema of the keys "next_steps" and "data_gain" of a classifier's metrics.json.

A step holds only the figures that support it, and report/next_steps.py supplies the wording. All
figures come from the held-out or validation rows, so that test rows decide nothing.
"""

from typing import Literal, TypedDict

from textlathe.tasks.objective_metrics import MetricName


class DataGain(TypedDict):
    """The effect of the training set's size: the same members, fitted on fewer rows."""

    members: list[str]  # the members that were refitted
    metric: MetricName
    rows: int  # on which both fits were evaluated
    full_train_rows: int  # of one cross-validation fold
    reduced_train_rows: int
    full_score: float
    reduced_score: float
    interval: list[float]  # of full_score - reduced_score, at 95%


class SplitColumnStep(TypedDict):
    """Unused columns appear to hold groups or dates, which the split ignored."""

    kind: Literal["split_column"]
    group_column: str | None
    group_count: int | None
    date_column: str | None


class CheckDataStep(TypedDict):
    """The predictions are hardly related to the labels."""

    kind: Literal["check_data"]
    roc_auc: float
    rows: int


class FewRowsStep(TypedDict):
    """There are too few evaluation rows to measure the accuracy."""

    kind: Literal["few_rows"]
    rows: int
    interval: list[float]  # of the accuracy, at 95%


class MinRecallStep(TypedDict):
    """The model misses many rows of a rare positive label, which a lower threshold would find."""

    kind: Literal["min_recall"]
    label: str
    recall: float  # at the default threshold, as is precision
    precision: float | None
    min_recall: float
    threshold_precision: float  # at the threshold for min_recall


class ConfusedPair(TypedDict):
    labels: list[str]  # two
    rows: int  # of both labels
    swapped_rows: int  # that were predicted as the other label


class MergeClassesStep(TypedDict):
    """The model confuses these labels in both directions."""

    kind: Literal["merge_classes"]
    pairs: list[ConfusedPair]  # by descending fraction of swapped rows


class SmallClass(TypedDict):
    label: str
    train_rows: int
    recall: float | None  # None if too few of its rows were evaluated


class AddClassRowsStep(TypedDict):
    """These classes are small, and their recall is low or cannot be measured."""

    kind: Literal["add_class_rows"]
    classes: list[SmallClass]  # the lowest recall first
    overall_recall: float
    mean_class_rows: int


class CheckLabelsStep(TypedDict):
    """Out-of-fold predictions all but rule out the labels of some rows."""

    kind: Literal["check_labels"]
    rows: int
    max_label_probability: float


class MoreRowsStep(TypedDict):
    """The score rose significantly with the number of training rows."""

    kind: Literal["more_rows"]
    gain: DataGain


class MoreTimeStep(TypedDict):
    """The time budget limited a member, and the plan for a longer one lifts that limit."""

    kind: Literal["more_time"]
    # The member was skipped, read only some rows, or was still improving at its last step.
    limit: Literal["skipped", "rows", "steps"]
    member: str
    rows: int  # that the member trained on
    last_gain: float | None  # of the run's metric between its last two validations
    minutes: int  # the suggested budget


type NextStep = (
    SplitColumnStep
    | CheckDataStep
    | FewRowsStep
    | MinRecallStep
    | MergeClassesStep
    | AddClassRowsStep
    | CheckLabelsStep
    | MoreRowsStep
    | MoreTimeStep
)
