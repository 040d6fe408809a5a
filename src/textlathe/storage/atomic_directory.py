"""Replace several entries of a directory as one transaction, leaving the others in place.

The directory itself cannot be swapped: it may hold the user's files, or be a mount point or the
working directory. Instead, a single rename commits a complete staging directory, whose entries
are then moved into place. get_committed_path resolves every entry to its new version from that
rename on, so a reader needs no recovery step and no write access, wherever the writer stopped.

Writers must hold the directory's lock.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textlathe.storage.atomic_file import TEMPORARY_PREFIX, copy_permissions, make_temporary_path

_COMMIT_NAME = ".textlathe-commit"
_NEW_ENTRIES = "new"
_TOMBSTONES = "deleted"  # One empty file for each entry that the transaction deletes.


@contextmanager
def stage_directory(
    directory: Path,
    replaced_names: Iterable[str] = (),
    before_commit: Callable[[], None] | None = None,
) -> Iterator[Path]:
    """Yield an empty directory whose entries move into directory if the block succeeds.

    Entries in replaced_names are deleted if the block does not write them. Replaced files and
    subdirectories keep their permissions. before_commit runs once all entries are on disk.
    """
    complete_commit(directory)
    transaction = make_temporary_path(directory)
    staging_directory = transaction / _NEW_ENTRIES
    try:
        transaction.mkdir(mode=0o700)  # Private until its files have their final permissions.
        staging_directory.mkdir()
        (transaction / _TOMBSTONES).mkdir()
        yield staging_directory
        for name in replaced_names:
            if not (staging_directory / name).exists():
                (transaction / _TOMBSTONES / name).touch()
        _finalize_entries(staging_directory, directory)
        shutil.copymode(directory, transaction)
        if before_commit is not None:
            before_commit()
        transaction.rename(directory / _COMMIT_NAME)
    finally:
        shutil.rmtree(transaction, ignore_errors=True)
    try:
        complete_commit(directory)
    except KeyboardInterrupt:
        complete_commit(directory)  # Only a few renames remain, so finish them before exiting.
        raise


def get_committed_path(directory: Path, name: str) -> Path:
    """Return the path of the last committed version of directory / name, which may not exist."""
    commit = directory / _COMMIT_NAME
    pending_path = commit / _NEW_ENTRIES / name
    if pending_path.exists() or (commit / _TOMBSTONES / name).exists():
        return pending_path
    return directory / name


def complete_commit(directory: Path) -> None:
    """Move the entries of a committed transaction into place. Idempotent."""
    commit = directory / _COMMIT_NAME
    if commit.is_symlink() or not commit.is_dir():
        return
    for tombstone in (commit / _TOMBSTONES).iterdir():
        remove_atomic(directory / tombstone.name)
    for entry in sorted((commit / _NEW_ENTRIES).iterdir()):
        if entry.is_dir():  # A rename cannot replace a non-empty directory.
            remove_atomic(directory / entry.name)
        entry.replace(directory / entry.name)
    remove_atomic(commit)


def remove_atomic(path: Path) -> None:
    """Delete path if it exists. A tree is renamed first, so it is never partially deleted."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(make_temporary_path(path.parent)), ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_abandoned_transactions(directory: Path) -> None:
    """Delete the temporary subdirectories that killed writers left in directory.

    Temporary files stay: open_atomic takes no lock, so their writer may still be running.
    """
    for path in directory.glob(f"{TEMPORARY_PREFIX}*/"):
        shutil.rmtree(path, ignore_errors=True)


def _finalize_entries(staging_directory: Path, directory: Path) -> None:
    for path in list(staging_directory.rglob("*")):
        if path.is_file():
            with path.open("r+b") as file:  # The commit must not reach the disk before the data.
                os.fsync(file.fileno())
        replaced_path = directory / path.relative_to(staging_directory)
        if replaced_path.exists() and replaced_path.is_dir() == path.is_dir():
            copy_permissions(replaced_path, path)
