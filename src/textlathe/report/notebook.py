"""Render the summary that a fitted classifier shows in a notebook."""

from textlathe.report.commands import PYTHON_COMMANDS
from textlathe.report.next_steps import describe_next_steps
from textlathe.report.page import render_page
from textlathe.report.summary import build_summary, get_primary_split
from textlathe.runs.results import ClassifierResults


def render_summary(results: ClassifierResults) -> str:
    """Return a self-contained HTML fragment. results may be the metrics.json of any release."""
    return render_page(
        "classifier/notebook.html",
        **results,
        evaluation=results["evaluations"][get_primary_split(results)],
        summary=build_summary(results, PYTHON_COMMANDS),
        steps=describe_next_steps(results, PYTHON_COMMANDS),
    )
