"""The `textlathe drift` command."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textlathe.cli import flags
from textlathe.cli.printing import format_percent

if TYPE_CHECKING:
    from textlathe.runs.drift_results import DriftResult


def run_drift(
    model_directory: flags.ModelDirectory,
    sources: flags.DataSources,
    page_path: flags.PagePath = None,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    group_column: Annotated[
        str | None,
        Option(
            "--group-column",
            metavar="COL",
            help="The customer or thread of each row. Default: that of the training data.",
        ),
    ] = None,
    sheet: flags.Sheet = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Check whether new texts still resemble a classifier's training data.

    DATA needs no labels, and may be - for standard input.
    """
    from textlathe.data.output_validation import validate_output_page
    from textlathe.data.prediction_input import open_prediction_input
    from textlathe.inference.drift.analysis import analyze_drift, require_profile
    from textlathe.inference.drift.new_rows import read_new_rows
    from textlathe.inference.loading import load_classifier
    from textlathe.runtime.console import ProgressLogger
    from textlathe.storage.atomic_file import write_text_atomic

    validate_output_page(page_path, sources)
    classifier = load_classifier(model_directory, device)
    profile = require_profile(classifier)
    columns = flags.build_columns(text_columns, pair_column)
    source = open_prediction_input(sources, classifier.columns, columns, sheet=sheet)
    batches = read_new_rows(source, group_column, default_group_column=profile.group_column)
    data_name = ", ".join(sources)
    logger = ProgressLogger(verbose=not as_json)
    with logger.open_progress_bar("scoring", "rows") as progress:
        analysis = analyze_drift(classifier, batches, data_name, progress)

    if as_json:
        print(json.dumps(analysis.result))
    else:
        _print_result(analysis.result)
    if page_path is not None:
        from textlathe.report.drift import render_drift  # an installation for serving lacks Jinja

        page = render_drift(
            analysis.result,
            analysis.select_excerpts(),
            model_name=str(model_directory),
            data_name=data_name,
        )
        write_text_atomic(page_path, page, private=True)
        logger.log_info(f"Wrote {page_path}, which quotes your texts.")


def _print_result(result: DriftResult) -> None:
    print(result["verdict"])
    for reason in result["reasons"]:
        print(f"  - {reason}")
    accuracy = result["accuracy"]
    interval = " to ".join(map(format_percent, accuracy["interval"]))
    print(
        f"Estimated accuracy: {format_percent(accuracy['estimate'])} ({interval}); on the "
        f"held-out rows it was {format_percent(accuracy['held_out'])}."
    )
    print(accuracy["assumption"])
    for note in result["notes"]:
        print(note)
