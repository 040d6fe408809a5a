"""The format of token files, and their eviction from the cache directory.

A token file is a header followed by the token ids. The header holds the byte count of the text, and
a CRC-32 of the ids and that count.
"""

import hashlib
import struct
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from textlathe.runtime.array_types import IntArray
from textlathe.storage.atomic_file import TEMPORARY_PREFIX

_FORMAT_VERSION = b"2"
_SUFFIX = ".tokens"
_HEADER = struct.Struct("<QQ")
_CHECKSUM_BLOCK_BYTES = 2**20
_MAX_CACHE_BYTES = 10e9  # in addition to the file that is being written
_MAX_TEMPORARY_FILE_AGE_SECONDS = 24 * 3600  # The writer of an older one has terminated.


def get_token_file_path(cache_directory: Path, cache_key: bytes) -> Path:
    """Return the path for cache_key, which must include everything that determines the ids."""
    return cache_directory / (hashlib.sha256(_FORMAT_VERSION + cache_key).hexdigest() + _SUFFIX)


def write_token_file(file: IO[bytes], blocks: Iterable[tuple[IntArray, int]]) -> None:
    """Write blocks, each an array of token ids and the byte count of their text."""
    text_byte_count = 0
    checksum = 0
    file.seek(_HEADER.size)
    for ids, block_text_byte_count in blocks:
        content = ids.tobytes()
        file.write(content)
        checksum = zlib.crc32(content, checksum)
        text_byte_count += block_text_byte_count
    file.seek(0)
    file.write(_pack_header(text_byte_count, checksum))
    file.flush()


def map_token_file(file: IO[bytes], dtype: type[np.integer[Any]]) -> tuple[IntArray, int]:
    """Return the memory-mapped ids, which outlive file, and the byte count of their text."""
    content = np.asarray(np.memmap(file, mode="r"))
    text_byte_count, _ = _HEADER.unpack_from(content.data)
    return content[_HEADER.size :].view(dtype), text_byte_count


def is_valid_token_file(path: Path) -> bool:
    """Return whether the file at path exists and matches the checksum in its header."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
            checksum = 0
            while block := file.read(_CHECKSUM_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
        text_byte_count, _ = _HEADER.unpack(header)
    except OSError, struct.error:
        return False
    return header == _pack_header(text_byte_count, checksum)


def evict_token_files(cache_directory: Path) -> None:
    """Delete abandoned temporary files, and the least recently used token files over the limit."""
    with suppress(OSError):  # Another run may have a file open, or may have deleted it.
        for path in cache_directory.glob(f"{TEMPORARY_PREFIX}*"):
            if time.time() - path.stat().st_mtime > _MAX_TEMPORARY_FILE_AGE_SECONDS:
                path.unlink()
        token_paths = cache_directory.glob(f"*{_SUFFIX}")
        total_bytes = 0
        for path in sorted(token_paths, key=lambda path: path.stat().st_mtime, reverse=True):
            total_bytes += path.stat().st_size
            if total_bytes > _MAX_CACHE_BYTES:
                path.unlink()


def _pack_header(text_byte_count: int, ids_checksum: int) -> bytes:
    checksum = zlib.crc32(text_byte_count.to_bytes(8, "little"), ids_checksum)
    return _HEADER.pack(text_byte_count, checksum)
