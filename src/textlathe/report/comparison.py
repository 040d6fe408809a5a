"""Render a comparison of models as a page, and as the table that the CLI prints."""

from textlathe.report.comparison_results import ComparedRun, ComparisonResult
from textlathe.report.curves import build_comparison_charts
from textlathe.report.formatting import (
    format_duration,
    format_integer,
    format_metric,
    format_metric_title,
    format_percent,
)
from textlathe.report.page import SPLIT_NAMES, render_page
from textlathe.report.paired_comparison import build_paired_sections
from textlathe.runtime.formatting import format_count


def build_comparison_table(comparison: ComparisonResult) -> list[list[str]]:
    """Return a header, a row for each run, and a row for each run's metrics without overlap."""
    runs = comparison["runs"]
    records = [_format_run(run) for run in runs]
    for run, record in zip(runs, records, strict=True):
        if run["is_best"]:
            record["Run"] += " (better)" if len(runs) == 2 else " (best)"
    for run in runs:
        if metrics_without_overlap := run["scores"].get("without_overlap"):
            run_without_overlap: ComparedRun = {
                **run,
                "name": f"{run['name']}, without overlap",
                "seconds": None,
                "scores": metrics_without_overlap,
            }
            records.append(_format_run(run_without_overlap))
    header = list(dict.fromkeys(column for record in records for column in record))
    rows = [[record.get(column, "") for column in header] for record in records]
    return [header, *rows]


def render_comparison(comparison: ComparisonResult) -> str:
    """Return a page with the verdicts, the tables, the learning curves and any inspections."""
    runs = comparison["runs"]
    curves_by_name = {name: curves for run in runs for name, curves in run["curves"].items()}
    return render_page(
        "comparison.html",
        title=comparison.get("title", format_count(len(runs), "run")),
        data=comparison["data"],
        runs=runs,
        notes=comparison["notes"],
        table=build_comparison_table(comparison),
        paired_sections=build_paired_sections(comparison),
        charts=build_comparison_charts(curves_by_name),
    )


def _format_run(run: ComparedRun) -> dict[str, str]:
    """Return the cells of one row, by column title."""
    cells = {
        "Run": run["name"],
        "Training time": format_duration(run["seconds"]) if run["seconds"] else "",
    }
    split_name = "given" if run["split"] == "data" else SPLIT_NAMES[run["split"]]
    if "perplexity" in run["scores"]:
        return cells | _format_language_model_cells(run, split_name)
    return cells | _format_classifier_cells(run, split_name)


def _format_language_model_cells(run: ComparedRun, split_name: str) -> dict[str, str]:
    metrics = run["scores"]
    return {
        "Parameters": format_integer(run["parameters"]) if run["parameters"] else "",
        "Scored on": format_count(round(metrics["tokens"]), f"{split_name} token"),
        "Perplexity": f"{metrics['perplexity']:,.1f}",
        "Bits per byte": f"{metrics['bits_per_byte']:.3f}",
    }


def _format_classifier_cells(run: ComparedRun, split_name: str) -> dict[str, str]:
    metrics = run["scores"]
    cells = {
        "Scored on": format_count(metrics["rows"], f"{split_name} row"),
        format_metric_title("accuracy"): format_metric(metrics["accuracy"], "accuracy"),
        "95% interval": " to ".join(map(format_percent, metrics["accuracy_interval"])),
        format_metric_title("macro_f1"): format_metric(metrics["macro_f1"], "macro_f1"),
    }
    if metrics["positive_label"] is not None:
        cells[f"F1 of {metrics['positive_label']!r}"] = format_percent(metrics["binary_f1"])
    if overlap_count := metrics.get("overlap_rows"):
        cells["Overlap"] = format_count(overlap_count, "row")
    return cells
