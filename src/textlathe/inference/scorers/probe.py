"""The scorer of a `probe` member: a frozen encoder under a linear model and class prototypes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.inference.scorers.base import NetworkLoader, NeuralScorer
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.thread_pool import parallel_map_single_threaded_blas
from textlathe.storage.serialization import write_arrays

_HEAD_FILE = "weights.safetensors"
_INVERSE_TEMPERATURE = 20  # of the softmax over the cosine similarities to the prototypes
_NORM_EPSILON = 1e-12
_CHUNK_SIZE = 128  # rows for each task of the thread pool


def l2_normalize(vectors: FloatArray) -> FloatArray:
    """Return vectors [rows, size] with each row scaled to unit length."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    normalized: FloatArray = vectors / (norms + _NORM_EPSILON)
    return normalized


def embed_inputs(
    inputs: InputBatch,
    tokenizer: EncoderTokenizer,
    run_network: Callable[[TokenizedBatch], FloatArray],
) -> FloatArray:
    """Return features [rows, features].

    The texts of a pair are embedded separately as u and v, which yields [u, v, |u - v|, u * v].
    """
    embeddings = [
        l2_normalize(run_network(tokenizer(batch))) for batch in _split_text_fields(inputs)
    ]
    if len(embeddings) == 1:
        return embeddings[0]
    first, second = embeddings
    scaled_product = first * second * first.shape[1] ** 0.5  # about unit length, like the others
    return np.hstack([first, second, abs(first - second), scaled_product])


def _split_text_fields(inputs: InputBatch) -> list[InputBatch]:
    """Return one batch of single texts for each text field of inputs."""
    return [InputBatch(texts) for texts in inputs.text_fields]


def map_row_chunks(function: Callable[[FloatArray], FloatArray], rows: FloatArray) -> FloatArray:
    """Return function(rows), computed in parallel on chunks that bound its temporary arrays."""
    chunks = np.array_split(rows, 1 + len(rows) // _CHUNK_SIZE)
    return np.concatenate(parallel_map_single_threaded_blas(function, chunks))


def compute_prototype_logits(
    features: FloatArray, prototypes: FloatArray, class_starts: IntArray
) -> FloatArray:
    """Return the log [rows, classes] of a softmax over all prototypes, summed within each class."""
    weights = np.exp(_INVERSE_TEMPERATURE * (features @ prototypes.T - 1))  # [rows, prototypes]
    class_weights = np.add.reduceat(weights, class_starts, axis=1)
    logits: FloatArray = np.log(class_weights / weights.sum(axis=1, keepdims=True))
    return logits


def compute_distances(offsets: FloatArray, prototypes: FloatArray) -> FloatArray:
    """Return the squared norm [rows] of what the nearest prototype leaves unexplained.

    offsets [rows, features] are centered embeddings. They are not normalized, because a text on
    another subject is also far from the center.
    """
    projections = map_row_chunks(lambda chunk: (chunk @ prototypes.T).max(axis=1), offsets)
    distances: FloatArray = np.square(offsets).sum(axis=1) - projections**2
    return distances


@dataclass(frozen=True)
class ProbeHead:
    """A linear model plus weighted prototype logits, on centered and normalized embeddings."""

    center: FloatArray  # [features], the component that all embeddings share
    weight: FloatArray  # [features, classes]
    bias: FloatArray  # [classes]
    prototypes: FloatArray  # [prototypes, features], grouped by class
    class_starts: IntArray  # [classes], the index of each class's first prototype
    vote_weight: FloatArray  # [1], the weight of the prototype logits

    def compute_logits(self, embeddings: FloatArray) -> FloatArray:
        """Return logits [rows, classes] for embeddings [rows, features]."""
        return map_row_chunks(self._compute_chunk_logits, embeddings)

    def _compute_chunk_logits(self, embeddings: FloatArray) -> FloatArray:
        features = l2_normalize(embeddings - self.center)
        prototype_logits = compute_prototype_logits(features, self.prototypes, self.class_starts)
        logits: FloatArray = (
            features @ self.weight + self.bias + self.vote_weight * prototype_logits
        )
        return logits

    def save(self, directory: Path) -> None:
        write_arrays(
            directory / _HEAD_FILE,
            center=self.center,
            weight=self.weight,
            bias=self.bias,
            prototypes=self.prototypes,
            class_starts=self.class_starts,
            vote_weight=self.vote_weight,
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays = load_file(directory / _HEAD_FILE)
        return cls(
            center=arrays["center"],
            weight=arrays["weight"],
            bias=arrays["bias"],
            prototypes=arrays["prototypes"],
            class_starts=arrays["class_starts"],
            vote_weight=arrays["vote_weight"],
        )


@dataclass(frozen=True)
class ProbeScorer(NeuralScorer):
    """A network without a head, whose embeddings go through a `ProbeHead`."""

    head: ProbeHead

    def split_network_inputs(self, inputs: InputBatch) -> list[InputBatch]:
        return _split_text_fields(inputs)

    def scores(self, inputs: InputBatch) -> FloatArray:
        return self.head.compute_logits(embed_inputs(inputs, self.tokenizer, self.network.run))

    def compute_logits_and_distances(self, inputs: InputBatch) -> tuple[FloatArray, FloatArray]:
        embeddings = embed_inputs(inputs, self.tokenizer, self.network.run)
        distances = compute_distances(embeddings - self.head.center, self.head.prototypes)
        return self.head.compute_logits(embeddings), distances

    def save(self, directory: Path) -> None:
        self.tokenizer.save(directory)
        self.network.save(directory)
        self.head.save(directory)

    @classmethod
    def load(cls, directory: Path, open_network: NetworkLoader) -> Self:
        head = ProbeHead.load(directory)
        return cls(EncoderTokenizer.load(directory), open_network(directory, has_head=False), head)
