"""Write the output tables of `predict`, which streams a table of any size, and `label-errors`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.io.writers import open_writer
from textlathe.data.prediction_input import PredictionInput
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.inference.label_errors import LabelError
from textlathe.inference.target_formatter import TargetFormatter
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.tasks.classification import ClassificationTask

_DECIMALS = 6
_PREDICTION_COLUMN = "prediction"  # Every other default column of a task holds numbers.
_COLLISION_PREFIX = "new_"


@dataclass(frozen=True, kw_only=True)
class PredictionColumns:
    """The optional columns that follow the task's default ones."""

    top_k: int = 1  # adds prediction_N and confidence_N for each rank N from 2
    probabilities: bool = False  # adds probability_LABEL for each label
    truncated: bool = False
    min_accuracy: float | None = None  # adds unsure
    out_of_scope: bool = False  # adds out_of_scope and out_of_scope_score
    explain: bool = False  # adds why


def write_predictions(
    classifier: Classifier,
    source: PredictionInput,
    output_path: Path | None,
    options: PredictionColumns,
    progress: ProgressCallback = ignore_progress,
) -> int:
    """Write each row of source followed by its prediction, and return the row count.

    If output_path is None, the table goes to standard output as CSV.
    """
    if options.top_k > 1 and not classifier.task.is_single_label:
        raise InputError("--top-k ranks labels that exclude each other. Use --probabilities.")
    formatter = TargetFormatter(classifier.task, output_path)
    # An empty batch yields the column names, and validates options before anything is written.
    empty_inputs = classifier.create_placeholder_inputs(0)
    added_names = list(_build_columns(classifier, empty_inputs, options, formatter))
    added_names = _resolve_name_collisions(added_names, source.header)
    row_count = 0
    with open_writer(
        output_path,
        source.header + added_names,
        schema=source.schema,
        sample_cells=formatter.create_sample_cells(added_names[:1]),
        uses_semicolons=source.uses_semicolons,
    ) as writer:
        for rows, inputs in source:
            columns = _build_columns(classifier, inputs, options, formatter)
            added_rows = zip(*columns.values(), strict=True)
            writer.write_rows([[*row, *added] for row, added in zip(rows, added_rows, strict=True)])
            row_count += len(rows)
            progress(row_count, None)
    return row_count


def _build_columns(
    classifier: Classifier,
    inputs: InputBatch,
    options: PredictionColumns,
    formatter: TargetFormatter,
) -> dict[str, list[Cell]]:
    """Return the cells that `predict` adds for inputs, by column name."""
    task = classifier.task
    predictions = classifier.compute_predictions(
        inputs, detect_out_of_scope=options.out_of_scope or options.min_accuracy is not None
    )
    probabilities = predictions.probabilities
    columns = {
        name: formatter.format_targets(values) if name == _PREDICTION_COLUMN else _round_all(values)
        for name, values in task.build_output_columns(probabilities).items()
    }
    if options.top_k > 1:
        # Under a decision threshold, the prediction need not be the most probable label.
        sort_keys = -probabilities
        sort_keys[np.arange(len(inputs)), task.predict_targets(probabilities)] = -np.inf
        ranked_targets = np.argsort(sort_keys, axis=1, kind="stable").T  # [labels, rows]
        for rank, targets in enumerate(ranked_targets[1 : options.top_k], start=2):
            confidence = task.get_target_probability(probabilities, targets)
            columns[f"prediction_{rank}"] = formatter.format_targets(task.decode_targets(targets))
            columns[f"confidence_{rank}"] = _round_all(confidence)
    if options.probabilities:
        for name, label_probabilities in zip(task.label_names, probabilities.T, strict=True):
            columns[f"probability_{name}"] = _round_all(label_probabilities)
    if options.truncated:
        columns["truncated"] = classifier.find_truncated_inputs(inputs).tolist()
    if options.min_accuracy is not None:
        columns["unsure"] = classifier.find_unsure(predictions, options.min_accuracy).tolist()
    if options.out_of_scope:
        columns["out_of_scope"] = predictions.is_out_of_scope.tolist()
        columns["out_of_scope_score"] = _round_all(predictions.require_out_of_scope_scores())
    if options.explain:
        explanations = classifier.explain_inputs(inputs, task.predict_targets(probabilities))
        columns["why"] = [
            ", ".join(attribution.word for attribution in attributions)
            for attributions in explanations
        ]
    return columns


def _round_all(values: Sequence[float] | FloatArray) -> list[Cell]:
    cells: list[Cell] = np.round(values, _DECIMALS).tolist()
    return cells


def _resolve_name_collisions(names: list[str], header: list[str]) -> list[str]:
    """Return names, all prefixed with new_ as often as is needed for none to be in header."""
    existing_names = set(map(normalize_column_name, header))
    while not existing_names.isdisjoint(map(normalize_column_name, names)):
        names = [_COLLISION_PREFIX + name for name in names]
    return names


def write_label_errors(
    label_errors: Sequence[LabelError],
    task: ClassificationTask,
    has_pairs: bool,
    output_path: Path | None,
) -> None:
    """Write one row for each label error. If output_path is None, CSV goes to standard output."""
    formatter = TargetFormatter(task, output_path)
    text_names = ["text", "pair"] if has_pairs else ["text"]
    target_names = ["label", "suggestion"]
    header = ["place", *text_names, *target_names, "confidence", "label_probability"]

    def build_row(error: LabelError) -> list[Cell]:
        texts = [error["text"], error["pair"]] if has_pairs else [error["text"]]
        return [
            error["place"],
            *texts,
            formatter.format_target(error["label"]),
            formatter.format_target(error["suggestion"]),
            round(error["confidence"], _DECIMALS),
            round(error["label_probability"], _DECIMALS),
        ]

    sample_cells = formatter.create_sample_cells(target_names)
    with open_writer(output_path, header, sample_cells=sample_cells) as writer:
        writer.write_rows(list(map(build_row, label_errors)))
