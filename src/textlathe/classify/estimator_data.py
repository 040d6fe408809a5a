"""Convert the arguments of TextClassifier.fit to the datasets of a run."""

from collections.abc import Mapping

from textlathe.data.dataset import LabeledDataset
from textlathe.data.frames import convert_to_corrections, convert_to_dataset
from textlathe.data.schema.columns import AuxiliaryColumns, AuxiliaryRole, Columns
from textlathe.data.training_data import prepare_training_data
from textlathe.errors import InputError
from textlathe.runtime.console import ProgressLogger

type LabeledRows = tuple[object, object]  # X and y


def convert_fit_arguments(
    training_rows: LabeledRows,
    *,
    validation_rows: LabeledRows | None,
    correction_rows: LabeledRows | None,
    columns: Columns,
    auxiliary_columns: AuxiliaryColumns,
    auxiliary_values: Mapping[AuxiliaryRole, object],
    logger: ProgressLogger,
) -> tuple[LabeledDataset, LabeledDataset | None]:
    """Return the training and validation datasets, and log a summary and any warnings."""
    for name, rows in (("validation", validation_rows), ("corrections", correction_rows)):
        if rows is not None and not (isinstance(rows, tuple | list) and len(rows) == 2):
            raise InputError(f"{name} takes texts and their labels: {name}=(X, y).")

    training = convert_to_dataset(
        *training_rows,
        columns,
        auxiliary_columns=auxiliary_columns,
        auxiliary_values=auxiliary_values,
    )
    corrections = []
    if correction_rows is not None:
        corrections.append(convert_to_corrections(*correction_rows, training))
    validation = None
    if validation_rows is not None:
        validation = convert_to_dataset(
            *validation_rows,
            model_columns=training.columns,
            model_labels=training.list_labels(),
            auxiliary_columns=auxiliary_columns,
        )
    training, validation = prepare_training_data(
        training, logger.log_warning, validation=validation, corrections=corrections
    )

    logger.log_info(training.format_summary())
    for dataset in filter(None, (training, *corrections, validation)):
        for warning in dataset.warnings:
            logger.log_warning(warning)
    if validation is None:  # With validation data, the training rows are not split.
        for suggestion in training.suggested_columns:
            logger.log_info(suggestion.format_advice(suggestion.format_keyword()))
    return training, validation
