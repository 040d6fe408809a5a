"""Paired permutation tests, and the verdicts that their intervals support.

If two models are equally good, swapping their results on any rows is as likely as not. The margin
of an interval is the 95th percentile of the absolute difference under random swaps, so the interval
excludes zero exactly if the two-sided test rejects at 5%. Unlike the bootstrap, this holds for a
macro average over classes with one or two rows each.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from textlathe.report.comparison_results import MetricChange, Verdict
from textlathe.runtime.array_types import BoolArray, FloatArray

# With fewer rows or blocks, not even a large loss can be expected to reach significance.
MIN_SAMPLE_COUNT = 10

_PERMUTATION_COUNT = 2000
_CONFIDENCE_LEVEL = 0.95
_ROUNDING_TOLERANCE = 1e-9  # A bound that is zero up to rounding does not exclude zero.


class IncomparableRunsError(Exception):
    """Two runs cannot be paired. The message gives the reason and the remedy."""


def iterate_swaps(sample_count: int) -> Iterator[BoolArray]:
    """Yield whether to swap the two results of each sample, the same masks in every run."""
    rng = np.random.default_rng(0)
    for _ in range(_PERMUTATION_COUNT):
        yield rng.integers(2, size=sample_count, dtype=bool)


def compute_margins(permuted_differences: Iterable[FloatArray | float]) -> FloatArray:
    """Return the margin of each statistic, from its value under each mask of iterate_swaps."""
    differences = np.array(list(permuted_differences))  # [permutations, *statistics]
    return np.asarray(np.quantile(abs(differences), _CONFIDENCE_LEVEL, axis=0, method="higher"))


def build_change(
    baseline: float, value: float, interval: Iterable[float], *, greater_is_better: bool = True
) -> MetricChange:
    """Return the change from baseline to value, with the verdict that its interval supports."""
    lower, upper = map(float, interval)
    verdict: Verdict = "inconclusive"
    if lower > _ROUNDING_TOLERANCE:
        verdict = "better" if greater_is_better else "worse"
    elif upper < -_ROUNDING_TOLERANCE:
        verdict = "worse" if greater_is_better else "better"
    return {
        "baseline": float(baseline),
        "value": float(value),
        "difference": float(value - baseline),
        "interval": [lower, upper],
        "verdict": verdict,
    }


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return "worse" for any loss, which a gain on another subset does not offset."""
    distinct_verdicts = set(verdicts)
    if "worse" in distinct_verdicts:
        return "worse"
    return "better" if "better" in distinct_verdicts else "inconclusive"
