"""Decompress gzip, bzip2, xz and Zstandard files, and zip archives that hold one data file."""

import importlib
import shutil
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO

from textlathe.data.io.directory_tree import is_system_file
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
# Imported on demand, since a build of Python can lack any of these modules.
_MODULES_BY_SIGNATURE: dict[bytes | tuple[bytes, ...], str] = {
    b"\x1f\x8b": "gzip",
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): "bz2",
    b"\xfd7zXZ\x00": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd",
}
_ZIP_SIGNATURE = b"PK\x03\x04"
_SIGNATURE_BYTES = 10  # the length of the longest, which is that of bzip2
# An archive with one of these members is an Office or OpenDocument file.
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_DOCUMENTATION_STEMS = {"readme", "license", "licence"}
_MAX_LISTED_MEMBERS = 8


def decompress_file(
    file: IO[bytes], name: str, create_output: Callable[[], IO[bytes]]
) -> tuple[IO[bytes], str]:
    """Return the decompressed content of file, and the name of that content.

    A compressed file is decompressed into a new file from create_output. Any other is returned as
    it is. The name differs from name only for the member of a zip archive.
    """
    try:
        compressed = _open_compressed(file, name)
        if compressed is None:
            return file, name
        stream, content_name = compressed
        output = create_output()
        with stream:
            shutil.copyfileobj(stream, output)
    except InputError:
        raise
    except Exception as error:  # each module has its own exception classes for corrupt data
        raise InputError(f"{name}: cannot be read: decompression failed: {error}.") from error
    output.seek(0)
    return output, content_name


def _open_compressed(file: IO[bytes], name: str) -> tuple[IO[bytes], str] | None:
    """Return the decompressed stream and its file name, or None if file is not compressed.

    The signature decides, because browsers decompress downloads without renaming them.
    """
    signature = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    for prefix, module_name in _MODULES_BY_SIGNATURE.items():
        if signature.startswith(prefix):
            return importlib.import_module(module_name).open(file), name
    if signature.startswith(_ZIP_SIGNATURE) and not name.lower().endswith((".xlsx", ".ods")):
        return _open_only_member(file, name)
    return None


def _open_only_member(file: IO[bytes], name: str) -> tuple[IO[bytes], str] | None:
    """Return the archive's only data file and its name, or None if the archive is a document."""
    archive = zipfile.ZipFile(file)
    file.seek(0)
    if _OFFICE_MEMBERS.intersection(archive.namelist()):
        return None
    paths = [PurePosixPath(member.filename) for member in archive.infolist() if not member.is_dir()]
    paths = [path for path in paths if not any(map(is_system_file, path.parts))]
    data_paths = [path for path in paths if path.stem.lower() not in _DOCUMENTATION_STEMS] or paths
    if not data_paths:
        raise InputError(f"{name}: the zip archive holds no data file.")
    if len(data_paths) > 1:
        member_names = format_list(map(str, data_paths), _MAX_LISTED_MEMBERS)
        raise InputError(
            f"{name}: the zip archive holds {len(data_paths):,} files ({member_names}). Extract "
            "it, and name the files to read."
        )
    member_name = str(data_paths[0])
    try:
        return archive.open(member_name), member_name
    except (RuntimeError, KeyError) as error:  # a password, or an unsupported compression method
        raise InputError(
            f"{name}: cannot extract {member_name!r}: {error}. Extract it, and name that file."
        ) from error
