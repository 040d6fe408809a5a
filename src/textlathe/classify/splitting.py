"""Split a run's rows as its data and recipe require, and tell the user the result."""

import numpy as np

from textlathe.classify.recipe import ClassifierRecipe
from textlathe.data.dataset import PARAMETER_NAMES, LabeledDataset
from textlathe.data.row_groups import RowGroups
from textlathe.data.schema.columns import AuxiliaryRole
from textlathe.data.splits import FOLD_COUNT, Splits, split_training_data, split_with_validation
from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count

_MIN_LEAKED_FRACTION = 0.05  # fewer rows cannot move the accuracy by much


def split_rows(
    dataset: LabeledDataset,
    groups: RowGroups,
    stratification_keys: IntArray,
    recipe: ClassifierRecipe,
    logger: ProgressLogger,
    *,
    is_pinned: BoolArray,
) -> Splits:
    """Return splits of the rows of dataset, followed by any validation rows that groups has.

    is_pinned marks the training rows to keep out of the folds.
    """
    if len(stratification_keys) > len(dataset.inputs):
        return _split_with_validation(dataset, groups, stratification_keys, recipe, logger)
    _validate_groups_and_dates(dataset)
    splits = split_training_data(
        groups,
        stratification_keys,
        holdout_size=recipe.holdout_rows,
        cross_validate=recipe.cross_validate,
        seed=recipe.seed,
        timestamps=dataset.timestamps,
        is_pinned=is_pinned,
    )
    _log_split(dataset, groups, splits, logger)
    excluded_row_count = count_rows_excluded_by_corrections(splits, is_pinned)
    if excluded_row_count:
        logger.log_warning(
            f"The held-out rows exclude {format_count(excluded_row_count, 'row')} with a "
            "correction or in the group of a corrected row. If suggestions of label-errors were "
            "accepted without checking, the metrics and thresholds are too optimistic, because "
            "the hardest rows are missing. Evaluate on separate test data."
        )
    return splits


def count_near_duplicates(splits: Splits) -> tuple[int, int]:
    """Return the number of training rows that have a near-duplicate, and of their groups."""
    sizes = np.bincount(splits.near_duplicate_ids[: splits.train_row_count])
    return int(sizes[sizes > 1].sum()), int((sizes > 1).sum())


def count_rows_excluded_by_corrections(splits: Splits, is_pinned: BoolArray) -> int:
    """Return the number of rows that are in no fold because their group has a pinned row."""
    if splits.is_evaluated[splits.train_row_count :].any():  # The validation data is evaluated.
        return 0
    group_ids = splits.group_ids[: splits.train_row_count]
    is_excluded = np.isin(group_ids, group_ids[is_pinned])
    # If those groups are most of the rows, the split ignores is_pinned.
    if splits.is_evaluated[: splits.train_row_count][is_excluded].any():
        return 0
    return int(is_excluded.sum())


def mark_leaked_validation_rows(splits: Splits) -> BoolArray:
    """Return whether each row is a validation row in the group of a training row."""
    is_leaked = np.isin(splits.group_ids, splits.group_ids[: splits.train_row_count])
    is_leaked[: splits.train_row_count] = False
    return is_leaked


def format_cutoff_date(dataset: LabeledDataset, splits: Splits) -> str | None:
    """Return the ISO date of the earliest held-out row, or None unless the split is by date."""
    if dataset.timestamps is None or not splits.is_late.any():
        return None
    cutoff = np.datetime64(int(dataset.timestamps[splits.is_late].min()), "s")
    return str(np.datetime_as_string(cutoff, unit="D"))


def _split_with_validation(
    dataset: LabeledDataset,
    groups: RowGroups,
    stratification_keys: IntArray,
    recipe: ClassifierRecipe,
    logger: ProgressLogger,
) -> Splits:
    train_row_count = len(dataset.inputs)
    validation_row_count = len(stratification_keys) - train_row_count
    if recipe.holdout_rows < validation_row_count:
        logger.log_warning(
            f"To save time, this run uses {recipe.holdout_rows:,} of the {validation_row_count:,} "
            "validation rows, drawn at random (the setting holdout_rows)."
        )
    splits = split_with_validation(
        groups,
        stratification_keys[:train_row_count],
        holdout_size=recipe.holdout_rows,
        seed=recipe.seed,
    )
    # The user may have chosen such rows because new data has them too, so they are kept.
    leaked_count = int(mark_leaked_validation_rows(splits)[splits.holdout].sum())
    if leaked_count >= _MIN_LEAKED_FRACTION * len(splits.holdout):
        logger.log_warning(
            f"Found {format_count(leaked_count, 'validation row')} of {len(splits.holdout):,} with "
            "a near-duplicate or a row of the same group in the training data. The metrics and "
            "thresholds hold only if new data has as many. Otherwise, pass the validation data as "
            "more training data, which is split by group."
        )
    return splits


def _validate_groups_and_dates(dataset: LabeledDataset) -> None:
    if dataset.group_ids is not None:
        group_count = len(np.unique(dataset.group_ids))
        if group_count < FOLD_COUNT:
            raise InputError(
                f"{_name_option(dataset, 'group')} has {format_count(group_count, 'group')}, but "
                f"validation needs at least {FOLD_COUNT} groups. Name finer groups, such as "
                "customers or threads, or pass the rows of one group as validation data."
            )
    if dataset.timestamps is not None:
        date_count = len(np.unique(dataset.timestamps[~np.isnan(dataset.timestamps)]))
        if date_count < 2:
            raise InputError(
                f"{_name_option(dataset, 'date')} has {format_count(date_count, 'distinct date')}, "
                "so no rows are later than others. Omit it."
            )


def _name_option(dataset: LabeledDataset, role: AuxiliaryRole) -> str:
    column_name = dataset.auxiliary_columns.get(role)
    return PARAMETER_NAMES[role] if column_name is None else f"--{role}-column {column_name!r}"


def _log_split(
    dataset: LabeledDataset, groups: RowGroups, splits: Splits, logger: ProgressLogger
) -> None:
    row_count, group_count = count_near_duplicates(splits)
    if row_count:
        logger.log_info(
            f"Found {format_count(row_count, 'row')} with near-duplicates, in "
            f"{format_count(group_count, 'group')}. Each group stays on one side of every split."
        )
    if groups.separated_row_count >= _MIN_LEAKED_FRACTION * splits.train_row_count:
        logger.log_info(
            f"Did not group {format_count(groups.separated_row_count, 'near-duplicate')}, because "
            "the group would be most of a label or much of the data. The metrics assume that such "
            "texts will recur."
        )
    cutoff_date = format_cutoff_date(dataset, splits)
    if cutoff_date is not None:
        held_out_rows = format_count(int(splits.is_evaluated.sum()), "row")
        message = (
            f"Validating on {held_out_rows} from {cutoff_date} on, with models of the earlier rows."
        )
        undated_count = 0 if dataset.timestamps is None else np.isnan(dataset.timestamps).sum()
        if undated_count:
            message += f" Rows without a date ({undated_count:,}) count as early."
        logger.log_info(message)
