"""A corpus, copied to a temporary file and indexed by chunks that can be sampled at random.

Sources are read only once, so a pipe or a generator works, and memory holds only the index.
"""

import hashlib
import tempfile
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, Self

import numpy as np

from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, IntArray
from textlathe.runtime.cache import get_cache_directory
from textlathe.runtime.formatting import format_bytes, format_count

_DOCUMENT_TERMINATOR = b"\xff"  # never occurs in UTF-8

# The chunks of a small corpus are shorter, so that it has enough of them to hold some out.
_MIN_CHUNK_COUNT = 40
_MIN_CHUNK_LIMIT_BYTES = 64
_MAX_CHUNK_LIMIT_BYTES = 4096

# The columns of the chunk index. Corpus.fingerprint depends on their order.
_INDEX_COLUMN_COUNT = 4
_OFFSET, _BYTE_COUNT, _CHECKSUM, _DOCUMENT_INDEX = range(_INDEX_COLUMN_COUNT)


class TextChunk(NamedTuple):
    """A contiguous part of one document."""

    text: str
    ends_document: bool
    document_index: int


@dataclass(frozen=True)
class Corpus:
    """Some chunks of a file of documents. Samples and splits share the file."""

    name: str  # for messages
    document_count: int
    _file: IO[bytes]
    _file_digest: bytes
    _chunk_index: IntArray  # [chunks, _INDEX_COLUMN_COUNT], in the order of the file

    @classmethod
    def from_documents(cls, name: str, documents: Iterable[Iterable[str]]) -> Self:
        """Build a corpus from documents, each an iterable of text blocks, skipping blank ones."""
        # Not in /tmp, which can be backed by memory. The corpus keeps the file open.
        file = tempfile.TemporaryFile(dir=get_cache_directory())  # noqa: SIM115
        document_count = sum(_write_document(blocks, file) for blocks in documents)
        if not document_count:
            raise InputError(f"{name}: it holds no text.")
        file.truncate()
        chunk_index = _build_chunk_index(file, file_size=file.tell())
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[arg-type,unused-ignore]
        return cls(name, document_count, file, digest.digest(), chunk_index)

    @property
    def byte_count(self) -> int:
        """The size of the text in UTF-8, plus one byte for the end of each document."""
        return int(self.chunk_byte_counts.sum())

    @property
    def chunk_byte_counts(self) -> IntArray:
        return self._chunk_index[:, _BYTE_COUNT]

    @property
    def chunk_checksums(self) -> IntArray:
        return self._chunk_index[:, _CHECKSUM]

    @property
    def chunk_document_indices(self) -> IntArray:
        return self._chunk_index[:, _DOCUMENT_INDEX]

    @property
    def chunk_count(self) -> int:
        return len(self._chunk_index)

    @property
    def fingerprint(self) -> bytes:
        """A hash of the file and the selected chunks. Runs and the token cache save it."""
        return hashlib.sha256(self._file_digest + self._chunk_index.tobytes()).digest()

    def format_summary(self) -> str:
        documents = format_count(self.document_count, "document")
        return f"{self.name}: {documents}, {format_bytes(self.byte_count)}."

    def iterate_chunks(self) -> Iterator[TextChunk]:
        """Yield the chunks in their original order."""
        for offset, byte_count, _, document_index in self._chunk_index:
            self._file.seek(offset)
            content = self._file.read(byte_count)
            yield TextChunk(
                text=content.removesuffix(_DOCUMENT_TERMINATOR).decode(),
                ends_document=content.endswith(_DOCUMENT_TERMINATOR),
                document_index=document_index,
            )

    def read_document_centers(self, max_bytes: int) -> list[str]:
        """Return up to max_bytes from the middle of each document, which must be whole.

        The start and the end of a document are often boilerplate, such as a license.
        """
        _, starts = np.unique(self.chunk_document_indices, return_index=True)
        text_sizes = np.add.reduceat(self.chunk_byte_counts, starts) - len(_DOCUMENT_TERMINATOR)
        texts = []
        for offset, text_size in zip(self._chunk_index[starts, _OFFSET], text_sizes, strict=True):
            byte_count = min(text_size, max_bytes)
            self._file.seek(offset + (text_size - byte_count) // 2)
            texts.append(self._file.read(byte_count).decode(errors="ignore"))
        return texts

    def select_chunks(self, mask: BoolArray) -> Self:
        """Return the chunks in mask [chunks]. A document counts if any of its chunks remains."""
        chunk_index = self._chunk_index[mask]
        document_count = len(np.unique(chunk_index[:, _DOCUMENT_INDEX]))
        return replace(self, document_count=document_count, _chunk_index=chunk_index)

    def sample(self, byte_count: float) -> Self:
        """Return the chunks that mark_sample chooses."""
        return self.select_chunks(self.mark_sample(byte_count))

    def mark_sample(self, byte_count: float) -> BoolArray:
        """Mark random chunks of about byte_count bytes in total, the same ones in every run."""
        order = np.argsort(np.random.default_rng(0).random(self.chunk_count))
        cumulative_bytes = self.chunk_byte_counts[order].cumsum()
        is_sampled = np.zeros(self.chunk_count, bool)
        is_sampled[order[: np.searchsorted(cumulative_bytes, byte_count) + 1]] = True
        return is_sampled

    def mark_duplicate_chunks(self) -> BoolArray:
        """Return whether another chunk has the same content as each chunk."""
        _, content_ids, content_counts = np.unique(
            self.chunk_checksums, return_inverse=True, return_counts=True
        )
        return content_counts[content_ids] > 1

    def split_documents(self, document_count: int, seed: int) -> tuple[Self, Self]:
        """Return document_count random whole documents, and the remaining documents."""
        document_indices = self.chunk_document_indices
        shuffled_documents = np.random.default_rng(seed).permutation(np.unique(document_indices))
        is_selected = np.isin(document_indices, shuffled_documents[:document_count])
        return self.select_chunks(is_selected), self.select_chunks(~is_selected)

    def assign_sections(self, section_count: int) -> IntArray:
        """Return consecutive ids [chunks] of up to section_count contiguous, similar parts."""
        offsets = self.chunk_byte_counts.cumsum() - self.chunk_byte_counts
        section_indices = offsets * section_count // self.byte_count  # with gaps
        section_ids: IntArray = np.unique_inverse(section_indices).inverse_indices
        return section_ids


def _write_document(blocks: Iterable[str], file: IO[bytes]) -> bool:
    """Append a document to file and return True, or rewind and return False if it is blank."""
    start_offset = None  # looked up only if the first block is blank
    is_blank = True
    for block in blocks:
        if is_blank:
            is_blank = not block.strip()
            if is_blank and start_offset is None:
                start_offset = file.tell()
        file.write(block.replace("\r\n", "\n").encode("utf-8", "replace"))
    if not is_blank:
        file.write(_DOCUMENT_TERMINATOR)
    elif start_offset is not None:
        file.seek(start_offset)
    return not is_blank


def _build_chunk_index(file: IO[bytes], file_size: int) -> IntArray:
    max_chunk_bytes = max(file_size // _MIN_CHUNK_COUNT, _MIN_CHUNK_LIMIT_BYTES)
    max_chunk_bytes = min(max_chunk_bytes, _MAX_CHUNK_LIMIT_BYTES)
    flat_index = array("q")
    offset = 0
    document_index = 0
    while offset < file_size:
        file.seek(offset)
        content = file.read(max_chunk_bytes)
        chunk = content[: _find_chunk_end(content)]
        flat_index.extend((offset, len(chunk), zlib.crc32(chunk), document_index))
        if chunk.endswith(_DOCUMENT_TERMINATOR):
            document_index += 1
        offset += len(chunk)
    return np.array(flat_index).reshape(-1, _INDEX_COLUMN_COUNT)


def _find_chunk_end(content: bytes) -> int:
    """Return the end of the first document, or else of the last whole line, word or character."""
    if (terminator_offset := content.find(_DOCUMENT_TERMINATOR)) >= 0:
        return terminator_offset + 1
    if (newline_offset := content.rfind(b"\n")) >= 0:
        return newline_offset + 1
    if (space_offset := content.rfind(b" ")) > 0:
        return space_offset  # Tokenizers attach a space to the word after it.
    return len(content.decode(errors="ignore").encode())
