"""Test whether a mean differs between two samples whose rows come in groups.

Every value lies between 0 and 1. Its mean is treated as a binomial proportion of an effective
number of trials (a quasi-binomial model), which accounts for groups, weights and the variance of
the values. The likelihood ratio then stays accurate for skewed values and few rows, where a
t-test raises several times too many false alarms.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from textlathe.runtime.array_types import FloatArray, IntArray

_EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class GroupedSample:
    """Some values for each row. Rows of one group may be correlated."""

    values: sparse.csr_array  # [rows, columns]
    group_ids: IntArray  # [rows], not negative
    weights: FloatArray  # [rows], with mean 1

    @classmethod
    def create(
        cls,
        values: FloatArray | sparse.csr_array,
        group_ids: IntArray,
        weights: FloatArray | None = None,
    ) -> Self:
        """Return the sample of values [rows] or [rows, columns], with equal weights by default."""
        row_count = len(group_ids)
        matrix = sparse.csr_array(values.reshape((row_count, -1)), dtype=np.float64)
        return cls(matrix, group_ids, np.ones(row_count) if weights is None else weights)

    def __len__(self) -> int:
        return len(self.group_ids)

    def compute_moment(self, order: int) -> FloatArray:
        """Return the weighted mean [columns] of the values to the power of order."""
        moments: FloatArray = self.weights @ self.values.power(order) / len(self)
        return moments

    def compute_design_effects(self, means: FloatArray) -> FloatArray:
        """Return the factor [columns] by which groups and weights inflate a mean's variance.

        The residuals are taken from means, which hold under the null hypothesis. Taken from the
        sample's own means, they would vanish if one group dominated the sample.
        """
        membership = sparse.csr_array((self.weights, (self.group_ids, np.arange(len(self)))))
        group_sizes = membership.sum(axis=1)  # [groups]
        group_sums = membership @ self.values  # [groups, columns]
        # Both are sums of squared residuals, expanded so that the matrices stay sparse.
        group_squares = (
            group_sums.power(2).sum(axis=0)
            - 2 * means * (group_sizes @ group_sums)
            + means**2 * (group_sizes @ group_sizes)
        )
        row_squares = len(self) * (
            self.compute_moment(2) - 2 * means * self.compute_moment(1) + means**2
        )
        design_effects: FloatArray = np.maximum(group_squares / (row_squares + _EPSILON), 1)
        return design_effects


class MeanComparison(NamedTuple):
    """The means [columns] of two samples, and the effective number of trials behind each."""

    means: FloatArray
    trial_counts: FloatArray
    reference_means: FloatArray
    reference_trial_counts: FloatArray
    dispersions: FloatArray  # rows for each trial: 1 for values of 0 or 1, otherwise less

    @property
    def differences(self) -> FloatArray:
        return self.means - self.reference_means

    @property
    def combined_trial_counts(self) -> FloatArray:
        """The size of one sample that would estimate a mean as precisely as the difference is."""
        return 1 / (1 / self.trial_counts + 1 / self.reference_trial_counts)

    @property
    def standard_errors(self) -> FloatArray:
        """The standard errors of differences."""
        variances = (
            self.means * (1 - self.means) / self.trial_counts
            + self.reference_means * (1 - self.reference_means) / self.reference_trial_counts
        )
        return np.sqrt(variances.clip(min=0))

    def compute_z_scores(self, tolerances: FloatArray | float = 0) -> FloatArray:
        """Return the signed root of each likelihood ratio statistic, with Yates's correction.

        Under the null hypothesis, the means differ by at most tolerances. A difference within
        that range has the score 0.
        """
        signs = np.sign(self.differences)
        reference_means = (self.reference_means + signs * tolerances).clip(0, 1)
        total_counts = self.trial_counts + self.reference_trial_counts
        pooled_means = (
            self.trial_counts * self.means + self.reference_trial_counts * reference_means
        ) / total_counts
        # The successes by which the new sample exceeds its expectation, and the reference lacks.
        excess_counts = signs * self.trial_counts * (self.means - pooled_means)
        # The correction is half a row and not half a trial, or one outlier would be significant.
        excess_counts = signs * np.maximum(excess_counts - 0.5 / self.dispersions, 0)
        deviances = _compute_deviances(self.trial_counts, pooled_means, excess_counts)
        deviances += _compute_deviances(self.reference_trial_counts, pooled_means, -excess_counts)
        z_scores: FloatArray = signs * np.sqrt(deviances.clip(min=0))
        return z_scores


def compare_means(sample: GroupedSample, reference: GroupedSample) -> MeanComparison:
    fraction = len(sample) / (len(sample) + len(reference))
    pooled_means, pooled_squares = (
        fraction * sample.compute_moment(order) + (1 - fraction) * reference.compute_moment(order)
        for order in (1, 2)
    )
    variances = (pooled_squares - pooled_means**2).clip(min=0)
    dispersions = (variances + _EPSILON) / (pooled_means * (1 - pooled_means) + _EPSILON)

    def count_trials(rows: GroupedSample) -> FloatArray:
        return len(rows) / (dispersions * rows.compute_design_effects(pooled_means))

    return MeanComparison(
        means=sample.compute_moment(1),
        trial_counts=count_trials(sample),
        reference_means=reference.compute_moment(1),
        reference_trial_counts=count_trials(reference),
        dispersions=dispersions,
    )


def _compute_deviances(
    trial_counts: FloatArray, means: FloatArray, excess_counts: FloatArray
) -> FloatArray:
    """Return the binomial deviance of excess_counts more successes than means predicts."""
    means = means.clip(_EPSILON, 1 - _EPSILON)
    observed = (means + excess_counts / trial_counts).clip(0, 1)
    divergences = special.rel_entr(observed, means) + special.rel_entr(1 - observed, 1 - means)
    deviances: FloatArray = 2 * trial_counts * divergences
    return deviances
