"""Read a directory that has one subdirectory per label and one file per text."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.io.text_file import TextFile
from textlathe.data.schema.column_names import SPLIT_NAMES
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count, format_list

_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}


def read_directory(directory: Path) -> Table:
    """Return a table with the columns file, text and label, in the order of the paths."""
    label_directories = [entry for entry in _list_entries(directory) if entry.is_dir()]
    if not label_directories:
        raise InputError(
            f"{directory}: a directory needs one subdirectory per label, with one file per text. "
            "To read the tables in this directory, pass their file names."
        )
    labels = [label_directory.name for label_directory in label_directories]
    lowercase_labels = {label.lower() for label in labels}
    if "train" in lowercase_labels and lowercase_labels <= SPLIT_NAMES:
        raise InputError(
            f"{directory}: {format_list(labels)} are splits, not labels. Pass one of these "
            "subdirectories."
        )
    labeled_paths = [
        (path, label_directory.name)
        for label_directory in label_directories
        for path in iterate_files(label_directory)
    ]
    warnings: list[str] = []
    return Table(
        str(directory),
        ["file", "text", "label"],
        _iterate_rows(directory, labeled_paths, warnings),
        location_unit="file",
        has_header=False,
        warnings=warnings,
    )


def iterate_files(
    directory: Path, should_skip: Callable[[Path], bool] = lambda subdirectory: False
) -> Iterator[Path]:
    """Yield the files under directory, recursively and in sorted order, except system files.

    A subdirectory is omitted if should_skip is true for it, or if it is a symbolic link, which
    could form a cycle.
    """
    for entry in _list_entries(directory):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not (entry.is_symlink() or should_skip(entry)):
            yield from iterate_files(entry, should_skip)


def is_system_file(name: str) -> bool:
    """Return whether name is that of a hidden file, or of metadata that a file manager writes."""
    return name.startswith(".") or name.lower() in _SYSTEM_FILE_NAMES


def _list_entries(directory: Path) -> list[Path]:
    return sorted(entry for entry in directory.iterdir() if not is_system_file(entry.name))


def _iterate_rows(
    directory: Path, labeled_paths: list[tuple[Path, str]], warnings: list[str]
) -> Iterator[NumberedRow]:
    """Yield a row for each file, then append one warning for all files that are not Unicode."""
    legacy_encoding_counts: Counter[str] = Counter()
    for file_number, (path, label) in enumerate(labeled_paths, 1):
        text, legacy_encoding = _read_text(path)
        if legacy_encoding:
            legacy_encoding_counts[legacy_encoding] += 1
        yield file_number, [path.relative_to(directory).as_posix(), text, label]
    if legacy_encoding_counts:
        warnings.append(
            f"Not UTF-8: {format_count(legacy_encoding_counts.total(), 'file')}, whose encoding "
            f"was guessed as {format_list(legacy_encoding_counts)}. If characters are wrong, save "
            "the files as UTF-8."
        )


def _read_text(path: Path) -> tuple[str, str | None]:
    """Return the text of the file, and its encoding if that is a guessed code page."""
    try:
        with path.open("rb") as file:
            text_file = TextFile(file, str(path))
            return "".join(text_file.iterate_lines()), text_file.legacy_encoding
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
