"""Stream the rows to classify, with all of their cells, so that the output can repeat them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.io.sources import ReadOptions, open_tables
from textlathe.data.io.table import Table
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.data.schema.column_resolution import ColumnIndices, resolve_columns
from textlathe.data.schema.columns import ANY_COLUMNS, Columns
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

type PredictionBatch = tuple[list[list[Cell]], InputBatch]  # whole rows, and their model inputs
type _NumberedRows = tuple[ColumnIndices, list[tuple[int, list[Cell]]]]  # a batch of one shard


class PredictionInput:
    """The batches of one or more shards with the same columns. It can be iterated only once.

    Attributes:
        header: The column names of the first shard. Every row has its cells in this order.
        schema: The column types of a Parquet source, for `open_writer`.
        uses_semicolons: Whether the source is a CSV file with semicolons as delimiters.
        columns: The columns from which the model inputs are read.
    """

    def __init__(
        self, column_indices: ColumnIndices, remaining_shards: Iterator[Table], batch_size: int
    ) -> None:
        first_shard = column_indices.table
        self.header = list(first_shard.header)
        self.schema = first_shard.schema
        self.uses_semicolons = first_shard.uses_semicolons
        self.columns = column_indices.columns
        self._column_indices = column_indices
        self._remaining_shards = remaining_shards
        self._batch_size = batch_size

    def __iter__(self) -> Iterator[PredictionBatch]:
        for column_indices, rows in self._iterate_numbered_rows():
            yield [cells for _, cells in rows], column_indices.extract_inputs(rows)

    def iterate_with_locations(self) -> Iterator[tuple[PredictionBatch, list[str]]]:
        """Yield each batch with the location of each of its rows, such as "a.csv, line 7"."""
        for column_indices, rows in self._iterate_numbered_rows():
            batch = [cells for _, cells in rows], column_indices.extract_inputs(rows)
            yield batch, [column_indices.table.format_location(number) for number, _ in rows]

    def _iterate_numbered_rows(self) -> Iterator[_NumberedRows]:
        yield from self._iterate_batches(self._column_indices)
        for shard in self._remaining_shards:
            aligned_shard = _align_columns(shard, self._column_indices.table)
            yield from self._iterate_batches(replace(self._column_indices, table=aligned_shard))

    def _iterate_batches(self, column_indices: ColumnIndices) -> Iterator[_NumberedRows]:
        while rows := list(islice(column_indices.table.rows, self._batch_size)):
            yield column_indices, rows


def open_prediction_input(
    sources: Sequence[str],
    model_columns: Columns,
    columns: Columns = ANY_COLUMNS,
    *,
    sheet: str | None = None,
    split: str = "test",
    batch_size: int = 2048,
) -> PredictionInput:
    """Open sources and resolve the input columns of the first.

    Args:
        sources: Paths, glob patterns, dataset names, or "-" for standard input.
        model_columns: The columns that the model was trained on.
        columns: The columns that the user named, which take precedence.
        sheet: The worksheet to read from a workbook.
        split: The split to read from a source that has several.
        batch_size: The maximum number of rows in a batch.
    """
    options = ReadOptions(
        columns=columns, model_columns=model_columns, sheet=sheet, split=split, is_labeled=False
    )
    shards = open_tables(sources, options)
    column_indices = resolve_columns(next(shards), columns, model_columns, is_labeled=False)
    return PredictionInput(column_indices, shards, batch_size)


def _align_columns(shard: Table, first_shard: Table) -> Table:
    """Return shard with its columns in the order of first_shard."""
    keys = [normalize_column_name(name) for name in shard.header]
    expected_keys = [normalize_column_name(name) for name in first_shard.header]
    if keys == expected_keys:
        return shard
    has_duplicates = len(set(keys)) < len(keys)  # which would make the order ambiguous
    if has_duplicates or sorted(keys) != sorted(expected_keys):
        raise InputError(
            f"{shard.name}: its columns ({format_list(shard.header)}) are not those of "
            f"{first_shard.name} ({format_list(first_shard.header)}). Classify the files one at "
            "a time."
        )
    order = [keys.index(key) for key in expected_keys]
    rows = ((row_number, [cells[index] for index in order]) for row_number, cells in shard.rows)
    return Table(shard.name, first_shard.header, rows, location_unit=shard.location_unit)
