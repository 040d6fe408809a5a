"""Read the texts to distill on, of which any number may have a label."""

from collections.abc import Sequence
from dataclasses import dataclass

from textlathe.data.auxiliary.groups import assign_group_ids
from textlathe.data.frames import convert_to_inputs, convert_to_targets
from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.io.sources import ReadOptions, open_tables
from textlathe.data.io.table import Table
from textlathe.data.labeled_table import read_labeled_table
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.column_resolution import resolve_columns
from textlathe.data.schema.columns import Columns, build_auxiliary_columns
from textlathe.data.schema.label_resolution import resolve_labels
from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.formatting import format_count
from textlathe.tasks.labels import Target


@dataclass(frozen=True)
class SourceRows:
    """The user's rows."""

    inputs: InputBatch
    targets: list[Target | None]  # None for an unlabeled row
    group_ids: IntArray | None = None  # from the teacher's group column


def read_source_rows(
    teacher: Classifier, *, sources: Sequence[str], columns: Columns, sheet: str | None
) -> SourceRows:
    """Read sources, with the labels in columns.label or else in the teacher's label columns.

    No other column is inferred to hold labels, because labels are optional.
    """
    group_column = teacher.drift_profile.group_column if teacher.drift_profile else None
    options = ReadOptions(
        columns=columns,
        model_columns=teacher.columns,
        sheet=sheet,
        split="train",
        is_labeled=bool(columns.label),
    )
    batches = [InputBatch([])]
    targets_by_table: list[list[Target | None]] = []
    group_cells: list[Cell] = []
    for table in open_tables(sources, options):
        if not table.peek_rows(1):  # One shard of several may be empty.
            continue
        column_indices = resolve_columns(
            table,
            columns,
            teacher.columns,
            is_labeled=bool(columns.label) or _has_columns(table, teacher.columns.label),
            auxiliary_columns=build_auxiliary_columns(group=group_column, date=None, weight=None),
            requires_auxiliary=False,
        )
        if column_indices.label:
            labeled_table = read_labeled_table(column_indices, teacher.columns, teacher.task.labels)
            inputs = labeled_table.inputs
            targets_by_table.append(labeled_table.targets)
            auxiliary_cells = labeled_table.auxiliary_cells
        else:
            rows = list(table.rows)
            inputs = column_indices.extract_inputs(rows)
            targets_by_table.append([None] * len(rows))
            auxiliary_cells = column_indices.extract_auxiliary_cells(rows)
        batches.append(inputs)
        group_cells += auxiliary_cells.get("group") or [None] * len(inputs)

    targets, _ = resolve_labels(targets_by_table, teacher.task.labels)
    group_ids = assign_group_ids(group_cells) if any(group_cells) else None
    return SourceRows(InputBatch.concatenate(batches), targets, group_ids)


def convert_source_rows(teacher: Classifier, *, texts: object, labels: object) -> SourceRows:
    """Return the arguments of `export_model` as rows. labels may be None."""
    inputs, _ = convert_to_inputs(texts, model_columns=teacher.columns)
    if labels is None:
        return SourceRows(inputs, [None] * len(inputs))
    targets, _ = convert_to_targets(labels, teacher.columns, teacher.task.labels)
    if len(targets) != len(inputs):
        raise InputError(
            f"texts has {format_count(len(inputs), 'row')}, but labels has {len(targets):,}."
        )
    return SourceRows(inputs, resolve_labels([targets], teacher.task.labels)[0])


def _has_columns(table: Table, names: Sequence[str]) -> bool:
    return bool(names) and ColumnPool(table, is_labeled=False).has_columns(names)
