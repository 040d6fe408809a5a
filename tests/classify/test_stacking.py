import numpy as np
import pytest

from textlathe.classify.stacking import (
    compute_metric_gain,
    cross_val_predict_stack,
    find_redundant_member,
    fit_linear_stacker,
)
from textlathe.tasks.multiclass import MulticlassTask

TASK = MulticlassTask(("a", "b", "c"))


def make_member_logits(*strengths, row_count=6000, class_priors=None):
    """Return independent noisy logits and their targets. Each optimal weight is its strength."""
    rng = np.random.default_rng(0)
    targets = rng.choice(3, row_count, p=class_priors)
    member_logits = [
        strength * np.eye(3)[targets] + rng.normal(size=(row_count, 3)) for strength in strengths
    ]
    return np.float32(member_logits), targets


def test_weights_are_calibrated_at_any_logit_scale():
    logits, targets = make_member_logits(1.0, 2.0)
    logits[1] *= 100
    assert fit_linear_stacker(logits, targets, TASK).weights == pytest.approx([1, 0.02], rel=0.1)


def test_cross_fitted_confidence_matches_accuracy():
    logits, targets = make_member_logits(1.0, 1.0)
    probabilities = TASK.compute_probabilities(
        cross_val_predict_stack(logits * 9, targets, TASK, "accuracy")
    )
    accuracy = (probabilities.argmax(axis=1) == targets).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.015)


def test_noise_and_duplicates_are_redundant_but_weak_member_is_not():
    logits, targets = make_member_logits(2.0, 0.0, 0.5)
    assert find_redundant_member(logits, targets, TASK) == 1
    assert find_redundant_member(logits[[0, 2]], targets, TASK) is None
    assert find_redundant_member(logits[[2, 0, 0]], targets, TASK) in (1, 2)


def test_required_reduction_drops_a_weak_member_or_keeps_noise():
    logits, targets = make_member_logits(2.0, 0.5, 0.0, row_count=300)
    assert find_redundant_member(logits, targets, TASK, required_reductions={2: -np.inf}) is None
    reductions = {1: 100, 2: -np.inf}
    assert find_redundant_member(logits, targets, TASK, required_reductions=reductions) == 1


def test_metric_gain_equals_accuracy_added_by_other_members():
    logits, targets = make_member_logits(2.0, 2.0, 0.0)
    one_member_accuracy, two_member_accuracy = (
        np.mean(summed.argmax(axis=1) == targets) for summed in (logits[0], sum(logits[:2]))
    )
    gain_over_one, gain_over_two = (
        compute_metric_gain(np.arange(3) < count, logits, targets, TASK, "accuracy")
        for count in (1, 2)
    )
    assert gain_over_one == pytest.approx(two_member_accuracy - one_member_accuracy, abs=0.01)
    assert gain_over_two < 0.002


def test_macro_f1_objective_improves_rare_classes():
    logits, targets = make_member_logits(1.0, class_priors=[0.9, 0.05, 0.05])
    macro_f1 = [
        TASK.compute_summary_metrics(
            cross_val_predict_stack(logits, targets, TASK, metric), targets
        )["macro_f1"]
        for metric in ("accuracy", "macro_f1")
    ]
    assert macro_f1[1] > macro_f1[0] + 0.04
