"""What a classifier records at training, so that new texts can be compared with the old ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from textlathe.inference.drift.topic_scores import compute_topic_scores
from textlathe.inference.drift.vocabulary import HashedVocabulary
from textlathe.inference.predictions import Predictions
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.storage.layout import DRIFT_PROFILE_FILE
from textlathe.storage.serialization import write_arrays
from textlathe.tasks.classification import ClassificationTask


@dataclass(frozen=True, eq=False, kw_only=True)
class RowStatistics:
    """What the drift checks know about each of some rows, held-out or new."""

    predicted_labels: CsrMatrix  # [rows, labels], 1 where the label is predicted
    confidence: FloatArray  # [rows]
    out_of_scope_scores: FloatArray  # [rows], about uniform from 0 to 1 for in-scope texts
    is_out_of_scope: BoolArray  # [rows]
    topic_scores: FloatArray  # [rows], from 0 to 1, high for texts on a new topic
    group_ids: IntArray  # [rows], equal for rows that are not independent

    def __len__(self) -> int:
        return len(self.confidence)

    @classmethod
    def from_predictions(
        cls, predictions: Predictions, group_ids: IntArray, task: ClassificationTask
    ) -> Self:
        assert predictions.out_of_scope_scores is not None  # a model with a profile has a detector
        targets = task.predict_targets(predictions.probabilities)
        is_predicted = [task.has_label(index, targets) for index in range(task.output_size)]
        return cls(
            predicted_labels=CsrMatrix.from_dense(np.column_stack(is_predicted).astype(float)),
            # In the saved precision, so that saving a model does not change its verdicts.
            confidence=task.compute_confidence(predictions.probabilities).astype(np.float32),
            out_of_scope_scores=predictions.out_of_scope_scores.astype(np.float32),
            is_out_of_scope=predictions.is_out_of_scope,
            topic_scores=compute_topic_scores(
                predictions.out_of_scope_scores, predictions.probabilities, group_ids
            ).astype(np.float32),
            group_ids=np.unique_inverse(group_ids).inverse_indices,
        )

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group_ids))

    @property
    def label_fractions(self) -> FloatArray:
        """The fraction [labels] of the rows for which each label is predicted."""
        fractions: FloatArray = self.predicted_labels.to_scipy().sum(axis=0) / len(self)
        return fractions


@dataclass(frozen=True, eq=False, kw_only=True)
class DriftProfile:
    """The out-of-fold statistics of a sample of held-out rows, and the frequent training words."""

    rows: RowStatistics  # in random order
    is_correct: BoolArray  # [rows]
    vocabulary: HashedVocabulary
    group_column: str | None = None  # the --group-column of the training data

    def save(self, members_directory: Path) -> None:
        rows = self.rows
        write_arrays(
            members_directory / DRIFT_PROFILE_FILE,
            label_indices=rows.predicted_labels.indices.astype(np.int32),
            label_offsets=rows.predicted_labels.indptr.astype(np.int32),
            confidence=rows.confidence,
            out_of_scope_scores=rows.out_of_scope_scores,
            is_out_of_scope=rows.is_out_of_scope,
            topic_scores=rows.topic_scores,
            group_ids=rows.group_ids.astype(np.int32),
            is_correct=self.is_correct,
            word_hashes=self.vocabulary.hashes,
            word_counts=np.array([self.vocabulary.group_count, self.vocabulary.min_group_count]),
            group_column=np.frombuffer((self.group_column or "").encode(), np.uint8),
        )

    @classmethod
    def load(cls, members_directory: Path, label_count: int) -> Self | None:
        """Return the saved profile, or None if the model has none."""
        path = members_directory / DRIFT_PROFILE_FILE
        if not path.exists():
            return None
        arrays = load_file(path)
        label_indices = arrays["label_indices"]
        predicted_labels = CsrMatrix(
            np.ones(len(label_indices)),
            label_indices,
            arrays["label_offsets"],
            shape=(len(arrays["confidence"]), label_count),
        )
        predicted_labels.validate()
        group_count, min_group_count = arrays["word_counts"].tolist()
        return cls(
            rows=RowStatistics(
                predicted_labels=predicted_labels,
                confidence=arrays["confidence"],
                out_of_scope_scores=arrays["out_of_scope_scores"],
                is_out_of_scope=arrays["is_out_of_scope"],
                topic_scores=arrays["topic_scores"],
                group_ids=arrays["group_ids"],
            ),
            is_correct=arrays["is_correct"],
            vocabulary=HashedVocabulary(arrays["word_hashes"], group_count, min_group_count),
            group_column=arrays["group_column"].tobytes().decode() or None,
        )
