"""A task that is not a classification needs nothing but the abstract Task."""

import numpy as np
import pytest

from textlathe.classify.stacking import find_redundant_member, fit_linear_stacker
from textlathe.tasks.base import Task
from textlathe.tasks.objective_metrics import METRICS


class SquaredErrorTask(Task):
    output_size = 1

    def to_dict(self):
        return {"type": "squared_error"}

    def encode_targets(self, targets):
        return np.array(targets), ["value"]

    def decode_targets(self, targets):
        return targets.tolist()

    def get_stratification_keys(self, targets):
        return np.zeros(len(targets), int)

    def compute_loss_and_gradient(self, logits, targets, weights=None):
        residuals = logits - targets[:, None]
        return float((residuals**2).sum()), 2 * residuals

    def compute_summary_metrics(self, logits, targets, weights=None):
        return {"loss": self.compute_loss_and_gradient(logits, targets)[0] / len(targets)}

    def build_output_columns(self, predictions):
        return {"prediction": predictions[:, 0].tolist()}


def test_stacker_fits_a_task_without_labels():
    rng = np.random.default_rng(0)
    targets = rng.normal(size=2000)
    informative_logits = targets / 3 + rng.normal(scale=0.03, size=2000)
    member_logits = np.float32([informative_logits, rng.normal(size=2000)])[..., None]
    task = SquaredErrorTask()
    stacker = fit_linear_stacker(member_logits, targets, task)
    assert stacker.weights == pytest.approx([3, 0], abs=0.05)
    assert find_redundant_member(member_logits, targets, task) == 1


def test_score_is_greater_for_the_lower_loss():
    task = SquaredErrorTask()
    targets = np.array([1.0, 2.0])
    exact_score = task.compute_score(targets[:, None], targets, "loss")
    assert exact_score > task.compute_score(np.zeros((2, 1)), targets, "loss")


def test_metric_formats_its_value():
    assert METRICS["macro_f1"].format_value(0.9123) == "91.2%"
    assert METRICS["loss"].format_value(0.9123) == "0.912"
