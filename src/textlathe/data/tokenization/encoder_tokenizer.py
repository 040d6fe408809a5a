"""Tokenize texts and pairs for an encoder, into batches that are stored without padding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NotRequired, Self, TypedDict

import numpy as np
import tokenizers

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.pair_template import EncodedRows, PairTemplate
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.storage.manifest import validate_keys
from textlathe.storage.serialization import read_json, write_json

TOKENIZER_FILE = "tokenizer.json"
_INPUT_CONFIG_FILE = "input.json"

# Texts are truncated by characters first, because tokenizing a whole book to keep its first page
# is slow. Tokens average 4 or 5 characters, so this rarely removes a token that would be kept.
_MAX_CHARACTERS_PER_TOKEN = 12
# Limits for one call of the backend, whose Encoding objects are many times the size of their ids.
_MAX_BATCH_ROWS = 2048
_MAX_BATCH_CHARACTERS = 2_000_000  # about 200 MB of Encodings at one token for each character


class _InputConfig(TypedDict):
    """The content of input.json: the arguments of EncoderTokenizer other than its backend."""

    max_tokens: int
    prefix: str
    windows: NotRequired[int]  # max_chunks; 1 if absent


@dataclass(frozen=True)
class TokenizedBatch:
    """Rows of token ids. Each row is a span of the flat arrays, which derived batches share."""

    ids: IntArray  # [tokens]
    token_type_ids: IntArray  # [tokens], which text of a pair each token belongs to
    lengths: IntArray  # [rows]
    starts: IntArray  # [rows], offsets into ids
    is_truncated: BoolArray  # [rows]
    # If positive, a longer row consists of chunks of this length, each with its own special tokens.
    chunk_length: int = 0

    def __len__(self) -> int:
        return len(self.lengths)

    def get_row(self, row_index: int) -> IntArray:
        """Return the token ids of one row."""
        start = self.starts[row_index]
        return self.ids[start : start + self.lengths[row_index]]

    def take(self, row_indices: IntArray) -> Self:
        """Return the rows at row_indices, without copying their tokens."""
        return replace(
            self,
            lengths=self.lengths[row_indices],
            starts=self.starts[row_indices],
            is_truncated=self.is_truncated[row_indices],
        )

    def split_chunks(self) -> tuple[Self, FloatArray | None]:
        """Return a batch with one row for each chunk, and the weights that pool them again.

        The weights are [rows, chunks] and proportional to the chunks' lengths. They are None if no
        row has more than one chunk.
        """
        if not 0 < self.chunk_length < self.lengths.max():
            return self, None
        chunk_counts = (self.lengths + self.chunk_length - 1) // self.chunk_length  # [rows]
        first_chunk_indices = chunk_counts.cumsum() - chunk_counts  # [rows]
        row_indices = np.repeat(np.arange(len(self)), chunk_counts)  # [chunks]
        positions_in_row = np.arange(len(row_indices)) - first_chunk_indices[row_indices]
        token_offsets = positions_in_row * self.chunk_length
        chunks = replace(
            self,
            lengths=np.minimum(self.lengths[row_indices] - token_offsets, self.chunk_length),
            starts=self.starts[row_indices] + token_offsets,
            is_truncated=self.is_truncated[row_indices],
            chunk_length=0,
        )
        is_in_row = row_indices == np.arange(len(self))[:, None]  # [rows, chunks]
        pooling_weights = is_in_row * chunks.lengths / self.lengths[:, None]
        return chunks, pooling_weights.astype(np.float32)

    def pad(self, pad_id: int) -> tuple[IntArray, IntArray, IntArray]:
        """Return input ids, token type ids and the attention mask, each [rows, max length]."""
        positions = np.arange(self.lengths.max())
        is_token = positions < self.lengths[:, None]
        token_indices = np.where(is_token, self.starts[:, None] + positions, 0)
        input_ids = np.where(is_token, self.ids[token_indices], pad_id)
        token_type_ids = np.where(is_token, self.token_type_ids[token_indices], 0)
        return input_ids, token_type_ids, is_token.astype(np.int64)


class EncoderTokenizer:
    """A pretrained tokenizer with its truncation rule: a pair's longer text is truncated first.

    Args:
        backend: The tokenizer, whose padding and truncation settings are overwritten.
        max_tokens: The maximum length of a pair or of one chunk, including special tokens.
        prefix: A string to prepend to each first text, such as "query: ".
        max_chunks: The maximum number of chunks of a single text. A pair always has one.
    """

    def __init__(
        self, backend: tokenizers.Tokenizer, max_tokens: int, prefix: str = "", max_chunks: int = 1
    ) -> None:
        self.backend = backend
        self.max_tokens = max_tokens
        self.prefix = prefix
        self.max_chunks = max_chunks
        backend.no_padding()
        backend.enable_truncation(max_tokens, strategy="longest_first")

    def __call__(self, inputs: InputBatch) -> TokenizedBatch:
        """Tokenize inputs, which must have at least one row."""
        # "[SEP]" in a text is ordinary text. A copied or unpickled backend loses this setting.
        self.backend.encode_special_tokens = True
        max_chunk_count = self.max_chunks if inputs.second is None else 1
        max_characters = max_chunk_count * self.max_tokens * _MAX_CHARACTERS_PER_TOKEN
        # [text fields, rows]
        character_counts = np.array([list(map(len, texts)) for texts in inputs.text_fields])
        batches = _split_into_batches(inputs, character_counts.clip(max=max_characters).sum(axis=0))
        encoded_batches = [self._encode_batch(batch, max_characters) for batch in batches]

        lengths = np.concatenate([batch.lengths for batch in encoded_batches])
        exceeds_max_tokens = np.concatenate([batch.is_truncated for batch in encoded_batches])
        exceeds_max_characters = (character_counts > max_characters).any(axis=0)
        return TokenizedBatch(
            ids=np.concatenate([batch.ids for batch in encoded_batches]),
            token_type_ids=np.concatenate([batch.token_type_ids for batch in encoded_batches]),
            lengths=lengths,
            starts=np.cumsum(lengths) - lengths,
            is_truncated=exceeds_max_tokens | exceeds_max_characters,
            chunk_length=self.max_tokens if max_chunk_count > 1 else 0,
        )

    def _encode_batch(self, inputs: InputBatch, max_characters: int) -> EncodedRows:
        first_texts = [
            self.prefix + replace_surrogates(text[:max_characters]) for text in inputs.first
        ]
        if inputs.second is None:
            return self._encode_single_texts(first_texts)
        second_texts = [replace_surrogates(text[:max_characters]) for text in inputs.second]
        return self._encode_pairs(first_texts, second_texts)

    def _encode_single_texts(self, texts: list[str]) -> EncodedRows:
        encodings = self.backend.encode_batch_fast(texts)
        chunks_by_row = [[encoding, *encoding.overflowing] for encoding in encodings]
        kept_chunks_by_row = [chunks[: self.max_chunks] for chunks in chunks_by_row]
        kept_chunks = list(chain.from_iterable(kept_chunks_by_row))
        ids = chain.from_iterable(chunk.ids for chunk in kept_chunks)
        token_type_ids = chain.from_iterable(chunk.type_ids for chunk in kept_chunks)
        return EncodedRows(
            ids=np.fromiter(ids, np.int32),
            token_type_ids=np.fromiter(token_type_ids, np.int8),
            lengths=np.array([sum(map(len, chunks)) for chunks in kept_chunks_by_row]),
            is_truncated=np.array([len(chunks) > self.max_chunks for chunks in chunks_by_row]),
        )

    def _encode_pairs(self, first_texts: list[str], second_texts: list[str]) -> EncodedRows:
        texts = first_texts + second_texts
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        row_count = len(first_texts)
        return self._pair_template.assemble_pairs(
            encodings[:row_count], encodings[row_count:], self.max_tokens
        )

    @cached_property
    def _pair_template(self) -> PairTemplate:
        return PairTemplate.from_backend(self.backend)

    def save(self, directory: Path) -> None:
        """Write tokenizer.json and input.json to directory."""
        self.backend.save(str(directory / TOKENIZER_FILE), pretty=False)
        config: _InputConfig = {"max_tokens": self.max_tokens, "prefix": self.prefix}
        if self.max_chunks > 1:
            config["windows"] = self.max_chunks
        write_json(directory / _INPUT_CONFIG_FILE, config)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the files that save wrote."""
        backend = tokenizers.Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        config = read_json(directory / _INPUT_CONFIG_FILE)
        validate_keys(config, _InputConfig, f"{directory.name}/{_INPUT_CONFIG_FILE}")
        return cls(
            backend,
            max_tokens=config["max_tokens"],
            prefix=config["prefix"],
            max_chunks=config.get("windows", 1),
        )


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, such as half of a truncated emoji, which tokenizers rejects."""
    return text.encode("utf-8", "replace").decode("utf-8")


def _split_into_batches(inputs: InputBatch, character_counts: IntArray) -> Iterator[InputBatch]:
    """Yield consecutive batches within _MAX_BATCH_ROWS and about _MAX_BATCH_CHARACTERS."""
    offsets = character_counts.cumsum() - character_counts
    start = 0
    while start < len(inputs):
        character_stop = int(np.searchsorted(offsets, offsets[start] + _MAX_BATCH_CHARACTERS))
        stop = min(character_stop, start + _MAX_BATCH_ROWS)
        yield inputs.slice_rows(start, stop)
        start = stop
