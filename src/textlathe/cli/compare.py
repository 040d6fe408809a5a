"""The `textlathe compare` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from textlathe.cli import flags
from textlathe.cli.printing import print_table

if TYPE_CHECKING:
    from textlathe.report.comparison_results import ComparisonResult

_EXIT_WORSE = 1


def run_compare(
    model_directories: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Models of one kind. The first is the baseline."),
    ],
    sources: Annotated[
        list[str] | None,
        Option(
            "--data",
            metavar="DATA",
            callback=flags.validate_data,
            help="Evaluate every model on this data.",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            metavar="accuracy|macro_f1",
            help="The metric that decides. Default: the one that the first run optimized.",
        ),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse",
            help="Exit with status 1 if the second model is significantly worse than the first, "
            "overall or on the labels that both know.",
        ),
    ] = False,
    page_path: flags.PagePath = None,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_columns: flags.LabelColumns = None,
    sheet: flags.Sheet = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Compare models, and say which is better."""
    from textlathe.data.output_validation import validate_output_page
    from textlathe.evaluation.comparison import (
        compare_models,
        is_new_model_worse,
        validate_model_pair,
    )
    from textlathe.report.comparison import render_comparison
    from textlathe.runtime.console import ProgressLogger
    from textlathe.storage.atomic_file import write_text_atomic

    validate_output_page(page_path, sources or ())
    if fail_if_worse:
        validate_model_pair(model_directories)
    logger = ProgressLogger()
    comparison = compare_models(
        model_directories,
        data=sources or (),
        metric=metric,
        columns=flags.build_columns(text_columns, pair_column, label_columns),
        sheet=sheet,
        device=device,
        logger=logger,
    )
    if as_json:
        print(json.dumps(comparison))
    else:
        _print_comparison(comparison)
    if page_path is not None:
        write_text_atomic(page_path, render_comparison(comparison))
        logger.log_info(f"Wrote {page_path}.")
    if fail_if_worse and is_new_model_worse(comparison):
        raise Exit(_EXIT_WORSE)


def _print_comparison(comparison: ComparisonResult) -> None:
    from textlathe.report.comparison import build_comparison_table
    from textlathe.report.paired_comparison import build_paired_sections

    print_table(build_comparison_table(comparison))
    for section in build_paired_sections(comparison):
        print(f"\n{section.title}, on {section.scope}:")
        # The verdict comes last, where a long table of classes cannot scroll it out of view.
        for title, rows in (("F1 by label", section.class_rows), ("Metric", section.metric_rows)):
            if rows:
                header = [title, section.count_title, "Before", "After", "Change", "95% interval"]
                cells = [
                    [row.name, row.count, row.before, row.after, row.difference, row.interval]
                    for row in rows
                ]
                print_table([header, *cells])
                print()
        print(section.summary)
