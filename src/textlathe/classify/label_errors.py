"""Rank training rows by how improbable their label is under out-of-fold predictions."""

from typing import NamedTuple, TypedDict

import numpy as np

from textlathe.classify.ensemble import gather_common_logits
from textlathe.classify.stacking import cross_val_predict_stack
from textlathe.classify.training import ClassifierRun
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.formatting import format_count
from textlathe.tasks.intervals import compute_wilson_interval
from textlathe.tasks.labels import Target

_MAX_FLAGGED_ROW_COUNT = 10_000
# For the lower confidence bound of Cohen's kappa. In 29 n-gram runs with 5% of the labels flipped,
# the top of the list had a median precision of 0.19 below it, and of 0.50 above it.
# benchmarks/advice.py repeats the measurement on other samples.
_MIN_KAPPA = 0.35
_Z_ONE_SIDED_90 = 1.2816


class FlaggedRow(NamedTuple):
    """A probable label error. It is saved as a JSON array, so the field order must not change."""

    row_index: int  # in the training dataset
    suggestion: Target
    confidence: float  # of the suggestion
    label_probability: float


class LabelErrorRanking(TypedDict):
    """The contents of label-errors.json, which inference/label_errors.py reads. It has no text."""

    data: str  # the digest of the training dataset
    checked: int  # the number of rows with an out-of-fold prediction
    suspects: list[FlaggedRow]  # by ascending label_probability
    weak_model_reason: str | None  # why suspects is empty, if the model cannot judge labels


def rank_label_errors(run: ClassifierRun) -> LabelErrorRanking:
    """Flag the rows whose out-of-fold prediction is more probable than their label."""
    task = run.ensemble.task
    member_results = run.ensemble.member_results
    # A fine-tuned network predicts only the hold-out. Including it would shrink the rows that all
    # members have in common, so only the cross-validated members are used.
    max_row_count = max(len(result.fitted.out_of_fold_indices) for result in member_results)
    cross_validated_results = [
        result
        for result in member_results
        if 2 * len(result.fitted.out_of_fold_indices) > max_row_count
    ]
    row_indices, member_logits = gather_common_logits(cross_validated_results)
    is_training_row = row_indices < run.context.splits.train_row_count
    row_indices = row_indices[is_training_row]
    ranking = LabelErrorRanking(
        data=run.dataset.digest, checked=len(row_indices), suspects=[], weak_model_reason=None
    )
    if len(row_indices) == 0:
        return ranking

    targets = run.context.targets[row_indices]
    logits = cross_val_predict_stack(
        member_logits[:, is_training_row],
        targets,
        task,
        "accuracy",
        group_ids=run.context.splits.group_ids[row_indices],
    )
    probabilities = task.compute_probabilities(logits)  # [rows, classes]
    predictions = task.predict_targets(probabilities)
    ranking["weak_model_reason"] = describe_weak_model(targets, predictions)
    if ranking["weak_model_reason"] is not None:
        return ranking

    label_probability = task.get_target_probability(probabilities, targets)
    confidence = task.compute_confidence(probabilities)
    is_flagged = ~task.is_correct(probabilities, targets) & (label_probability < confidence)
    flagged_indices = np.flatnonzero(is_flagged)
    order = np.argsort(label_probability[flagged_indices], kind="stable")
    flagged_indices = flagged_indices[order][:_MAX_FLAGGED_ROW_COUNT]
    suggestions = task.decode_targets(predictions[flagged_indices])
    ranking["suspects"] = [
        FlaggedRow(
            row_index=int(row_indices[index]),
            suggestion=suggestion,
            confidence=float(confidence[index]),
            label_probability=float(label_probability[index]),
        )
        for index, suggestion in zip(flagged_indices, suggestions, strict=True)
    ]
    return ranking


def describe_weak_model(targets: IntArray, predictions: IntArray) -> str | None:
    """Return why predictions are too inaccurate to expose wrong targets, or None if they are not.

    Both are class indices [rows] or indicators [rows, labels].
    """
    row_count = len(targets)
    # Each distinct set of labels counts as one class.
    _, class_indices = np.unique(
        np.concatenate([targets, predictions]), axis=0, return_inverse=True
    )
    true_classes, predicted_classes = class_indices.reshape(2, row_count)
    accuracy = np.mean(true_classes == predicted_classes)
    class_fractions = np.bincount(true_classes, minlength=2 * row_count) / row_count
    chance_accuracy = class_fractions[predicted_classes].mean()
    required_accuracy = chance_accuracy + _MIN_KAPPA * (1 - chance_accuracy)
    lower_bound, _ = compute_wilson_interval(accuracy, row_count, _Z_ONE_SIDED_90)
    if lower_bound >= required_accuracy:
        return None
    return (
        "The model is too weak to tell wrong labels from its own errors. Its out-of-fold accuracy "
        f"on {format_count(row_count, 'row')} is {accuracy:.1%} (lower confidence bound "
        f"{lower_bound:.1%}), chance gives {chance_accuracy:.1%}, and a reliable list needs "
        f"{required_accuracy:.1%}. Train on more rows, for longer, or with a pretrained encoder."
    )
