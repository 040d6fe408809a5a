"""Build the entry of one model in a comparison from the metrics that its run saved."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from textlathe.errors import InputError
from textlathe.report.comparison_results import ComparedMetrics, ComparedRun
from textlathe.report.page import SPLIT_NAMES
from textlathe.runs.results import ClassifierResults, LanguageModelResults
from textlathe.runtime.console import ProgressLogger
from textlathe.storage.atomic_directory import get_committed_path
from textlathe.storage.layout import METRICS_FILE
from textlathe.storage.migrations import migrate_classifier_results
from textlathe.storage.model_directory import open_model_directory
from textlathe.storage.serialization import read_json


def read_run(directory: Path, *, requires_metrics: bool) -> ComparedRun:
    """Return a run with the content of the directory's metrics.json, if it has one."""
    run: ComparedRun = {
        "name": str(directory),
        "split": "data",
        "scores": {},
        "metric": None,
        "seconds": None,
        "parameters": None,
        "curves": {},
        "difference": None,
        "difference_without_overlap": None,
        "paired": None,
        "unpaired_reason": None,
        "is_best": False,
    }
    metrics_path = get_committed_path(directory, METRICS_FILE)
    if not metrics_path.exists():
        if requires_metrics:
            raise InputError(f"{directory} has no {METRICS_FILE}. Give --data to evaluate it.")
        return run

    with open_model_directory(directory, verify_files=False) as manifest:
        results: ClassifierResults | LanguageModelResults
        if manifest["type"] == "classifier":
            results = cast(ClassifierResults, migrate_classifier_results(read_json(metrics_path)))
            run["metric"] = results["metric"]
            for member in results["members"]:
                if curves := member.get("curve"):
                    run["curves"][f"{directory}: {member['name']}"] = curves
        else:
            results = cast(LanguageModelResults, read_json(metrics_path))
            run["metric"] = "bits_per_byte"
            run["curves"][str(directory)] = results["curve"]
            run["parameters"] = sum(results["model"]["parameters"].values())
        split = next(split for split in SPLIT_NAMES if split in results["evaluations"])
        run["split"] = split
        run["scores"] = select_metrics(results["evaluations"][split])
        run["seconds"] = results["seconds"]
    return run


def select_metrics(evaluation: Mapping[str, Any]) -> ComparedMetrics:
    """Return the keys of evaluation that ComparedMetrics declares."""
    metrics = {key: evaluation[key] for key in ComparedMetrics.__annotations__ if key in evaluation}
    if metrics.get("without_overlap"):
        metrics["without_overlap"] = select_metrics(metrics["without_overlap"])
    return cast(ComparedMetrics, metrics)


def prefix_warnings(directory: Path, logger: ProgressLogger) -> Callable[[str], None]:
    """Return a callback that logs a warning with the model directory that it concerns."""
    return lambda message: logger.log_warning(f"{directory}: {message}")
