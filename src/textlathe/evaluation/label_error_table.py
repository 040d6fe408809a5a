"""Write the label errors that a run flagged, without loading the model's members."""

from collections.abc import Sequence
from pathlib import Path

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.schema.columns import Columns
from textlathe.inference.label_errors import read_label_errors
from textlathe.inference.prediction_tables import write_label_errors
from textlathe.storage.artifacts import read_artifacts
from textlathe.storage.model_directory import read_classifier_manifest, translate_load_errors
from textlathe.tasks.registry import load_task


def write_label_error_table(
    model_directory: Path, sources: Sequence[str], output_path: Path | None, *, sheet: str | None
) -> int:
    """Write the flagged rows of sources, the model's training data, and return their number.

    Without output_path, the table is printed as CSV.
    """
    manifest = read_classifier_manifest(model_directory)
    columns = Columns.from_dict(manifest["columns"])
    task = load_task(manifest["task"])
    with translate_load_errors(model_directory):
        artifacts = read_artifacts(model_directory)
    dataset = read_dataset(sources, sheet=sheet, model_columns=columns, model_labels=task.labels)
    label_errors = read_label_errors(artifacts, dataset)
    write_label_errors(label_errors, task, columns.pair is not None, output_path)
    return len(label_errors)
