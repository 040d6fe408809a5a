"""Write a Parquet file whose column types are known only after the last row.

Parquet needs its schema first. Batches are therefore spooled to a temporary file, each with the
types of its own cells, and cast to common types at the end.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.schema.column_names import deduplicate_column_names

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


class BatchSpool:
    """Record batches in spool_file, each as an Arrow IPC stream with its own schema."""

    def __init__(
        self, spool_file: IO[bytes], header: list[str], declared_types: list[pa.DataType | None]
    ) -> None:
        self._spool_file = spool_file
        self._column_names = deduplicate_column_names(header)
        self._declared_types = declared_types
        self._observed_types: list[set[pa.DataType]] = [set() for _ in header]
        self._batch_byte_counts: list[int] = []

    def write_rows(self, rows: list[list[Cell]]) -> None:
        if not rows:
            return
        columns = zip(*rows, strict=True)
        arrays = list(map(_build_array, columns, self._declared_types, strict=True))
        batch = pa.record_batch(arrays, self._column_names)
        for observed_types, data_type in zip(self._observed_types, batch.schema.types, strict=True):
            observed_types.add(data_type)
        buffer = pa.BufferOutputStream()
        with pa.ipc.new_stream(buffer, batch.schema) as stream:
            stream.write_batch(batch)
        byte_count = self._spool_file.write(buffer.getvalue())
        self._batch_byte_counts.append(byte_count)

    def save_parquet(self, file: IO[bytes]) -> None:
        """Write all spooled batches to file, with one type for each column."""
        data_types = map(_unify_types, self._observed_types, self._declared_types, strict=True)
        schema = pa.schema(zip(self._column_names, data_types, strict=True))
        self._spool_file.seek(0)
        with pq.ParquetWriter(file, schema) as writer:
            for byte_count in self._batch_byte_counts:
                batch = pa.ipc.open_stream(self._spool_file.read(byte_count)).read_next_batch()
                arrays = list(map(_cast_array, batch.columns, schema.types, strict=True))
                writer.write_batch(pa.record_batch(arrays, schema=schema))


@contextmanager
def open_parquet(
    file: IO[bytes], header: list[str], schema: pa.Schema | None, sample_cells: Mapping[str, Cell]
) -> Iterator[BatchSpool]:
    """Yield a writer of rows, and write file when the block exits without an exception.

    schema gives the types of the leading columns. A column in sample_cells has the type of its
    sample. The other types are inferred from the rows.
    """
    declared_types = [] if schema is None else list(schema.types)
    declared_types += [None] * (len(header) - len(declared_types))
    for column_name, cell in sample_cells.items():
        declared_types[header.index(column_name)] = _build_array([cell], declared_type=None).type
    with tempfile.TemporaryFile() as spool_file:
        spool = BatchSpool(spool_file, header, declared_types)
        yield spool
        spool.save_parquet(file)


def _build_array(cells: Sequence[Cell], declared_type: pa.DataType | None) -> pa.Array:
    """Return cells in declared_type or an inferred type, or as strings if that loses data."""
    python_types = {type(cell) for cell in cells if cell is not None}
    with suppress(*_CONVERSION_ERRORS):
        if declared_type is not None:
            return pa.array(cells, declared_type)
        # With mixed types, Arrow would truncate a datetime that follows a date.
        if len(python_types) < 2 or python_types == {int, float}:
            array = pa.array(cells)
            # A struct type, at any depth, would give every dict the keys of all the others.
            if "struct" not in str(array.type):
                return array
    return _build_string_array(cells)


def _unify_types(
    observed_types: set[pa.DataType], declared_type: pa.DataType | None
) -> pa.DataType:
    """Return a type to which all batches of a column can be cast. The fallback is string."""
    if declared_type is not None and observed_types <= {declared_type}:
        return declared_type
    with suppress(*_CONVERSION_ERRORS):
        schemas = [pa.schema([("cell", data_type)]) for data_type in observed_types]
        common_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        if common_type != pa.null():
            return common_type
    return pa.string()


def _cast_array(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    if array.type == data_type:
        return array
    if data_type == pa.string():
        return _build_string_array(array.to_pylist())
    return array.cast(data_type, safe=False)


def _build_string_array(cells: Sequence[Cell]) -> pa.Array:
    return pa.array([None if cell is None else format_cell(cell) for cell in cells], pa.string())
