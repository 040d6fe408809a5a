"""Validate the user's rows, and find out which of them can measure the student and the teacher."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textlathe.data.folds import assign_folds
from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import group_rows
from textlathe.data.splits import FOLD_COUNT
from textlathe.errors import InputError
from textlathe.export.compact.reading import SourceRows
from textlathe.inference.classifier import Classifier
from textlathe.runtime.array_types import BoolArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count, format_list
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Target

MIN_ROW_COUNT = 100  # for distilling, and for any figure that is reported
_MAX_ROW_COUNT = 100_000  # bounds the memory and the duration of training


@dataclass(frozen=True, kw_only=True)
class DistillationRows:
    """The user's non-blank rows, in random order. Each array has one element for each row.

    Attributes:
        inputs: The texts.
        targets: The encoded targets, which are placeholders or imputed in unlabeled rows.
        is_labeled: Whether the row has a target whose labels the teacher knows.
        is_new: Whether the teacher trained and validated on no row of the row's group.
        group_ids: Shared by near-duplicates, and by the rows of one group of the user's.
        fold_ids: The fold of the row's group.
    """

    inputs: InputBatch
    targets: IntArray
    is_labeled: BoolArray
    is_new: BoolArray
    group_ids: IntArray
    fold_ids: IntArray

    def select_rows(self, mask: BoolArray) -> Self:
        return type(self)(
            inputs=self.inputs.take(np.flatnonzero(mask)),
            targets=self.targets[mask],
            is_labeled=self.is_labeled[mask],
            is_new=self.is_new[mask],
            group_ids=self.group_ids[mask],
            fold_ids=self.fold_ids[mask],
        )


def prepare_rows(
    source: SourceRows, teacher: Classifier, rng: np.random.Generator, logger: ProgressLogger
) -> DistillationRows:
    """Return the rows to distill on, or raise InputError if there are too few."""
    text_count = len(set(source.inputs.iterate_keys()) - {""})
    if text_count < MIN_ROW_COUNT:
        raise InputError(
            f"A compact model needs at least {MIN_ROW_COUNT} distinct texts, but the data has "
            f"{text_count}. Texts without a label count too."
        )
    row_indices = _select_row_indices(source, rng, logger)
    inputs = source.inputs.take(row_indices)
    targets, is_labeled = _encode_targets(
        [source.targets[index] for index in row_indices], teacher.task, logger
    )
    keys = np.where(is_labeled, teacher.task.get_stratification_keys(targets), -1)
    user_group_ids = None if source.group_ids is None else source.group_ids[row_indices]
    group_ids = group_rows(inputs, keys, user_group_ids).group_ids

    is_overlap = teacher.find_overlap(inputs)
    if is_overlap is None:
        logger.log_warning(
            "The model has no hashes of its training rows, so no row is known to be new to it."
        )
        is_overlap = np.ones(len(inputs), bool)
    fold_ids = assign_folds(group_ids, keys, FOLD_COUNT)
    if len(np.unique(fold_ids)) < 2:
        raise InputError("All rows are in one group, so none can be held out. Add other texts.")
    return DistillationRows(
        inputs=inputs,
        targets=targets,
        is_labeled=is_labeled,
        is_new=~np.isin(group_ids, group_ids[is_overlap]),
        group_ids=group_ids,
        fold_ids=fold_ids,
    )


def _select_row_indices(
    source: SourceRows, rng: np.random.Generator, logger: ProgressLogger
) -> IntArray:
    """Return a random sample of the non-blank rows, which prefers those with a target."""
    row_indices = rng.permutation(
        np.flatnonzero([bool(text.strip()) for text in source.inputs.first])
    )
    if len(row_indices) <= _MAX_ROW_COUNT:
        return row_indices
    logger.log_warning(f"Using {_MAX_ROW_COUNT:,} of the {len(row_indices):,} texts.")
    is_unlabeled = [source.targets[index] is None for index in row_indices]
    return rng.permutation(row_indices[np.argsort(is_unlabeled, kind="stable")[:_MAX_ROW_COUNT]])


def _encode_targets(
    targets: list[Target | None], task: ClassificationTask, logger: ProgressLogger
) -> tuple[IntArray, BoolArray]:
    """Return the fields `targets` and `is_labeled` of DistillationRows."""
    is_labeled = np.array([target is not None for target in targets])
    encoded, names = task.encode_targets([target for target in targets if target is not None])
    has_unknown_label = task.has_unknown_label(encoded)
    if has_unknown_label.any():
        unknown_names = format_list(names[task.output_size :], max_count=5)
        if has_unknown_label.all():
            raise InputError(
                f"No row has a label of the model: the data has {unknown_names}. Name the right "
                "column with --label, or remove the label column."
            )
        logger.log_warning(
            f"Treating {format_count(int(has_unknown_label.sum()), 'row')} as unlabeled, because "
            f"the model lacks their labels ({unknown_names})."
        )
    is_labeled[np.flatnonzero(is_labeled)[has_unknown_label]] = False
    known_targets = task.drop_unknown_labels(encoded[~has_unknown_label])
    all_targets = np.zeros((len(targets), *known_targets.shape[1:]), known_targets.dtype)
    all_targets[is_labeled] = known_targets
    return all_targets, is_labeled
