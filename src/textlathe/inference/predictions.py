"""A classifier's probabilities for some rows, together with their out-of-scope scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Predictions:
    """The result of `Classifier.compute_predictions`.

    Attributes:
        probabilities: The probability of each label, as [rows, labels].
        out_of_scope_scores: For each row, the fraction of in-scope texts that are less unusual.
            It is None for a model that was trained without a detector.
        is_out_of_scope: Whether each row's score reaches the detector's threshold. Without a
            detector, it marks the rows that consist of white space and punctuation.
    """

    probabilities: FloatArray
    out_of_scope_scores: FloatArray | None
    is_out_of_scope: BoolArray

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        """Return the rows of chunks, of which there must be at least one, in order."""
        scores = [
            chunk.out_of_scope_scores for chunk in chunks if chunk.out_of_scope_scores is not None
        ]
        return cls(
            probabilities=np.concatenate([chunk.probabilities for chunk in chunks]),
            out_of_scope_scores=np.concatenate(scores) if scores else None,
            is_out_of_scope=np.concatenate([chunk.is_out_of_scope for chunk in chunks]),
        )

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return the rows from start up to stop."""
        scores = self.out_of_scope_scores
        return type(self)(
            probabilities=self.probabilities[start:stop],
            out_of_scope_scores=None if scores is None else scores[start:stop],
            is_out_of_scope=self.is_out_of_scope[start:stop],
        )

    def require_out_of_scope_scores(self) -> FloatArray:
        """Return out_of_scope_scores, or raise InputError if the model has no detector."""
        if self.out_of_scope_scores is None:
            raise InputError(
                "This model was saved without an out-of-scope detector. Train it again to get one."
            )
        return self.out_of_scope_scores


class PredictionChunk(NamedTuple):
    """The predictions for consecutive rows, with the logits that they were computed from."""

    predictions: Predictions
    member_logits: dict[str, FloatArray]  # [rows, labels] by member name
