"""Render a classifier's report, and the separate page that quotes its example texts."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import get_args

from textlathe.report.charts import Chart, build_histogram, build_line_chart
from textlathe.report.commands import PYTHON_COMMANDS, Commands
from textlathe.report.confusion import build_confusion_layout
from textlathe.report.curves import build_learning_charts
from textlathe.report.formatting import is_percent_metric
from textlathe.report.next_steps import describe_data_gain, describe_next_steps
from textlathe.report.page import render_page
from textlathe.report.summary import build_summary, get_primary_split, get_validation_split
from textlathe.runs.results import ClassifierResults, LengthHistogram, MemberSummary
from textlathe.tasks.metrics import ClassificationMetrics, ClassMetrics
from textlathe.tasks.objective_metrics import MetricName
from textlathe.tasks.precision_recall import PrecisionRecallPoint

_MAX_SECONDS_AXIS = 180  # a longer run is plotted in minutes
_TABULATED_RECALLS = (0.5, 0.8, 0.9, 0.95, 0.99)


def render_report(results: ClassifierResults, commands: Commands = PYTHON_COMMANDS) -> str:
    """Return report.html, which needs no other file and no network access."""
    validation_split = get_validation_split(results)
    primary_split = get_primary_split(results)
    evaluation = results["evaluations"][primary_split]
    data_gain = results.get("data_gain")
    members = results["members"]
    meta_network_charts = {}
    if stack_curve := results.get("stack_curve"):
        meta_network_charts = build_learning_charts(stack_curve, validation_split)
    return render_page(
        "classifier/report.html",
        **results,
        primary_split=primary_split,
        validation_split=validation_split,
        evaluation=evaluation,
        summary=build_summary(results, commands),
        steps=describe_next_steps(results, commands),
        data_gain_text=data_gain and describe_data_gain(data_gain),
        objective_metrics=get_args(MetricName),
        sorted_classes=sorted(evaluation["per_class"], key=_get_class_sort_key),
        confusion=build_confusion_layout(evaluation),
        precision_recall_chart=_build_precision_recall_chart(evaluation),
        precision_recall_points=_select_precision_recall_points(evaluation),
        reliability_chart=_build_reliability_chart(evaluation),
        stack_chart=_build_stack_chart(members, results["metric"]),
        member_charts={
            member["name"]: build_learning_charts(member["curve"], validation_split)
            for member in members
            if member["curve"]
        },
        meta_network_charts=meta_network_charts,
        text_length_chart=_build_length_chart(results["data"]["lengths"]),
        token_length_charts={
            member["name"]: _build_length_chart(member.get("lengths")) for member in members
        },
    )


def render_examples(results: ClassifierResults, public_results: ClassifierResults) -> str:
    """Return the page that quotes the texts and labels of results that public_results omits."""
    unknown_labels = {}  # by split, (label, the placeholder that the report shows for it)
    for split, evaluation in results["evaluations"].items():
        public_classes = public_results["evaluations"][split]["per_class"]
        unknown_labels[split] = [
            (entry["label"], public_entry["label"])
            for entry, public_entry in zip(evaluation["per_class"], public_classes, strict=True)
            if entry["label"] != public_entry["label"]
        ]
    return render_page("classifier/examples_page.html", **results, unknown_labels=unknown_labels)


def _get_class_sort_key(metrics: ClassMetrics) -> tuple[bool, float, int]:
    """Sort by increasing F1, then by decreasing size. Classes without rows come last."""
    return metrics["rows"] == 0, metrics["f1"] or 0.0, -metrics["rows"]


def _build_length_chart(histogram: LengthHistogram | None) -> Chart | None:
    if histogram is None:
        return None
    return build_histogram(histogram["edges"], histogram["counts"], histogram["unit"])


def _build_precision_recall_chart(metrics: ClassificationMetrics) -> Chart | None:
    """Chart the positive label's curve, with the precision of a random ranking for comparison."""
    curve = metrics.get("precision_recall_curve")
    if not curve:
        return None
    points = [(100 * point["recall"], point["precision"]) for point in curve]
    row_counts = {entry["label"]: entry["rows"] for entry in metrics["per_class"]}
    frequency = row_counts[metrics["positive_label"] or ""] / metrics["rows"]
    return build_line_chart(
        {"Random": [(0.0, frequency), (100.0, frequency)], "Model": points},
        x_unit="%",
        is_percent=True,
        marker_x=100 * (metrics["binary_recall"] or 0),
    )


def _select_precision_recall_points(metrics: ClassificationMetrics) -> list[PrecisionRecallPoint]:
    """Return the distinct points at which the curve first reaches each of _TABULATED_RECALLS."""
    curve = metrics.get("precision_recall_curve")
    if not curve:
        return []
    recalls = [point["recall"] for point in curve]  # ascending, and ending at 1
    indices = {bisect_left(recalls, recall) for recall in _TABULATED_RECALLS}
    return [curve[index] for index in sorted(indices)]


def _build_reliability_chart(metrics: ClassificationMetrics) -> Chart | None:
    measured = [(100 * entry["confidence"], entry["accuracy"]) for entry in metrics["reliability"]]
    series = {"Ideal": [(0.0, 0.0), (100.0, 1.0)], "Measured": measured}
    return build_line_chart(series, x_unit="%", is_percent=True)


def _build_stack_chart(members: Sequence[MemberSummary], metric: MetricName) -> Chart | None:
    """Chart the stack's metric after each member was added, against the elapsed time."""
    if len(members) == 1:
        return None
    snapshots = [member["stack_so_far"] for member in members]
    uses_minutes = any(snapshot["seconds"] > _MAX_SECONDS_AXIS for snapshot in snapshots)
    seconds_per_unit = 60 if uses_minutes else 1
    points = [(snapshot["seconds"] / seconds_per_unit, snapshot[metric]) for snapshot in snapshots]
    return build_line_chart(
        {"Stack": points},
        x_unit=" min" if uses_minutes else " s",
        is_percent=is_percent_metric(metric),
    )
