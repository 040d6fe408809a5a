"""Precision-recall metrics, and predictions at a decision threshold for the positive label."""

import json

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask
from textlathe.tasks.precision_recall import (
    compute_average_precision,
    compute_precision_recall_curve,
)


def make_scores(row_count, decimals):
    """Return scores, whose rounding creates ties, and a mask with about 10% positive rows."""
    rng = np.random.default_rng(0)
    is_positive = rng.random(row_count) < 0.1
    scores = 1 / (1 + np.exp(2 - 2 * is_positive - rng.normal(size=row_count)))
    return scores.round(decimals), is_positive


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_average_precision_matches_scikit_learn(decimals):
    scores, is_positive = make_scores(500, decimals)
    expected = sklearn_metrics.average_precision_score(is_positive, scores)
    assert compute_average_precision(scores, is_positive) == pytest.approx(expected)


@pytest.mark.parametrize(("row_count", "decimals"), [(200, 1), (5000, 8)])
def test_curve_is_compact_and_each_point_is_exact(row_count, decimals):
    scores, is_positive = make_scores(row_count, decimals)
    curve = compute_precision_recall_curve(scores, is_positive)
    assert 1 < len(curve) <= 100
    recalls = [point["recall"] for point in curve]
    assert recalls == sorted(set(recalls))
    assert recalls[-1] == 1
    for point in curve:
        is_selected = scores >= point["threshold"]
        assert point["precision"] == pytest.approx(is_positive[is_selected].mean())
        assert point["recall"] == pytest.approx(is_selected[is_positive].mean())


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_binary_metrics_match_scikit_learn(threshold):
    scores, is_positive = make_scores(500, 8)
    task = MulticlassTask(("fraud", "ok"), positive_index=0, positive_threshold=threshold)
    labels = np.where(is_positive, "fraud", "ok").tolist()
    metrics = task.compute_metrics(np.column_stack([scores, 1 - scores]), labels)

    expected = sklearn_metrics.precision_recall_fscore_support(
        is_positive, scores >= (threshold or 0.5), average="binary"
    )
    actual = [metrics[f"binary_{name}"] for name in ("precision", "recall", "f1")]
    assert actual == pytest.approx(expected[:3])
    average_precisions = [
        sklearn_metrics.average_precision_score(is_positive, scores),
        sklearn_metrics.average_precision_score(~is_positive, 1 - scores),
    ]
    assert metrics["average_precision"] == pytest.approx(average_precisions[0])
    per_class = [entry["average_precision"] for entry in metrics["per_class"]]
    assert per_class == pytest.approx(average_precisions)
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_metrics_are_none_without_positive_rows():
    task = MulticlassTask(("fraud", "ok"), positive_index=0)
    metrics = task.compute_metrics(np.array([[0.1, 0.9]]), ["ok"])
    keys = ("binary_precision", "binary_recall", "average_precision", "precision_recall_curve")
    assert [metrics[key] for key in keys] == [None] * 4


def test_multiclass_threshold_overrides_the_most_probable_label():
    probabilities = np.array([[0.5, 0.2, 0.3], [0.5, 0.19, 0.31], [0.1, 0.6, 0.3]])
    low = MulticlassTask(("a", "b", "c"), positive_index=1, positive_threshold=0.2)
    assert low.build_output_columns(probabilities) == {
        "prediction": ["b", "a", "b"],
        "confidence": [0.2, 0.5, 0.6],
    }
    high = MulticlassTask(("a", "b", "c"), positive_index=1, positive_threshold=0.7)
    assert high.build_output_columns(probabilities)["prediction"] == ["a", "a", "c"]


def test_multi_label_threshold_changes_only_the_positive_label():
    task = MultiLabelTask(("a", "b"), (0.4, 0.5), positive_index=1, positive_threshold=0.1)
    probabilities = np.array([[0.3, 0.1], [0.4, 0.09]])
    assert task.build_output_columns(probabilities)["prediction"] == [("b",), ("a",)]
    metrics = task.compute_metrics(probabilities, [("b",), ("a", "b")])
    assert (metrics["binary_precision"], metrics["binary_recall"]) == (1, 0.5)
    assert [entry["threshold"] for entry in metrics["per_class"]] == [0.4, 0.1]
