"""What the multiclass and multi-label tasks share: a fixed tuple of labels."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.formatting import format_count, format_list
from textlathe.tasks.base import ProbabilisticTask, Task
from textlathe.tasks.label_spelling import match_model_names
from textlathe.tasks.labels import Label, Target, format_label
from textlathe.tasks.metrics import ClassificationMetrics

_MAX_LISTED_LABELS = 5


@dataclass(frozen=True)
class ClassificationTask(Task, ProbabilisticTask):
    """A task with one logit for each of labels.

    Attributes:
        labels: The labels, in the order of the logits.
        positive_index: The index of the label that binary metrics compare against the rest, if any.
        positive_threshold: If set, that label is predicted exactly where its probability reaches
            this value. It applies to one call of `predict` or `evaluate`, and is not saved.
    """

    labels: tuple[Label, ...]
    positive_index: int | None = field(default=None, kw_only=True)
    positive_threshold: float | None = field(default=None, kw_only=True)

    is_single_label: ClassVar[bool]  # the labels exclude each other, so they can be ranked

    @property
    def output_size(self) -> int:
        return len(self.labels)

    @property
    def label_names(self) -> list[str]:
        return [format_label(label) for label in self.labels]

    @property
    def is_binary(self) -> bool:
        return self.is_single_label and len(self.labels) == 2

    def choose_positive_label(self, label_counts: Mapping[str, int]) -> Self:
        """Return this task with its default positive label, if it is binary."""
        return self

    def replace_positive_label(self, label: Label) -> Self:
        """Return this task with label, in any equivalent spelling, as the positive one."""
        name = format_label(label)
        matches = match_model_names([name], self.label_names)
        if name not in matches:
            raise InputError(
                f"--positive-label {name!r} (positive_label in Python) is not a label of the "
                f"training data. Expected one of {self._format_label_names()}."
            )
        return replace(self, positive_index=self.label_names.index(matches[name]))

    def require_positive_index(self) -> int:
        """Return positive_index, or raise InputError if the task has no positive label."""
        if self.positive_index is None:
            raise InputError(
                "min_recall and min_precision refer to the positive label, but the model has none. "
                "Pass --positive-label (positive_label in Python) with one of "
                f"{self._format_label_names()}."
            )
        return self.positive_index

    def _format_label_names(self) -> str:
        return format_list(self.label_names, _MAX_LISTED_LABELS)

    @abstractmethod
    def has_label(self, label_index: int, targets: IntArray) -> BoolArray:
        """Return whether each row has the label at label_index."""

    def build_indicators(self, targets: IntArray) -> BoolArray:
        """Return whether each row has each label, as [rows, labels]."""
        return np.column_stack(
            [self.has_label(index, targets) for index in range(self.output_size)]
        )

    @abstractmethod
    def sample_targets(self, probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
        """Return an encoded target for each row, drawn from probabilities [rows, labels]."""

    @abstractmethod
    def has_unknown_label(self, targets: IntArray) -> BoolArray:
        """Return whether each row has a label that is not in labels."""

    def drop_unknown_labels(self, targets: IntArray) -> IntArray:
        """Return the targets of rows without unknown labels, in the shape that members expect."""
        return targets

    def warn_unknown_labels(self, targets: Sequence[Target], warn: Callable[[str], None]) -> None:
        """Call warn if any of targets has a label that is not in labels."""
        encoded_targets, names = self.encode_targets(targets)
        unknown_names = names[len(self.labels) :]
        if not unknown_names:
            return
        listed_names = ", ".join(map(repr, unknown_names[:_MAX_LISTED_LABELS]))
        if len(unknown_names) > _MAX_LISTED_LABELS:
            listed_names += ", ..."
        row_count = int(self.has_unknown_label(encoded_targets).sum())
        warn(
            f"Found {format_count(row_count, 'row')} with a label that the training data lacks "
            f"({listed_names}). Such rows count as errors."
        )

    def compute_confidence(self, probabilities: FloatArray) -> FloatArray:
        return self.get_target_probability(probabilities, self.predict_targets(probabilities))

    def fit_thresholds(
        self, logits: FloatArray, targets: IntArray, metric: str, weights: FloatArray | None = None
    ) -> Self:
        return self

    def build_output_columns(self, predictions: FloatArray) -> dict[str, list[Any]]:
        targets = self.predict_targets(predictions)
        return {
            "prediction": self.decode_targets(targets),
            "confidence": self.get_target_probability(predictions, targets).tolist(),
        }

    @abstractmethod
    def compute_metrics(
        self, probabilities: FloatArray, targets: Sequence[Target]
    ) -> ClassificationMetrics:
        """Return all metrics of probabilities [rows, labels] against the unencoded targets."""

    def _index_names(self, names: Sequence[str]) -> tuple[IntArray, list[str]]:
        """Return each name's class index, and the class names followed by the unknown names."""
        class_indices = {name: index for index, name in enumerate(self.label_names)}
        matches = match_model_names(dict.fromkeys(names), self.label_names)
        indices = [
            class_indices.setdefault(matches.get(name, name), len(class_indices)) for name in names
        ]
        return np.array(indices, dtype=np.int64), list(class_indices)
