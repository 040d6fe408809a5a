"""Measure how much more unusual the new rows are than the held-out ones.

Some new in-scope rows are near-duplicates of training rows, which held-out rows never are. Their
low scores would offset the high ones of a new topic. A new topic rarely scores low, so only the
rows above a minimum score are compared.
"""

from typing import NamedTuple

import numpy as np

from textlathe.inference.drift.profile import RowStatistics
from textlathe.inference.drift.significance import GroupedSample, MeanComparison, compare_means
from textlathe.runtime.array_types import FloatArray

_MIN_SCORE = 0.35
# Beyond this, the rows are probably training rows. Those that remain above _MIN_SCORE are then the
# outliers, and would look like a new topic.
_MAX_FAMILIAR_FRACTION = 0.25


class NoveltyComparison(NamedTuple):
    """The mean novelty of the compared rows, and their fraction of all new rows."""

    comparison: MeanComparison
    compared_fraction: float

    @property
    def excess(self) -> float:
        """The novelty beyond the expected one, averaged over all new rows."""
        return self.compared_fraction * self.comparison.differences.item()

    @property
    def standard_error(self) -> float:
        """The standard error of excess."""
        return self.compared_fraction * self.comparison.standard_errors.item()


def compare_novelty(
    rows: RowStatistics, reference: RowStatistics, reference_weights: FloatArray
) -> NoveltyComparison:
    """Compare rows with reference, whose rows have reference_weights."""
    reference_scores = reference.out_of_scope_scores
    is_reference_compared = reference_scores >= min(_MIN_SCORE, float(reference_scores.max()))
    expected_fraction = np.average(is_reference_compared, weights=reference_weights)
    min_count = np.ceil((1 - _MAX_FAMILIAR_FRACTION) * expected_fraction * len(rows))
    compared_count = int(max(min_count, np.sum(rows.out_of_scope_scores >= _MIN_SCORE)))
    row_indices = np.argsort(-rows.out_of_scope_scores, kind="stable")[:compared_count]

    weights = reference_weights[is_reference_compared]
    comparison = compare_means(
        GroupedSample.create(rows.topic_scores[row_indices], rows.group_ids[row_indices]),
        GroupedSample.create(
            reference.topic_scores[is_reference_compared],
            reference.group_ids[is_reference_compared],
            weights / weights.mean(),
        ),
    )
    return NoveltyComparison(comparison, compared_count / len(rows))
