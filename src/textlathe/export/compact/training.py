"""Train a student on a transfer set."""

import math

import numpy as np
from scipy import sparse

from textlathe.export.compact.network import StudentNetwork
from textlathe.export.compact.transfer_set import TransferSet
from textlathe.export.compact.vocabulary import build_vocabulary
from textlathe.export.compact.word_vectors import WordVectors
from textlathe.inference.scorers.compact import CompactScorer, split_by_length
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.console import ProgressCallback
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.thread_pool import limit_blas_threads, parallel_map
from textlathe.tasks.classification import ClassificationTask

_TABLE_BYTES = 3_000_000
_FEATURE_OVERHEAD_BYTES = 12  # its bucket, weight and scale
# The width follows the label count. A narrow table has room for more features.
_WIDTH_RANGE = (32, 64)
_BATCH_SIZE = 128
_EPOCH_COUNT = 6
_STEP_COUNT_RANGE = (500, 5000)
_WARMUP_FRACTION = 0.05
_FEATURE_DROPOUT = 0.1
_NAIVE_BAYES_SCALE = 2
_NAIVE_BAYES_SMOOTHING = 0.1


def train_student(
    originals: TransferSet,
    variants: TransferSet,
    word_vectors: WordVectors | None,
    task: ClassificationTask,
    rng: np.random.Generator,
    progress: ProgressCallback,
    *,
    starts_from_naive_bayes: bool,
) -> CompactScorer:
    """Return a student whose features come from originals, and which is trained on both sets."""
    width = int(np.clip(task.output_size, *_WIDTH_RANGE))
    max_feature_count = _TABLE_BYTES // (width + _FEATURE_OVERHEAD_BYTES)
    vocabulary = build_vocabulary(originals.texts, word_vectors, max_feature_count)
    chunks = split_by_length(originals.texts + variants.texts)
    features = CsrMatrix.concatenate(
        parallel_map(vocabulary.extractor.extract_features, chunks)
    ).to_scipy()
    probabilities = np.concatenate([originals.probabilities, variants.probabilities])
    temperatures = np.repeat(
        np.array([originals.temperature, variants.temperature], np.float32),
        [len(originals.texts), len(variants.texts)],
    )[:, None]

    row_count = len(probabilities)
    step_count = int(np.clip(_EPOCH_COUNT * row_count / _BATCH_SIZE, *_STEP_COUNT_RANGE))
    epoch_count = math.ceil(step_count * _BATCH_SIZE / row_count)
    row_indices = np.concatenate([rng.permutation(row_count) for _ in range(epoch_count)])
    network = StudentNetwork(
        vocabulary, width, task.compute_initial_bias(originals.probabilities), rng
    )
    if starts_from_naive_bayes:
        original_features = features[: len(originals.texts)]
        network.initialize_vectors(_fit_naive_bayes(original_features, originals.probabilities))
    with limit_blas_threads():  # These matrices are too small to gain from threads.
        for step in range(step_count):
            batch_indices = row_indices[step * _BATCH_SIZE : (step + 1) * _BATCH_SIZE]
            batch = features[batch_indices]
            batch.data *= (rng.random(batch.nnz) >= _FEATURE_DROPOUT) / (1 - _FEATURE_DROPOUT)
            batch.eliminate_zeros()
            factor = min((step + 1) / (_WARMUP_FRACTION * step_count), 1 - step / step_count)
            network.train_step(
                batch, probabilities[batch_indices], temperatures[batch_indices], task, factor
            )
            progress(step + 1, step_count)
    return network.build_scorer()


def _fit_naive_bayes(features: sparse.csr_array, probabilities: FloatArray) -> FloatArray:
    """Return the weights [features, labels] of complement naive Bayes, for soft targets.

    Gradient descent hardly moves a rare word once the frequent ones classify its few texts.
    """
    counts = features.T @ (1 - probabilities) + _NAIVE_BAYES_SMOOTHING
    weights = -np.log(counts / counts.sum(axis=0))
    centered_weights: FloatArray = weights - weights.mean(axis=1, keepdims=True)
    return _NAIVE_BAYES_SCALE * centered_weights
