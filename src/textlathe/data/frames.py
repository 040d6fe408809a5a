"""Convert the X and y of the Python API (lists, arrays, Series, DataFrames) to inputs and targets.

They follow the same rules for columns and labels as files do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from textlathe.data.auxiliary.suggestions import (
    ColumnSuggestion,
    UnusedColumnProfile,
    suggest_columns,
)
from textlathe.data.dataset import PARAMETER_NAMES, LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell, is_missing
from textlathe.data.io.table import Table
from textlathe.data.python_values import convert_to_list, read_frame_rows
from textlathe.data.schema.column_resolution import (
    MAX_TEXT_CHARACTERS,
    ColumnIndices,
    resolve_columns,
)
from textlathe.data.schema.columns import (
    ANY_COLUMNS,
    NO_AUXILIARY_COLUMNS,
    AuxiliaryColumns,
    AuxiliaryRole,
    Columns,
)
from textlathe.data.schema.label_cells import (
    match_column_names,
    parse_indicator_cells,
    parse_target_cell,
)
from textlathe.data.schema.label_columns import format_suspect_label_warnings, split_joined_labels
from textlathe.data.schema.label_resolution import resolve_labels
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count
from textlathe.tasks.labels import Label, Target

# The column names of an X that has none.
_SINGLE_TEXT_COLUMNS = Columns(text=("text",))
_PAIR_COLUMNS = Columns(text=("text",), pair="pair")


def convert_to_dataset(
    X: object,
    y: object,
    columns: Columns = ANY_COLUMNS,
    *,
    model_columns: Columns | None = None,
    model_labels: Sequence[Label] | None = None,
    auxiliary_columns: AuxiliaryColumns = NO_AUXILIARY_COLUMNS,
    auxiliary_values: Mapping[AuxiliaryRole, object] | None = None,
) -> LabeledDataset:
    """Return X and y as a dataset. Rows without a label are excluded and counted.

    Args:
        X: Texts, pairs of texts or a DataFrame.
        y: One label or list of labels for each row, or a 0/1 indicator matrix.
        columns: The columns to read if X is a DataFrame. The other roles are inferred.
        model_columns: The columns that a model was trained on, when evaluating it.
        model_labels: That model's labels, to which equivalent spellings are converted.
        auxiliary_columns: The group, date and weight columns of a DataFrame, for
            prepare_training_data to parse. With model_columns they are optional.
        auxiliary_values: For a role without a column, a value for each row of X, or None.
    """
    auxiliary_cells: dict[AuxiliaryRole, list[Cell]] = {}
    suggestions: list[ColumnSuggestion] = []
    if hasattr(X, "columns"):
        column_indices = _resolve_frame(X, columns, model_columns, auxiliary_columns)
        unused_columns = UnusedColumnProfile(column_indices)
        rows = list(column_indices.table.rows)
        unused_columns.add_rows(rows)
        suggestions = suggest_columns([unused_columns])
        inputs = column_indices.extract_inputs(rows)
        input_columns = column_indices.columns
        auxiliary_cells = column_indices.extract_auxiliary_cells(rows)
    else:
        if model_columns is None:
            _reject_auxiliary_columns(auxiliary_columns)
        inputs, input_columns = convert_to_inputs(X, columns, model_columns=model_columns)
    frame_columns = {role: auxiliary_columns[role] for role in auxiliary_cells}
    for role, values in (auxiliary_values or {}).items():
        if values is not None:
            if role in frame_columns:
                raise InputError(f"Pass either {PARAMETER_NAMES[role]} or {role}_column, not both.")
            auxiliary_cells[role] = convert_to_cells(values, PARAMETER_NAMES[role], len(inputs))

    warnings: list[str] = []
    parsed_targets, label_columns = convert_to_targets(
        y, model_columns=model_columns, model_labels=model_labels or (), warnings=warnings
    )
    if len(inputs) != len(parsed_targets):
        raise InputError(
            f"X has {format_count(len(inputs), 'row')}, but y has {len(parsed_targets):,}."
        )
    targets, respelled_labels = resolve_labels([parsed_targets], model_labels)
    labeled_indices = [index for index, target in enumerate(targets) if target is not None]
    if not labeled_indices:
        raise InputError("No row has a label.")
    return LabeledDataset(
        name="X",
        inputs=inputs.take(labeled_indices),
        targets=[target for target in targets if target is not None],
        columns=replace(input_columns, label=label_columns),
        available_columns=[],
        unlabeled_row_count=len(targets) - len(labeled_indices),
        row_numbers=np.array(labeled_indices),
        location_prefixes={0: "row"},
        respelled_labels=respelled_labels,
        warnings=[f"y: {warning}" for warning in warnings],
        auxiliary_columns=frame_columns,
        auxiliary_cells={
            role: [cells[index] for index in labeled_indices]
            for role, cells in auxiliary_cells.items()
        },
        suggested_columns=[item for item in suggestions if item.role not in auxiliary_cells],
    )


def convert_to_corrections(X: object, y: object, training: LabeledDataset) -> LabeledDataset:
    """Return X and y as a source of corrections for training."""
    corrections = convert_to_dataset(
        X,
        y,
        model_columns=training.columns,
        model_labels=training.list_labels(),
        auxiliary_columns=training.auxiliary_columns,
    )
    return replace(corrections, name="corrections", location_prefixes={0: "corrections, row"})


def _reject_auxiliary_columns(auxiliary_columns: AuxiliaryColumns) -> None:
    for role, name in auxiliary_columns.items():
        raise InputError(
            f"{role}_column={name!r} names a column, but X is not a data frame. Clear it with "
            f"set_params({role}_column=None), and pass any values as "
            f"fit(X, y, {PARAMETER_NAMES[role]}=...)."
        )


def convert_to_cells(values: object, parameter_name: str, row_count: int) -> list[Cell]:
    """Return the row_count items of a list, an array, a Series or a one-column DataFrame."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")  # tolist would convert nanoseconds to integers.
    cells: Sequence[Cell]
    if hasattr(values, "columns"):
        _, cells = read_frame_rows(values)
    else:
        cells = convert_to_list(values, parameter_name)
    if len(cells) != row_count:
        raise InputError(
            f"X has {format_count(row_count, 'row')}, but {parameter_name} has {len(cells):,}."
        )
    return [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in cells]


