import numpy as np
import pytest

from textlathe.inference.out_of_scope.detector import ScoreCalibration


def compute_scores(calibration, statistics):
    return calibration.compute_scores(np.array(statistics), np.ones(len(statistics), bool))


@pytest.mark.parametrize("row_count", [99, 5000])
def test_two_percent_of_new_rows_reach_the_threshold(row_count):
    rng = np.random.default_rng(0)
    fractions = []
    for _ in range(100):
        calibration = ScoreCalibration.fit(np.tanh(rng.normal(size=row_count)))
        scores = compute_scores(calibration, np.tanh(rng.normal(size=1000)))
        fractions.append((scores >= 0.98).mean())
    assert np.mean(fractions) == pytest.approx(0.02, abs=0.004)


def test_scores_increase_strictly_beyond_the_calibration_rows():
    calibration = ScoreCalibration.fit(np.linspace(-0.5, 0.5, 3000))
    scores = compute_scores(calibration, np.linspace(-0.999, 0.999, 500))
    assert (np.diff(scores) > 0).all()
    assert 0 < scores[0] < scores[-1] < 1


def test_equal_rows_take_their_lowest_rank():
    calibration = ScoreCalibration.fit(np.r_[np.linspace(-0.5, 0, 89), np.full(10, 0.5)])
    assert compute_scores(calibration, [0.5]) == pytest.approx([0.9])
