"""Collect the next steps of a run, in order of importance. Each needs significant evidence."""

from collections.abc import Sequence

from textlathe.classify.advice.class_steps import suggest_class_rows, suggest_merges
from textlathe.classify.advice.more_time import suggest_more_time
from textlathe.classify.label_errors import FlaggedRow
from textlathe.classify.training import ClassifierRun
from textlathe.data.auxiliary.suggestions import ColumnSuggestion
from textlathe.inference.classifier import Classifier
from textlathe.runs.next_steps import (
    CheckDataStep,
    CheckLabelsStep,
    DataGain,
    FewRowsStep,
    MinRecallStep,
    MoreRowsStep,
    NextStep,
    SplitColumnStep,
)
from textlathe.runs.results import ClassifierResults
from textlathe.tasks.metrics import ClassificationMetrics
from textlathe.tasks.operating_points import Requirement

_MIN_RELIABLE_ROW_COUNT = 100  # of the evaluation; with fewer, the only advice is to add rows
_MIN_NO_SIGNAL_ROW_COUNT = 300  # With fewer, a learnable task can still score as chance does.
_MAX_NO_SIGNAL_ROC_AUC = 0.55
_MAX_RARE_FRACTION = 0.2
_MIN_RECALLS = (0.9, 0.8)  # in order of preference
_MIN_RECALL_INCREASE = 0.05
_MIN_PRECISION_LIFT = 2  # over the label's frequency, which selecting every row would give
# Relative to a uniform guess. If 5% of the labels are wrong at random, a label with this
# probability is about as likely to be wrong as right.
_MAX_RELATIVE_LABEL_PROBABILITY = 0.1
_MIN_SUGGESTION_CONFIDENCE = 0.5
_MIN_IMPROBABLE_ROW_COUNT = 3
_MIN_DATA_GAIN = 0.01


def suggest_next_steps(
    run: ClassifierRun,
    classifier: Classifier,
    results: ClassifierResults,
    flagged_rows: Sequence[FlaggedRow],
) -> list[NextStep]:
    """Return the steps for results, which must not have test metrics yet."""
    (metrics,) = results["evaluations"].values()
    effective_row_count = max(results["split"]["effective_rows"], 1)
    design_effect = metrics["rows"] / effective_row_count
    small_classes = suggest_class_rows(metrics, results["data"]["labels"], design_effect)
    more_time = suggest_more_time(results, run.recipe.members, run.context.planning, run.options)
    steps: list[NextStep | None]
    if effective_row_count < _MIN_RELIABLE_ROW_COUNT:
        few_rows = FewRowsStep(
            kind="few_rows", rows=metrics["rows"], interval=metrics["accuracy_interval"]
        )
        steps = [few_rows, small_classes]
    elif check_data := suggest_data_check(metrics):
        steps = [check_data, more_time]
    else:
        steps = [
            suggest_min_recall(metrics, classifier),
            suggest_merges(metrics, design_effect),
            small_classes,
            more_time,
            suggest_label_check(flagged_rows, classifier.task.output_size),
            suggest_more_rows(results["data_gain"]),
        ]
    if "held_out" in results["evaluations"]:
        # First, because a leak makes every other figure too high.
        steps.insert(0, suggest_split_columns(run.dataset.suggested_columns))
    return [step for step in steps if step is not None]


def suggest_split_columns(suggestions: Sequence[ColumnSuggestion]) -> SplitColumnStep | None:
    if not suggestions:
        return None
    suggestion_by_role = {suggestion.role: suggestion for suggestion in suggestions}
    group = suggestion_by_role.get("group")
    date = suggestion_by_role.get("date")
    return {
        "kind": "split_column",
        "group_column": None if group is None else group.name,
        "group_count": None if group is None else group.group_count,
        "date_column": None if date is None else date.name,
    }


def suggest_data_check(metrics: ClassificationMetrics) -> CheckDataStep | None:
    roc_auc = metrics["roc_auc"]
    if roc_auc is None or roc_auc > _MAX_NO_SIGNAL_ROC_AUC:
        return None
    if metrics["rows"] < _MIN_NO_SIGNAL_ROW_COUNT:
        return None
    return {"kind": "check_data", "roc_auc": roc_auc, "rows": metrics["rows"]}


def suggest_min_recall(
    metrics: ClassificationMetrics, classifier: Classifier
) -> MinRecallStep | None:
    """Return a step only for a min_recall that the classifier accepts."""
    label_index = classifier.task.positive_index
    recall = metrics["binary_recall"]
    if label_index is None or recall is None or classifier.operating_curves is None:
        return None
    positive_class = metrics["per_class"][label_index]
    frequency = positive_class["rows"] / metrics["rows"]
    if frequency > _MAX_RARE_FRACTION:
        return None
    curve = classifier.operating_curves.get_curve(label_index)
    for min_recall in _MIN_RECALLS:
        point_index = curve.find_point_index(Requirement("recall", min_recall))
        if point_index is None or min_recall < recall + _MIN_RECALL_INCREASE:
            continue
        precision = curve.get_point(point_index)["precision"]
        if precision >= _MIN_PRECISION_LIFT * frequency:
            return {
                "kind": "min_recall",
                "label": positive_class["label"],
                "recall": recall,
                "precision": positive_class["precision"],
                "min_recall": min_recall,
                "threshold_precision": precision,
            }
    return None


def suggest_label_check(
    flagged_rows: Sequence[FlaggedRow], label_count: int
) -> CheckLabelsStep | None:
    max_probability = _MAX_RELATIVE_LABEL_PROBABILITY / label_count
    row_count = sum(
        row.label_probability < max_probability and row.confidence > _MIN_SUGGESTION_CONFIDENCE
        for row in flagged_rows
    )
    if row_count < _MIN_IMPROBABLE_ROW_COUNT:
        return None
    return {"kind": "check_labels", "rows": row_count, "max_label_probability": max_probability}


def suggest_more_rows(gain: DataGain | None) -> MoreRowsStep | None:
    if gain is None or gain["interval"][0] <= 0:
        return None
    if gain["full_score"] - gain["reduced_score"] < _MIN_DATA_GAIN:
        return None
    return {"kind": "more_rows", "gain": gain}
