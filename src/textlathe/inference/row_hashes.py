"""Salted hashes by which a model recognizes its training and validation rows without their text."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from textlathe.data.inputs import InputBatch
from textlathe.runtime.array_types import BoolArray
from textlathe.storage.layout import ROW_HASHES_FILE
from textlathe.storage.serialization import write_arrays

# With a million training rows, a new row matches by chance with probability 5e-14.
_HASH_DTYPE = np.dtype("<u8")


@dataclass(frozen=True, eq=False)
class RowHashes:
    """A 64-bit BLAKE2b hash of each distinct non-empty row."""

    salt: bytes
    hashes: NDArray[np.uint64]  # sorted and unique, so they reveal no row order and no label

    @classmethod
    def from_texts(cls, inputs: InputBatch, data_digest: str) -> Self:
        """Hash inputs with a salt derived from data_digest, so that runs stay reproducible."""
        salt = hashlib.blake2b(data_digest.encode(), digest_size=hashlib.blake2b.SALT_SIZE).digest()
        hashes, has_text = _hash_rows(inputs, salt)
        return cls(salt, np.unique(hashes[has_text]))

    def add_rows(self, inputs: InputBatch) -> Self:
        """Return hashes that match inputs too."""
        hashes, has_text = _hash_rows(inputs, self.salt)
        return type(self)(self.salt, np.union1d(self.hashes, hashes[has_text]))

    def match_rows(self, inputs: InputBatch) -> BoolArray:
        """Return whether each row was hashed, ignoring case and white space."""
        queries = _hash_rows(inputs, self.salt)[0]
        # np.isin would sort all saved hashes again on every call.
        return self.hashes.searchsorted(queries, "right") > self.hashes.searchsorted(queries)

    def save(self, members_directory: Path) -> None:
        salt = np.frombuffer(self.salt, np.uint8)
        write_arrays(members_directory / ROW_HASHES_FILE, salt=salt, hashes=self.hashes)

    @classmethod
    def load(cls, members_directory: Path) -> Self | None:
        """Return the saved hashes, or None if the model has none."""
        if not (members_directory / ROW_HASHES_FILE).exists():
            return None
        arrays = load_file(members_directory / ROW_HASHES_FILE)
        return cls(arrays["salt"].tobytes(), arrays["hashes"])


def _hash_rows(inputs: InputBatch, salt: bytes) -> tuple[NDArray[np.uint64], BoolArray]:
    """Return the hash of each row, and whether the row has any text."""
    digests = bytearray()
    has_text = []
    for key in inputs.iterate_keys():
        content = key.encode("utf-8", "surrogatepass")
        digests += hashlib.blake2b(content, digest_size=_HASH_DTYPE.itemsize, salt=salt).digest()
        has_text.append(bool(key))
    return np.frombuffer(digests, _HASH_DTYPE), np.array(has_text, dtype=bool)
