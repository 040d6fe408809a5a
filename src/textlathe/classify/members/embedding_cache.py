"""Cache embeddings on disk between runs. A text is stored only as a hash."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.inference.scorers.base import Network
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.cache import get_cache_directory

_MAX_ROW_COUNT = 1_000_000  # about 2 GB at a hidden size of 768; the oldest are evicted
_FORMAT = b"3"  # Part of every key. A stored value is a float16 vector, then its CRC-32.
_CHECKSUM_BYTES = 4
# SQLITE_ERROR means another schema. Other codes, such as SQLITE_BUSY, are transient.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRIMARY_CODE_MASK = 0xFF


class CachedEncoder:
    """Wraps a network's run method. If the cache is unusable, every row is computed.

    fingerprint is that of a `TextEmbedder`. If it is None, nothing is cached.
    """

    def __init__(self, network: Network, fingerprint: bytes | None) -> None:
        self._network = network
        self._directory = get_cache_directory()
        # The key depends on the weights and not on their name, since a directory can change.
        self._fingerprint = fingerprint

    def run(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the embeddings [rows, hidden size], computing only those that are not cached."""
        if self._fingerprint is None:
            return self._network.run(tokens)
        prefix = _FORMAT + self._fingerprint
        keys = [_compute_key(prefix, tokens.get_row(row)) for row in range(len(tokens))]
        vectors = self._read_vectors(keys)
        missing_rows = {key: row for row, key in enumerate(keys) if key not in vectors}
        if missing_rows:
            embeddings = self._network.run(tokens.take(np.array(list(missing_rows.values()))))
            # The rounded values are returned too, so that results do not depend on the cache.
            rounded_vectors = map(bytes, embeddings.astype(np.float16))
            new_vectors = dict(zip(missing_rows, rounded_vectors, strict=True))
            self._write_vectors(new_vectors)
            vectors |= new_vectors
        return np.array([np.frombuffer(vectors[key], np.float16) for key in keys], np.float32)

    def _read_vectors(self, keys: list[bytes]) -> dict[bytes, bytes]:
        query = "SELECT CAST(vector AS BLOB) FROM embeddings WHERE key = ? AND vector IS NOT NULL"
        vectors = {}
        with suppress(OSError, sqlite3.Error), self._open_database() as database:
            for key in keys:
                for (value,) in database.execute(query, [key]):
                    vector = value[:-_CHECKSUM_BYTES]
                    if value == _append_checksum(key, vector):
                        vectors[key] = vector
        return vectors

    def _write_vectors(self, vectors: dict[bytes, bytes]) -> None:
        rows = ((key, _append_checksum(key, vector)) for key, vector in vectors.items())
        with suppress(OSError, sqlite3.Error), self._open_database() as database, database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
            database.execute(
                "DELETE FROM embeddings WHERE rowid <= (SELECT max(rowid) FROM embeddings) - ?",
                [_MAX_ROW_COUNT],
            )

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection. A corrupt file is deleted, so the next write rebuilds it."""
        if self._directory is None:
            raise PermissionError
        file = self._directory / "embeddings.sqlite"
        file.touch(mode=0o600)  # Embeddings reveal much of their texts.
        try:
            with closing(sqlite3.connect(file)) as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS embeddings (key BLOB UNIQUE, vector BLOB)"
                )
                yield database
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK in _CORRUPTION_CODES:
                file.unlink(missing_ok=True)
            raise


def _compute_key(prefix: bytes, token_ids: IntArray) -> bytes:
    """Special tokens mark the chunks of a long text, so its ids determine its embedding."""
    return hashlib.sha256(prefix + token_ids.tobytes()).digest()[:16]


def _append_checksum(key: bytes, vector: bytes) -> bytes:
    """SQLite detects corruption of its own structures, but not of the contents of a row."""
    return vector + zlib.crc32(key + vector).to_bytes(_CHECKSUM_BYTES, "little")
