"""Compare classifiers with the first one row by row: overall, on shared labels and by class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from textlathe.data.dataset import LabeledDataset
from textlathe.data.row_groups import group_rows
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.evaluation.compared_runs import prefix_warnings, select_metrics
from textlathe.evaluation.paired_labels import PairedLabels
from textlathe.evaluation.significance import (
    MIN_SAMPLE_COUNT,
    IncomparableRunsError,
    combine_verdicts,
)
from textlathe.inference.loading import load_classifier
from textlathe.inference.overlap import ScoredRows, describe_overlap
from textlathe.inference.row_predictions import RowPredictions
from textlathe.report.comparison_results import (
    ClassChange,
    ComparedMetricName,
    ComparedRun,
    MetricChange,
    PairedComparison,
    SubsetChange,
)
from textlathe.runtime.array_types import BoolArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count
from textlathe.storage.atomic_directory import get_committed_path
from textlathe.storage.layout import TEST_PREDICTIONS_FILE
from textlathe.storage.model_directory import read_classifier_manifest, translate_load_errors
from textlathe.tasks.intervals import AccuracyDifference


def evaluate_classifiers(
    directories: Sequence[Path],
    runs: Sequence[ComparedRun],
    read_data: Callable[..., LabeledDataset],
    *,
    device: str | None,
    logger: ProgressLogger,
) -> list[RowPredictions]:
    """Set the metrics of each run on the rows of read_data, and return its predictions."""
    # Reading against the labels of all models gives each of them the same rows.
    model_labels = [
        label
        for directory in directories
        for label in read_classifier_manifest(directory)["task"]["labels"]
    ]

    @cache
    def read_model_columns(model_columns: Columns) -> tuple[LabeledDataset, IntArray]:
        dataset = read_data(model_columns=model_columns, model_labels=model_labels)
        logger.record_warnings(dataset.warnings)
        return dataset, group_rows(dataset.inputs).group_ids

    scored_models: list[ScoredRows] = []
    predictions = []
    for directory in directories:
        classifier = load_classifier(directory, device)
        dataset, group_ids = read_model_columns(classifier.columns)
        if scored_models and dataset.targets != scored_models[0].targets:
            raise InputError(
                f"{directory} and {directories[0]} predict different label columns. Give --label."
            )
        classifier.task.warn_unknown_labels(dataset.targets, prefix_warnings(directory, logger))
        with logger.open_progress_bar(str(directory), "rows") as progress:
            scored_rows = classifier.score_dataset(dataset, progress)
        scored_models.append(replace(scored_rows, group_ids=group_ids))
        predictions.append(RowPredictions.from_scored_rows(scored_models[-1], dataset.inputs))

    is_excluded = _mark_overlap(predictions)
    for run, scored_rows in zip(runs, scored_models, strict=True):
        evaluation = scored_rows.evaluate({}, is_excluded)
        run["split"] = "data"
        run["scores"] = select_metrics(evaluation)
        for message in describe_overlap(evaluation):
            logger.log_warning(f"{run['name']}: {message}")
    if len(runs) > 1 and is_excluded.any() and not is_excluded.all():
        excluded_rows = format_count(int(is_excluded.sum()), "row")
        logger.log_warning(
            f"The verdict and the scores without overlap omit {excluded_rows} that at least one "
            "of the models trained or validated on."
        )
    return predictions


def read_shared_test_predictions(
    directories: Sequence[Path], runs: Sequence[ComparedRun]
) -> list[RowPredictions]:
    """Return the saved test predictions, or raise IncomparableRunsError unless all share rows."""
    predictions = []
    for directory, run in zip(directories, runs, strict=True):
        path = get_committed_path(directory, TEST_PREDICTIONS_FILE)
        if run["split"] != "test":
            raise IncomparableRunsError(
                f"{directory} was trained without --test, and scores on different rows are not "
                "comparable. Give --data to use the same rows."
            )
        if not path.exists():
            raise IncomparableRunsError(
                f"{directory} has no {TEST_PREDICTIONS_FILE}, which earlier releases did not "
                "save. Give --data to use the same rows, or train it again."
            )
        with translate_load_errors(directory):
            predictions.append(RowPredictions.from_json(path.read_text(encoding="utf-8")))
        if not predictions[0].has_same_rows(predictions[-1]):
            raise IncomparableRunsError(
                f"The test data of {directory} and {directories[0]} differs in its texts, labels "
                "or order. Give --data to use the same rows."
            )
    return predictions


def pair_classifiers(
    runs: Sequence[ComparedRun], predictions: Sequence[RowPredictions], metric: ComparedMetricName
) -> None:
    """Set the differences from the first run, and the paired comparison, of each later run."""
    is_excluded = _mark_overlap(predictions)
    for run, run_predictions in zip(runs[1:], predictions[1:], strict=True):
        all_rows = PairedLabels.align(predictions[0], run_predictions)
        new_rows = all_rows.select_rows(~is_excluded)
        run["difference"] = _compute_accuracy_difference(all_rows)
        if 0 < new_rows.row_count < all_rows.row_count:
            run["difference_without_overlap"] = _compute_accuracy_difference(new_rows)
        try:
            run["paired"] = compare_paired_labels(new_rows, metric)
        except IncomparableRunsError as error:
            run["unpaired_reason"] = str(error)


def compare_paired_labels(labels: PairedLabels, metric: ComparedMetricName) -> PairedComparison:
    """Return the changes from the baseline to the candidate, and the verdict by metric."""
    shared_labels = labels.select_shared_labels()
    if labels.row_count < MIN_SAMPLE_COUNT:
        raise IncomparableRunsError(
            f"The data has {format_count(labels.row_count, 'row')} that no model trained or "
            f"validated on, and a verdict needs {MIN_SAMPLE_COUNT}. Give --data with new rows."
        )
    if shared_labels.row_count < MIN_SAMPLE_COUNT:
        raise IncomparableRunsError(
            f"The data has {format_count(shared_labels.row_count, 'new row')} with a label that "
            f"both models know, and a verdict needs {MIN_SAMPLE_COUNT}."
        )

    overall, f1_changes = _compare_subset(labels, metric)
    shared = None
    if not labels.has_same_labels:
        shared, shared_f1_changes = _compare_subset(shared_labels, metric)
        # On all rows, the rows of an added label would lower the old model's precision, and so
        # show a gain for the very labels that lost rows to it.
        for index in np.flatnonzero(labels.is_shared_label):
            f1_changes[index] = shared_f1_changes[index]
    return {
        "verdict": combine_verdicts(subset["verdict"] for subset in (overall, shared) if subset),
        "overall": overall,
        "shared_labels": shared,
        "per_class": _list_class_changes(labels, f1_changes),
    }


def _compare_subset(
    labels: PairedLabels, metric: ComparedMetricName
) -> tuple[SubsetChange, list[MetricChange]]:
    """Return the changes in the summary metrics, and in the F1 of each label."""
    macro_f1_change, f1_changes = labels.compare_f1()
    changes: dict[ComparedMetricName, MetricChange] = {
        "accuracy": labels.compare_accuracy(),
        "macro_f1": macro_f1_change,
    }
    verdict = changes[metric]["verdict"]
    return {"count": labels.row_count, "metrics": changes, "verdict": verdict}, f1_changes


def _list_class_changes(
    labels: PairedLabels, f1_changes: Sequence[MetricChange]
) -> list[ClassChange]:
    """Return an entry for each label of either model that any row has, the greatest loss first."""
    row_counts = labels.count_labels(labels.targets)
    entries = []
    for index, name in enumerate(labels.label_names):
        entry: ClassChange = {
            "label": name,
            "rows": int(row_counts[index]),
            "status": "shared",
            "f1": f1_changes[index],
        }
        if not labels.baseline_has_label[index]:
            entry["status"] = "added"
        elif not labels.candidate_has_label[index]:
            entry["status"] = "removed"
        if entry["rows"]:
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry["f1"]["difference"])


def _compute_accuracy_difference(labels: PairedLabels) -> AccuracyDifference:
    change = labels.compare_accuracy()
    return {"accuracy": change["difference"], "interval": change["interval"]}


def _mark_overlap(predictions: Sequence[RowPredictions]) -> BoolArray:
    """Return the rows that any model has seen. All exclude them, so that they stay comparable."""
    is_overlap = np.zeros(predictions[0].row_count, bool)
    for model_predictions in predictions:
        if model_predictions.overlap_rows is not None:
            is_overlap[model_predictions.overlap_rows] = True
    return is_overlap
