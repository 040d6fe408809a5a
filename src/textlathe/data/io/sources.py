"""Open data sources as tables, each with the reader for its format.

A source is a file, a glob pattern, a directory, a hub dataset, or "-" for standard input.
"""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from textlathe.data.io import (
    compression,
    csv_dialect,
    delimited,
    directory_tree,
    excel,
    hub_datasets,
    json_records,
    line_formats,
    parquet,
    table_checks,
    unsupported_formats,
)
from textlathe.data.io.repeated_headers import resolve_repeated_headers
from textlathe.data.io.table import Table
from textlathe.data.io.text_file import TextFile
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.data.schema.columns import NO_AUXILIARY_COLUMNS, AuxiliaryColumns, Columns
from textlathe.errors import InputError
from textlathe.runtime.console import ProgressLogger

_SIGNATURE_BYTES = 8
# Many .xls files are delimited text or HTML. A real workbook is recognized by its signature.
_TEXT_TABLE_SUFFIXES = (*delimited.SUFFIXES, *json_records.SUFFIXES, ".xls")


class FileContent(NamedTuple):
    """A seekable, decompressed file, and the lowercase suffix of its content, such as ".csv"."""

    file: IO[bytes]
    suffix: str


def _log_to_stderr(message: str) -> None:
    ProgressLogger().log_info(message)


@dataclass(frozen=True)
class ReadOptions:
    """The options that apply to every source of one dataset.

    Attributes:
        columns: The columns that the user named.
        model_columns: The columns that the model was trained on, or None before training.
        sheet: The sheet to read from a workbook, or None for its only sheet with data.
        split: The split to read from a hub dataset whose source names none.
        is_labeled: Whether labels are required. If so, no file is read as plain lines.
        auxiliary_columns: The group, date and weight columns that the user named.
        log: The callback for the readers' warnings. The default prints them to standard error,
            so that no command can drop rows silently.
    """

    columns: Columns
    model_columns: Columns | None
    sheet: str | None
    split: str
    is_labeled: bool
    auxiliary_columns: AuxiliaryColumns = NO_AUXILIARY_COLUMNS
    log: Callable[[str], None] = _log_to_stderr

    @property
    def expected_names(self) -> set[str]:
        """The normalized names of all known columns, which identify the header row."""
        names = list(self.auxiliary_columns.values())
        for columns in (self.columns, self.model_columns or self.columns):
            names += columns.input_names + columns.label
        return set(map(normalize_column_name, names))


def open_tables(sources: Sequence[str], options: ReadOptions) -> Iterator[Table]:
    """Yield a table for each source. Its file is closed when the iterator advances.

    Warnings go to options.log: those about the header before the table is yielded, and those
    about its rows afterwards.
    """
    if not sources:
        raise InputError("No data source was given.")
    for source in (match for pattern in sources for match in expand_pattern(pattern)):
        with ExitStack() as open_files:
            with _translate_read_errors(source):
                table = _open_table(source, options, open_files)
            resolve_repeated_headers(table)
            table_checks.skip_survey_header_rows(table)
            table_checks.skip_markdown_rule(table)
            table_checks.warn_unnamed_columns(table)
            initial_warnings = table.format_warnings()
            for warning in initial_warnings:
                options.log(warning)
            yield table
            for warning in table.format_warnings()[len(initial_warnings) :]:
                options.log(warning)


def expand_pattern(pattern: str) -> list[str]:
    """Expand `~` and wildcards, which Windows shells and Python callers leave unexpanded.

    The name of an existing file is not treated as a pattern. A pattern without a match is
    returned as it is, because it can be "-" or a hub dataset.
    """
    path = os.path.expanduser(pattern)  # noqa: PTH111 - pathlib would drop a leading "./"
    if os.path.lexists(path):
        return [path]
    return sorted(glob.glob(path)) or [path]  # noqa: PTH207


def open_content(source: str, open_files: ExitStack) -> FileContent:
    """Open a file, or standard input for "-", and decompress it. open_files closes the result."""

    def create_temporary_file() -> IO[bytes]:
        return open_files.enter_context(tempfile.TemporaryFile())

    with _translate_read_errors(source):
        file: IO[bytes] = sys.stdin.buffer
        if source != "-":
            file = open_files.enter_context(Path(source).open("rb"))  # noqa: SIM115
        if source == "-" or not file.seekable():
            # Readers make several passes. A copy on disk allows that in constant memory.
            pipe = file
            file = create_temporary_file()
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        file, content_name = compression.decompress_file(file, source, create_temporary_file)
    return FileContent(file, get_content_suffix(content_name))


def get_content_suffix(source: str) -> str:
    """Return the lowercase suffix before any compression suffix: ".csv" for "DATA.CSV.gz"."""
    path = Path(source.lower())
    return Path(path.stem).suffix if path.suffix in compression.SUFFIXES else path.suffix


@contextmanager
def _translate_read_errors(source: str) -> Iterator[None]:
    """Raise an InputError that names source in place of an OSError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror or error}.") from error


def _open_table(source: str, options: ReadOptions, open_files: ExitStack) -> Table:
    """Open one source. A local path takes precedence over a hub dataset of the same name."""
    if source == "-":
        return _read_file(open_content(source, open_files), "standard input", options)
    if not os.path.lexists(source):
        if hub_datasets.is_dataset_name(source):
            return hub_datasets.read_hub_dataset(source, options.split)
        raise InputError(f"{source}: no such file or directory.")
    if Path(source).is_dir():
        return directory_tree.read_directory(Path(source))
    return _read_file(open_content(source, open_files), source, options)


def _read_file(content: FileContent, name: str, options: ReadOptions) -> Table:
    """Read a binary format that the suffix or the signature identifies, or else read text."""
    file, suffix = content
    signature = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not signature:
        raise InputError(f"{name}: the file is empty.")
    if suffix == ".spacy":
        raise InputError(
            f"{name}: spaCy's binary DocBin format is not supported. Load it with spaCy, and write "
            '{"text": doc.text, "cats": doc.cats} for each document to a JSON Lines file.'
        )
    if suffix in excel.SUFFIXES or signature.startswith(excel.SIGNATURES):
        return excel.read_workbook(file, name, options.sheet, options.expected_names)
    if suffix == ".parquet" or signature.startswith(parquet.SIGNATURE):
        return parquet.read_parquet(file, name)

    text_file = TextFile(file, name)
    table = _read_text_file(text_file, suffix, options)
    table.warnings[:0] = text_file.warnings
    return table


def _read_text_file(text_file: TextFile, suffix: str, options: ReadOptions) -> Table:
    """Read JSON, fastText, delimited text or plain lines, which are tried in that order."""
    first_line = text_file.read_first_line()
    if not first_line:
        raise InputError(f"{text_file.name}: the file is empty.")
    requires_table = options.is_labeled or suffix in _TEXT_TABLE_SUFFIXES
    if requires_table:
        unsupported_formats.reject_markup(first_line, text_file.name)
    if suffix in json_records.SUFFIXES or json_records.is_record_start(first_line):
        return json_records.read_json(text_file)
    if suffix not in delimited.SUFFIXES and line_formats.is_fasttext(first_line):
        return line_formats.read_fasttext(text_file)
    unsupported_formats.reject_aligned_output(text_file)
    dialect = csv_dialect.detect_dialect(text_file, options.expected_names)
    if requires_table or options.columns.input_names or dialect.is_table:
        return delimited.read_delimited(text_file, dialect)
    return line_formats.read_plain_lines(text_file)
