"""The scorer of an `ngram` member: a linear model on TF-IDF features of hashed n-grams."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.base import NetworkLoader
from textlathe.inference.scorers.ngram_hashing import BLOCK_BITS, count_ngrams
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.thread_pool import parallel_map
from textlathe.storage.manifest import validate_keys
from textlathe.storage.serialization import read_json, write_arrays, write_json

_INPUT_FILE = "input.json"
_WEIGHTS_FILE = "weights.safetensors"
_CHUNK_SIZE = 256  # rows for each task of the thread pool


class NgramSpans(TypedDict):
    """The content of input.json: how many leading characters of a text yield n-grams."""

    word_span: int
    character_span: int


@dataclass(frozen=True)
class TfIdf:
    """Sublinear TF-IDF on a subset of the hash buckets."""

    buckets: IntArray  # [features], the bucket of each feature, in ascending order of blocks
    idf: FloatArray  # [features]

    @cached_property
    def _feature_index_by_bucket(self) -> IntArray:
        """-1 for a bucket that is no feature. The last entry stands for all higher buckets."""
        feature_indices = np.full(self.buckets.max() + 2, -1, np.int32)
        feature_indices[self.buckets] = np.arange(len(self.buckets))
        return feature_indices

    def reorder_features(self, order: IntArray) -> Self:
        return type(self)(self.buckets[order], self.idf[order])

    def __call__(self, counts: CsrMatrix) -> CsrMatrix:
        """Return features [rows, features] for counts [rows, buckets]."""
        feature_indices = self._feature_index_by_bucket.take(counts.indices, mode="clip")
        entry_indices = np.flatnonzero(feature_indices >= 0)  # into the stored entries of counts
        feature_indices = feature_indices.take(entry_indices)
        features = CsrMatrix(
            (1 + np.log(counts.data.take(entry_indices))) * self.idf.take(feature_indices),
            feature_indices,
            np.searchsorted(entry_indices, counts.indptr).astype(counts.indptr.dtype),
            shape=(counts.shape[0], len(self.buckets)),
        )
        self.normalize_blocks(features)
        return features

    def normalize_blocks(self, features: CsrMatrix) -> None:
        """Scale each block of each row of features to an L2 norm of 1, in place.

        With one norm for a row, the many character n-grams would outweigh the word n-grams.
        """
        entry_count = len(features.indices)
        blocks = self.buckets.take(features.indices) >> BLOCK_BITS  # ascending within a row
        is_boundary = np.zeros(entry_count + 1, bool)
        is_boundary[1:-1] = blocks[1:] != blocks[:-1]
        is_boundary[features.indptr] = True
        boundaries = np.flatnonzero(is_boundary)
        norms = np.sqrt(np.add.reduceat(np.square(features.data), boundaries[:-1]))
        features.data[:] /= np.repeat(norms, np.diff(boundaries))


@dataclass(frozen=True)
class NgramScorer:
    """Computes `tfidf(count_ngrams(inputs)) @ weight + bias`."""

    spans: NgramSpans
    tfidf: TfIdf
    weight: FloatArray | CsrMatrix  # [features, classes]; sparse if there are many classes
    bias: FloatArray  # [classes]

    def scores(self, inputs: InputBatch) -> FloatArray:
        chunks = inputs.iterate_chunks(_CHUNK_SIZE)
        return np.concatenate(parallel_map(self._compute_chunk_logits, chunks))

    def _compute_chunk_logits(self, inputs: InputBatch) -> FloatArray:
        counts = count_ngrams(inputs, self.spans["word_span"], self.spans["character_span"])
        features = self.tfidf(counts)
        if isinstance(self.weight, np.ndarray):
            product = features.multiply_dense(self.weight)
        else:
            product = (features.to_scipy() @ self.weight.to_scipy()).toarray()
        logits: FloatArray = product + self.bias
        return logits

    def save(self, directory: Path) -> None:
        write_json(directory / _INPUT_FILE, self.spans)
        arrays = {"buckets": self.tfidf.buckets, "idf": self.tfidf.idf, "bias": self.bias}
        if isinstance(self.weight, np.ndarray):
            arrays["weight"] = self.weight
        else:
            arrays["weight_data"] = self.weight.data
            arrays["weight_indices"] = self.weight.indices
            arrays["weight_indptr"] = self.weight.indptr
        write_arrays(directory / _WEIGHTS_FILE, **arrays)

    @classmethod
    def load(cls, directory: Path, open_network: NetworkLoader) -> Self:
        spans = read_json(directory / _INPUT_FILE)
        validate_keys(spans, NgramSpans, f"{directory.name}/{_INPUT_FILE}")
        arrays = load_file(directory / _WEIGHTS_FILE)  # has "weight", or else its three CSR arrays
        return cls(
            spans=spans,
            tfidf=TfIdf(arrays["buckets"], arrays["idf"]),
            weight=arrays["weight"] if "weight" in arrays else _build_sparse_weight(arrays),
            bias=arrays["bias"],
        )


def _build_sparse_weight(arrays: dict[str, NDArray[Any]]) -> CsrMatrix:
    weight = CsrMatrix(
        arrays["weight_data"],
        arrays["weight_indices"],
        arrays["weight_indptr"],
        shape=(len(arrays["buckets"]), len(arrays["bias"])),
    )
    weight.validate()  # Format 4 has no checksums that would detect an invalid index.
    return weight
