"""Describe a run's split for its results."""

from typing import Literal

import numpy as np

from textlathe.classify.row_weights import select_emphasized_rows
from textlathe.classify.splitting import (
    count_near_duplicates,
    count_rows_excluded_by_corrections,
    format_cutoff_date,
    mark_leaked_validation_rows,
)
from textlathe.classify.training import ClassifierRun
from textlathe.runs.results import SplitSummary
from textlathe.tasks.intervals import (
    compute_effective_row_count,
)


def summarize_split(run: ClassifierRun) -> SplitSummary:
    """Return how the rows behind the run's held-out or validation metrics were chosen."""
    splits = run.context.splits
    row_indices = run.ensemble.evaluation_indices
    scheme: Literal["random", "latest", "validation"] = "random"
    if row_indices[0] >= splits.train_row_count:
        scheme = "validation"
    elif splits.is_late.any():
        scheme = "latest"
    near_duplicate_row_count, near_duplicate_group_count = count_near_duplicates(splits)
    user_group_ids = run.dataset.group_ids
    return {
        "scheme": scheme,
        "held_out_rows": len(row_indices),
        "effective_rows": round(_compute_effective_row_count(run)),
        "near_duplicate_rows": near_duplicate_row_count,
        "near_duplicate_groups": near_duplicate_group_count,
        "user_groups": None if user_group_ids is None else len(np.unique(user_group_ids)),
        "groups": len(np.unique(splits.group_ids[: splits.train_row_count])),
        "cutoff_date": format_cutoff_date(run.dataset, splits),
        "leaked_validation_rows": int(mark_leaked_validation_rows(splits)[row_indices].sum()),
        "rows_excluded_by_corrections": count_rows_excluded_by_corrections(
            splits, select_emphasized_rows(run.dataset)
        ),
    }


def _compute_effective_row_count(run: ClassifierRun) -> float:
    ensemble = run.ensemble
    row_indices = ensemble.evaluation_indices
    probabilities = ensemble.task.compute_probabilities(ensemble.stack_logits.astype(float))
    is_correct = ensemble.task.is_correct(probabilities, run.context.targets[row_indices])
    return compute_effective_row_count(is_correct, run.context.splits.group_ids[row_indices])
