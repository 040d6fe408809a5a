"""Apply corrections to the training rows and the validation rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from textlathe.data.corrections.label_matching import match_correction_labels
from textlathe.data.dataset import CorrectionCounts, LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.data.io.formula_escaping import unescape_formulas
from textlathe.data.schema.column_names import PREDICTION_NAMES, normalize_column_name
from textlathe.runtime.formatting import format_count
from textlathe.tasks.labels import Target, get_target_labels


class _Correction(NamedTuple):
    source_index: int
    row_index: int
    target: Target


class _RelabelResult(NamedTuple):
    dataset: LabeledDataset
    matched_keys: set[str]
    changed_keys: set[str]


def apply_corrections(
    training: LabeledDataset,
    validation: LabeledDataset | None,
    sources: Sequence[LabeledDataset],
    warn: Callable[[str], None],
) -> tuple[LabeledDataset, LabeledDataset | None]:
    """Relabel every copy of each corrected text, and append the texts that neither split has.

    A relabeled row keeps its group, date and weight. A text that only validation has stays there:
    corrected rows are the hard ones, so moving them to training would inflate the validation score.
    """
    sources = [match_correction_labels(source, training, warn) for source in sources]
    corrections = _index_corrections(sources, warn)
    training, training_keys, replaced_keys = _relabel_rows(training, corrections)
    replaced_row_count = int(training.is_corrected.sum())
    added_keys = corrections.keys() - training_keys
    replaced_validation_keys: set[str] = set()
    if validation is not None:
        validation, validation_keys, changed_keys = _relabel_rows(validation, corrections)
        added_keys -= validation_keys
        replaced_validation_keys = changed_keys - training_keys

    effective_keys = replaced_keys | replaced_validation_keys | added_keys
    for source_index, source in enumerate(sources):
        keys = {key for key in effective_keys if corrections[key].source_index == source_index}
        if not keys:
            _warn_unread_predictions(source, warn)
        added_indices = sorted(corrections[key].row_index for key in keys & added_keys)
        training = _append_rows(training, source.take(np.array(added_indices, np.int64)))

    counts = CorrectionCounts(
        replaced=len(replaced_keys),
        replaced_rows=replaced_row_count,
        replaced_in_validation=len(replaced_validation_keys),
        unchanged=len(corrections) - len(effective_keys),
        added=len(added_keys),
    )
    return replace(training, correction_counts=counts), validation


def _iterate_keys(inputs: InputBatch) -> Iterator[str]:
    # The training data can itself be a file that `predict` wrote.
    fields = [list(map(unescape_formulas, texts)) for texts in inputs.text_fields]
    return inputs.replace_text(fields).iterate_keys()


def _have_same_labels(first: Target, second: Target) -> bool:
    return set(get_target_labels(first)) == set(get_target_labels(second))


def _index_corrections(
    sources: Sequence[LabeledDataset], warn: Callable[[str], None]
) -> dict[str, _Correction]:
    """Return the last correction of each text, by the key that its duplicates share."""
    corrections: dict[str, _Correction] = {}
    for source_index, source in enumerate(sources):
        conflicts: dict[str, tuple[int, int]] = {}
        empty_row_count = 0
        for row_index, key in enumerate(_iterate_keys(source.inputs)):
            if not key:
                empty_row_count += 1
                continue
            target = source.targets[row_index]
            earlier = corrections.get(key)
            # A later source is expected to overrule an earlier one, so that is no conflict.
            if (
                earlier is not None
                and earlier.source_index == source_index
                and not _have_same_labels(earlier.target, target)
            ):
                conflicts[key] = (earlier.row_index, row_index)
            corrections[key] = _Correction(source_index, row_index, target)
        if empty_row_count:
            warn(f"{source.name}: skipped {format_count(empty_row_count, 'row')} without a text.")
        if conflicts:
            locations = " and ".join(map(source.format_location, next(iter(conflicts.values()))))
            warn(
                f"{format_count(len(conflicts), 'text')} corrected to different labels, such as at "
                f"{locations}. The last row of each text applies."
            )
    return corrections


def _relabel_rows(
    dataset: LabeledDataset, corrections: Mapping[str, _Correction]
) -> _RelabelResult:
    targets = list(dataset.targets)
    matched_keys = set()
    changed_keys = set()
    origin = dataset.get_origin()
    source_row_indices = origin.row_indices.copy()
    for row_index, key in enumerate(_iterate_keys(dataset.inputs)):
        if key in corrections:
            matched_keys.add(key)
            if not _have_same_labels(targets[row_index], corrections[key].target):
                targets[row_index] = corrections[key].target
                source_row_indices[row_index] = -1
                changed_keys.add(key)
    origin = replace(origin, row_indices=source_row_indices)
    return _RelabelResult(
        replace(dataset, targets=targets, origin=origin), matched_keys, changed_keys
    )


def _warn_unread_predictions(source: LabeledDataset, warn: Callable[[str], None]) -> None:
    """Warn that a person may have edited a column of predictions instead of the label column."""
    for name in source.available_columns:
        is_prediction = normalize_column_name(name) in PREDICTION_NAMES
        if is_prediction and name not in source.columns.label:
            warn(
                f"{source.name}: no label changes. If the corrected labels are in the column "
                f"`{name}`, rename it to `correction`."
            )


def _append_rows(training: LabeledDataset, rows: LabeledDataset) -> LabeledDataset:
    """Append rows. Where they lack an auxiliary value, it is blank, or the median weight."""
    row_count = len(rows.targets)
    if not row_count:
        return training
    weights = training.weights
    if weights is not None:
        added_weights = np.full(row_count, np.nan) if rows.weights is None else rows.weights
        weights = np.append(weights, np.nan_to_num(added_weights, nan=float(np.median(weights))))
    origin = training.get_origin()
    return replace(
        training,
        inputs=InputBatch.concatenate([training.inputs, rows.inputs]),
        targets=training.targets + rows.targets,
        row_numbers=np.append(training.row_numbers, rows.row_numbers),
        location_prefixes={
            **training.location_prefixes,
            len(training.targets): rows.location_prefixes[0],
        },
        weights=weights,
        auxiliary_cells={
            role: cells + rows.auxiliary_cells.get(role, [None] * row_count)
            for role, cells in training.auxiliary_cells.items()
        },
        origin=replace(origin, row_indices=np.append(origin.row_indices, [-1] * row_count)),
    )
