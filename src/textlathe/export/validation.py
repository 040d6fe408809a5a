"""Validate the source of an export, and lock its output directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from textlathe.errors import InputError
from textlathe.storage.directory_lock import LOCK_NAME, lock_directory
from textlathe.storage.manifest import Manifest
from textlathe.storage.model_directory import read_manifest


@contextmanager
def lock_export_directory(model_directory: Path, output_directory: Path) -> Iterator[Manifest]:
    """Lock output_directory, which must be new or empty, and yield the model's manifest."""
    manifest = read_manifest(model_directory)
    if manifest["is_exported"]:
        raise InputError(
            f"{model_directory} is already an export. Pass the directory that `train` wrote."
        )
    with lock_output_directory(output_directory):
        yield manifest


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Lock output_directory, which must be new or empty."""
    with lock_directory(output_directory):
        if any(entry.name != LOCK_NAME for entry in output_directory.iterdir()):
            raise InputError(
                f"Output directory {output_directory} is not empty. "
                "Export to a new or empty directory."
            )
        yield
