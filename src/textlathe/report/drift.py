"""Render the page of `drift`, which quotes the new texts."""

from textlathe.report.page import render_page
from textlathe.runs.drift_results import DriftExcerpts, DriftResult
from textlathe.tasks.labels import format_label


def render_drift(
    result: DriftResult, excerpts: DriftExcerpts, *, model_name: str, data_name: str
) -> str:
    """Return a page that needs no other file and no network access."""
    return render_page(
        "drift.html",
        title=data_name,
        model_name=model_name,
        result=result,
        excerpts=excerpts,
        format_label=format_label,
    )
