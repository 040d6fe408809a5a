"""Tokenize a corpus into one array of ids, in a memory-mapped file that later runs reuse."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby, islice
from typing import IO, Any

import numpy as np

from textlathe.data.corpus import token_cache
from textlathe.data.corpus.corpus import Corpus, TextChunk
from textlathe.data.corpus.sequence_packing import SequencePacking
from textlathe.errors import InputError
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.cache import get_cache_directory
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.storage.atomic_file import open_atomic

_CHUNKS_PER_BATCH = 512
_MAX_BINCOUNT_TOKENS = 4_000_000  # np.bincount copies its input to 64-bit integers


@dataclass(frozen=True)
class TokenStream:
    """The token ids of a corpus, document after document."""

    ids: IntArray  # [tokens], read-only
    text_byte_count: int  # the UTF-8 size of the text that ids encode, for bits per byte

    def count_tokens(self, vocabulary_size: int) -> IntArray:
        """Return how often each id occurs, as [vocabulary_size]."""
        blocks = np.array_split(self.ids, len(self.ids) // _MAX_BINCOUNT_TOKENS + 1)
        return reduce(np.add, (np.bincount(block, minlength=vocabulary_size) for block in blocks))


def tokenize_corpus(
    corpus: Corpus,
    packing: SequencePacking,
    *,
    max_document_tokens: int = 0,
    use_cache: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> TokenStream:
    """Return the token stream of corpus, from the cache if it is there.

    Args:
        corpus: The text to tokenize.
        packing: Provides the tokenizer and the line filter, and decides on [EOS] tokens.
        max_document_tokens: If positive, the length to which each document is truncated.
        use_cache: Whether to use the token cache. Otherwise the ids are in a temporary file.
        progress: Receives the tokenized and the total size of the text, in kilobytes.

    Raises:
        InputError: The corpus is shorter than one sequence.
    """
    tokenizer = packing.tokenizer
    dtype: type[np.integer[Any]] = np.uint16 if len(tokenizer) <= 2**16 else np.uint32
    # A generator, which does no work if the cache has the file.
    blocks = _encode_batches(
        _iterate_batches(corpus, progress), packing, max_document_tokens, dtype
    )

    file: IO[bytes]
    cache_directory = get_cache_directory()
    if cache_directory is None or not use_cache:
        with tempfile.TemporaryFile(dir=cache_directory) as file:
            token_cache.write_token_file(file, blocks)
            ids, text_byte_count = token_cache.map_token_file(file, dtype)
    else:
        options_key = repr((tokenizer.signature, packing.name, max_document_tokens)).encode()
        path = token_cache.get_token_file_path(cache_directory, corpus.fingerprint + options_key)
        if not token_cache.is_valid_token_file(path):
            with open_atomic(path, private=True) as file:  # Token ids reveal the text.
                token_cache.write_token_file(file, blocks)
                token_cache.evict_token_files(cache_directory)
        path.touch()  # Eviction goes by modification time.
        with path.open("rb") as file:
            ids, text_byte_count = token_cache.map_token_file(file, dtype)

    if not packing.count_sequences(len(ids)):
        raise InputError(
            f"{corpus.name}: it has {len(ids)} tokens, but one sequence of "
            f"data.protocol={packing.name} needs {packing.stride}."
        )
    return TokenStream(ids, text_byte_count)


def _iterate_batches(corpus: Corpus, progress: ProgressCallback) -> Iterator[list[TextChunk]]:
    """Yield lists of chunks that end with a document, unless its end is megabytes away."""
    chunks = corpus.iterate_chunks()
    total_bytes = corpus.byte_count
    completed_bytes = 0
    while batch := list(islice(chunks, _CHUNKS_PER_BATCH)):
        if not batch[-1].ends_document:
            for chunk in islice(chunks, _CHUNKS_PER_BATCH):
                batch.append(chunk)
                if chunk.ends_document:
                    break
        yield batch
        completed_bytes += sum(len(chunk.text.encode()) for chunk in batch)
        progress(completed_bytes // 1000, total_bytes // 1000)


def _encode_batches(
    batches: Iterator[list[TextChunk]],
    packing: SequencePacking,
    max_document_tokens: int,
    dtype: type[np.integer[Any]],
) -> Iterator[tuple[IntArray, int]]:
    """Yield the token ids of each batch, and the byte count of the text that they encode."""
    tokenizer = packing.tokenizer
    token_counts = Counter[int]()  # by document index
    for batch in batches:
        chunks = _merge_by_document(batch) if tokenizer.requires_whole_documents else batch
        texts = [packing.filter_lines(chunk.text) for chunk in chunks]
        ids_by_chunk = tokenizer.encode(texts)
        text_byte_count = 0
        for chunk, text, ids in zip(chunks, texts, ids_by_chunk, strict=True):
            if max_document_tokens:
                remaining_count = max_document_tokens - token_counts[chunk.document_index]
                if len(ids) > remaining_count:
                    del ids[remaining_count:]
                    text = tokenizer.decode(ids)
                token_counts[chunk.document_index] += len(ids)
            text_byte_count += len(text.encode())
            if chunk.ends_document and packing.appends_eos:
                ids.append(tokenizer.get_special_id("eos"))
        yield np.fromiter(chain.from_iterable(ids_by_chunk), dtype), text_byte_count


def _merge_by_document(chunks: list[TextChunk]) -> list[TextChunk]:
    """Return one chunk for each run of chunks from the same document."""
    merged_chunks = []
    for _, group in groupby(chunks, key=lambda chunk: chunk.document_index):
        document_chunks = list(group)
        text = "".join(chunk.text for chunk in document_chunks)
        merged_chunks.append(document_chunks[-1]._replace(text=text))
    return merged_chunks
