import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sklearn_metrics

from textlathe.tasks.metrics import (
    compute_accuracy,
    compute_multiclass_metrics,
    compute_summary_metrics,
)


def compute_argmax_metrics(targets, probabilities, names):
    return compute_multiclass_metrics(targets, probabilities.argmax(axis=1), probabilities, names)


def make_noisy_predictions(row_count, class_count):
    """Return imbalanced targets, probabilities with ties, and class names."""
    rng = np.random.default_rng(0)
    class_weights = 1 / np.arange(1, class_count + 1)
    targets = rng.choice(class_count, row_count, p=class_weights / class_weights.sum())
    votes = rng.integers(1, 6, (row_count, class_count)) + 2 * np.eye(class_count)[targets]
    return targets, votes / votes.sum(axis=1, keepdims=True), [f"c{i}" for i in range(class_count)]


@pytest.mark.parametrize("class_count", [2, 3, 20])
def test_metrics_match_scikit_learn(class_count):
    targets, probabilities, names = make_noisy_predictions(600, class_count)
    predictions = probabilities.argmax(axis=1)
    metrics = compute_argmax_metrics(targets.astype(np.int8), probabilities, names)

    assert metrics["accuracy"] == sklearn_metrics.accuracy_score(targets, predictions)
    assert metrics["log_loss"] == pytest.approx(sklearn_metrics.log_loss(targets, probabilities))
    for average in ("macro", "weighted"):
        expected = sklearn_metrics.precision_recall_fscore_support(
            targets, predictions, average=average
        )
        actual = [metrics[f"{average}_{key}"] for key in ("precision", "recall", "f1")]
        assert actual == pytest.approx(expected[:3])

    roc_auc = sklearn_metrics.roc_auc_score(
        np.eye(class_count)[targets], probabilities, average=None
    )
    assert metrics["roc_auc"] == pytest.approx(roc_auc.mean())
    columns = (
        *sklearn_metrics.precision_recall_fscore_support(targets, predictions, average=None),
        roc_auc,
    )
    for key, column in zip(("precision", "recall", "f1", "rows", "roc_auc"), columns, strict=True):
        assert [entry[key] for entry in metrics["per_class"]] == pytest.approx(column)

    matrix = np.zeros((class_count, class_count), int)
    for true_index, predicted_index, row_count in metrics["confusion"]:
        matrix[true_index, predicted_index] = row_count
    assert (matrix == sklearn_metrics.confusion_matrix(targets, predictions)).all()


def test_macro_f1_covers_only_the_classes_that_occur():
    targets, predictions = np.array([0, 0, 5, 5]), np.array([0, 9, 5, 5])
    assert compute_accuracy(targets, predictions) == 0.75
    assert compute_summary_metrics(targets, predictions)["macro_f1"] == pytest.approx(
        (2 / 3 + 1 + 0) / 3
    )


def test_unknown_labels_are_errors_and_undefined_metrics_are_none():
    probabilities = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.6, 0.3, 0.1]], np.float32)
    metrics = compute_argmax_metrics(
        np.array([0, 1, 3]), probabilities, ["a", "b", "absent", "new"]
    )

    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert metrics["accuracy"] == pytest.approx(2 / 3)
    assert metrics["macro_precision"] == pytest.approx((1 / 2 + 1 + 0) / 3)
    assert metrics["confusion"] == [[0, 0, 1], [1, 1, 1], [3, 0, 1]]
    assert [list(entry.values()) for entry in metrics["per_class"][2:]] == [
        ["absent", 0, None, None, None, None, None],
        ["new", 1, None, 0.0, 0.0, None, None],
    ]


def test_one_row_has_no_roc_auc():
    metrics = compute_argmax_metrics(np.array([0]), np.array([[1.0, 0.0]]), ["a", "b"])
    assert (metrics["accuracy"], metrics["roc_auc"], metrics["log_loss"]) == (1, None, 0)


def test_empty_input_raises():
    with pytest.raises(ValueError, match="no rows"):
        compute_argmax_metrics(np.zeros(0, int), np.zeros((0, 2)), ["a", "b"])


@pytest.mark.parametrize("correct_count", [0, 37, 50])
def test_accuracy_interval_is_wilson_interval(correct_count):
    targets = (np.arange(50) >= correct_count).astype(int)
    metrics = compute_argmax_metrics(targets, np.tile([0.9, 0.1], (50, 1)), ["a", "b"])
    expected = binomtest(correct_count, 50).proportion_ci(method="wilson")
    assert metrics["accuracy_interval"] == pytest.approx(list(expected))


def test_macro_f1_interval_is_repeatable_and_matches_resampling_rows():
    targets, probabilities, names = make_noisy_predictions(1000, 4)
    predictions = probabilities.argmax(axis=1)
    samples = np.random.default_rng(1).integers(0, 1000, (2000, 1000))
    resampled = [
        compute_summary_metrics(targets[indices], predictions[indices])["macro_f1"]
        for indices in samples
    ]

    interval = compute_argmax_metrics(targets, probabilities, names)["macro_f1_interval"]
    assert interval == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.004)
    assert interval == compute_argmax_metrics(targets, probabilities, names)["macro_f1_interval"]
