"""Reject an output path that would overwrite an input or a file of a training run."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from textlathe.data.io import directory_tree
from textlathe.data.io.sources import expand_pattern
from textlathe.errors import InputError
from textlathe.storage.layout import find_owning_run


def validate_output_file(
    output_path: Path | None, sources: Sequence[str], *, is_corpus: bool = False
) -> None:
    """Raise InputError if output_path is read through sources, or belongs to a run.

    An input can hold more than the table that is read from it: other sheets, titles, formulas.
    is_corpus says that the top-level files of a source directory are read too.
    """
    if output_path is None:
        return
    if owner := find_owning_run(output_path):
        raise InputError(
            f"--out {output_path} is a file of the run in {owner}. Choose another file name."
        )
    if not output_path.exists():
        return
    _validate_output_is_not_input(f"--out {output_path}", output_path.stat(), sources, is_corpus)


def validate_output_page(output_path: Path | None, sources: Sequence[str]) -> None:
    """Raise InputError unless output_path is an HTML file that a command may write."""
    if output_path is None:
        return
    if output_path.suffix.lower() not in (".html", ".htm") or not output_path.parent.is_dir():
        raise InputError(
            f"--out takes an .html file in a directory that exists, and not {output_path}."
        )
    validate_output_file(output_path, sources, is_corpus=True)


def validate_standard_output(sources: Sequence[str], *, is_corpus: bool = False) -> None:
    """Raise InputError if standard output is redirected to a file that is read through sources."""
    try:
        output_status = os.fstat(sys.stdout.fileno())
    except OSError, AttributeError:  # stdout is closed (None), or has no file descriptor.
        return
    if stat.S_ISREG(output_status.st_mode):  # A terminal can be both stdin and stdout.
        _validate_output_is_not_input("Standard output", output_status, sources, is_corpus)


def validate_output_directory(output_directory: Path, sources: Sequence[str]) -> None:
    """Raise InputError if a source lies among the entries that a run replaces or deletes."""
    for path in (Path(match) for source in sources for match in expand_pattern(source)):
        if path.exists() and find_owning_run(path) == output_directory.resolve():
            raise InputError(
                f"The input {path} is among the files that a run in --out {output_directory} "
                "replaces. Move the input, or choose another output directory."
            )


def _validate_output_is_not_input(
    output_name: str, output_status: os.stat_result, sources: Sequence[str], is_corpus: bool
) -> None:
    for source in sources:
        input_statuses = _iterate_file_statuses(source, is_corpus)
        if any(os.path.samestat(status, output_status) for status in input_statuses):
            raise InputError(
                f"{output_name} is the input {source!r}, or part of it. Choose another file name."
            )


def _iterate_file_statuses(source: str, is_corpus: bool) -> Iterator[os.stat_result]:
    """Yield the status of each file that source names. Links resolve to the same status."""
    if source == "-":
        try:
            yield os.fstat(sys.stdin.fileno())
        except OSError:  # In a notebook or a test, stdin has no file descriptor.
            return
    for path in map(Path, expand_pattern(source)):
        if path.is_dir():
            files = (
                file
                for file in directory_tree.iterate_files(path)
                if is_corpus or file.parent != path
            )
            yield from (file.stat() for file in files)
        elif path.exists():
            yield path.stat()
