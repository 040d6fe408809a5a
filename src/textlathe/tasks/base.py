"""The interfaces through which members, the stacker and inference use a task.

`Task` holds what every kind of prediction problem has. `ProbabilisticTask` adds what selective
prediction, the cascade and label error detection need.

"Logits" are the raw outputs of a member or a stacker, as [rows, output_size]. Where a method takes
weights [rows], each row counts in proportion to its weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.storage.manifest import TaskRecord
from textlathe.tasks.labels import Target
from textlathe.tasks.objective_metrics import METRICS, MetricName


class Task(ABC):
    """A prediction problem: its target encoding, output size, loss, metrics and output columns."""

    type_name: ClassVar[str]  # the "type" of its record in a manifest
    loss_name: ClassVar[str]  # a key of nn.losses.LOSS_FUNCTIONS
    default_metric: ClassVar[MetricName]
    # True if adding a constant to all logits of a row leaves its prediction unchanged.
    has_shift_invariant_logits: ClassVar[bool] = False

    @property
    @abstractmethod
    def output_size(self) -> int:
        """The number of logits for each row."""

    @abstractmethod
    def to_dict(self) -> TaskRecord:
        """Return the task's record in a manifest."""

    # Targets

    @abstractmethod
    def encode_targets(self, targets: Sequence[Target]) -> tuple[IntArray, list[str]]:
        """Return the encoded targets, and the name of each output that they refer to."""

    @abstractmethod
    def decode_targets(self, targets: IntArray) -> list[Target]:
        """Invert encode_targets."""

    @abstractmethod
    def get_stratification_keys(self, targets: IntArray) -> IntArray:
        """Return one integer for each row, whose distribution every fold should share."""

    # Training

    @abstractmethod
    def compute_loss_and_gradient(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> tuple[float, FloatArray]:
        """Return the loss summed over the rows, and its gradient with respect to logits."""

    def fit_linear(
        self, fit: Callable[[IntArray], FloatArray], targets: IntArray, feature_count: int
    ) -> FloatArray:
        """Return weights [feature_count, output_size] from fit, which takes one target per row."""
        return fit(targets)

    def compute_initial_bias(
        self, targets: IntArray | FloatArray, weights: FloatArray | None = None
    ) -> FloatArray:
        """Return the offset [output_size] to add to the bias of a newly initialized head."""
        return np.zeros(self.output_size, np.float32)

    def center_logits(self, logits: FloatArray) -> FloatArray:
        """Return logits without any per-row offset that has no effect on predictions."""
        if not self.has_shift_invariant_logits:
            return logits
        centered: FloatArray = logits - logits.mean(axis=-1, keepdims=True)
        return centered

    def fit_logit_adjustment(
        self,
        logits: FloatArray,
        targets: IntArray,
        metric: MetricName,
        weights: FloatArray | None = None,
    ) -> FloatArray:
        """Return the bias [output_size] that improves metric on these out-of-fold logits."""
        return np.zeros(self.output_size, np.float32)

    # Metrics

    @abstractmethod
    def compute_summary_metrics(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> dict[str, float]:
        """Return the inexpensive metrics that are tracked throughout a run."""

    def compute_validation_metrics(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> dict[str, float]:
        """Return the summary metrics and the mean loss, for a network's learning curves."""
        loss, _ = self.compute_loss_and_gradient(logits, targets, weights)
        total_weight = len(targets) if weights is None else float(weights.sum())
        return {
            "loss": loss / total_weight,
            **self.compute_summary_metrics(logits, targets, weights),
        }

    def compute_score(
        self,
        logits: FloatArray,
        targets: IntArray,
        metric: MetricName,
        weights: FloatArray | None = None,
    ) -> float:
        """Return the value of metric, with the sign that makes a greater result better."""
        return METRICS[metric].to_score(
            self.compute_summary_metrics(logits, targets, weights)[metric]
        )

    # Predictions

    @abstractmethod
    def build_output_columns(self, predictions: FloatArray) -> dict[str, list[Any]]:
        """Return the default columns of `predict` for predictions [rows, output_size]."""


class ProbabilisticTask(Protocol):
    """A task whose logits yield probabilities, and therefore a confidence for each prediction."""

    @property
    def output_size(self) -> int: ...

    def compute_probabilities(self, logits: FloatArray) -> FloatArray:
        """Return probabilities [rows, output_size]."""

    def predict_targets(self, probabilities: FloatArray) -> IntArray:
        """Return the predictions, encoded as targets are."""

    def get_target_probability(self, probabilities: FloatArray, targets: IntArray) -> FloatArray:
        """Return the probability [rows] of each row's target."""

    def compute_confidence(self, probabilities: FloatArray) -> FloatArray:
        """Return the probability [rows] of each row's prediction."""

    def is_correct(self, probabilities: FloatArray, targets: IntArray) -> BoolArray:
        """Return whether each row's prediction equals its target."""

    def compute_margin(self, logits: FloatArray) -> FloatArray:
        """Return each row's distance from a different prediction, in log odds."""

    def compute_log_odds(self, logits: FloatArray, target: Any) -> FloatArray:
        """Return the log odds [rows] of one encoded target."""

    def compute_expected_regret(
        self, probabilities: FloatArray, reference_probabilities: FloatArray
    ) -> FloatArray:
        """Return each row's expected loss from predicting by probabilities, under the reference."""

    def fit_thresholds(
        self,
        logits: FloatArray,
        targets: IntArray,
        metric: MetricName,
        weights: FloatArray | None = None,
    ) -> Self:
        """Return this task with decision thresholds that are fitted on out-of-fold logits."""
