"""Read files with one text per line: plain text, and fastText's `__label__name text` format."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.io.text_file import TextFile
from textlathe.errors import InputError

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s?")
# What can follow a label when the space after it is missing.
_NON_SPACE_SEPARATOR = re.compile(r"[,;|]|__label__")
_SAMPLE_LINE_COUNT = 2000
_MAX_QUOTED_LENGTH = 60  # characters of a line that an error message shows


def read_plain_lines(text_file: TextFile) -> Table:
    """Return a table with the single column text, and a row for every line, even a blank one."""
    rows: Iterator[NumberedRow] = (
        (line_number, [line.rstrip("\r\n")])
        for line_number, line in enumerate(text_file.iterate_lines(), 1)
    )
    return Table(text_file.name, ["text"], rows, has_header=False)


def is_fasttext(first_line: str) -> bool:
    return _FASTTEXT_LABEL.search(first_line) is not None


def read_fasttext(text_file: TextFile) -> Table:
    """Return a table with the columns text and label. Several labels on a line become a list."""
    rows = _iterate_fasttext_rows(text_file)
    return Table(text_file.name, ["text", "label"], rows, has_header=False)


def _iterate_fasttext_rows(text_file: TextFile) -> Iterator[NumberedRow]:
    valid_labels = _find_valid_labels(text_file)
    for line_number, line in enumerate(text_file.iterate_lines(), 1):
        if not line.strip():
            continue
        labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
        for label in labels:
            if _is_joined_to_text(label, valid_labels):
                token = f"__label__{label}"[:_MAX_QUOTED_LENGTH]
                raise InputError(
                    f"{text_file.name}, line {line_number}: no space after the label in "
                    f"{token!r}. Separate each label from the text with a space."
                )
        text = _FASTTEXT_LABEL.sub("", line).strip()
        label_cell = labels if len(labels) > 1 else "".join(labels)  # "" without a label
        yield line_number, [text, label_cell]


def _find_valid_labels(text_file: TextFile) -> set[str]:
    """Return the labels in the first lines that contain no separator and are beside a text."""
    with closing(text_file.iterate_lines()) as lines:
        return {
            label
            for line in islice(lines, _SAMPLE_LINE_COUNT)
            if _FASTTEXT_LABEL.sub("", line).strip()
            for label in _FASTTEXT_LABEL.findall(line)
            if not _NON_SPACE_SEPARATOR.search(label)
        }


def _is_joined_to_text(label: str, valid_labels: set[str]) -> bool:
    """Return whether label seems to include the start of the text, for lack of a space.

    "Food,Drink" is accepted in a file that has valid labels, unless "Food" is one of them.
    """
    prefix = _NON_SPACE_SEPARATOR.split(label, maxsplit=1)[0]
    return not valid_labels or (prefix != label and prefix in valid_labels)
