"""Describe a classifier's next steps in plain text, for the report, a notebook and the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from textlathe.report.commands import Commands
from textlathe.report.formatting import format_metric, format_percent, quote_name
from textlathe.runs import next_steps as schema
from textlathe.runs.results import ClassifierResults
from textlathe.runtime.formatting import format_count
from textlathe.tasks.objective_metrics import METRICS

_MAX_ITEM_COUNT = 5  # of the classes or pairs of one step


class StepDescription(NamedTuple):
    action: str  # an imperative sentence that is complete without the other fields
    evidence: str
    items: Sequence[str] = ()
    command: str | None = None


def describe_next_steps(results: ClassifierResults, commands: Commands) -> list[StepDescription]:
    """Return the steps of results, the most important first. Earlier releases saved none."""
    return [_describe_step(step, results, commands) for step in results.get("next_steps", ())]


def describe_data_gain(gain: schema.DataGain) -> str:
    """Return one sentence with the scores of both fits and the interval of their difference."""
    metric = gain["metric"]
    low, high = (f"{100 * bound:z.1f}".replace("-", "−") for bound in gain["interval"])
    return (
        f"Going from {gain['reduced_train_rows']:,} to {gain['full_train_rows']:,} training rows "
        f"took the {METRICS[metric].display_name} from "
        f"{format_metric(gain['reduced_score'], metric)} to "
        f"{format_metric(gain['full_score'], metric)} (95% interval of the gain: {low} to {high} "
        "points)."
    )


def _describe_step(
    step: schema.NextStep, results: ClassifierResults, commands: Commands
) -> StepDescription:
    match step["kind"]:
        case "split_column":
            return _describe_split_column(step, commands)
        case "check_data":
            return StepDescription(
                "Check that the texts determine the labels.",
                f"The ROC AUC on {format_count(step['rows'], 'row')} is {step['roc_auc']:.2f}, and "
                "random guessing gives 0.50. Check the text and label columns, and that no sort "
                "has separated the labels from their rows.",
            )
        case "few_rows":
            low, high = map(format_percent, step["interval"])
            return StepDescription(
                "Label more rows before you rely on these figures.",
                f"On {format_count(step['rows'], 'row')}, the accuracy could be anywhere from "
                f"{low} to {high}. Four times as many unrelated rows would about halve that "
                "interval.",
            )
        case "min_recall":
            return _describe_min_recall(step, commands)
        case "merge_classes":
            return _describe_confused_pairs(step["pairs"])
        case "add_class_rows":
            return _describe_small_classes(step)
        case "check_labels":
            return StepDescription(
                f"Check the labels of {format_count(step['rows'], 'row')}.",
                "Without having trained on them, the model gives their labels a probability below "
                f"{100 * step['max_label_probability']:.2g}%. Each is mislabelled or a hard case. "
                f"Check only the first {format_count(step['rows'], 'row')} of the command's list.",
                command=commands.format_label_errors(),
            )
        case "more_rows":
            return StepDescription(
                "Label more rows.",
                f"{describe_data_gain(step['gain'])} Expect a smaller gain "
                "from the next increase by the same factor.",
            )
        case "more_time":
            return _describe_more_time(step, results, commands)


def _describe_split_column(step: schema.SplitColumnStep, commands: Commands) -> StepDescription:
    options = {}
    sentences = []
    if step["group_column"] is not None:
        options["group_column"] = step["group_column"]
        sentences.append(
            f"{quote_name(step['group_column'])} divides the rows into {step['group_count']:,} "
            "groups, and the split ignored them. On new groups, the model may score lower."
        )
    if step["date_column"] is not None:
        options["date_column"] = step["date_column"]
        sentences.append(
            f"{quote_name(step['date_column'])} holds dates, and the split ignored their order. "
            "If the texts change over time, the model will score lower."
        )
    return StepDescription(
        f"Split the rows by {' and '.join(map(quote_name, options.values()))}.",
        " ".join(sentences),
        command=commands.format_train(options, "split"),
    )


def _describe_min_recall(step: schema.MinRecallStep, commands: Commands) -> StepDescription:
    precision = step["precision"]
    return StepDescription(
        f"Lower the threshold of {quote_name(step['label'])} if its rows must not be missed.",
        f"The model finds {format_percent(step['recall'])} of them"
        + ("" if precision is None else f", with a precision of {format_percent(precision)}")
        + f". At a recall of {step['min_recall']:.0%} or more, the precision is "
        f"{format_percent(step['threshold_precision'])}.",
        command=commands.format_predict("min_recall", step["min_recall"]),
    )


def _describe_confused_pairs(pairs: Sequence[schema.ConfusedPair]) -> StepDescription:
    names = [" and ".join(map(quote_name, pair["labels"])) for pair in pairs]
    items = [
        f"{name}: {pair['swapped_rows']:,} of {pair['rows']:,} rows swapped "
        f"({format_percent(pair['swapped_rows'] / pair['rows'])})"
        for name, pair in zip(names, pairs, strict=True)
    ]
    subject = names[0] if len(pairs) == 1 else f"{len(pairs):,} pairs of labels"
    return StepDescription(
        f"Merge {subject}, or define the difference more clearly.",
        "The model confuses them in both directions, and more often than with all other labels.",
        items=_truncate_items(items),
    )


def _describe_small_classes(step: schema.AddClassRowsStep) -> StepDescription:
    classes = step["classes"]
    items = [
        f"{quote_name(entry['label'])}: {format_count(entry['train_rows'], 'row')}, "
        + (
            "too few to measure"
            if entry["recall"] is None
            else f"recall {format_percent(entry['recall'])}"
        )
        for entry in classes
    ]
    is_single = len(classes) == 1
    subject = quote_name(classes[0]["label"]) if is_single else f"{len(classes):,} small classes"
    return StepDescription(
        f"Add rows to {subject}.",
        f"The average class has {format_count(step['mean_class_rows'], 'row')}, and the recall "
        f"over all classes is {format_percent(step['overall_recall'])}.",
        items=_truncate_items(items),
    )


def _describe_more_time(
    step: schema.MoreTimeStep, results: ClassifierResults, commands: Commands
) -> StepDescription:
    member = step["member"]
    match step["limit"]:
        case "skipped":
            evidence = (
                f"The budget left no time for a pretrained model. A longer one adds {member}."
            )
        case "rows":
            evidence = (
                f"{member} had time for {step['rows']:,} of the "
                f"{format_count(results['data']['rows'], 'row')}. The longer plan reads more."
            )
        case "steps":
            evidence = (
                f"{member} was still improving when its time ended: its last validation added "
                f"{100 * (step['last_gain'] or 0):.1f} points of "
                f"{METRICS[results['metric']].display_name}."
            )
    return StepDescription(
        f"Train for {format_count(step['minutes'], 'minute')}.",
        evidence,
        command=commands.format_train({"time": f"{step['minutes']}m"}, "longer"),
    )


def _truncate_items(items: list[str]) -> list[str]:
    if len(items) <= _MAX_ITEM_COUNT:
        return items
    return [*items[: _MAX_ITEM_COUNT - 1], f"and {len(items) - _MAX_ITEM_COUNT + 1:,} more"]
