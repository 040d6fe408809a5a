"""Cross-validate a member that is inexpensive to refit, and stack the models inside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from textlathe.classify.members.base import FitContext
from textlathe.classify.members.reduced_fit import Fold, ReducedFit, fit_reduced_folds
from textlathe.classify.stacking import fit_linear_stacker
from textlathe.inference.stacker import LinearStacker
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.thread_pool import limit_blas_threads, parallel_map


class FoldModels(Protocol):
    """The models of one fit, such as an SVM and naive Bayes on the same features."""

    def compute_logits(self, features: Any) -> FloatArray:
        """Return logits [models, rows, classes]."""


# (features, targets, row weights) -> models
type FitFunction[M: FoldModels] = Callable[[Any, IntArray, FloatArray | None], M]


@dataclass(frozen=True)
class CrossValidationResult[M: FoldModels]:
    models: M  # fitted on all of the training rows
    fold_models: list[M]  # in the order of iterate_folds
    stacker: LinearStacker  # combines the logits of models
    out_of_fold_indices: IntArray
    out_of_fold_logits: FloatArray  # [out-of-fold rows, classes]
    train_row_count: int
    reduced_fit: ReducedFit | None


def iterate_folds(row_indices: IntArray, context: FitContext) -> Iterator[Fold]:
    """Yield each fold's training positions and held-out positions within row_indices."""
    for fold in context.splits.folds:
        is_held_out = np.isin(row_indices, fold)
        if is_held_out.any():
            is_trainable = context.splits.mark_trainable(fold)[row_indices]
            yield Fold(np.flatnonzero(is_trainable), np.flatnonzero(is_held_out))


def cross_validate[M: FoldModels](
    fit: FitFunction[M],
    features: Any,
    row_indices: IntArray,
    context: FitContext,
    *,
    warm_fit: FitFunction[M] | None = None,
    is_concurrent: bool = True,
) -> CrossValidationResult[M]:
    """Call fit(features, targets, weights) for each fold, and once for all training rows.

    The result does not depend on the number of threads.

    Args:
        fit: Fits the models on some rows.
        features: A dense or sparse matrix with one row for each of row_indices.
        row_indices: The rows that the member reads.
        context: The member's context.
        warm_fit: A fit that starts from a solution for the first fold's training rows. It replaces
            fit only where all of those rows train, because it would leak held-out labels elsewhere.
        is_concurrent: Whether fits may run in parallel threads.
    """
    targets = context.targets[row_indices]
    folds = list(iterate_folds(row_indices, context))
    trainable_positions = np.flatnonzero(row_indices < context.splits.train_row_count)
    full_folds = list(folds)
    # With validation data, the only fold already trains on every training row.
    if len(folds[-1].train_positions) < len(trainable_positions):
        full_folds.append(Fold(trainable_positions, held_out_positions=np.zeros(0, int)))

    def fit_fold(fold: Fold) -> tuple[M, FloatArray]:
        positions = fold.train_positions
        is_warm = np.isin(folds[0].train_positions, positions).all()
        fit_models = warm_fit if warm_fit is not None and is_warm else fit
        weights = context.select_weights(row_indices[positions])
        models = fit_models(features[positions], targets[positions], weights)
        return models, models.compute_logits(features[fold.held_out_positions])

    def fit_folds(selected_folds: list[Fold]) -> list[tuple[M, FloatArray]]:
        with limit_blas_threads():
            return list((parallel_map if is_concurrent else map)(fit_fold, selected_folds))

    start_seconds = context.budget.elapsed_seconds
    fitted_models, fold_logits = zip(*fit_folds(full_folds), strict=True)
    fit_seconds = context.budget.elapsed_seconds - start_seconds
    model_logits = np.concatenate(fold_logits, axis=1)  # [models, out-of-fold rows, classes]
    positions = np.concatenate([held_out_positions for _, held_out_positions in folds])
    out_of_fold_indices = row_indices[positions]
    stacker = fit_linear_stacker(
        model_logits,
        targets[positions],
        context.task,
        weights=context.select_weights(out_of_fold_indices),
        group_ids=context.splits.group_ids[out_of_fold_indices],
    )

    def predict_folds(reduced_folds: list[Fold]) -> list[FloatArray]:
        return [stacker.combine(logits) for _, logits in fit_folds(reduced_folds)]

    seconds_per_row = fit_seconds / sum(len(fold.train_positions) for fold in full_folds)
    reduced_fit = fit_reduced_folds(predict_folds, folds, row_indices, context, seconds_per_row)
    return CrossValidationResult(
        models=fitted_models[-1],
        fold_models=list(fitted_models[: len(folds)]),
        stacker=stacker,
        out_of_fold_indices=out_of_fold_indices,
        out_of_fold_logits=stacker.combine(model_logits),
        train_row_count=len(trainable_positions),
        reduced_fit=reduced_fit,
    )
