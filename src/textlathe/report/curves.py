"""Chart the learning curves of networks: each logged metric against the optimizer step."""

from collections.abc import Mapping, Sequence

from textlathe.report.charts import Chart, build_line_chart
from textlathe.report.formatting import format_metric_title, is_percent_metric
from textlathe.report.page import SPLIT_NAMES
from textlathe.runs.results import SplitName
from textlathe.tasks.objective_metrics import METRICS
from textlathe.training.history import TrainingCurves

type _MetricLog = Sequence[Mapping[str, float]]  # Each entry has "step" and some metrics.

# By their key in a log, in the order of the charts.
_CHART_TITLES = {metric: format_metric_title(metric) for metric in METRICS} | {
    "perplexity": "Perplexity",
    "learning_rate": "Learning rate",
}


def build_learning_charts(curves: TrainingCurves, validation_split: SplitName) -> dict[str, Chart]:
    """Return by title one network's charts, each with a training line and a validation line."""
    validation_name = SPLIT_NAMES[validation_split].capitalize()
    logs = {"Training": curves["train"], validation_name: curves["held_out"]}
    return _build_metric_charts(logs, marked_step=curves["best_step"])


def build_comparison_charts(curves_by_name: Mapping[str, TrainingCurves]) -> dict[str, Chart]:
    """Return by title the validation and the training charts, each with a line per network."""
    logs_by_split = {
        "Held out": {name: curves["held_out"] for name, curves in curves_by_name.items()},
        "Training": {name: curves["train"] for name, curves in curves_by_name.items()},
    }
    charts = {}
    for split_title, logs in logs_by_split.items():
        if all(len(log) <= 1 for log in logs.values()):
            continue  # Single points would only repeat the comparison's table.
        for title, chart in _build_metric_charts(logs).items():
            charts[f"{split_title}: {title[0].lower()}{title[1:]}"] = chart
    return charts


def _build_metric_charts(
    logs: Mapping[str, _MetricLog], marked_step: int | None = None
) -> dict[str, Chart]:
    charts = {}
    for key, title in _CHART_TITLES.items():
        series = {
            name: [(entry["step"], entry[key]) for entry in log if entry.get(key) is not None]
            for name, log in logs.items()
        }
        chart = build_line_chart(series, is_percent=is_percent_metric(key), marker_x=marked_step)
        if chart is not None:
            charts[title] = chart
    return charts
