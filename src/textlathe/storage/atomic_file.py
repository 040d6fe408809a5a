"""Replace a file atomically."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

TEMPORARY_PREFIX = ".textlathe-tmp-"
OWNER_ONLY_MODE = 0o600
_DEFAULT_MODE = 0o666


def make_temporary_path(directory: Path) -> Path:
    """Return an unused path in directory. It is hidden, so input patterns do not match it."""
    return directory / f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}"


@contextmanager
def open_atomic(path: Path, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Yield a binary file that replaces path if the block succeeds, and is deleted otherwise.

    A symbolic link is followed. A replaced file keeps its permissions, unless private is true,
    which restricts the file to its owner.
    """
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    keeps_permissions = path.exists() and not private
    initial_mode = OWNER_ONLY_MODE if private or keeps_permissions else _DEFAULT_MODE
    temporary_path = make_temporary_path(path.parent)
    try:
        file = open(temporary_path, "xb", opener=partial(os.open, mode=initial_mode))  # noqa: SIM115
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):  # On a full disk, close fails too and would mask the error.
                file.close()
            raise
        file.close()
        if keeps_permissions and path.exists():
            copy_permissions(path, temporary_path)
        temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text_atomic(path: Path, text: str, *, private: bool = False) -> None:
    """Replace path with text in UTF-8. Lone surrogates become question marks."""
    with open_atomic(path, private=private) as file:
        file.write(text.encode(errors="replace"))


def copy_permissions(source: Path, destination: Path) -> None:
    """Give destination the mode of source, and its owner and group where that is permitted."""
    source_status = source.stat()
    if os.name == "posix":
        # Separate calls, because only root may change the owner and any member the group.
        for user_id, group_id in ((-1, source_status.st_gid), (source_status.st_uid, -1)):
            with suppress(OSError):
                os.chown(destination, user_id, group_id)
    destination.chmod(stat.S_IMODE(source_status.st_mode))
