"""Derive the rows that a run trains on from the rows that it read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from textlathe.data.auxiliary.dates import parse_dates
from textlathe.data.auxiliary.groups import assign_group_ids
from textlathe.data.auxiliary.weights import parse_weights, reject_missing_weights
from textlathe.data.corrections.merging import apply_corrections
from textlathe.data.dataset import LabeledDataset
from textlathe.errors import InputError
from textlathe.runtime.array_types import FloatArray


def prepare_training_data(
    training: LabeledDataset,
    warn: Callable[[str], None],
    *,
    validation: LabeledDataset | None = None,
    corrections: Sequence[LabeledDataset] = (),
) -> tuple[LabeledDataset, LabeledDataset | None]:
    """Exclude the rows of weight 0, apply the corrections, and parse the groups and dates.

    Args:
        training: The training rows as they were read.
        warn: The callback for warnings.
        validation: The validation rows. Their labels are corrected too, and their group ids are
            numbered together with those of training. Their dates and weights are ignored.
        corrections: The sources of corrections, of which a later one overrules an earlier one.

    Returns:
        The training rows and the validation rows.

    Raises:
        InputError: A weight, a date or a correction is invalid, or no row has a weight or a date.
    """
    training = _apply_weights(training, is_required=True)
    if corrections:
        corrections = [_apply_weights(source, is_required=False) for source in corrections]
        training, validation = apply_corrections(training, validation, corrections, warn)
    training, validation = _assign_groups(training, validation)
    # A run whose weights are all 1 is identical to a run without weights.
    has_weights = training.weights is not None and (training.weights != 1).any()
    training = replace(
        training,
        timestamps=_parse_timestamps(training, warn),
        weights=training.weights if has_weights else None,
        auxiliary_cells={},
    )
    return training, validation


def _apply_weights(dataset: LabeledDataset, *, is_required: bool) -> LabeledDataset:
    """Return dataset with its weights, without the rows of weight 0. A missing weight is NaN."""
    column = dataset.get_auxiliary_column("weight")
    if column is None:
        return dataset
    weights = parse_weights(column)
    if is_required:
        reject_missing_weights(weights, column)
        if not weights.any():
            raise InputError(f"{dataset.name}: {column.name} is 0 in every labeled row.")
    dataset = replace(dataset, weights=weights, zero_weight_row_count=int((weights == 0).sum()))
    return dataset.take(np.flatnonzero(weights))


def _assign_groups(
    training: LabeledDataset, validation: LabeledDataset | None
) -> tuple[LabeledDataset, LabeledDataset | None]:
    cells = training.auxiliary_cells.get("group")
    if cells is None:
        return training, validation
    if validation is None or "group" not in validation.auxiliary_cells:
        return replace(training, group_ids=assign_group_ids(cells)), validation
    group_ids = assign_group_ids(cells + validation.auxiliary_cells["group"])
    return (
        replace(training, group_ids=group_ids[: len(cells)]),
        replace(validation, group_ids=group_ids[len(cells) :]),
    )


def _parse_timestamps(dataset: LabeledDataset, warn: Callable[[str], None]) -> FloatArray | None:
    column = dataset.get_auxiliary_column("date")
    if column is None:
        return None
    timestamps = parse_dates(column, warn)
    if np.isnan(timestamps).all():
        raise InputError(f"{dataset.name}: {column.name} is blank in every labeled row.")
    return timestamps
