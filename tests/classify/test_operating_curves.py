"""The thresholds for min_recall and min_precision hold on new rows about 90% of the time."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from textlathe import InputError
from textlathe.classify.operating_curves import fit_operating_curves
from textlathe.tasks.multiclass import MulticlassTask
from textlathe.tasks.operating_points import OperatingCurves, Requirement, parse_requirement

TASK = MulticlassTask(("ok", "fraud"))
SEPARATION = 3  # between the mean log odds of the labels, whose standard deviations are 1
TRIAL_COUNT = 300


def sample_rows(rng, positive_count, negative_count):
    """Return logits [rows, 2] and targets."""
    targets = np.repeat([1, 0], [positive_count, negative_count])
    log_odds = rng.normal(SEPARATION * targets)
    return np.column_stack([np.zeros(len(targets)), log_odds]), targets


def require_point(curves, metric, minimum):
    return curves.require_point(1, "fraud", Requirement(metric, minimum))


def compute_true_rates(point):
    """Return the population's true and false positive rates at the threshold of point."""
    log_odds = np.log(point["threshold"] / (1 - point["threshold"]))
    return norm.sf(log_odds - SEPARATION), norm.sf(log_odds)


@pytest.mark.parametrize(("group_size", "max_coverage"), [(1, 0.97), (8, 0.99)])
def test_recall_bound_has_its_nominal_coverage(group_size, max_coverage):
    rng = np.random.default_rng(0)
    group_ids = np.repeat(np.arange(300), group_size)
    recalls = []
    for _ in range(TRIAL_COUNT):
        logits, targets = sample_rows(rng, 100, 200)
        curves = fit_operating_curves(TASK, logits[group_ids], targets[group_ids], group_ids)
        recalls.append(compute_true_rates(require_point(curves, "recall", 0.8))[0])
    assert 0.87 <= np.mean(np.array(recalls) >= 0.8) <= max_coverage


def test_precision_bound_has_about_its_nominal_coverage():
    rng = np.random.default_rng(0)
    precisions = []
    for _ in range(TRIAL_COUNT):
        curves = fit_operating_curves(TASK, *sample_rows(rng, 100, 1900), None)
        true_rate, false_rate = compute_true_rates(require_point(curves, "precision", 0.7))
        precisions.append(true_rate / (true_rate + 19 * false_rate))
    assert 0.87 <= np.mean(np.array(precisions) >= 0.7) <= 0.98


@pytest.mark.parametrize("metric", ["recall", "precision"])
@pytest.mark.parametrize("decimals", [1, 8])
def test_point_describes_the_validation_rows(metric, decimals):
    logits, targets = sample_rows(np.random.default_rng(0), 3000, 9000)
    logits = logits.round(decimals)
    curves = fit_operating_curves(TASK, logits, targets, None)
    point = require_point(curves, metric, 0.9)

    is_selected = TASK.compute_probabilities(logits)[:, 1] >= point["threshold"]
    true_positives = int(targets[is_selected].sum())
    for name, row_count in (("recall", 3000), ("precision", int(is_selected.sum()))):
        test = binomtest(true_positives, row_count, alternative="greater")
        assert point[name] == pytest.approx(test.statistic)
        assert point[f"{name}_lower_bound"] == pytest.approx(test.proportion_ci(0.9).low)
    assert 0.9 <= point[f"{metric}_lower_bound"] < 0.92
    assert len(curves.get_curve(1).threshold) < 250


def test_unreachable_minimum_is_refused_with_a_reachable_one():
    curves = fit_operating_curves(TASK, *sample_rows(np.random.default_rng(0), 15, 500), None)
    with pytest.raises(InputError, match=r"min_recall=0\.9 exceeds 0\.857,.* 15 validation rows"):
        require_point(curves, "recall", 0.9)
    assert require_point(curves, "recall", 0.857)["recall"] == 1


def test_label_without_validation_rows_is_refused(tmp_path):
    fit_operating_curves(TASK, *sample_rows(np.random.default_rng(0), 0, 50), None).save(tmp_path)
    with pytest.raises(InputError, match="has 0 validation rows"):
        require_point(OperatingCurves.load(tmp_path), "precision", 0.5)


@pytest.mark.parametrize("minimum", [0, 1, 90, float("nan"), "0.9", True])
def test_minimum_must_be_a_fraction(minimum):
    with pytest.raises(InputError, match="min_recall must be a fraction"):
        parse_requirement(min_recall=minimum, min_precision=None)
