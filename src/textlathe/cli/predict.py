"""The `textlathe predict` command."""

from typing import Annotated

from typer import Option

from textlathe.cli import flags
from textlathe.cli.printing import log_operating_point
from textlathe.runtime.formatting import format_count


def run_predict(
    model_directory: flags.ModelDirectory,
    sources: flags.DataSources,
    output_path: flags.TablePath = None,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    sheet: flags.Sheet = None,
    top_k: Annotated[
        int, Option("--top-k", min=1, metavar="N", help="Write the N most probable labels.")
    ] = 1,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a probability column for each label.")
    ] = False,
    truncated: Annotated[
        bool, Option("--truncated", help="Add a column: whether the text was truncated.")
    ] = False,
    min_accuracy: flags.MinAccuracy = None,
    out_of_scope: Annotated[
        bool,
        Option("--out-of-scope", help="Add columns: whether the text is unlike the training data."),
    ] = False,
    min_recall: flags.MinRecall = None,
    min_precision: flags.MinPrecision = None,
    positive_label: flags.PositiveLabel = None,
    explain: Annotated[
        bool, Option("--explain", help="Add a column: the most influential words. Slow.")
    ] = False,
    device: flags.Device = None,
) -> None:
    """Add a prediction and its confidence to each row.

    DATA may be - for standard input.
    """
    from textlathe.data.output_validation import validate_output_file
    from textlathe.data.prediction_input import open_prediction_input
    from textlathe.inference.loading import load_classifier
    from textlathe.inference.prediction_tables import PredictionColumns, write_predictions
    from textlathe.runtime.console import ProgressLogger
    from textlathe.tasks.operating_points import parse_requirement

    validate_output_file(output_path, sources)
    requirement = parse_requirement(
        min_recall=min_recall, min_precision=min_precision, min_accuracy=min_accuracy
    )
    classifier = load_classifier(model_directory, device).replace_positive_label(positive_label)
    classifier = classifier.apply_requirement(requirement)
    log_operating_point(classifier)
    columns = flags.build_columns(text_columns, pair_column)
    prediction_input = open_prediction_input(sources, classifier.columns, columns, sheet=sheet)
    if min_accuracy is not None:
        threshold = classifier.risk_coverage.require_threshold(min_accuracy)
        ProgressLogger().log_info(
            f"Rows that are out of scope or have a confidence below {threshold.confidence:.3f} "
            f"are marked unsure, as were {1 - threshold.answered:.0%} of the model's validation "
            "rows."
        )
    added_columns = PredictionColumns(
        top_k=top_k,
        probabilities=probabilities,
        truncated=truncated,
        min_accuracy=min_accuracy,
        out_of_scope=out_of_scope,
        explain=explain,
    )
    # A progress bar would interleave with predictions that are printed.
    logger = ProgressLogger(verbose=output_path is not None)
    with logger.open_progress_bar("predicting", "rows") as progress:
        row_count = write_predictions(
            classifier, prediction_input, output_path, added_columns, progress
        )
    logger.log_info(f"Wrote {format_count(row_count, 'row')} to {output_path}.")
