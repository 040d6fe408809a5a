"""Render a language model's report, and the page of `textlathe lm inspect`."""

from collections.abc import Mapping
from typing import Any

from textlathe.report.curves import build_learning_charts
from textlathe.report.page import SPLIT_NAMES, render_page
from textlathe.runs.results import HoldoutSummary, LanguageModelResults
from textlathe.runtime.formatting import format_bytes, format_count

_HOLDOUT_CAVEATS = {
    "document": "Whole documents are withheld from training.",
    "section": "The corpus has too few distinct documents to withhold whole ones, so new "
    "documents may score worse.",
}


def render_report(results: LanguageModelResults) -> str:
    """Return report.html, which needs no other file and no network access."""
    splits = [split for split in SPLIT_NAMES if split in results["evaluations"]]
    primary_split = splits[0]
    validation_split = splits[-1]  # the same, unless the run had test data
    holdout = results["data"].get("holdout")
    return render_page(
        "language_model/report.html",
        **results,
        primary_split=primary_split,
        other_splits=splits[1:],
        validation_split=validation_split,
        evaluation=results["evaluations"][primary_split],
        holdout_description=None if holdout is None else describe_holdout(holdout),
        charts=build_learning_charts(results["curve"], validation_split),
    )


def describe_holdout(holdout: HoldoutSummary) -> str:
    """Return how the held-out text was chosen, for the log and the report."""
    units = format_count(holdout["count"], holdout["unit"])
    caveat = _HOLDOUT_CAVEATS[holdout["unit"]]
    return f"The held-out text is {format_bytes(holdout['bytes'])} from {units}. {caveat}"


def render_inspection(model_name: str, inspection: Mapping[str, Any]) -> str:
    """Return the page for the result of a language model's `inspect`."""
    return render_page(
        "language_model/inspection_page.html",
        title=model_name,
        runs=[{"name": model_name, "inspection": inspection}],
    )
