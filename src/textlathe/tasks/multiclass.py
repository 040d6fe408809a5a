"""The task with exactly one label for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.storage.manifest import MulticlassTaskRecord
from textlathe.tasks import metrics
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Target, format_label, get_target_labels
from textlathe.tasks.objective_metrics import MetricName

# The fractions of the log class prior that fit_logit_adjustment tries to remove.
_ADJUSTMENT_STRENGTHS = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class MulticlassTask(ClassificationTask):
    """Softmax over the labels. An encoded target is an index into labels."""

    type_name = "multiclass"
    loss_name = "cross_entropy"
    default_metric = "accuracy"
    has_shift_invariant_logits = True
    is_single_label = True

    def to_dict(self) -> MulticlassTaskRecord:
        record: MulticlassTaskRecord = {"type": "multiclass", "labels": list(self.labels)}
        if self.positive_index is not None:
            record["positive_label"] = self.labels[self.positive_index]
        return record

    def choose_positive_label(self, label_counts: Mapping[str, int]) -> Self:
        """Return this task with the rarer label as the positive one, or the second in a tie."""
        if not self.is_binary:
            return self
        first_count, second_count = (label_counts[name] for name in self.label_names)
        return replace(self, positive_index=0 if first_count < second_count else 1)

    def encode_targets(self, targets: Sequence[Target]) -> tuple[IntArray, list[str]]:
        """Return class indices and names. Unknown labels are numbered after the task's own."""
        names = []
        for labels in map(get_target_labels, targets):
            if len(labels) != 1:
                raise InputError(
                    f"The training data has one label for each text, but a row to score has "
                    f"{len(labels)}: {list(labels)}."
                )
            names.append(format_label(labels[0]))
        return self._index_names(names)

    def decode_targets(self, targets: IntArray) -> list[Target]:
        return [self.labels[target] for target in targets]

    def has_label(self, label_index: int, targets: IntArray) -> BoolArray:
        has_label: BoolArray = targets == label_index
        return has_label

    def sample_targets(self, probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
        boundaries = probabilities.cumsum(axis=1)[:, :-1]
        targets: IntArray = (boundaries < rng.random((len(probabilities), 1))).sum(axis=1)
        return targets

    def has_unknown_label(self, targets: IntArray) -> BoolArray:
        return targets >= len(self.labels)

    def get_stratification_keys(self, targets: IntArray) -> IntArray:
        return targets

    def compute_loss_and_gradient(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> tuple[float, FloatArray]:
        probabilities = self.compute_probabilities(logits)
        target_cells = np.arange(len(targets)), targets
        # The log normalizer comes from the top class, whose probability cannot underflow.
        losses = logits.max(axis=1) - logits[target_cells] - np.log(probabilities.max(axis=1))
        gradient = probabilities
        gradient[target_cells] -= 1
        if weights is not None:
            losses *= weights
            gradient *= weights[:, None]
        return float(losses.sum(dtype=np.float64)), gradient

    def fit_logit_adjustment(
        self,
        logits: FloatArray,
        targets: IntArray,
        metric: MetricName,
        weights: FloatArray | None = None,
    ) -> FloatArray:
        """Favor rare classes for macro F1, which weights them as much as frequent ones."""
        if metric == "accuracy":
            return super().fit_logit_adjustment(logits, targets, metric)
        row_counts = None if weights is None else weights / weights.mean()
        class_counts = np.bincount(targets, row_counts, minlength=logits.shape[1])
        negative_log_prior = -np.log(class_counts + 1, dtype=np.float32)
        biases = (strength * negative_log_prior for strength in _ADJUSTMENT_STRENGTHS)
        return max(
            biases, key=lambda bias: self.compute_score(logits + bias, targets, metric, weights)
        )

    def compute_probabilities(self, logits: FloatArray) -> FloatArray:
        probabilities: FloatArray = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict_targets(self, probabilities: FloatArray) -> IntArray:
        if self.positive_threshold is not None:
            # The positive label outranks all others from the threshold on, and none below it.
            is_positive = probabilities[:, self.positive_index] >= self.positive_threshold
            probabilities = probabilities.copy()
            probabilities[:, self.positive_index] = np.where(is_positive, np.inf, -np.inf)
        predictions: IntArray = probabilities.argmax(axis=1)
        return predictions

    def get_target_probability(self, probabilities: FloatArray, targets: IntArray) -> FloatArray:
        return probabilities[np.arange(len(targets)), targets]

    def is_correct(self, probabilities: FloatArray, targets: IntArray) -> BoolArray:
        is_correct: BoolArray = self.predict_targets(probabilities) == targets
        return is_correct

    def compute_margin(self, logits: FloatArray) -> FloatArray:
        second_largest, largest = np.partition(logits, -2, axis=1)[:, -2:].T
        margin: FloatArray = largest - second_largest
        return margin

    def compute_log_odds(self, logits: FloatArray, target: Any) -> FloatArray:
        other_logits = np.delete(logits, target, axis=1)
        log_odds: FloatArray = logits[:, target] - np.logaddexp.reduce(other_logits, axis=1)
        return log_odds

    def compute_expected_regret(
        self, probabilities: FloatArray, reference_probabilities: FloatArray
    ) -> FloatArray:
        predictions = self.predict_targets(probabilities)
        expected_accuracy = self.get_target_probability(reference_probabilities, predictions)
        regret: FloatArray = self.compute_confidence(reference_probabilities) - expected_accuracy
        return regret

    def compute_summary_metrics(
        self, logits: FloatArray, targets: IntArray, weights: FloatArray | None = None
    ) -> dict[str, float]:
        return metrics.compute_summary_metrics(targets, logits.argmax(axis=1), weights)

    def compute_metrics(
        self, probabilities: FloatArray, targets: Sequence[Target]
    ) -> metrics.ClassificationMetrics:
        encoded_targets, names = self.encode_targets(targets)
        predictions = self.predict_targets(probabilities)
        return metrics.compute_multiclass_metrics(
            encoded_targets, predictions, probabilities, names, self.positive_index
        )
