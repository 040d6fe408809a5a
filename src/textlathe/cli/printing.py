"""Print the tables and metric summaries that several commands share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textlathe.tasks.objective_metrics import METRICS

if TYPE_CHECKING:
    from textlathe.inference.classifier import Classifier
    from textlathe.runs.results import PerplexityResult
    from textlathe.tasks.metrics import ClassificationMetrics

_COLUMN_GAP = "  "


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print indented rows, with the first column left-aligned and the others right-aligned.

    Cells are printed literally, and are never wrapped or truncated.
    """
    # rich.table is too slow for a row per class. With 5,000 classes it takes 1.4 s, which more
    # than doubles the time of `textlathe inspect`; this function takes 0.04 s.
    from rich.cells import cell_len  # in terminal cells: a CJK character takes two

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = ""
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            line += _COLUMN_GAP + (cell + padding if index == 0 else padding + cell)
        print(line.rstrip())


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def format_split_name(split: str) -> str:
    return split.replace("_", "-")


def print_classifier_summary(title: str, metrics: ClassificationMetrics) -> None:
    """Print the main metrics of one evaluation on one line."""
    accuracy = METRICS["accuracy"]
    macro_f1 = METRICS["macro_f1"]
    is_multi_label = "micro_f1" in metrics
    accuracy_name = "exact match" if is_multi_label else accuracy.display_name
    interval = "-".join(map(accuracy.format_value, metrics["accuracy_interval"]))
    parts = [
        f"{accuracy_name} {accuracy.format_value(metrics['accuracy'])} (95% CI {interval})",
        f"{macro_f1.display_name} {macro_f1.format_value(metrics['macro_f1'])}",
    ]
    if is_multi_label:
        parts.append(f"micro F1 {format_percent(metrics['micro_f1'])}")
    if metrics["positive_label"] is not None:
        parts.append(f"F1 of {metrics['positive_label']!r} {format_percent(metrics['binary_f1'])}")
    print(f"{title}, {metrics['rows']:,} rows: {', '.join(parts)}")
    if metrics["average_precision"] is not None:
        print(
            f"  {metrics['positive_label']!r}: "
            f"precision {format_percent(metrics['binary_precision'])}, "
            f"recall {format_percent(metrics['binary_recall'])}, "
            f"average precision {format_percent(metrics['average_precision'])}"
        )


def log_operating_point(classifier: Classifier) -> None:
    """State the threshold that --min-recall or --min-precision chose, if either was given."""
    from textlathe.runtime.console import ProgressLogger

    point = classifier.operating_point
    if point is None:
        return
    label_name = classifier.task.label_names[classifier.task.require_positive_index()]
    ProgressLogger().log_info(
        f"Rows are predicted {label_name!r} from a probability of {point['threshold']:.6g}. "
        f"On the model's validation rows, that gives a recall of {point['recall']:.1%} and a "
        f"precision of {point['precision']:.1%} (90% lower confidence bounds: "
        f"{point['recall_lower_bound']:.1%} and {point['precision_lower_bound']:.1%})."
    )


def print_perplexity_summary(title: str, metrics: PerplexityResult) -> None:
    """Print the metrics of a language model on one line."""
    print(
        f"{title}, {metrics['tokens']:,} tokens: perplexity {metrics['perplexity']:,.2f}, "
        f"{metrics['bits_per_byte']:.3f} bits per byte, "
        f"loss {METRICS['loss'].format_value(metrics['loss'])}"
    )
