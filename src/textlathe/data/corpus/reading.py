"""Build a corpus from the sources of a command, or from the arguments of the Python API."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.dialogues import find_dialogue_columns, render_dialogue
from textlathe.data.corpus.documents import Document, iterate_documents
from textlathe.data.frames import convert_to_inputs
from textlathe.data.io.sources import ReadOptions, expand_pattern, open_content
from textlathe.data.io.text_file import TextFile
from textlathe.data.python_values import read_frame_rows
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError


def read_corpus(
    sources: Sequence[str],
    log: Callable[[str], None],
    *,
    text_columns: Sequence[str] = (),
    sheet: str | None = None,
    split: str = "train",
) -> Corpus:
    """Read sources as one corpus. A text file is one document, and so is each row of a table.

    Args:
        sources: Paths, glob patterns, dataset names, or "-" for standard input.
        log: Receives messages about the columns that are read and the files that are skipped.
        text_columns: The columns to read from a table. They are inferred by default.
        sheet: The worksheet to read from a workbook.
        split: The split to read from a source that has several.
    """
    options = ReadOptions(
        columns=Columns(text=tuple(text_columns)),
        model_columns=None,
        sheet=sheet,
        split=split,
        is_labeled=False,
        log=log,
    )
    matches = [match for pattern in sources for match in expand_pattern(pattern)]
    name = matches[0] if len(matches) == 1 else f"{matches[0]} and {len(matches) - 1:,} more"
    documents = (document for match in matches for document in iterate_documents(match, options))
    return Corpus.from_documents(name, documents)


def read_standard_input() -> str:
    """Return the text of standard input, without the final line break that `echo` adds."""
    with ExitStack() as open_files:
        text_file = TextFile(open_content("-", open_files).file, "standard input")
        return "".join(text_file.iterate_blocks()).removesuffix("\n")


def convert_to_corpus(
    documents: object, log: Callable[[str], None], text_columns: Sequence[str] = ()
) -> Corpus:
    """Return documents as a corpus.

    Args:
        documents: Strings in a list, Series or iterator; a DataFrame; or one or more Paths.
        log: Receives the messages of read_corpus, if documents are paths.
        text_columns: The columns to read from a DataFrame or a table. They are inferred by default.
    """
    if isinstance(documents, str | bytes):
        raise InputError("Pass a list of texts, such as [text], or a file as a pathlib.Path.")
    items = documents if isinstance(documents, list | tuple) and documents else [documents]
    if all(isinstance(item, Path) for item in items):
        return read_corpus([str(path) for path in items], log, text_columns=text_columns)

    frame_columns = list(map(str, getattr(documents, "columns", ())))
    dialogue_columns = [] if text_columns else find_dialogue_columns(frame_columns)
    if dialogue_columns:
        documents = _render_frame_dialogues(documents, dialogue_columns)
    elif not isinstance(documents, Iterator):
        inputs, _ = convert_to_inputs(documents, Columns(text=tuple(text_columns)))
        documents = map("\n".join, inputs.iterate_rows())
    return Corpus.from_documents("The corpus", map(_convert_to_document, documents))


def _render_frame_dialogues(frame: object, column_names: list[str]) -> Iterator[str]:
    header, rows = read_frame_rows(frame)
    column_indices = list(map(header.index, column_names))
    for row_index, row in enumerate(rows):
        yield render_dialogue([row[index] for index in column_indices], f"X, row {row_index}")


def _convert_to_document(value: object) -> Document:
    if not isinstance(value, str):
        raise InputError(f"A document must be a string, not {type(value).__name__}.")
    return [value]
