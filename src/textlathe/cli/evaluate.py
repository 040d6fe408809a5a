"""The `textlathe evaluate` command."""

import json
from typing import TYPE_CHECKING

from textlathe.cli import flags
from textlathe.cli.printing import (
    format_percent,
    log_operating_point,
    print_classifier_summary,
    print_table,
)

if TYPE_CHECKING:
    from textlathe.tasks.metrics import ClassMetrics
    from textlathe.tasks.results import SelectiveMetrics


def run_evaluate(
    model_directory: flags.ModelDirectory,
    sources: flags.DataSources,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_columns: flags.LabelColumns = None,
    sheet: flags.Sheet = None,
    min_accuracy: flags.MinAccuracy = None,
    min_recall: flags.MinRecall = None,
    min_precision: flags.MinPrecision = None,
    positive_label: flags.PositiveLabel = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Evaluate a classifier on labeled data."""
    from textlathe.data.dataset_reading import read_dataset
    from textlathe.inference.loading import load_classifier
    from textlathe.runtime.console import ProgressLogger
    from textlathe.tasks.operating_points import parse_requirement

    logger = ProgressLogger()
    requirement = parse_requirement(
        min_recall=min_recall, min_precision=min_precision, min_accuracy=min_accuracy
    )
    classifier = load_classifier(model_directory, device).replace_positive_label(positive_label)
    classifier = classifier.apply_requirement(requirement)
    log_operating_point(classifier)
    dataset = read_dataset(
        sources,
        flags.build_columns(text_columns, pair_column, label_columns),
        sheet=sheet,
        split="test",
        model_columns=classifier.columns,
        model_labels=classifier.task.labels,
    )
    logger.log_info(dataset.format_summary())
    with logger.open_progress_bar("scoring", "rows") as progress:
        evaluation = classifier.evaluate_dataset(dataset, min_accuracy, logger.log_info, progress)
    if as_json:
        print(json.dumps(evaluation))
        return
    _print_class_table(evaluation["per_class"])
    _print_metrics("Overall", evaluation)
    if evaluation["without_overlap"]:
        _print_metrics("Without overlap", evaluation["without_overlap"])


def _print_class_table(per_class: list[ClassMetrics]) -> None:
    rows = [
        [
            metrics["label"],
            f"{metrics['rows']:,}",
            format_percent(metrics["precision"]),
            format_percent(metrics["recall"]),
            format_percent(metrics["f1"]),
        ]
        for metrics in per_class
    ]
    print_table([["label", "rows", "precision", "recall", "F1"], *rows])


def _print_metrics(title: str, metrics: SelectiveMetrics) -> None:
    print_classifier_summary(title, metrics)
    print(f"Calibration error {metrics['calibration_error']:.1%}")
    for coverage in metrics.get("abstention", ()):
        print(
            f"At a confidence threshold of {coverage['threshold']:.3f}: "
            f"coverage {format_percent(coverage['answered'])}, "
            f"accuracy {format_percent(coverage['accuracy'])}"
        )
