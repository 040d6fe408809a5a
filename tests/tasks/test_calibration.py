"""The expected calibration error, and the thresholds of the risk-coverage curve."""

import numpy as np
import pytest

from textlathe import InputError
from textlathe.tasks.calibration import RiskCoverageCurve, compute_calibration_bins


def sample_calibrated_predictions(row_count, seed):
    """Return confidences, and whether each prediction is correct with that probability."""
    rng = np.random.default_rng(seed)
    confidence = rng.beta(4, 1, row_count)
    return confidence, rng.random(row_count) < confidence


def test_calibration_error_is_the_weighted_mean_gap_of_15_bins():
    confidence = np.array([0.1, 0.95, 0.97, 1])
    is_correct = np.array([0, 1, 0, 1], bool)
    calibration = compute_calibration_bins(confidence, is_correct)
    assert calibration["calibration_error"] == pytest.approx((0.1 + 0.92) / 4)
    calibration = compute_calibration_bins(*sample_calibrated_predictions(50_000, seed=0))
    assert calibration["calibration_error"] < 0.01


def test_threshold_reaches_min_accuracy_at_near_optimal_coverage():
    # The confidence is calibrated, so its mean over any rows is their expected accuracy.
    test_confidence, _ = sample_calibrated_predictions(100_000, seed=99)
    reaches_accuracy = []
    coverages = []
    for seed in range(40):
        curve = RiskCoverageCurve.fit(*sample_calibrated_predictions(3000, seed))
        threshold = curve.require_threshold(0.9)
        accepted = test_confidence[test_confidence >= threshold.confidence]
        reaches_accuracy.append(accepted.mean() >= 0.9)
        coverages.append(threshold.answered)
    descending = np.sort(test_confidence)[::-1]
    optimal_coverage = (descending.cumsum() / np.arange(1, len(descending) + 1) >= 0.9).mean()
    assert np.mean(reaches_accuracy) >= 0.8
    assert np.mean(coverages) > optimal_coverage - 0.07


def test_unreachable_min_accuracy_is_rejected_with_the_highest_bound():
    curve = RiskCoverageCurve.fit(np.linspace(0.5, 1, 10), np.ones(10, bool))
    assert curve.require_threshold(0.7).answered == 1
    with pytest.raises(InputError, match=r"exceeds 0\.794"):
        curve.require_threshold(0.95)
    with pytest.raises(InputError, match="fraction"):
        curve.require_threshold(95)
