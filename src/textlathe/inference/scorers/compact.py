"""The scorer of a compact model: a weighted sum of static embeddings under a small head.

It has no tokenizer. A table of whole words is several times as fast as WordPiece, and stores hash
buckets instead of words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.base import NetworkLoader
from textlathe.inference.scorers.word_spans import BUCKET_BITS, MAX_CHARACTER_COUNT, WordSpans
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.thread_pool import parallel_map_single_threaded_blas
from textlathe.storage.serialization import write_arrays

_WEIGHTS_FILE = "weights.safetensors"
_CHUNK_CHARACTER_COUNT = 50_000  # keeps the temporary arrays small enough for the CPU cache
_MIN_SCIPY_ROW_COUNT = 100  # Its product is faster, but its import would delay a first prediction.
_ROW_OVERHEAD = 20  # in characters, so that a chunk of empty texts is bounded too


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """Sublinear TF-IDF on words, bigrams, and the character n-grams of unknown words."""

    buckets: IntArray  # [features], distinct
    weights: FloatArray  # [features], positive

    @cached_property
    def _feature_index_by_bucket(self) -> IntArray:
        feature_indices = np.full(1 << BUCKET_BITS, -1, np.int32)
        feature_indices[self.buckets] = np.arange(len(self.buckets))
        return feature_indices

    def find_feature_indices(self, buckets: IntArray) -> IntArray:
        """Return the index of each of buckets in self.buckets, or -1 if it is absent."""
        return self._feature_index_by_bucket.take(buckets)

    def extract_features(self, texts: Sequence[str]) -> CsrMatrix:
        """Return features [rows, features]. A row has the L2 norm 1, or no entry."""
        spans = WordSpans(texts)
        words = spans.hash_words()
        unknown_word_indices = np.flatnonzero(self.find_feature_indices(words.buckets) < 0)
        keys = []  # each is row index << BUCKET_BITS | feature index
        for buckets, row_indices in (
            words,
            spans.hash_bigrams(),
            spans.hash_character_ngrams(unknown_word_indices),
        ):
            feature_indices = self.find_feature_indices(buckets)
            keys.append((row_indices << BUCKET_BITS | feature_indices)[feature_indices >= 0])
        distinct_keys, counts = np.unique(np.concatenate(keys), return_counts=True)

        row_indices = distinct_keys >> BUCKET_BITS
        feature_indices = (distinct_keys & (1 << BUCKET_BITS) - 1).astype(np.int32)
        values = (1 + np.log(counts, dtype=np.float32)) * self.weights[feature_indices]
        values /= np.sqrt(np.bincount(row_indices, values**2), dtype=np.float32)[row_indices]
        row_starts = row_indices.searchsorted(np.arange(len(texts) + 1))
        return CsrMatrix(values, feature_indices, row_starts, (len(texts), len(self.buckets)))


class Head(NamedTuple):
    """A linear layer in parallel with an MLP of one hidden layer."""

    linear_weight: FloatArray  # [width, output_size]
    hidden_weight: FloatArray  # [width, hidden_size]
    hidden_bias: FloatArray  # [hidden_size]
    output_weight: FloatArray  # [hidden_size, output_size]
    output_bias: FloatArray  # [output_size]

    def forward(self, embeddings: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the logits and the hidden activations for embeddings [rows, width]."""
        activations = embeddings @ self.hidden_weight
        activations += self.hidden_bias
        np.maximum(activations, 0, out=activations)
        logits = embeddings @ self.linear_weight + activations @ self.output_weight
        return logits + self.output_bias, activations


@dataclass(frozen=True, eq=False)
class CompactScorer:
    """Computes `head(features @ (scales * table))`."""

    extractor: FeatureExtractor
    table: NDArray[np.int8]  # [features, width]
    scales: FloatArray  # [features]
    head: Head

    @cached_property
    def _dequantized_table(self) -> FloatArray:
        table: FloatArray = self.table * self.scales[:, None]
        return table

    def scores(self, inputs: InputBatch) -> FloatArray:
        chunks = split_by_length(inputs.first)
        return np.concatenate(parallel_map_single_threaded_blas(self._compute_logits, chunks))

    def _compute_logits(self, texts: Sequence[str]) -> FloatArray:
        features = self.extractor.extract_features(texts)
        if len(texts) < _MIN_SCIPY_ROW_COUNT:
            embeddings = features.multiply_dense(self._dequantized_table)
        else:
            embeddings = features.to_scipy() @ self._dequantized_table
        return self.head.forward(embeddings)[0]

    def save(self, directory: Path) -> None:
        write_arrays(
            directory / _WEIGHTS_FILE,
            buckets=self.extractor.buckets,
            feature_weights=self.extractor.weights,
            table=self.table,
            scales=self.scales,
            linear_weight=self.head.linear_weight,
            hidden_weight=self.head.hidden_weight,
            hidden_bias=self.head.hidden_bias,
            output_weight=self.head.output_weight,
            output_bias=self.head.output_bias,
        )

    @classmethod
    def load(cls, directory: Path, open_network: NetworkLoader) -> Self:
        arrays = load_file(directory / _WEIGHTS_FILE)
        return cls(
            extractor=FeatureExtractor(arrays["buckets"], arrays["feature_weights"]),
            table=arrays["table"],
            scales=arrays["scales"],
            head=Head(
                linear_weight=arrays["linear_weight"],
                hidden_weight=arrays["hidden_weight"],
                hidden_bias=arrays["hidden_bias"],
                output_weight=arrays["output_weight"],
                output_bias=arrays["output_bias"],
            ),
        )


def split_by_length(texts: Sequence[str]) -> list[Sequence[str]]:
    """Return consecutive chunks of texts with about equal numbers of characters to read."""
    lengths = np.fromiter(map(len, texts), int).clip(max=MAX_CHARACTER_COUNT) + _ROW_OVERHEAD
    chunk_indices = lengths.cumsum() // _CHUNK_CHARACTER_COUNT
    starts = np.flatnonzero(np.diff(chunk_indices, prepend=-1)).tolist()
    return [texts[start:end] for start, end in zip(starts, [*starts[1:], len(texts)], strict=True)]
