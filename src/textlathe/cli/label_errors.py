"""The `textlathe label-errors` command."""

from textlathe.cli import flags
from textlathe.runtime.formatting import format_count


def run_label_errors(
    model_directory: flags.ModelDirectory,
    sources: flags.DataSources,
    output_path: flags.TablePath = None,
    sheet: flags.Sheet = None,
) -> None:
    """List the training rows whose label is probably wrong.

    DATA is what the model was trained on. The least probable labels come first.
    """
    from textlathe.data.output_validation import validate_output_file
    from textlathe.evaluation.label_error_table import write_label_error_table
    from textlathe.runtime.console import ProgressLogger

    validate_output_file(output_path, sources)
    row_count = write_label_error_table(model_directory, sources, output_path, sheet=sheet)
    if output_path is not None:
        ProgressLogger().log_info(f"Wrote {format_count(row_count, 'row')} to {output_path}.")
