"""The task with any number of labels for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.storage.manifest import MultiLabelTaskRecord
from textlathe.tasks import metrics
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.label_spelling import match_model_names
from textlathe.tasks.labels import Target, format_label, get_target_labels, split_label_list

_DEFAULT_THRESHOLD = 0.5
_MIN_POSITIVE_COUNT = 3  # a label with fewer rows keeps the default threshold
# For a label that the logits barely rank, F1 is highest when most rows get it. Two lower bounds on
# its threshold prevent that. Both were chosen on validation rows, where they cost no macro F1.
_MAX_PREDICTIONS_PER_POSITIVE = 2
_MIN_PREVALENCE_MULTIPLE = 2
_MAX_PREVALENCE_BOUND = 0.1  # the best threshold of a frequent label can be below its prevalence
_TIE_MARGIN = 1e-3  # in logits, so that float32 rounding cannot admit tied rows


@dataclass(frozen=True)
class MultiLabelTask(ClassificationTask):
    """A sigmoid for each label. Encoded targets are [rows, labels] of 0 and 1.

    A row counts as correct only if its whole set of labels is.
    """

    thresholds: tuple[float, ...] | None = None  # None until fit_thresholds

    type_name = "multi_label"
    loss_name = "binary_cross_entropy"
    default_metric = "macro_f1"
    is_single_label = False

    def to_dict(self) -> MultiLabelTaskRecord:
        thresholds = None if self.thresholds is None else list(self.thresholds)
        record: MultiLabelTaskRecord = {
            "type": "multi_label",
            "labels": list(self.labels),
            "thresholds": thresholds,
        }
        if self.positive_index is not None:
            record["positive_label"] = self.labels[self.positive_index]
        return record

    def encode_targets(self, targets: Sequence[Target]) -> tuple[IntArray, list[str]]:
        """Return indicators and label names. Unknown labels get columns after the task's own."""
        split_cell = cache(self._split_cell)
        row_indices = []
        names = []
        for row_index, target in enumerate(targets):
            for label in get_target_labels(target):
                for name in split_cell(format_label(label)):
                    row_indices.append(row_index)
                    names.append(name)
        label_indices, all_names = self._index_names(names)
        indicators = np.zeros((len(targets), len(all_names)), np.int8)
        indicators[row_indices, label_indices] = 1
        return indicators, all_names

    def _split_cell(self, cell: str) -> list[str]:
        """Split a list of known labels that a singular column, such as "prediction", left whole."""
        names = split_label_list(cell)
        if names in ([], [cell]) or cell in self.label_names:
            return [cell]
        is_label_list = match_model_names(names, self.label_names).keys() == set(names)
        return names if is_label_list else [cell]

    def decode_targets(self, targets: IntArray) -> list[Target]:
        return [tuple(self.labels[index] for index in np.flatnonzero(row)) for row in targets]

    def has_label(self, label_index: int, targets: IntArray) -> BoolArray:
        return targets[:, label_index] > 0

    def sample_targets(self, probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
        return (rng.random(probabilities.shape) < probabilities).astype(np.int8)

    def has_unknown_label(self, targets: IntArray) -> BoolArray:
        return np.asarray(targets[:, len(self.labels) :].any(axis=1))

    def drop_unknown_labels(self, targets: IntArray) -> IntArray:
        return targets[:, : len(self.labels)]

    def get_stratification_keys(self, targets: IntArray) -> IntArray:
        """Stratify by each row's rarest label. Rows without a label share the key 0."""
        rarest_first = np.argsort(targets.sum(axis=0), kind="stable")
        return np.where(targets.any(axis=1), targets[:, rarest_first].argmax(axis=1) + 1, 0)

    def fit_linear(
        self, fit: Callable[[IntArray], FloatArray], targets: IntArray, feature_count: int
    ) -> FloatArray:
        """Fit one binary model for each label. A constant label is left to the stacker's bias."""
        weights = np.zeros((feature_count, len(self.labels)), np.float32)
        for label_index in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            negative_weights, positive_weights = fit(targets[:, label_index]).T
            weights[:, label_index] = positive_weights - negative_weights
        return weights

    def compute_initial_bias(
        self, targets: IntArray | FloatArray, weights: FloatArray | None = None
    ) -> FloatArray:
        """Return the prior log odds, which a network would otherwise learn in all its layers."""
        positive_counts = targets.sum(axis=0)
        if weights is not None:
            positive_counts = weights @ targets / weights.mean()
        smoothed_odds = (positive_counts + 0.5) / (len(targets) - positive_counts + 0.5)
        log_odds: FloatArray = np.log(smoothed_odds, dtype=np.float32)
        return log_odds

    def compute_loss_and_gradient(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> tuple[float, FloatArray]:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-abs(logits)))
        losses = softplus - logits * targets
        gradient = np.exp(logits - softplus) - targets
        if weights is not None:
            losses *= weights[:, None]
            gradient *= weights[:, None]
        return float(losses.sum(dtype=np.float64)), gradient

    def compute_probabilities(self, logits: FloatArray) -> FloatArray:
        probabilities: FloatArray = np.exp(-np.logaddexp(0, -logits))
        return probabilities

    @property
    def _threshold_array(self) -> FloatArray:
        thresholds = np.full(len(self.labels), self.thresholds or _DEFAULT_THRESHOLD, float)
        if self.positive_threshold is not None:
            thresholds[self.positive_index] = self.positive_threshold
        return thresholds

    def predict_targets(self, probabilities: FloatArray) -> IntArray:
        return (probabilities >= self._threshold_array).astype(np.int8)

    def _predict_padded(self, probabilities: FloatArray, targets: IntArray) -> IntArray:
        """Return the predictions, with a column of zeros for each unknown label of targets."""
        unknown_count = targets.shape[1] - len(self.labels)
        return np.pad(self.predict_targets(probabilities), ((0, 0), (0, unknown_count)))

    def get_target_probability(self, probabilities: FloatArray, targets: IntArray) -> FloatArray:
        joint: FloatArray = np.where(targets, probabilities, 1 - probabilities).prod(axis=1)
        return joint

    def is_correct(self, probabilities: FloatArray, targets: IntArray) -> BoolArray:
        return np.asarray((self._predict_padded(probabilities, targets) == targets).all(axis=1))

    def compute_margin(self, logits: FloatArray) -> FloatArray:
        thresholds = self._threshold_array.clip(1e-6, 1 - 1e-6)
        margin: FloatArray = abs(logits - np.log(thresholds / (1 - thresholds))).min(axis=1)
        return margin

    def compute_log_odds(self, logits: FloatArray, target: Any) -> FloatArray:
        log_odds: FloatArray = logits @ target if target.any() else -logits.max(axis=1)
        return log_odds

    def compute_expected_regret(
        self, probabilities: FloatArray, reference_probabilities: FloatArray
    ) -> FloatArray:
        """At a label's threshold, a false positive and a false negative cost the same."""
        predictions = self.predict_targets(probabilities)
        differs = predictions != self.predict_targets(reference_probabilities)
        distances = abs(reference_probabilities - self._threshold_array)  # [rows, labels]
        regret: FloatArray = (differs * distances).sum(axis=1)
        return regret

    def fit_thresholds(
        self, logits: FloatArray, targets: IntArray, metric: str, weights: FloatArray | None = None
    ) -> Self:
        thresholds = np.full(len(self.labels), _DEFAULT_THRESHOLD)
        if metric == "macro_f1":
            weights = np.ones(len(targets)) if weights is None else weights
            for index in np.flatnonzero(targets.sum(axis=0) >= _MIN_POSITIVE_COUNT):
                thresholds[index] = self._fit_threshold(
                    logits[:, index], targets[:, index], weights
                )
        return replace(self, thresholds=tuple(thresholds.tolist()))

    def _fit_threshold(self, logits: FloatArray, targets: IntArray, weights: FloatArray) -> float:
        """Return one label's threshold from its logits, 0/1 targets and weights, all [rows].

        With calibrated probabilities, F1 is highest at half of its own best value (Lipton et al.,
        2014). That estimate varies far less than the best empirical threshold of a few rows.
        """
        order = np.argsort(-logits)
        true_positives = (weights * targets)[order].cumsum()
        prediction_counts = weights[order].cumsum()
        row_count = prediction_counts[-1]
        positive_count = true_positives[-1]
        half_best_f1 = (true_positives / (prediction_counts + positive_count)).max()

        count_bound = 0.0
        max_predictions = _MAX_PREDICTIONS_PER_POSITIVE * positive_count
        if max_predictions < row_count:
            first_rejected_logit = logits[order[np.argmax(prediction_counts > max_predictions)]]
            count_bound = float(self.compute_probabilities(first_rejected_logit + _TIE_MARGIN))
        # Nearly constant logits can all cross count_bound after the refit on all rows.
        prevalence = positive_count / row_count
        prevalence_bound = min(_MIN_PREVALENCE_MULTIPLE * prevalence, _MAX_PREVALENCE_BOUND)
        return float(min(max(half_best_f1, count_bound, prevalence_bound), _DEFAULT_THRESHOLD))

    def compute_summary_metrics(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> dict[str, float]:
        """Without fitted thresholds, F1 uses the ones that these rows yield."""
        probabilities = self.compute_probabilities(logits)
        f1_task = (
            self if self.thresholds else self.fit_thresholds(logits, targets, "macro_f1", weights)
        )
        predictions = f1_task._predict_padded(probabilities, targets)
        accuracy = float(np.average(self.is_correct(probabilities, targets), weights=weights))
        return metrics.compute_summary_metrics(targets, predictions, weights) | {
            "accuracy": accuracy
        }

    def compute_metrics(
        self, probabilities: FloatArray, targets: Sequence[Target]
    ) -> metrics.ClassificationMetrics:
        indicators, names = self.encode_targets(targets)
        predictions = self._predict_padded(probabilities, indicators)
        results = metrics.compute_multi_label_metrics(
            indicators, predictions, probabilities, names, self.positive_index
        )
        thresholds = self._threshold_array.tolist() if self.thresholds else []
        for entry, threshold in zip(results["per_class"], thresholds, strict=False):
            entry["threshold"] = threshold
        return results
