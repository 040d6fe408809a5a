"""Give one writer at a time access to an output directory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from textlathe.errors import InputError
from textlathe.storage.atomic_directory import complete_commit, remove_abandoned_transactions

LOCK_NAME = ".textlathe-lock"


@contextmanager
def lock_directory(directory: Path, *, reentrant: bool = False) -> Iterator[None]:
    """Create and lock directory, or raise InputError if another writer holds it.

    The operating system releases the lock of a killed process, and the next holder cleans up
    after it. If reentrant is true, a thread that already holds the lock proceeds. Directories
    that this call created are removed again if they stay empty.
    """
    lock_path = directory.resolve() / LOCK_NAME
    lock = filelock.FileLock(lock_path, blocking=False, is_singleton=True)
    in_use_message = (
        f"{directory} is locked by another textlathe run. Wait for that run to finish, or choose "
        "another output directory."
    )
    if lock.is_locked:
        if not reentrant:
            raise InputError(in_use_message)
        yield
        return
    if directory.is_file():
        raise InputError(f"{directory} is a file; the output must be a directory.")

    with ExitStack() as cleanup:
        try:
            for parent in reversed(lock_path.parents):
                if not parent.exists():
                    parent.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, parent)
            cleanup.enter_context(lock)
        except filelock.Timeout:
            raise InputError(in_use_message) from None
        except OSError as error:
            raise InputError(f"{directory} cannot be written: {error.strerror}.") from None
        cleanup.callback(_remove_lock_file, lock_path)
        complete_commit(directory)
        remove_abandoned_transactions(directory)
        yield


def _remove_lock_file(lock_path: Path) -> None:
    # Safe while the lock is held: filelock rejects a lock on an unlinked inode. Windows cannot
    # unlink an open file, and there filelock removes it on release.
    with suppress(OSError):
        lock_path.unlink()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
