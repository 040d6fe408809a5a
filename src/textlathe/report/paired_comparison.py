"""Describe each run's paired comparison with the first run, for the terminal and for the page."""

from collections.abc import Callable
from dataclasses import dataclass

from textlathe.report.comparison_results import (
    ComparedMetricName,
    ComparisonResult,
    MetricChange,
    PairedComparison,
    SubsetChange,
    Verdict,
)
from textlathe.report.formatting import format_integer, format_percent, format_points
from textlathe.runtime.formatting import format_count
from textlathe.tasks.objective_metrics import METRICS


@dataclass(frozen=True, kw_only=True)
class ChangeRow:
    """The formatted change in one metric, or in the F1 of one class."""

    name: str
    count: str
    before: str
    after: str
    difference: str
    interval: str
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class PairedSection:
    """The formatted comparison of one run with the first."""

    title: str
    scope: str  # the data that the section is based on
    count_title: str  # the heading of ChangeRow.count
    verdict: Verdict
    summary: str
    metric_rows: list[ChangeRow]
    class_rows: list[ChangeRow]


@dataclass(frozen=True)
class _MetricStyle:
    name: str
    format_value: Callable[[float], str] = format_percent
    format_difference: Callable[[float], str] = format_points
    unit: str = " points"

    def format_row(self, name: str, count: int, change: MetricChange) -> ChangeRow:
        return ChangeRow(
            name=name,
            count=format_integer(count),
            before=self.format_value(change["baseline"]),
            after=self.format_value(change["value"]),
            difference=self.format_difference(change["difference"]),
            interval=" to ".join(map(self.format_difference, change["interval"])),
            verdict=change["verdict"],
        )


_F1_STYLE = _MetricStyle("F1")
_STYLES: dict[ComparedMetricName, _MetricStyle] = {
    "accuracy": _MetricStyle(METRICS["accuracy"].display_name),
    "macro_f1": _MetricStyle(METRICS["macro_f1"].display_name),
    "bits_per_byte": _MetricStyle(
        "bits per byte",
        format_value="{:.3f}".format,
        format_difference=lambda difference: f"{difference:+z.3f}".replace("-", "−"),
        unit="",
    ),
}


def build_paired_sections(comparison: ComparisonResult) -> list[PairedSection]:
    """Return a section for each run that is paired with the first."""
    baseline_name = comparison["runs"][0]["name"]
    return [
        PairedSection(
            title=f"{run['name']} against {baseline_name}",
            scope=_describe_scope(paired, comparison),
            count_title="Rows" if comparison["kind"] == "classifier" else "Blocks",
            verdict=paired["verdict"],
            summary=_describe_verdict(paired, comparison["metric"], run["name"], baseline_name),
            metric_rows=_format_metric_rows(paired),
            class_rows=_format_class_rows(paired),
        )
        for run in comparison["runs"]
        if (paired := run["paired"]) is not None
    ]


def _describe_scope(paired: PairedComparison, comparison: ComparisonResult) -> str:
    count = paired["overall"]["count"]
    if comparison["kind"] == "language_model":
        return f"{format_count(count, 'block')} of text"
    scope = format_count(count, "row" if comparison["data"] else "test row")
    if excluded_count := comparison["runs"][0]["scores"]["rows"] - count:
        scope += f", excluding {excluded_count:,} that a model trained or validated on"
    return scope


def _describe_verdict(
    paired: PairedComparison, metric: ComparedMetricName, name: str, baseline_name: str
) -> str:
    style = _STYLES[metric]

    def describe_change(subset: SubsetChange) -> str:
        row = style.format_row(style.name, subset["count"], subset["metrics"][metric])
        return f"{row.difference}{style.unit} (95% interval {row.interval})"

    verdict = paired["verdict"]
    relation = (
        "not significantly different from" if verdict == "inconclusive" else f"{verdict} than"
    )
    changes = describe_change(paired["overall"])
    if paired["shared_labels"] is not None:
        shared_change = describe_change(paired["shared_labels"])
        changes += f" overall, and by {shared_change} on the labels that both models know"
    return f"{name} is {relation} {baseline_name}: {style.name} changes by {changes}."


def _format_metric_rows(paired: PairedComparison) -> list[ChangeRow]:
    subsets = {"": paired["overall"], ", shared labels": paired["shared_labels"]}
    return [
        _STYLES[metric].format_row(_STYLES[metric].name + suffix, subset["count"], change)
        for suffix, subset in subsets.items()
        if subset is not None
        for metric, change in subset["metrics"].items()
    ]


def _format_class_rows(paired: PairedComparison) -> list[ChangeRow]:
    rows = []
    for entry in paired["per_class"]:
        suffix = "" if entry["status"] == "shared" else f" ({entry['status']})"
        rows.append(_F1_STYLE.format_row(entry["label"] + suffix, entry["rows"], entry["f1"]))
    return rows
