"""Holdout and cross-validation splits, so that no member is evaluated on rows it trained on."""

from dataclasses import dataclass, replace

import numpy as np

from textlathe.data.folds import assign_folds
from textlathe.data.latest_rows import select_latest_rows
from textlathe.data.row_groups import RowGroups
from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

FOLD_COUNT = 5
# A template of a thousand rows is one observation, and must not decide the metrics. A group
# counts with as many rows as the larger of this fraction and twice the group of this rank.
_MAX_EVALUATED_GROUP_FRACTION = 0.02
_REFERENCE_GROUP_RANK = 10
_MIN_LIMITED_GROUP_SIZE = 20
# A smaller holdout is a sample of groups with this fraction of the rows. It costs as little to
# score as whole groups would, and covers more of them.
_HOLDOUT_POOL_FRACTION = 0.05
_MIN_FREE_FRACTION = 0.5  # of the rows that could be evaluated; pinning may not leave fewer
_MIN_HOLDOUT_GROUP_COUNT = 10  # a group of more than this share of the holdout is taken last


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Row indices into the training data followed by the validation data, if there is any.

    Attributes:
        train_row_count: The number of rows of the training data.
        holdout: The rows that every member predicts. Networks never train on them.
        folds: Members that are cheap to refit predict each of these out of fold, with a model that
            is trained on the rows of `mark_trainable(fold)`.
        row_order: The holdout, then rows that cover every class, then the others in random order.
        min_row_count: The size of the holdout plus the rows that cover every class.
        group_ids: The group [rows] of each row. The rows of a group are correlated.
        near_duplicate_ids: An id [rows] that only near-duplicates share.
        is_evaluated: The rows [rows] of the folds from which the stacker, the metrics and the
            thresholds are computed. The predictions for the others only find label errors.
        is_late: The latest rows [rows] of a split by date. All are false in other splits.
        is_exempt: The rows [rows] that train although their group is held out, because their class
            would otherwise have no training row.
    """

    train_row_count: int
    holdout: IntArray
    folds: list[IntArray]
    row_order: IntArray
    min_row_count: int
    group_ids: IntArray
    near_duplicate_ids: IntArray
    is_evaluated: BoolArray
    is_late: BoolArray
    is_exempt: BoolArray

    def mark_trainable(self, fold: IntArray) -> BoolArray:
        """Return whether each row may train a model that predicts fold, or the holdout."""
        # Validation data is the user's own split, so it excludes no training row.
        held_out_groups = self.group_ids[fold[fold < self.train_row_count]]
        is_trainable = ~np.isin(self.group_ids, held_out_groups) | self.is_exempt
        is_trainable[fold] = False
        is_trainable[self.train_row_count :] = False
        if self.is_late[fold].any():
            is_trainable &= ~self.is_late
        return is_trainable

    def prioritize_rows(self, row_indices: IntArray) -> Splits:
        """Return splits in which every row limit includes the training rows at row_indices."""
        is_required = np.isin(self.row_order, row_indices)
        is_required[: self.min_row_count] = True
        row_order = self.row_order[np.argsort(~is_required, kind="stable")]
        return replace(self, row_order=row_order, min_row_count=int(is_required.sum()))

    def select_rows(self, max_row_count: int | None) -> IntArray:
        """Return the indices for a member with a row limit, but at least min_row_count of them."""
        if max_row_count is None:
            return self.row_order
        return self.row_order[: max(max_row_count, self.min_row_count)]


def split_training_data(
    groups: RowGroups,
    stratification_keys: IntArray,
    *,
    holdout_size: int,
    cross_validate: bool,
    seed: int,
    timestamps: FloatArray | None = None,
    is_pinned: BoolArray | None = None,
) -> Splits:
    """Return stratified splits of the training data that keep each group on one side.

    Args:
        groups: The groups of the rows.
        stratification_keys: A key [rows] for each row, such as its class index.
        holdout_size: The requested row count of the holdout. The actual one can be rounded up to
            whole groups, and is limited to one fold.
        cross_validate: Whether to return all folds, or the holdout as the only one.
        seed: The seed of the assignment.
        timestamps: The time [rows] of each row, or NaN. If given, only the latest rows are
            evaluated, by models that are trained on earlier ones.
        is_pinned: The rows [rows] whose groups are in no fold, unless most of the rows that
            could be evaluated are in those groups.

    Raises:
        InputError: No row can be held out without removing its class from the training rows.
    """
    rng = np.random.default_rng(seed)
    group_ids = rng.permutation(groups.group_ids.max() + 1)[groups.group_ids]
    row_count = len(group_ids)
    is_late = np.zeros(row_count, bool)
    fold_count = FOLD_COUNT
    is_candidate = ~is_late  # for evaluation
    if timestamps is not None:
        is_late, fold_count = select_latest_rows(
            timestamps,
            group_ids,
            stratification_keys,
            holdout_size=row_count if cross_validate else holdout_size,
            max_fold_count=FOLD_COUNT,
        )
        is_candidate = is_late
    splits = replace(_create_empty_splits(groups, row_count), group_ids=group_ids, is_late=is_late)
    is_free = _mark_free_rows(group_ids, is_pinned, is_candidate)
    candidate_indices = np.flatnonzero(is_candidate & is_free)
    splits = _add_folds(splits, candidate_indices, stratification_keys, fold_count)
    if not splits.folds:
        raise InputError(
            "No label has two different texts in different groups, so no row can be held out for "
            "validation. Check which columns are read as the label and, if any, as the group."
        )

    holdout = _draw_holdout(splits.folds, group_ids, holdout_size, rng)
    splits = replace(splits, holdout=holdout, folds=splits.folds if cross_validate else [holdout])
    splits = replace(splits, is_evaluated=_limit_large_groups(splits, rng))
    if cross_validate and timestamps is not None:  # so that label errors cover the earlier rows
        early_indices = np.flatnonzero(~is_late & is_free)
        splits = _add_folds(splits, early_indices, stratification_keys, FOLD_COUNT - 1)
    return _order_rows(splits, stratification_keys, rng)


def split_with_validation(
    groups: RowGroups, train_keys: IntArray, *, holdout_size: int, seed: int
) -> Splits:
    """Return splits whose holdout is a random sample of separate validation data.

    Args:
        groups: The groups of the training rows, followed by the validation rows.
        train_keys: The stratification key of each training row.
        holdout_size: The maximum row count of the holdout.
        seed: The seed of the sample and of the row order.
    """
    rng = np.random.default_rng(seed)
    train_row_count = len(train_keys)
    sample = rng.permutation(len(groups.group_ids) - train_row_count)[:holdout_size]
    holdout = train_row_count + np.sort(sample)
    splits = _create_empty_splits(groups, train_row_count)
    splits.is_evaluated[holdout] = True
    return _order_rows(replace(splits, holdout=holdout, folds=[holdout]), train_keys, rng)


def _mark_free_rows(
    group_ids: IntArray, is_pinned: BoolArray | None, is_candidate: BoolArray
) -> BoolArray:
    """Return whether each row may be in a fold."""
    if is_pinned is not None:
        is_free = ~np.isin(group_ids, group_ids[is_pinned])
        if is_free[is_candidate].mean() >= _MIN_FREE_FRACTION:
            return is_free
    return np.ones(len(group_ids), bool)


def _create_empty_splits(groups: RowGroups, train_row_count: int) -> Splits:
    row_count = len(groups.group_ids)
    return Splits(
        train_row_count=train_row_count,
        holdout=np.arange(0),
        folds=[],
        row_order=np.arange(train_row_count),
        min_row_count=0,
        group_ids=groups.group_ids,
        near_duplicate_ids=groups.near_duplicate_ids,
        is_evaluated=np.zeros(row_count, bool),
        is_late=np.zeros(row_count, bool),
        is_exempt=np.zeros(row_count, bool),
    )


def _add_folds(splits: Splits, row_indices: IntArray, keys: IntArray, fold_count: int) -> Splits:
    """Return splits with row_indices divided into more folds, each of which leaves every class."""
    if not len(row_indices):
        return splits
    group_ids = splits.group_ids
    fold_ids = assign_folds(group_ids[row_indices], keys[row_indices], fold_count)
    for fold_id in np.unique(fold_ids):
        fold = row_indices[fold_ids == fold_id]
        # A class that lies within the fold's groups could not be learned while they are held out.
        is_confined = ~np.isin(keys, keys[splits.mark_trainable(fold)])
        is_in_needed_group = np.isin(group_ids[fold], group_ids[is_confined])
        if 2 * is_in_needed_group.sum() <= len(fold):
            fold = fold[~is_in_needed_group]
        else:  # The groups are large, and a rare class must not keep them all from validation.
            splits = replace(splits, is_exempt=splits.is_exempt | is_confined)
            fold = fold[~is_confined[fold]]
        if len(fold):
            splits = replace(splits, folds=[*splits.folds, fold])
    return splits


def _draw_holdout(
    folds: list[IntArray], group_ids: IntArray, holdout_size: int, rng: np.random.Generator
) -> IntArray:
    """Return rows of random groups of the fold that has the most groups, small ones first."""
    fold = max(folds, key=lambda fold: len(np.unique(group_ids[fold])))
    fold_groups = group_ids[fold]
    group_sizes = np.bincount(fold_groups)[fold_groups]
    pool_size = max(holdout_size, int(_HOLDOUT_POOL_FRACTION * len(group_ids)))
    is_large = group_sizes > max(pool_size / _MIN_HOLDOUT_GROUP_COUNT, _MIN_LIMITED_GROUP_SIZE)
    ranks = fold_groups + is_large * len(group_ids)  # The ids are random.
    last_rank = np.sort(ranks)[min(pool_size, len(fold)) - 1]
    pool: IntArray = fold[ranks <= last_rank]
    if pool_size == holdout_size:
        return pool
    return np.sort(rng.permutation(pool)[:holdout_size])


def _limit_large_groups(splits: Splits, rng: np.random.Generator) -> BoolArray:
    """Return a mask of the rows in the folds, with only a sample of each outsized group."""
    row_indices = rng.permutation(np.concatenate(splits.folds))
    row_indices = row_indices[np.argsort(splits.group_ids[row_indices], kind="stable")]
    _, starts, sizes = np.unique(
        splits.group_ids[row_indices], return_index=True, return_counts=True
    )
    reference_size = np.sort(sizes)[::-1][min(_REFERENCE_GROUP_RANK - 1, len(sizes) // 2)]
    max_size = max(
        2 * reference_size,
        _MAX_EVALUATED_GROUP_FRACTION * len(row_indices),
        _MIN_LIMITED_GROUP_SIZE,
    )
    ranks_in_group = np.arange(len(row_indices)) - np.repeat(starts, sizes)
    is_evaluated = np.zeros(len(splits.group_ids), bool)
    is_evaluated[row_indices[ranks_in_group < max_size]] = True
    return is_evaluated


def _order_rows(splits: Splits, keys: IntArray, rng: np.random.Generator) -> Splits:
    """Return splits whose row order, cut at min_row_count, leaves every class for every fold."""
    is_remaining = np.ones(len(splits.group_ids), bool)
    is_remaining[splits.holdout] = False
    shuffled_indices = rng.permutation(np.flatnonzero(is_remaining[: splits.train_row_count]))
    is_covering = np.zeros(len(splits.group_ids), bool)
    for fold in splits.folds:
        trainable_indices = shuffled_indices[splits.mark_trainable(fold)[shuffled_indices]]
        _, first_positions = np.unique(keys[trainable_indices], return_index=True)
        is_covering[trainable_indices[first_positions]] = True
    covering_first = np.argsort(~is_covering[shuffled_indices], kind="stable")
    return replace(
        splits,
        row_order=np.concatenate([splits.holdout, shuffled_indices[covering_first]]),
        min_row_count=len(splits.holdout) + int(is_covering.sum()),
    )