def convert_to_inputs(
    X: object, columns: Columns = ANY_COLUMNS, *, model_columns: Columns | None = None
) -> tuple[InputBatch, Columns]:
    """Return the inputs in X and the names of their columns. See convert_to_dataset."""
    if isinstance(X, str | bytes):
        raise InputError("X is a single string. Pass a list of texts, such as [text].")
    if hasattr(X, "columns"):
        column_indices = _resolve_frame(X, columns, model_columns, NO_AUXILIARY_COLUMNS)
        inputs = column_indices.extract_inputs(list(column_indices.table.rows))
        return inputs, column_indices.columns

    items = convert_to_list(X, "X")
    expects_single_texts = model_columns is not None and model_columns.pair is None
    if expects_single_texts and all(
        type(item) is str and len(item) <= MAX_TEXT_CHARACTERS for item in items
    ):  # The usual call of predict needs no column resolution.
        return InputBatch(cast(list[str], items)), _SINGLE_TEXT_COLUMNS

    rows = [item if isinstance(item, list) else [item] for item in items]
    _validate_rows(rows)
    positional_columns = _choose_positional_columns(rows, model_columns)
    table = _build_table(list(positional_columns.input_names), rows)
    column_indices = resolve_columns(table, positional_columns, None, is_labeled=False)
    return column_indices.extract_inputs(list(table.rows)), positional_columns


def _resolve_frame(
    frame: object,
    columns: Columns,
    model_columns: Columns | None,
    auxiliary_columns: AuxiliaryColumns,
) -> ColumnIndices:
    """Return a DataFrame as a table, with the roles of its columns."""
    header, rows = read_frame_rows(frame)
    return resolve_columns(
        _build_table(header, rows),
        columns,
        model_columns,
        is_labeled=False,
        auxiliary_columns=auxiliary_columns,
        requires_auxiliary=model_columns is None,
    )


