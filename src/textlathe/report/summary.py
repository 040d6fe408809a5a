"""Summarize a classifier's results in plain sentences, for its report and for a notebook.

A notebook shows the metrics.json of any release, so only the keys of format 1 are required here.
"""

from typing import NamedTuple

from textlathe.report.commands import Commands
from textlathe.report.formatting import format_metric, format_percent, quote_name
from textlathe.report.next_steps import describe_data_gain
from textlathe.report.page import SPLIT_NAMES
from textlathe.runs.results import ClassifierEvaluation, ClassifierResults, SplitName
from textlathe.runtime.formatting import format_count

_PREFERRED_MIN_ACCURACY = 0.95
_MIN_USEFUL_COVERAGE = 0.1
_MAX_RARE_FRACTION = 0.2  # of the rows; accuracy says little about a label that is this rare
_MIN_OUT_OF_SCOPE_INCREASE = 0.05  # from the validation rows to the test rows
_MAX_NEGLIGIBLE_GAIN = 0.015
_UNDERTRAINED_STEP_KINDS = ("check_data", "few_rows", "add_class_rows", "min_recall")


class Finding(NamedTuple):
    text: str
    command: str | None = None


class Summary(NamedTuple):
    headline: str
    findings: list[Finding]


def get_primary_split(results: ClassifierResults) -> SplitName:
    """Return the split with the least biased metrics."""
    return next(split for split in SPLIT_NAMES if split in results["evaluations"])


def get_validation_split(results: ClassifierResults) -> SplitName:
    """Return the split on which members were selected and thresholds were fitted."""
    return "validation" if "validation" in results["evaluations"] else "held_out"


def build_summary(results: ClassifierResults, commands: Commands) -> Summary:
    """Return how good the model is, on which rows, and what abstaining would give."""
    split = get_primary_split(results)
    evaluation = results["evaluations"][split]
    rows = format_count(evaluation["rows"], f"{SPLIT_NAMES[split]} row")
    predicate = "gets every label right" if evaluation["confusion"] is None else "is correct"
    findings = [
        _describe_baseline(evaluation),
        _describe_rare_label(evaluation),
        _describe_overlap(evaluation),
        _describe_test_gap(results),
        _describe_out_of_scope(results),
        _describe_abstention(evaluation, commands),
        _describe_saturation(results),
    ]
    return Summary(
        f"The model {predicate} on {format_percent(evaluation['accuracy'])} of {rows}.",
        [finding for finding in findings if finding is not None],
    )


def _describe_baseline(evaluation: ClassifierEvaluation) -> Finding:
    low, high = evaluation["accuracy_interval"]
    text = f"The 95% interval is {format_percent(low)} to {format_percent(high)}. "
    if evaluation["confusion"] is None:
        micro_f1 = format_percent(evaluation.get("micro_f1"))
        macro_f1 = format_metric(evaluation["macro_f1"], "macro_f1")
        return Finding(f"{text}Over single labels, micro F1 is {micro_f1} and macro F1 {macro_f1}.")
    baseline = max(entry["rows"] for entry in evaluation["per_class"]) / evaluation["rows"]
    text += f"Always predicting the most frequent label would give {format_percent(baseline)}"
    if low <= baseline:
        text += ", so the model's accuracy is not measurably higher"
    return Finding(f"{text}.")


def _describe_rare_label(evaluation: ClassifierEvaluation) -> Finding | None:
    for entry in evaluation["per_class"]:
        is_rare = 0 < entry["rows"] <= _MAX_RARE_FRACTION * evaluation["rows"]
        if is_rare and entry["label"] == evaluation.get("positive_label"):
            text = (
                f"It finds {format_percent(entry['recall'])} of the "
                f"{format_count(entry['rows'], 'row')} of {quote_name(entry['label'])}"
            )
            if entry["precision"] is not None:
                text += f", with a precision of {format_percent(entry['precision'])}"
            return Finding(f"{text}.")
    return None


def _describe_overlap(evaluation: ClassifierEvaluation) -> Finding | None:
    overlap_row_count = evaluation.get("overlap_rows")
    if not overlap_row_count:
        return None
    without_overlap = evaluation["without_overlap"]
    if without_overlap is None:
        return Finding("It trained or validated on all of these rows, so new rows may score lower.")
    if without_overlap["accuracy"] >= evaluation["accuracy_interval"][0]:
        return None
    return Finding(
        f"It trained or validated on {overlap_row_count:,} of these rows. Without them, the "
        f"accuracy is {format_percent(without_overlap['accuracy'])}."
    )


def _describe_test_gap(results: ClassifierResults) -> Finding | None:
    split = get_validation_split(results)
    validation = results["evaluations"][split]
    test = results["evaluations"].get("test")
    if test is None or test["accuracy_interval"][1] >= validation["accuracy_interval"][0]:
        return None
    return Finding(
        f"The {SPLIT_NAMES[split]} accuracy is higher, at {format_percent(validation['accuracy'])}"
        ". The test rows differ from the training data, so thresholds may not hold on them."
    )


def _describe_out_of_scope(results: ClassifierResults) -> Finding | None:
    split = get_validation_split(results)
    expected_fraction = results["evaluations"][split].get("out_of_scope_fraction")
    fraction = results["evaluations"][get_primary_split(results)].get("out_of_scope_fraction")
    if fraction is None or expected_fraction is None:
        return None
    if fraction < expected_fraction + _MIN_OUT_OF_SCOPE_INCREASE:
        return None
    return Finding(
        f"It marks {format_percent(fraction)} of the test rows as out of scope, against "
        f"{format_percent(expected_fraction)} of the {SPLIT_NAMES[split]} rows."
    )


def _describe_abstention(evaluation: ClassifierEvaluation, commands: Commands) -> Finding | None:
    coverages = [
        coverage
        for coverage in evaluation.get("abstention", ())
        if coverage["asked"] > evaluation["accuracy"]
    ]
    if not coverages:
        return None
    coverages.sort(key=lambda coverage: abs(coverage["asked"] - _PREFERRED_MIN_ACCURACY))
    for coverage in coverages:
        if (coverage["answered"] or 0) >= _MIN_USEFUL_COVERAGE:
            return Finding(
                f"With a minimum accuracy of {coverage['asked']:.0%}, it answers "
                f"{format_percent(coverage['answered'])} of the rows, is correct on "
                f"{format_percent(coverage['accuracy'])} of those, and marks the others as unsure.",
                commands.format_predict("min_accuracy", coverage["asked"]),
            )
    lowest_target = min(coverage["asked"] for coverage in coverages)
    return Finding(
        f"No confidence threshold supports a minimum accuracy of {lowest_target:.0%} on "
        f"{_MIN_USEFUL_COVERAGE:.0%} of the rows or more."
    )


def _describe_saturation(results: ClassifierResults) -> Finding | None:
    gain = results.get("data_gain")
    if gain is None or gain["interval"][1] > _MAX_NEGLIGIBLE_GAIN:
        return None
    # A model that has not begun to learn a class has a flat curve too.
    if any(step["kind"] in _UNDERTRAINED_STEP_KINDS for step in results["next_steps"]):
        return None
    return Finding(f"More rows of the same kind are unlikely to help. {describe_data_gain(gain)}")
