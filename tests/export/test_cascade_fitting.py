"""Cascades of simulated members, whose accuracy and costs are known."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from textlathe.classify.stacking import cross_val_predict_stack, fit_linear_stacker
from textlathe.data.frames import convert_to_dataset
from textlathe.data.inputs import InputBatch
from textlathe.data.schema.columns import Columns
from textlathe.export.cascade_fitting import fit_cascade
from textlathe.inference.classifier import Classifier
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask

ROW_COUNT = 6000  # for fitting, and as many for testing
TEXT_LENGTH = 5
LABELS = tuple("abcde")
MEMBER_COSTS = {"expensive": 100.0, "cheap": 1.0, "medium": 10.0}


@dataclass
class LookupScorer:
    """A scorer whose texts are row indices into a table of logits."""

    logits: np.ndarray
    scored_texts: list = field(default_factory=list)

    def scores(self, inputs):
        self.scored_texts += inputs.first
        return self.logits[[int(text) for text in inputs.first]]


class Simulation(NamedTuple):
    ensemble: Classifier
    out_of_fold: OutOfFoldPredictions
    test_texts: list
    test_targets: list

    def fit_cascade(self, tolerance=0.002):
        return fit_cascade(self.ensemble, self.out_of_fold, MEMBER_COSTS, tolerance, "accuracy")


def simulate_ensemble(task, label_frequencies=None):
    """Return a stack of three equally accurate members with independent noise."""
    rng = np.random.default_rng(0)
    indicators = np.eye(task.output_size)[
        rng.choice(task.output_size, 2 * ROW_COUNT, p=label_frequencies)
    ]
    if task.is_single_label:
        targets = indicators.argmax(axis=1)
        signal = 2.2
    else:
        indicators = rng.random(indicators.shape) < 0.3
        targets = indicators.astype(np.int8)
        signal = 4
    noise = rng.normal(size=(len(MEMBER_COSTS), *indicators.shape))
    logits = (signal * (indicators - 0.5) + noise).astype(np.float32)

    fit_logits = logits[:, :ROW_COUNT]
    fit_targets = targets[:ROW_COUNT]
    ensemble = Classifier(
        task=task,
        columns=Columns(("text",)),
        members=dict(zip(MEMBER_COSTS, map(LookupScorer, logits), strict=True)),
        stacker=fit_linear_stacker(fit_logits, fit_targets, task),
        risk_coverage=RiskCoverageCurve(),
    )
    out_of_fold = OutOfFoldPredictions(
        member_logits=fit_logits,
        stack_logits=cross_val_predict_stack(fit_logits, fit_targets, task, "accuracy"),
        targets=fit_targets,
        character_counts=np.full(ROW_COUNT, TEXT_LENGTH),
    )
    test_texts = [f"{index:0{TEXT_LENGTH}}" for index in range(ROW_COUNT, 2 * ROW_COUNT)]
    return Simulation(ensemble, out_of_fold, test_texts, task.decode_targets(targets[ROW_COUNT:]))


def compute_mean_cost(reached_fractions):
    return sum(MEMBER_COSTS[name] * fraction for name, fraction in reached_fractions.items())


@pytest.fixture(scope="module")
def simulation():
    return simulate_ensemble(MulticlassTask(LABELS))


@pytest.mark.parametrize(
    "task",
    [MulticlassTask(LABELS), MultiLabelTask(LABELS, (0.5,) * 5)],
    ids=["multiclass", "multi_label"],
)
def test_cascade_preserves_accuracy_and_calibration_at_a_third_of_the_cost(task):
    simulation = simulate_ensemble(task)
    inputs = InputBatch(simulation.test_texts)
    cascade, result = simulation.fit_cascade()
    metrics = task.compute_metrics(cascade.compute_probabilities(inputs), simulation.test_targets)
    fractions = {
        name: len(scorer.scored_texts) / ROW_COUNT for name, scorer in cascade.members.items()
    }
    assert fractions == pytest.approx(result["reached"], abs=0.03)
    assert fractions["expensive"] < fractions["medium"] < fractions["cheap"] == 1
    assert compute_mean_cost(fractions) < sum(MEMBER_COSTS.values()) / 3

    ensemble_probabilities = simulation.ensemble.compute_probabilities(inputs)
    ensemble_metrics = task.compute_metrics(ensemble_probabilities, simulation.test_targets)
    assert metrics["accuracy"] > ensemble_metrics["accuracy"] - 0.006
    assert metrics["calibration_error"] < 0.015


def test_cost_decreases_with_tolerance_and_zero_tolerance_preserves_the_metric(simulation):
    results = [simulation.fit_cascade(tolerance)[1] for tolerance in (0, 0.002, 0.02, 0.1)]
    costs = [compute_mean_cost(result["reached"]) for result in results]
    assert costs == sorted(set(costs), reverse=True)
    assert results[0]["scores"]["exported"] == results[0]["scores"]["original"]


def test_default_tolerance_rises_only_to_speed_up_a_slow_cascade(simulation):
    def fit_default_cascade(member_costs, encoder_names):
        return fit_cascade(
            simulation.ensemble,
            simulation.out_of_fold,
            member_costs,
            None,
            "accuracy",
            encoder_names=encoder_names,
        )[1]

    fast = fit_default_cascade(MEMBER_COSTS | {"expensive": 10_000}, ["expensive"])
    assert fast["tolerance"] == 0.002
    slow = fit_default_cascade(MEMBER_COSTS, ["medium", "expensive"])
    assert 0.002 < slow["tolerance"] <= 0.005
    _, strict = simulation.fit_cascade(tolerance=0.002)
    assert compute_mean_cost(slow["reached"]) < 0.9 * compute_mean_cost(strict["reached"])
    # With similar costs, a larger loss buys little speed.
    flat = fit_default_cascade({"expensive": 1.2, "cheap": 1, "medium": 1.1}, ["cheap"])
    assert flat["tolerance"] == 0.002


def test_confidence_thresholds_are_refitted_for_the_cascade(simulation):
    cascade, _ = simulation.fit_cascade(tolerance=0.05)
    metrics = cascade.evaluate_dataset(
        convert_to_dataset(simulation.test_texts, simulation.test_targets), 0.97, print
    )
    (coverage,) = metrics["abstention"]
    assert coverage["accuracy"] > 0.965
    assert coverage["answered"] > 0.5


def test_cascade_predictions_do_not_depend_on_the_batch(simulation):
    cascade, _ = simulation.fit_cascade()
    texts = simulation.test_texts[:200]
    expected = np.concatenate([cascade.compute_probabilities(InputBatch([text])) for text in texts])
    assert cascade.compute_probabilities(InputBatch(texts)) == pytest.approx(expected, abs=1e-5)


def test_cascade_keeps_the_recall_of_a_rare_positive_label():
    task = MulticlassTask(("ok", "fraud"), positive_index=1)
    simulation = simulate_ensemble(task, label_frequencies=(0.98, 0.02))
    inputs = InputBatch(simulation.test_texts)
    cascade, _ = simulation.fit_cascade()
    ensemble_metrics, metrics = (
        task.compute_metrics(model.compute_probabilities(inputs), simulation.test_targets)
        for model in (simulation.ensemble, cascade)
    )
    assert cascade.cascade
    assert metrics["binary_recall"] > ensemble_metrics["binary_recall"] - 0.04
