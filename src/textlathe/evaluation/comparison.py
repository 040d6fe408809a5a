"""Compare saved models, by their saved metrics or by evaluating all of them on the same data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast, get_args

from textlathe.data.corpus.reading import read_corpus
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.schema.columns import ANY_COLUMNS, Columns
from textlathe.errors import InputError
from textlathe.evaluation.classifier_comparison import (
    evaluate_classifiers,
    pair_classifiers,
    read_shared_test_predictions,
)
from textlathe.evaluation.compared_runs import read_run
from textlathe.evaluation.language_model_comparison import compare_language_models
from textlathe.evaluation.significance import IncomparableRunsError
from textlathe.report.comparison_results import (
    ComparedMetricName,
    ComparedRun,
    ComparisonResult,
    PairedComparison,
)
from textlathe.runtime.console import ProgressLogger
from textlathe.storage.layout import COMPARISON_FILE, list_sweep_runs
from textlathe.storage.model_directory import read_classifier_manifest, read_manifest
from textlathe.tasks.objective_metrics import MetricName
from textlathe.tasks.registry import load_task


def compare_models(
    directories: Sequence[Path],
    *,
    data: Sequence[str] = (),
    metric: str | None = None,
    columns: Columns = ANY_COLUMNS,
    sheet: str | None = None,
    device: str | None = None,
    logger: ProgressLogger | None = None,
) -> ComparisonResult:
    """Compare each of the models in directories with the first one.

    Args:
        directories: Model directories of one kind. A sweep's stands for all of its runs.
        data: The sources on which every model is evaluated. Without any, each model shows its
            saved metrics, and classifiers are paired only if they share their test data.
        metric: The metric that decides between classifiers. The default is the first run's.
        columns: The columns to read from data.
        sheet: The worksheet to read from a workbook.
        device: The torch device for the models' networks.
        logger: Receives progress and warnings.
    """
    logger = logger or ProgressLogger(verbose=False)
    directories = _expand_sweeps(directories)
    model_types = {read_manifest(directory)["type"] for directory in directories}
    if len(model_types) > 1:
        raise InputError("Classifiers and language models cannot be compared with each other.")
    (model_type,) = model_types
    runs = [read_run(directory, requires_metrics=not data) for directory in directories]

    deciding_metric: ComparedMetricName
    if model_type == "language_model":
        if metric is not None:
            raise InputError(f"--metric {metric!r} applies only to classifiers.")
        deciding_metric = "bits_per_byte"
        if data:
            corpus = read_corpus(
                data, logger.log_info, text_columns=columns.text, sheet=sheet, split="test"
            )
            compare_language_models(directories, runs, corpus, device=device, logger=logger)
        else:
            _mark_unpaired(
                runs, "Each model was evaluated on its own text. Give --data to use the same text."
            )
    else:
        deciding_metric = _choose_classifier_metric(metric, directories[0], runs, logger)
        if data:
            read_data = partial(read_dataset, data, columns, sheet=sheet, split="test")
            predictions = evaluate_classifiers(
                directories, runs, read_data, device=device, logger=logger
            )
            pair_classifiers(runs, predictions, deciding_metric)
        elif len(runs) > 1:
            try:
                predictions = read_shared_test_predictions(directories, runs)
                pair_classifiers(runs, predictions, deciding_metric)
            except IncomparableRunsError as error:
                _mark_unpaired(runs, str(error))

    for reason in dict.fromkeys(filter(None, (run["unpaired_reason"] for run in runs))):
        logger.log_warning(f"There is no verdict. {reason}")
    _mark_best_run(runs, deciding_metric)
    return {
        "kind": model_type,
        "data": list(data),
        "metric": deciding_metric,
        "runs": runs,
        "notes": logger.warnings,
    }


def validate_model_pair(directories: Sequence[Path]) -> None:
    """Raise InputError unless directories name exactly two models, as --fail-if-worse requires."""
    model_count = len(_expand_sweeps(directories))
    if model_count != 2:
        raise InputError(f"--fail-if-worse needs two models, OLD and NEW, not {model_count}.")


def is_new_model_worse(comparison: ComparisonResult) -> bool:
    """Return whether the second of two runs is worse. Raise InputError if that is unknown."""
    _, new_run = comparison["runs"]
    if new_run["paired"] is None:
        raise InputError(f"--fail-if-worse cannot compare the runs. {new_run['unpaired_reason']}")
    is_worse = new_run["paired"]["verdict"] == "worse"
    # Undetected overlap can only flatter the new model, so a loss stands without the check.
    is_overlap_unknown = new_run["scores"].get("overlap_rows", 0) is None
    if is_overlap_unknown and not is_worse:
        raise InputError(
            f"--fail-if-worse cannot exclude the rows that {new_run['name']} trained on, because "
            "it has no row hashes. Train it again."
        )
    return is_worse


def _expand_sweeps(paths: Sequence[Path]) -> list[Path]:
    """Replace each sweep by its runs, and skip the page that a glob such as sweep/* includes."""
    directories = []
    for path in paths:
        if path.name != COMPARISON_FILE or len(paths) == 1:
            directories += list_sweep_runs(path) or [path]
    return directories


def _choose_classifier_metric(
    requested_metric: str | None,
    first_directory: Path,
    runs: Sequence[ComparedRun],
    logger: ProgressLogger,
) -> ComparedMetricName:
    """Return requested_metric, or that of the first run that saved one, or the task's default."""
    if requested_metric is not None:
        if requested_metric not in get_args(MetricName):
            expected = " or ".join(get_args(MetricName))
            raise InputError(f"--metric must be {expected}, not {requested_metric!r}.")
        return cast(MetricName, requested_metric)
    metrics = [run["metric"] for run in runs if run["metric"] is not None]
    if not metrics:
        return load_task(read_classifier_manifest(first_directory)["task"]).default_metric
    if len(set(metrics)) > 1:
        logger.log_warning(
            f"The runs optimized different metrics ({', '.join(dict.fromkeys(metrics))}). The "
            f"verdict uses the first, {metrics[0]}. Give --metric to choose."
        )
    return metrics[0]


def _mark_unpaired(runs: Sequence[ComparedRun], reason: str) -> None:
    for run in runs[1:]:
        run["unpaired_reason"] = reason


def _mark_best_run(runs: Sequence[ComparedRun], metric: ComparedMetricName) -> None:
    """Mark the run with the greatest gain over the first, or the first if it beats all others."""
    comparisons = [run["paired"] for run in runs[1:]]
    sign = -1 if metric == "bits_per_byte" else 1
    gains = {
        index: sign * paired["overall"]["metrics"][metric]["difference"]
        for index, paired in enumerate(comparisons, start=1)
        if paired is not None and paired["verdict"] == "better"
    }
    if gains:
        runs[max(gains, key=gains.__getitem__)]["is_best"] = True
    elif comparisons and all(map(_is_dominated, comparisons)):
        runs[0]["is_best"] = True


def _is_dominated(paired: PairedComparison | None) -> bool:
    """Return whether a run is worse on one subset and better on none."""
    if paired is None or paired["verdict"] != "worse":
        return False
    subsets = (paired["overall"], paired["shared_labels"])
    return all(subset["verdict"] != "better" for subset in subsets if subset)
