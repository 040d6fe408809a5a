"""Which classes need rows and which pairs could merge, from confusion matrices."""

import numpy as np
import pytest

from textlathe.classify.advice.class_steps import suggest_class_rows, suggest_merges
from textlathe.tasks.multiclass import MulticlassTask


def compute_metrics(matrix):
    """Return the metrics of a confusion matrix [true, predicted] whose labels are a, b, c, ..."""
    labels = "abcdefgh"[: len(matrix)]
    cells = np.arange(len(matrix) ** 2).repeat(np.ravel(matrix))
    true_indices, predicted_indices = np.divmod(cells, len(matrix))
    targets = [labels[index] for index in true_indices]
    probabilities = np.eye(len(matrix))[predicted_indices]
    return MulticlassTask(tuple(labels)).compute_metrics(probabilities, targets)


def find_small_classes(matrix):
    metrics = compute_metrics(matrix)
    step = suggest_class_rows(metrics, {row["label"]: row["rows"] for row in metrics["per_class"]})
    return step and step["classes"]


def test_pair_that_is_swapped_in_both_directions_is_suggested():
    step = suggest_merges(compute_metrics([[60, 38, 2], [35, 64, 1], [1, 2, 97]]))
    assert step["pairs"] == [{"labels": ["a", "b"], "rows": 200, "swapped_rows": 73}]


def test_correlated_rows_need_more_evidence():
    metrics = compute_metrics([[85, 15, 0], [15, 85, 0], [0, 0, 100]])
    assert suggest_merges(metrics) is not None
    assert suggest_merges(metrics, design_effect=10) is None


@pytest.mark.parametrize(
    "matrix",
    [
        pytest.param([[60, 40], [40, 60]], id="only two classes"),
        pytest.param([[3, 2, 0], [2, 3, 0], [0, 0, 5]], id="few rows"),
        pytest.param([[40, 33, 27], [32, 40, 28], [30, 30, 40]], id="every pair is confused"),
        pytest.param([[495, 5, 0], [90, 10, 0], [0, 0, 100]], id="one direction"),
        pytest.param([[970, 30, 0], [30, 970, 0], [0, 0, 100]], id="rarely swapped"),
    ],
)
def test_no_merge_is_suggested_without_support(matrix):
    assert suggest_merges(compute_metrics(matrix)) is None


def test_small_classes_with_low_or_unmeasurable_recall_need_rows():
    matrix = [[190, 0, 0, 10], [2, 0, 0, 0], [12, 0, 8, 0], [10, 0, 0, 190]]
    assert find_small_classes(matrix) == [
        {"label": "c", "train_rows": 20, "recall": 0.4},
        {"label": "b", "train_rows": 2, "recall": None},
    ]


@pytest.mark.parametrize(
    "matrix",
    [
        pytest.param([[190, 10], [1, 19]], id="small with high recall"),
        pytest.param([[170, 30], [2, 4]], id="low recall within sampling error"),
        pytest.param([[200, 0], [100, 100]], id="low recall but not small"),
    ],
)
def test_no_class_needs_rows_without_support(matrix):
    assert find_small_classes(matrix) is None
