"""Near-duplicates among the scored rows widen the intervals, and other rows do not."""

import numpy as np
import pytest

from textlathe.data.inputs import InputBatch
from textlathe.evaluation.paired_labels import PairedLabels
from textlathe.inference.overlap import ScoredRows
from textlathe.inference.row_predictions import RowPredictions
from textlathe.tasks.registry import infer_task

ROW_COUNT = 200
TARGETS = ["a", "b"] * (ROW_COUNT // 2)
ROW_INDICES = np.arange(ROW_COUNT)


def build_scored_rows(error_count, group_ids):
    predictions = (ROW_INDICES % 2) ^ (error_count > ROW_INDICES)
    probabilities = np.array([[0.9, 0.1], [0.1, 0.9]])[predictions]
    task = infer_task(TARGETS, ("label",), "data")
    return ScoredRows(task, probabilities, TARGETS, None, group_ids=group_ids)


@pytest.mark.parametrize("key", ["accuracy_interval", "macro_f1_interval"])
def test_only_groups_widen_intervals(key):
    independent, singletons, grouped = (
        build_scored_rows(40, group_ids).evaluate({})[key]
        for group_ids in (None, ROW_INDICES, ROW_INDICES // 5)
    )
    assert singletons == independent
    assert np.ptp(grouped) > 2 * np.ptp(independent)


@pytest.mark.parametrize(("group_size", "expected_verdict"), [(1, "worse"), (5, "inconclusive")])
def test_saved_groups_decide_the_verdict(group_size, expected_verdict):
    inputs = InputBatch([f"text {index}" for index in ROW_INDICES])
    baseline, candidate = (
        RowPredictions.from_json(
            RowPredictions.from_scored_rows(
                build_scored_rows(error_count, ROW_INDICES // group_size), inputs
            ).to_json()
        )
        for error_count in (0, 10)
    )
    labels = PairedLabels.align(baseline, candidate)
    assert labels.compare_accuracy()["verdict"] == expected_verdict
    assert labels.compare_f1()[0]["verdict"] == expected_verdict
