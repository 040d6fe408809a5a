"""The paired statistics of two classifiers, on simulated predictions."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from textlathe.data.inputs import InputBatch
from textlathe.evaluation.classifier_comparison import compare_paired_labels
from textlathe.evaluation.paired_labels import PairedLabels
from textlathe.evaluation.significance import IncomparableRunsError
from textlathe.inference.overlap import ScoredRows
from textlathe.inference.row_predictions import RowPredictions
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask


def score_rows(labels, targets, predictions):
    """Return the scored rows of a model with these labels. Tuples make it multi-label."""
    task_class = MultiLabelTask if isinstance(predictions[0], tuple) else MulticlassTask
    rows = [row if isinstance(row, tuple) else (row,) for row in predictions]
    probabilities = np.array([[label in row for label in labels] for row in rows], float)
    return ScoredRows(task_class(tuple(labels)), probabilities, list(targets), None)


def compare_rows(baseline, candidate, metric="macro_f1"):
    inputs = InputBatch(["text"] * len(baseline.targets))
    saved = [
        RowPredictions.from_scored_rows(rows, inputs).to_json() for rows in (baseline, candidate)
    ]
    return compare_paired_labels(PairedLabels.align(*map(RowPredictions.from_json, saved)), metric)


@pytest.mark.parametrize("is_multi_label", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_overall_metrics_equal_those_of_evaluate(seed, is_multi_label):
    rng = np.random.default_rng(seed)

    def draw_labels(labels):
        if is_multi_label:
            return [tuple(label for label in labels if rng.random() < 0.25) for _ in range(80)]
        return rng.choice(labels, 80).tolist()

    # "a" is removed, "e" and "g" are added, "g" never occurs, and both models lack "f".
    targets = draw_labels(list("abcdef"))
    models = [
        score_rows(labels, targets, draw_labels(labels)) for labels in (list("abcd"), list("gedcb"))
    ]
    paired = compare_rows(*models)
    for key, model in zip(("baseline", "value"), models, strict=True):
        expected = model.compute_metrics({})
        for metric, change in paired["overall"]["metrics"].items():
            assert change[key] == pytest.approx(expected[metric])
        expected_f1 = {entry["label"]: entry["f1"] for entry in expected["per_class"]}
        for entry in paired["per_class"]:
            if entry["status"] != "shared":
                assert entry["f1"][key] == pytest.approx(expected_f1[entry["label"]])
    statuses = {entry["label"]: entry["status"] for entry in paired["per_class"]}
    assert statuses == {"a": "removed", "b": "shared", "c": "shared", "d": "shared", "e": "added"}


def test_loss_on_shared_labels_overrides_an_overall_gain():
    targets = ["a"] * 100 + ["b"] * 100 + ["new"] * 60
    old = score_rows(["a", "b"], targets, targets[:200] + ["a"] * 60)
    new_predictions = ["new"] * 20 + targets[20:]
    paired = compare_rows(old, score_rows(["a", "b", "new"], targets, new_predictions))
    assert paired["overall"]["verdict"] == "better"
    assert paired["verdict"] == paired["shared_labels"]["verdict"] == "worse"
    shared = paired["shared_labels"]
    assert shared["count"] == 200
    assert shared["metrics"]["accuracy"]["difference"] == pytest.approx(-0.1)
    expected = f1_score(targets[:200], new_predictions[:200], labels=["a", "b"], average="macro")
    assert shared["metrics"]["macro_f1"]["value"] == pytest.approx(expected)
    first_class = paired["per_class"][0]
    assert (first_class["label"], first_class["f1"]["verdict"]) == ("a", "worse")


def test_added_label_does_not_affect_the_shared_labels_of_multi_label_rows():
    targets = [("a", "new"), ("b",), (), ("new",)] * 10
    old = score_rows(["a", "b"], targets, [("a",), ("b",), (), ()] * 10)
    paired = compare_rows(old, score_rows(["a", "b", "new"], targets, targets), "accuracy")
    assert paired["verdict"] == "better"
    assert paired["shared_labels"]["count"] == 30
    change = paired["shared_labels"]["metrics"]["accuracy"]
    assert (change["baseline"], change["value"]) == (1, 1)


def test_equivalent_spellings_are_one_label():
    old = score_rows([0, 1], [0, 1] * 10, [0, 1] * 10)
    paired = compare_rows(old, score_rows([0.0, 1.0], [0, 1] * 10, [0.0, 1.0] * 10))
    assert paired["shared_labels"] is None
    lower, upper = paired["overall"]["metrics"]["macro_f1"]["interval"]
    assert lower == -upper < 0
    assert paired["verdict"] == "inconclusive"


def test_models_without_shared_labels_are_incomparable():
    targets = ["a", "b"] * 20
    old = score_rows(["a", "b"], targets, targets)
    with pytest.raises(IncomparableRunsError, match="0 new rows with a label that both"):
        compare_rows(old, score_rows(["c", "d"], targets, ["c"] * 40))


@pytest.mark.parametrize(("error_count", "expected"), [(4, "inconclusive"), (7, "worse")])
def test_few_disagreements_are_not_significant(error_count, expected):
    targets = ["a", "b"] * 50
    predictions = ["b", "a"] * 50
    new = score_rows(["a", "b"], targets, predictions[:error_count] + targets[error_count:])
    assert compare_rows(score_rows(["a", "b"], targets, targets), new)["verdict"] == expected


def test_equal_models_are_rarely_separated_by_macro_f1_with_rare_classes(monkeypatch):
    monkeypatch.setattr("textlathe.evaluation.significance._PERMUTATION_COUNT", 100)
    rng = np.random.default_rng(0)
    labels = list(range(30))
    prior = 1 / np.arange(1, 31) ** 1.5
    significant_count = 0
    for _ in range(200):
        targets = rng.choice(30, 150, p=prior / prior.sum())
        predictions = np.where(rng.random((2, 150)) < 0.8, targets, rng.integers(30, size=(2, 150)))
        models = [score_rows(labels, targets.tolist(), row.tolist()) for row in predictions]
        significant_count += compare_rows(*models)["verdict"] != "inconclusive"
    assert significant_count <= 15  # 5% is 10
