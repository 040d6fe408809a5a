"""Read a Parquet file in batches, so that memory use does not grow with its size."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from textlathe.data.io.table import NumberedRow, Table
from textlathe.errors import InputError

if TYPE_CHECKING:
    import pyarrow

# The magic number and the first byte of a page. "PAR1" alone could start a CSV file's header.
SIGNATURE = b"PAR1\x15"
_BATCH_SIZE = 2048
# Without a buffer, pyarrow reads a whole row group at once, and that can be the whole file.
_BUFFER_BYTES = 1 << 20


def read_parquet(file: IO[bytes], name: str) -> Table:
    """Return the rows of file, with its schema for a writer that preserves the column types."""
    import pyarrow.parquet

    warnings: list[str] = []
    with _translate_parquet_errors(name):
        reader = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        schema = reader.schema_arrow
        batches = reader.iter_batches(_BATCH_SIZE, use_threads=False)
        return Table(
            name,
            schema.names,
            _iterate_rows(batches, name, warnings),
            location_unit="row",
            has_keyed_columns=True,
            schema=schema,
            warnings=warnings,
        )


def _iterate_rows(
    batches: Iterable[pyarrow.RecordBatch], name: str, warnings: list[str]
) -> Iterator[NumberedRow]:
    from textlathe.data.io import arrow

    with _translate_parquet_errors(name):
        yield from enumerate(arrow.iterate_rows(batches, warnings), 1)


@contextmanager
def _translate_parquet_errors(name: str) -> Iterator[None]:
    """Raise InputError in place of the errors that a corrupt file causes in pyarrow."""
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{name}: not a readable Parquet file: {cause}.") from error
