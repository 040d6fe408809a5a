"""Checksums of the files under members/, which detect a truncated or corrupted copy.

They guard against accidents, not tampering: whoever can edit a file can edit the manifest too.
Every load hashes every file, so the hash is XXH3. On one Zen 3 core it takes 4.5 GB/s, against
1.6 GB/s for zlib.crc32 and 1.1 GB/s for SHA-256.
"""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

import xxhash

from textlathe.storage.layout import MEMBERS_DIRECTORY
from textlathe.storage.manifest import FileRecord


def build_file_records(
    members_directory: Path, optional_paths: Collection[str] = ()
) -> dict[str, FileRecord]:
    """Return the manifest's record of each file in members_directory, by relative POSIX path."""
    records: dict[str, FileRecord] = {}
    for path in sorted(filter(Path.is_file, members_directory.rglob("*"))):
        relative_path = path.relative_to(members_directory).as_posix()
        records[relative_path] = {"size": path.stat().st_size, "xxh3_64": _compute_checksum(path)}
        if relative_path in optional_paths:
            records[relative_path]["is_optional"] = True
    return records


def verify_file_records(members_directory: Path, records: Mapping[str, FileRecord]) -> None:
    """Raise a ValueError that names the first file that is missing or differs from its record.

    Files without a record, such as .DS_Store, are ignored.
    """
    for relative_path, record in records.items():
        path = members_directory / relative_path
        name = f"{MEMBERS_DIRECTORY}/{relative_path}"
        if not path.is_file():
            if record.get("is_optional"):
                continue
            raise ValueError(f"{name} is missing")
        size = path.stat().st_size
        if size != record["size"]:
            raise ValueError(f"{name} has {size:,} bytes, but was saved with {record['size']:,}")
        if _compute_checksum(path) != record["xxh3_64"]:
            raise ValueError(f"{name} does not match its checksum, so it changed after saving")


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
