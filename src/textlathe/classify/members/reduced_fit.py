"""Refit a cross-validated member on half of its rows, to measure what more rows would add."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file

from textlathe.data.folds import assign_folds
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.storage.serialization import write_arrays

if TYPE_CHECKING:
    from textlathe.classify.members.base import FitContext

_CHECKPOINT_FILE = "reduced-fit.safetensors"
# Folds are refitted until they hold this many rows, which from 3,000 rows on is only the first.
_TARGET_HELD_OUT_ROW_COUNT = 600
# Larger data is not cross-validated, so the refit would be a large part of a member's time.
_MAX_TRAIN_ROW_COUNT = 10_000
_MAX_RETAINED_FRACTION = 0.7  # Large groups, or classes of one row, can prevent a real reduction.


class Fold(NamedTuple):
    """Positions within a member's row indices."""

    train_positions: IntArray
    held_out_positions: IntArray


class ReducedFit(NamedTuple):
    """Out-of-fold logits from fits on about half of each fold's training rows."""

    row_indices: IntArray
    logits: FloatArray  # [len(row_indices), output_size]
    train_row_counts: IntArray  # [2], of the first fold: reduced, and full

    def save(self, checkpoint_directory: Path) -> None:
        write_arrays(checkpoint_directory / _CHECKPOINT_FILE, **self._asdict())

    @classmethod
    def load(cls, checkpoint_directory: Path) -> Self | None:
        path = checkpoint_directory / _CHECKPOINT_FILE
        return cls(**load_file(path)) if path.exists() else None


def fit_reduced_folds(
    predict_folds: Callable[[list[Fold]], list[FloatArray]],
    folds: Sequence[tuple[IntArray, IntArray]],
    row_indices: IntArray,
    context: FitContext,
    seconds_per_row: float,
) -> ReducedFit | None:
    """Return the reduced fit, or None if it would be slow or uninformative.

    Args:
        predict_folds: Fits on each fold's training positions, and returns its held-out logits.
        folds: The training and held-out positions of each full fold.
        row_indices: The rows that the member reads.
        context: The member's context. The refit is skipped if it would end after its deadline.
        seconds_per_row: The measured time of the full fits for each training row.
    """
    # A member that omits rows is limited by time or memory, and not by the data.
    if len(row_indices) < len(context.splits.row_order):
        return None
    full_row_count = len(folds[0][0])
    if full_row_count > 2 * _MAX_TRAIN_ROW_COUNT:
        return None
    held_out_counts = np.cumsum([len(held_out_positions) for _, held_out_positions in folds])
    fold_count = int(np.searchsorted(held_out_counts, _TARGET_HELD_OUT_ROW_COUNT)) + 1
    reduced_folds = [
        Fold(_select_half(train_positions, row_indices, context), held_out_positions)
        for train_positions, held_out_positions in folds[:fold_count]
    ]
    row_counts = [len(fold.train_positions) for fold in reduced_folds]
    end_seconds = context.budget.elapsed_seconds + seconds_per_row * sum(row_counts)
    is_late = context.deadline is not None and end_seconds > context.deadline
    if is_late or row_counts[0] > _MAX_RETAINED_FRACTION * full_row_count:
        return None
    return ReducedFit(
        row_indices=np.concatenate(
            [row_indices[fold.held_out_positions] for fold in reduced_folds]
        ),
        logits=np.concatenate(predict_folds(reduced_folds)),
        train_row_counts=np.array([row_counts[0], full_row_count]),
    )


def _select_half(positions: IntArray, row_indices: IntArray, context: FitContext) -> IntArray:
    """Return the positions of half of the groups, with at least one row of every class."""
    rows = row_indices[positions]
    keys = context.task.get_stratification_keys(context.targets[rows])
    # Group ids can follow the order of the file, which is often by date or by source.
    _, group_indices = np.unique(context.splits.group_ids[rows], return_inverse=True)
    group_ids = np.random.default_rng(context.seed).permutation(len(rows))[group_indices]
    is_selected = assign_folds(group_ids, keys, 2) == 0
    classes, first_positions = np.unique(keys, return_index=True)
    is_selected[first_positions[~np.isin(classes, keys[is_selected])]] = True
    return positions[is_selected]
