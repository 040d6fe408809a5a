"""Measure what the second half of the training rows added, from the members' reduced fits."""

import numpy as np

from textlathe.classify.training import ClassifierRun
from textlathe.runs.next_steps import DataGain
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.tasks.intervals import Z_TWO_SIDED_95
from textlathe.tasks.metrics import compute_accuracy, compute_macro_f1
from textlathe.tasks.objective_metrics import MetricName

_MIN_ROW_COUNT = 50
_MIN_STACK_WEIGHT = 0.5  # With less, the refitted members do not represent the ensemble.
_MAX_MAJORITY_FRACTION = 0.8  # Above it, accuracy hides what the other classes gain.
_RESAMPLE_COUNT = 100
# The rule of three: a difference in this many rows is plausible even if none was observed.
_UNOBSERVED_ROW_COUNT = 3


def measure_data_gain(run: ClassifierRun) -> DataGain | None:
    """Compare the kept members with their reduced fits on the same rows, if they have any."""
    ensemble = run.ensemble
    task = ensemble.task
    refitted = [
        (result, result.fitted.reduced_fit)
        for result in ensemble.member_results
        if result.fitted.reduced_fit is not None and result.name in ensemble.member_weights
    ]
    weights = [ensemble.member_weights[result.name] for result, _ in refitted]
    if sum(weights) < _MIN_STACK_WEIGHT:
        return None
    row_indices, _, train_row_counts = refitted[0][1]  # the same for every member
    if len(row_indices) < _MIN_ROW_COUNT:
        return None

    def predict_targets(member_logits: list[FloatArray]) -> IntArray:
        logits = np.average(member_logits, axis=0, weights=weights)
        return task.predict_targets(task.compute_probabilities(logits))

    full_predictions = predict_targets([result.get_logits(row_indices) for result, _ in refitted])
    reduced_predictions = predict_targets([reduced_fit.logits for _, reduced_fit in refitted])
    targets = run.context.targets[row_indices]
    metric = _choose_metric(run)
    compute_score = {"accuracy": compute_accuracy, "macro_f1": compute_macro_f1}[metric]

    def compute_scores(positions: IntArray) -> list[float]:
        return [
            compute_score(targets[positions], predictions[positions])
            for predictions in (reduced_predictions, full_predictions)
        ]

    reduced_score, full_score = compute_scores(np.arange(len(targets)))
    resamples = _resample_groups(run.context.splits.group_ids[row_indices], run.context.seed)
    gains = np.diff([compute_scores(positions) for positions in resamples])
    margin = max(Z_TWO_SIDED_95 * float(gains.std()), _UNOBSERVED_ROW_COUNT / len(targets))
    return {
        "members": [result.name for result, _ in refitted],
        "metric": metric,
        "rows": len(targets),
        "reduced_train_rows": int(train_row_counts[0]),
        "full_train_rows": int(train_row_counts[1]),
        "reduced_score": reduced_score,
        "full_score": full_score,
        "interval": [full_score - reduced_score - margin, full_score - reduced_score + margin],
    }


def _choose_metric(run: ClassifierRun) -> MetricName:
    majority_fraction = max(run.dataset.count_labels().values()) / len(run.dataset.targets)
    return "macro_f1" if majority_fraction > _MAX_MAJORITY_FRACTION else run.context.metric


def _resample_groups(group_ids: IntArray, seed: int) -> list[IntArray]:
    """Return the row positions of bootstrap resamples of whole groups."""
    rng = np.random.default_rng(seed)
    unique_ids, group_indices = np.unique(group_ids, return_inverse=True)
    probabilities = np.full(len(unique_ids), 1 / len(unique_ids))
    draw_counts = rng.multinomial(len(unique_ids), probabilities, _RESAMPLE_COUNT)
    return [np.arange(len(group_ids)).repeat(counts[group_indices]) for counts in draw_counts]
