"""Validate the options of an export, and resolve its defaults from the model directory."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from textlathe.data.inputs import InputBatch
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.storage.layout import RECIPE_FILE, get_members_directory
from textlathe.storage.model_directory import read_manifest, translate_load_errors
from textlathe.tasks.objective_metrics import MetricName


def validate_export_options(
    *,
    compact: bool,
    has_texts: bool,
    onnx_options: Mapping[str, bool],
    compact_options: Mapping[str, bool],
) -> None:
    """Raise InputError for an option that would be ignored. The mappings tell which were given."""
    for name, is_given in (onnx_options if compact else compact_options).items():
        if is_given:
            verb = "does not apply" if compact else "applies only"
            raise InputError(f"{name} {verb} to --compact (compact=True in Python).")
    if compact and not has_texts:
        raise InputError(
            "A compact model is trained on texts, and a model directory holds none. Pass the "
            "training data or other texts with --data (texts in Python)."
        )


def choose_default_format(model_directory: Path) -> Literal["onnx", "transformers"]:
    """Return "onnx" for a classifier and "transformers" for a language model."""
    return "onnx" if read_manifest(model_directory)["type"] == "classifier" else "transformers"


def read_parity_inputs(
    model_directory: Path, sources: Sequence[str], columns: Columns, *, sheet: str | None
) -> InputBatch | None:
    """Return the first batch of sources, on which an ONNX export is compared with its original.

    The result is None for a language model, which the ONNX exporter rejects.
    """
    manifest = read_manifest(model_directory)
    if manifest["type"] != "classifier":
        return None
    model_columns = Columns.from_dict(manifest["columns"])
    batches = open_prediction_input(sources, model_columns, columns, sheet=sheet)
    return next((inputs for _, inputs in batches), InputBatch([]))


def read_training_metric(classifier: Classifier, model_directory: Path) -> MetricName:
    """Return the metric of the classifier's recipe, or without one the task's default."""
    with translate_load_errors(model_directory):
        recipe = tomllib.loads(classifier.artifacts.get(RECIPE_FILE, ""))
    metric: MetricName = recipe.get("metric", classifier.task.default_metric)
    return metric


def count_member_bytes(model_directory: Path) -> int:
    """Return the size of the files that prediction reads, apart from the manifest."""
    paths = get_members_directory(model_directory).rglob("*")
    return sum(path.stat().st_size for path in paths if path.is_file())
