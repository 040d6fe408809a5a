"""The student during training: its forward pass, gradients and optimizers, in NumPy.

A feature's embedding is a projection of its fixed pretrained vector plus trained vectors. The
projection also moves the words that no training text contains, and the sum is saved as one table.
"""

import numpy as np
from scipy import linalg, sparse

from textlathe.export.compact.vocabulary import StudentVocabulary
from textlathe.inference.scorers.compact import CompactScorer, Head
from textlathe.runtime.array_types import FloatArray
from textlathe.tasks.base import ProbabilisticTask

_HIDDEN_SIZE = 256
_DENSE_LEARNING_RATE = 3e-3  # of Adam, for the projection and the head
_SPARSE_LEARNING_RATE = 0.07  # of Adagrad, for the trained vectors
_PROJECTION_DEVIATION = 0.2
_LINEAR_WEIGHT_NORM = 0.5
_ADAM_BETAS = (0.9, 0.99)
_EPSILON = 1e-8
_MAX_INT8 = 127


class StudentNetwork:
    """The parameters of a student and the state of their optimizers."""

    def __init__(
        self,
        vocabulary: StudentVocabulary,
        width: int,
        initial_bias: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        def draw_weight(input_size: int, output_size: int, deviation: float) -> FloatArray:
            return deviation * rng.standard_normal((input_size, output_size), np.float32)

        self._vocabulary = vocabulary
        output_size = len(initial_bias)
        self._projection = draw_weight(
            vocabulary.pretrained_vectors.shape[1], width, _PROJECTION_DEVIATION
        )
        orthogonal_weight, _ = linalg.polar(draw_weight(width, output_size, 1))
        self._head = Head(
            linear_weight=_LINEAR_WEIGHT_NORM * orthogonal_weight,
            hidden_weight=draw_weight(width, _HIDDEN_SIZE, width**-0.5),
            hidden_bias=np.zeros(_HIDDEN_SIZE, np.float32),
            output_weight=draw_weight(_HIDDEN_SIZE, output_size, 0.1 * _HIDDEN_SIZE**-0.5),
            output_bias=initial_bias.astype(np.float32),
        )
        self._adam = _Adam([self._projection, *self._head])
        feature_count = len(vocabulary.extractor.buckets)
        self._vectors = np.zeros((feature_count, width), np.float32)
        self._squared_gradient_sums = np.zeros(feature_count, np.float32)

    def initialize_vectors(self, linear_weights: FloatArray) -> None:
        """Make the untrained network approximate a linear model, of weights [features, labels]."""
        self._vectors = linear_weights @ self._head.linear_weight.T / _LINEAR_WEIGHT_NORM**2
        # Words would add the vector of a character n-gram to their own.
        self._vectors[self._vocabulary.composition.count_nonzero(axis=0) > 1] = 0

    def train_step(
        self,
        features: sparse.csr_array,
        target_probabilities: FloatArray,
        temperatures: FloatArray,
        task: ProbabilisticTask,
        learning_rate_factor: float,
    ) -> None:
        """Reduce the cross-entropy of one batch [rows, features] with [rows, labels].

        The logits of each row are divided by its element of temperatures [rows, 1].
        """
        head = self._head
        pretrained_vectors = self._vocabulary.pretrained_vectors
        pretrained_sums = features[:, : len(pretrained_vectors)] @ pretrained_vectors
        vector_weights = features @ self._vocabulary.composition  # [rows, features]
        embeddings = pretrained_sums @ self._projection + vector_weights @ self._vectors
        logits, activations = head.forward(embeddings)

        # This is the gradient of the cross-entropy for a softmax and for sigmoids alike.
        errors = task.compute_probabilities(logits / temperatures) - target_probabilities
        grad_logits = errors * temperatures / len(logits)
        grad_hidden = (grad_logits @ head.output_weight.T) * (activations > 0)
        grad_embeddings = grad_logits @ head.linear_weight.T + grad_hidden @ head.hidden_weight.T
        grad_head = Head(
            linear_weight=embeddings.T @ grad_logits,
            hidden_weight=embeddings.T @ grad_hidden,
            hidden_bias=grad_hidden.sum(axis=0),
            output_weight=activations.T @ grad_logits,
            output_bias=grad_logits.sum(axis=0),
        )
        self._adam.update_parameters(
            [pretrained_sums.T @ grad_embeddings, *grad_head],
            learning_rate_factor * _DENSE_LEARNING_RATE,
        )
        self._update_vectors(
            vector_weights, grad_embeddings, learning_rate_factor * _SPARSE_LEARNING_RATE
        )

    def _update_vectors(
        self, vector_weights: sparse.csr_array, grad_embeddings: FloatArray, learning_rate: float
    ) -> None:
        """Apply Adagrad, with one accumulator for each vector, to the vectors of one batch."""
        indices, columns = np.unique(vector_weights.indices, return_inverse=True)
        transposed_weights = sparse.csc_array(  # [indices, rows]
            (vector_weights.data, columns, vector_weights.indptr),
            shape=(len(indices), len(grad_embeddings)),
        )
        gradients = transposed_weights @ grad_embeddings
        width = gradients.shape[1]
        self._squared_gradient_sums[indices] += np.vecdot(gradients, gradients) / width
        step_sizes = learning_rate / np.sqrt(self._squared_gradient_sums[indices] + 1e-10)
        gradients *= step_sizes[:, None]
        self._vectors[indices] -= gradients

    def build_scorer(self) -> CompactScorer:
        """Return the scorer, whose table is quantized with a scale for each feature."""
        pretrained_vectors = self._vocabulary.pretrained_vectors
        table = self._vocabulary.composition @ self._vectors
        table[: len(pretrained_vectors)] += pretrained_vectors @ self._projection
        scales = abs(table).max(axis=1) / _MAX_INT8 + _EPSILON
        quantized_table = np.rint(table / scales[:, None]).astype(np.int8)
        return CompactScorer(self._vocabulary.extractor, quantized_table, scales, self._head)


class _Adam:
    """Updates arrays in place."""

    def __init__(self, parameters: list[FloatArray]) -> None:
        self._parameters = parameters
        self._first_moments = [np.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [np.zeros_like(parameter) for parameter in parameters]
        self._step_count = 0

    def update_parameters(self, gradients: list[FloatArray], learning_rate: float) -> None:
        first_beta, second_beta = _ADAM_BETAS
        self._step_count += 1
        bias_correction = (1 - second_beta**self._step_count) ** 0.5
        step_size = learning_rate * bias_correction / (1 - first_beta**self._step_count)
        for parameter, gradient, first_moment, second_moment in zip(
            self._parameters, gradients, self._first_moments, self._second_moments, strict=True
        ):
            first_moment += (1 - first_beta) * (gradient - first_moment)
            second_moment += (1 - second_beta) * (gradient**2 - second_moment)
            parameter -= step_size * first_moment / (np.sqrt(second_moment) + _EPSILON)
