"""Write a table atomically, in the format that the suffix of its path names."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Protocol

from textlathe.data.io import text_writers
from textlathe.data.io.cells import Cell
from textlathe.errors import InputError
from textlathe.storage.atomic_file import open_atomic

if TYPE_CHECKING:
    import pyarrow

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
_SUFFIXES_WITH_LIST_TYPE = (".jsonl", ".parquet")


class TableWriter(Protocol):
    """An open output table."""

    def write_rows(self, rows: list[list[Cell]]) -> None:
        """Append rows, each with one cell for each column of the header."""


def supports_lists(path: Path | None) -> bool:
    """Return whether the format of path has a list type."""
    return path is not None and path.suffix.lower() in _SUFFIXES_WITH_LIST_TYPE


@contextmanager
def open_writer(
    path: Path | None,
    header: list[str],
    *,
    schema: pyarrow.Schema | None = None,
    sample_cells: Mapping[str, Cell] | None = None,
    uses_semicolons: bool = False,
) -> Iterator[TableWriter]:
    """Yield a writer of rows. path is replaced only if the block exits without an exception.

    Args:
        path: The output file, whose parent directories are created. None writes CSV to standard
            output.
        header: The column names.
        schema: For Parquet, the types of the leading columns.
        sample_cells: For Parquet, a value by column name whose type that column takes.
        uses_semicolons: For a .csv file, whether to delimit with semicolons instead of commas.

    Raises:
        InputError: path has an unsupported suffix or cannot be written, or the table exceeds a
            limit of the format.
    """
    if path is None:
        yield text_writers.StandardOutputWriter(header)
        return
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Pass the name of a file to write.")
    # Errors are not translated around the yield: an OSError in the caller's block, such as one
    # from reading its input, is not about this file.
    with ExitStack() as open_contexts:
        with _translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = open_contexts.enter_context(open_atomic(path))
            writer_context = _open_format_writer(
                file,
                path,
                header,
                schema=schema,
                sample_cells=sample_cells or {},
                uses_semicolons=uses_semicolons,
            )
            writer = open_contexts.enter_context(writer_context)
        yield _ErrorTranslatingWriter(writer, path)
        with _translate_write_errors(path):
            open_contexts.close()


def _open_format_writer(
    file: IO[bytes],
    path: Path,
    header: list[str],
    *,
    schema: pyarrow.Schema | None,
    sample_cells: Mapping[str, Cell],
    uses_semicolons: bool,
) -> AbstractContextManager[TableWriter]:
    """Return the writer for the suffix of path, and import only the library that it needs."""
    match path.suffix.lower():
        case ".xlsx":
            from textlathe.data.io.excel_writer import open_workbook

            return open_workbook(file, str(path), header)
        case ".parquet":
            from textlathe.data.io.parquet_writer import open_parquet

            return open_parquet(file, header, schema, sample_cells)
        case ".jsonl":
            return nullcontext(text_writers.JsonLinesWriter(file, header))
        case ".tsv":
            delimiter = "\t"
        case _:
            delimiter = ";" if uses_semicolons else ","
    return nullcontext(text_writers.DelimitedWriter(file, header, delimiter))


class _ErrorTranslatingWriter:
    """A wrapper that applies _translate_write_errors to each call of a writer."""

    def __init__(self, writer: TableWriter, path: Path) -> None:
        self._writer = writer
        self._path = path

    def write_rows(self, rows: list[list[Cell]]) -> None:
        with _translate_write_errors(self._path):
            self._writer.write_rows(rows)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an InputError that names path in place of an OSError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error
