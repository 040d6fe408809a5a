"""Iterate over the documents of one source: a text file, a table, a directory or a dataset."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from textlathe.data.corpus.dialogues import find_dialogue_columns, render_dialogue
from textlathe.data.io import delimited, directory_tree, excel, hub_datasets, json_records
from textlathe.data.io.sources import ReadOptions, get_content_suffix, open_content, open_tables
from textlathe.data.io.table import Table
from textlathe.data.io.text_file import TextFile
from textlathe.data.schema.column_resolution import resolve_columns
from textlathe.data.schema.column_statistics import SAMPLE_ROW_COUNT, is_free_text
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count, format_list
from textlathe.storage.layout import (
    CHECKPOINT_DIRECTORY,
    MANIFEST_FILE,
    MEMBERS_DIRECTORY,
    find_owning_run,
)

# Consecutive blocks of one text. They must be consumed before the next document is requested.
type Document = Iterable[str]

_TABLE_SUFFIXES = {*delimited.SUFFIXES, *excel.SUFFIXES, *json_records.SUFFIXES, ".xls", ".parquet"}
_MAX_LOGGED_ERROR_COUNT = 3  # for the unreadable files of a directory


def iterate_documents(source: str, options: ReadOptions) -> Iterator[Document]:
    """Yield a text file as one document, and each row of a table as one."""
    path = Path(source)
    is_dataset_name = source != "-" and not path.exists()
    if path.is_dir():
        yield from _iterate_directory_documents(path, options)
    elif is_dataset_name and source.partition(":")[0] in hub_datasets.LINE_DATASETS:
        # The rows are the lines of one text, with "" for a blank line.
        yield (line or "\n" for line in _iterate_row_texts(source, options))
    elif is_dataset_name or get_content_suffix(source) in _TABLE_SUFFIXES:
        yield from _iterate_row_documents(source, options)
    else:
        yield from _iterate_file_documents(source, options)


def _iterate_file_documents(source: str, options: ReadOptions) -> Iterator[Document]:
    """Read a file or standard input whose name does not show whether it is a table."""
    with ExitStack() as open_files:
        file, suffix = open_content(source, open_files)
        if suffix in _TABLE_SUFFIXES:  # the member of a zip archive
            yield from _iterate_row_documents(source, options)
            return
        text_file = TextFile(file, source)
        first_line = next(text_file.iterate_blocks(), "").partition("\n")[0]
        has_json_records = json_records.is_record_start(first_line)
        # Standard input cannot be opened a second time as a table.
        if source != "-" and (options.columns.text or has_json_records):
            yield from _iterate_row_documents(source, options)
            return
        for warning in text_file.warnings:
            options.log(f"{source}: {warning}")
        yield text_file.iterate_blocks()


def _iterate_directory_documents(directory: Path, options: ReadOptions) -> Iterator[Document]:
    """Read all files below directory. Skip and log models, and unreadable files such as images."""

    def skip_model_directory(subdirectory: Path) -> bool:
        is_model = _is_model_directory(subdirectory)
        if is_model:  # such as the previous run's, if --out is inside directory
            options.log(f"Excluded {subdirectory}, which holds a model.")
        return is_model

    # Shards share their columns, so each distinct message is logged only once.
    file_options = replace(options, log=cache(options.log))
    errors = []
    for path in directory_tree.iterate_files(directory, should_skip=skip_model_directory):
        if find_owning_run(path) is not None:  # such as a classifier's examples page
            continue
        documents = iterate_documents(str(path), file_options)
        try:
            first_document = next(documents, None)
        except InputError as error:
            errors.append(str(error))
            continue
        if first_document is not None:
            yield first_document
            yield from documents
    if errors:
        details = " ".join(errors[:_MAX_LOGGED_ERROR_COUNT])
        options.log(f"Excluded {format_count(len(errors), 'file')}. {details}")


def _is_model_directory(directory: Path) -> bool:
    """Return whether directory holds a saved model, a transformers model or an unfinished run."""
    return (
        ((directory / MANIFEST_FILE).exists() and (directory / MEMBERS_DIRECTORY).is_dir())
        or (directory / "model.safetensors").exists()
        or (directory / CHECKPOINT_DIRECTORY).exists()
    )


def _iterate_row_documents(source: str, options: ReadOptions) -> Iterator[Document]:
    return ([text] for text in _iterate_row_texts(source, options))


def _iterate_row_texts(source: str, options: ReadOptions) -> Iterator[str]:
    """Yield each row's dialogue, or its text and pair columns joined by line breaks."""
    for table in open_tables([source], options):
        dialogue_columns = [] if options.columns.text else find_dialogue_columns(table.header)
        columns = Columns(text=tuple(dialogue_columns)) if dialogue_columns else options.columns
        column_indices = resolve_columns(table, columns, model_columns=None, is_labeled=False)
        input_names = column_indices.columns.input_names
        options.log(f"Reading the text of each row from {format_list(input_names)}.")
        if not options.columns.text:
            _log_unread_text_columns(table, input_names, options.log)
        for row in table.rows:
            if dialogue_columns:
                row_number, cells = row
                dialogue_cells = [cells[index] for index in column_indices.text]
                yield render_dialogue(dialogue_cells, table.format_location(row_number))
            else:
                yield from map("\n".join, column_indices.extract_inputs([row]).iterate_rows())


def _log_unread_text_columns(
    table: Table, input_names: tuple[str, ...], log: Callable[[str], None]
) -> None:
    sample_rows = table.peek_rows(SAMPLE_ROW_COUNT)
    unread_names = [
        name
        for index, name in enumerate(table.header)
        if name.strip()
        and name.strip() not in input_names
        and is_free_text([row[index] for row in sample_rows])
    ]
    if unread_names:
        log(
            f"The text in {format_list(unread_names)} is not read. Name each column to read with "
            "--text."
        )