def _build_table(header: list[str], rows: list[list[Cell]]) -> Table:
    return Table("X", header, enumerate(rows), location_unit="row", has_keyed_columns=True)


def _validate_rows(rows: list[list[Cell]]) -> None:
    """Raise InputError if the rows of X differ in length, or if none of their values is a text."""
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(f"X[{index}] has {len(row)} values where X[0] has {len(rows[0])}.")
    cells = [cell for row in rows for cell in row if not is_missing(cell)]
    if cells and not any(isinstance(cell, str | bytes) for cell in cells):
        raise InputError(f"X holds {type(cells[0]).__name__} values, but must hold texts.")


def _choose_positional_columns(rows: list[list[Cell]], model_columns: Columns | None) -> Columns:
    """Return the roles of the values in rows, which have no column names."""
    expects_pairs = model_columns is not None and model_columns.pair is not None
    if not rows:
        return _PAIR_COLUMNS if expects_pairs else _SINGLE_TEXT_COLUMNS
    value_count = len(rows[0])
    if model_columns is not None and not expects_pairs:
        if value_count == len(model_columns.text) > 1:  # such as (subject, body) tuples
            return Columns(text=model_columns.text)
        if value_count == 2:
            raise InputError("The model reads single texts, but X holds pairs of texts.")
    if value_count == 1:
        if expects_pairs:
            raise InputError("The model reads pairs of texts, but X holds single texts.")
        return _SINGLE_TEXT_COLUMNS
    if value_count == 2:
        return _PAIR_COLUMNS
    raise InputError(f"X has {value_count} values per row. Pass texts, pairs or a data frame.")


def convert_to_targets(
    y: object,
    model_columns: Columns | None = None,
    model_labels: Sequence[Label] = (),
    warnings: list[str] | None = None,
) -> tuple[list[Target | None], tuple[str, ...]]:
    """Return the targets in y, with None for a missing label, and the names of their columns.

    Joined labels are split as in a file. Any warnings about the labels are appended to warnings.
    """
    if hasattr(y, "toarray"):  # a sparse matrix
        y = y.toarray()
    header: list[str] = []
    items: Sequence[Cell]
    if hasattr(y, "columns"):
        header, items = read_frame_rows(y)
    else:
        items = convert_to_list(y, "y")

    rows = [item for item in items if isinstance(item, list)]
    is_matrix = len(rows) == len(items) and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if is_matrix and (header or all(cell in (0, 1) for row in rows for cell in row)):
        return _parse_indicator_matrix(rows, header, model_columns or ANY_COLUMNS)

    series_name = getattr(y, "name", None)
    column_name = series_name if series_name and isinstance(series_name, str) else "label"
    if len(getattr(y, "shape", ())) == 2:  # [rows, 1] holds labels, not lists of one label.
        items = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in items]
    targets: list[Target | None] = []
    for index, cell in enumerate(items):
        target = parse_target_cell(cell, f"y[{index}]", column_name)
        # scikit-learn compares predictions with y, so whitespace around a label is preserved.
        targets.append(cell if isinstance(target, str) and isinstance(cell, str) else target)

    if warnings is None:
        warnings = []
    targets = split_joined_labels(targets, column_name, model_labels, warnings)
    warnings += format_suspect_label_warnings(targets)
    return targets, (column_name,)


def _parse_indicator_matrix(
    rows: list[list[Cell]], header: list[str], model_columns: Columns
) -> tuple[list[Target | None], tuple[str, ...]]:
    """Parse scikit-learn's multi-label format, which has a 0/1 column for each label."""
    column_count = len(rows[0])
    if header:
        names = match_column_names(header, model_columns.label)
    elif len(model_columns.label) == column_count:
        names = model_columns.label
    else:
        names = tuple(map(str, range(column_count)))
    targets = [parse_indicator_cells(row, names, f"y[{index}]") for index, row in enumerate(rows)]
    return targets, names
