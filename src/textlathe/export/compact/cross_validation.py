"""Score the user's rows with students that trained neither on them nor on variants of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from textlathe.classify.stacking import fit_linear_stacker
from textlathe.export.compact.distiller import Distiller
from textlathe.export.compact.rows import MIN_ROW_COUNT, DistillationRows
from textlathe.export.compact.transfer_set import TeacherOutputs
from textlathe.inference.scorers.base import Scorer
from textlathe.runtime.array_types import BoolArray, FloatArray

_SUFFICIENT_ROW_COUNT = 1500  # Further folds are skipped once this many rows are held out.
_MIN_NEW_ROW_COUNT = 500  # to calibrate on these alone, if most rows are not new


class HeldOutLogits(NamedTuple):
    """The students' logits for the user's rows."""

    logits: FloatArray  # [rows, labels], 0 where is_held_out is false
    is_held_out: BoolArray  # [rows]


class CrossValidation(NamedTuple):
    """The held-out logits for each of their two uses."""

    calibration: HeldOutLogits  # valid for the calibration rows
    comparison: HeldOutLogits  # valid for the rows that are new to the teacher


def select_calibration_rows(rows: DistillationRows, outputs: TeacherOutputs) -> BoolArray:
    """Return the rows that say most about new texts.

    A label is better evidence than the teacher's probabilities. A row that is new to the teacher
    is better than one that needs a surrogate for it.
    """
    has_labels = _can_cross_validate(rows, rows.is_labeled)
    is_candidate = rows.is_labeled if has_labels else rows.is_labeled | outputs.is_scored
    is_new = is_candidate & rows.is_new
    prefers_new_rows = is_new.sum() >= min(_MIN_NEW_ROW_COUNT, is_candidate.sum() / 2)
    return is_new if prefers_new_rows and _can_cross_validate(rows, is_new) else is_candidate


def _can_cross_validate(rows: DistillationRows, mask: BoolArray) -> bool:
    return bool(mask.sum() >= MIN_ROW_COUNT) and len(np.unique(rows.fold_ids[mask])) > 1


def compute_held_out_loss(distiller: Distiller) -> float:
    """Return a student's loss after calibration, by which to choose among ways of training.

    It is computed on the last fold, which cross_validate_student reports only for small data.
    """
    rows = distiller.rows
    task = distiller.task
    fold_id = int(rows.fold_ids[distiller.is_calibration_row].max())
    fold = rows.select_rows(distiller.is_calibration_row & (rows.fold_ids == fold_id))
    logits = distiller.train_calibration_student(fold_id).scores(fold.inputs)[None]
    stacker = fit_linear_stacker(logits, fold.targets, task)
    return task.compute_loss_and_gradient(stacker.combine(logits), fold.targets)[0]


def cross_validate_student(distiller: Distiller) -> CrossValidation:
    """Hold out enough rows to calibrate the student, and to compare it with the teacher."""
    is_comparable = distiller.rows.is_new & distiller.outputs.is_scored
    compared_sets = [
        mask
        for mask in (is_comparable, is_comparable & distiller.rows.is_labeled)
        if mask.sum() >= MIN_ROW_COUNT
    ]
    calibration_sets = [distiller.is_calibration_row]
    if distiller.needs_surrogate:
        return CrossValidation(
            calibration=_score_held_out_folds(
                distiller, distiller.train_calibration_student, calibration_sets
            ),
            comparison=_score_held_out_folds(distiller, distiller.train_student, compared_sets),
        )
    held_out = _score_held_out_folds(
        distiller, distiller.train_student, calibration_sets + compared_sets
    )
    return CrossValidation(calibration=held_out, comparison=held_out)


def _score_held_out_folds(
    distiller: Distiller, train_without_fold: Callable[[int], Scorer], row_sets: Sequence[BoolArray]
) -> HeldOutLogits:
    """Score one fold after another, until enough rows of each mask in row_sets are held out."""
    rows = distiller.rows
    logits = np.zeros_like(distiller.outputs.logits)
    is_held_out = np.zeros(len(logits), bool)
    for fold_id in np.unique(rows.fold_ids).tolist():
        is_in_fold = rows.fold_ids == fold_id
        if any(
            (mask & is_in_fold).any() and (mask & is_held_out).sum() < _SUFFICIENT_ROW_COUNT
            for mask in row_sets
        ):
            inputs = rows.inputs.take(np.flatnonzero(is_in_fold))
            logits[is_in_fold] = train_without_fold(fold_id).scores(inputs)
            is_held_out |= is_in_fold
    return HeldOutLogits(logits, is_held_out)
