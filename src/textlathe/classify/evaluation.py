"""Evaluate a classifier on one split, and select the examples that its report shows."""

from collections.abc import Callable
from time import monotonic

import numpy as np

from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.inference.classifier import Classifier
from textlathe.inference.overlap import ScoredRows
from textlathe.runs.results import ClassifierEvaluation, Example, RowLocation
from textlathe.tasks.labels import Target, format_label, get_target_labels

_REPORTED_MIN_ACCURACIES = (0.8, 0.9, 0.95, 0.99)
_MAX_EXAMPLE_COUNT = 20  # of the wrong predictions, and of the correct ones
_MAX_EXAMPLE_CHARACTERS = 600
# An explanation scores many variants of a text, so long texts and late examples get none.
_MAX_EXPLAINED_CHARACTERS = 300
_EXPLANATION_TIMEOUT_SECONDS = 0.5


def build_evaluation(
    classifier: Classifier,
    scored_rows: ScoredRows,
    inputs: InputBatch,
    locate_row: Callable[[int], RowLocation],
) -> ClassifierEvaluation:
    """Return the metrics of scored_rows, with the most confident wrong and correct predictions.

    locate_row maps an index into inputs to the location of that row in its source.
    """
    task = classifier.task
    encoded_predictions = task.predict_targets(scored_rows.probabilities)
    confidence = task.compute_confidence(scored_rows.probabilities)
    by_confidence = np.argsort(-confidence, kind="stable")
    is_correct = scored_rows.mark_correct()[by_confidence]
    mistake_indices = by_confidence[~is_correct][:_MAX_EXAMPLE_COUNT]
    correct_indices = by_confidence[is_correct][:_MAX_EXAMPLE_COUNT]

    def build_row_example(row_index: int) -> Example:
        row = inputs.take([row_index])
        encoded_prediction = encoded_predictions[[row_index]]
        example = build_example(
            row,
            locate_row(row_index),
            target=scored_rows.targets[row_index],
            prediction=task.decode_targets(encoded_prediction)[0],
            confidence=float(confidence[row_index]),
        )
        character_count = sum(len(texts[0]) for texts in row.text_fields)
        if character_count <= _MAX_EXPLAINED_CHARACTERS:
            example["target_to_explain"] = encoded_prediction[0].tolist()
        return example

    thresholds = {
        min_accuracy: classifier.risk_coverage.find_threshold(min_accuracy)
        for min_accuracy in _REPORTED_MIN_ACCURACIES
    }
    is_out_of_scope = scored_rows.is_out_of_scope
    return {
        **scored_rows.evaluate(thresholds),
        "out_of_scope_fraction": None if is_out_of_scope is None else float(is_out_of_scope.mean()),
        "mistakes": [build_row_example(index) for index in mistake_indices],
        "correct": [build_row_example(index) for index in correct_indices],
    }


def explain_examples(classifier: Classifier, evaluation: ClassifierEvaluation) -> None:
    """Replace the "target_to_explain" of each example with "why", until the timeout."""
    deadline = monotonic() + _EXPLANATION_TIMEOUT_SECONDS
    for example in evaluation["mistakes"] + evaluation["correct"]:
        target = example.pop("target_to_explain", None)
        if target is not None and monotonic() < deadline:
            pair = example["pair"]
            row = InputBatch([example["text"]], None if pair is None else [pair])
            (attributions,) = classifier.explain_inputs(row, np.array([target]))
            example["why"] = [attribution.word for attribution in attributions]


def get_row_location(dataset: LabeledDataset, row_index: int) -> RowLocation:
    """Return the number of a row in its source, and its description, such as "line 7"."""
    return {
        "row": int(dataset.row_numbers[row_index]),
        "place": dataset.format_location(row_index),
    }


def build_example(
    row: InputBatch, location: RowLocation, *, target: Target, prediction: Target, confidence: float
) -> Example:
    """Return the report's entry for a batch of one row."""
    return {
        "row": location["row"],
        "place": location["place"],
        "text": _truncate_text(row.first[0]),
        "pair": None if row.second is None else _truncate_text(row.second[0]),
        "label": _format_target(target),
        "prediction": _format_target(prediction),
        "confidence": confidence,
    }


def _format_target(target: Target) -> str:
    return ", ".join(sorted(map(format_label, get_target_labels(target)))) or "(no label)"


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_EXAMPLE_CHARACTERS else text[:_MAX_EXAMPLE_CHARACTERS] + "…"
