"""Flatten the nested JSON records of Label Studio and spaCy into one dict of cells per text."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from textlathe.data.io.cells import Cell
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count

_CLASSIFICATION_KEYS = {"choices", "taxonomy", "rating", "number"}
_UNANNOTATED_TASK_KEYS = {"id", "data", "meta", "predictions"}


@dataclass
class AnnotationSummary:
    """Statistics of Label Studio's annotations, which flatten_records accumulates.

    Attributes:
        control_names: The controls of the labeling interface that classify a whole text.
        disagreement_count: The number of labels on which annotators disagree.
        tie_count: The number of those disagreements that have no majority.
    """

    control_names: set[str] = field(default_factory=set)
    disagreement_count: int = 0
    tie_count: int = 0

    def format_warnings(self) -> list[str]:
        if not self.disagreement_count:
            return []
        return [
            f"Annotators disagree on {format_count(self.disagreement_count, 'label')}. The "
            f"majority decides; {format_count(self.tie_count, 'tie')} left without a label."
        ]


def flatten_records(
    records: Iterable[tuple[int, Any]], location_prefix: str, summary: AnnotationSummary
) -> Iterator[tuple[int, Any]]:
    """Yield the numbered records, flattened if they have a known nested layout.

    location_prefix precedes a record's number in error messages. summary is updated in place.
    """
    for record_number, record in records:
        try:
            flat_records = _flatten_record(record, summary)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{location_prefix} {record_number}: the record resembles a Label Studio or spaCy "
                f"export, but has another structure ({error!r}). Export the data as CSV."
            ) from error
        for flat_record in flat_records:
            yield record_number, flat_record


def is_label_studio_task(record: Any) -> bool:
    """Return whether record is a task of Label Studio's JSON export, annotated or not."""
    if not isinstance(record, dict) or not isinstance(record.get("data"), dict):
        return False
    if "annotations" in record or "completions" in record:
        return "text" not in record
    return record.keys() <= _UNANNOTATED_TASK_KEYS and not any(
        isinstance(value, dict) for value in record["data"].values()
    )


def _flatten_record(record: Any, summary: AnnotationSummary) -> list[Any]:
    if is_label_studio_task(record):
        return [_flatten_task(record, summary)]
    match record:
        case [str(text), {"cats": categories}]:  # spaCy's training tuples
            return [{"text": text, "cats": categories}]
        case {"paragraphs": [{"raw": str(), "cats": list()}, *_]}:  # spaCy's JSON training format
            return [
                {
                    "text": paragraph["raw"],
                    "cats": {entry["label"]: entry["value"] for entry in paragraph["cats"]},
                }
                for paragraph in record["paragraphs"]
            ]
    return [record]


def _flatten_task(task: dict[str, Any], summary: AnnotationSummary) -> dict[str, Cell]:
    """Return the columns of Label Studio's CSV export: the data, and one for each control."""
    annotations = task.get("annotations") or task.get("completions") or []
    annotations = [entry for entry in annotations if not entry.get("was_cancelled")]
    annotations = [entry for entry in annotations if entry.get("ground_truth")] or annotations
    votes: dict[str, list[Cell]] = defaultdict(list)
    for annotation in annotations:
        for result in annotation["result"]:
            value = result.get("value")  # a relation has none
            if value is not None:
                votes[result["from_name"]].append(_extract_label(value))
                if "start" not in value and _CLASSIFICATION_KEYS.intersection(value):
                    summary.control_names.add(result["from_name"])
    # An annotation replaces the field of the same name, which is the label that was imported.
    record: dict[str, Cell] = {"id": task.get("id")} | task["data"]
    for control_name, values in votes.items():
        record[control_name] = _find_majority_value(values, summary)
    return record


def _extract_label(value: dict[str, Any]) -> Cell:
    """Return the classification of a whole text, or value itself for any other result."""
    if "start" in value:  # a span
        return [value]
    if "choices" in value:
        choices = sorted(value["choices"])
        return choices[0] if len(choices) == 1 else choices
    return value.get("rating", value.get("number", value))


def _find_majority_value(values: list[Cell], summary: AnnotationSummary) -> Cell:
    """Return the most frequent of values, or None for a tie. Count disagreements in summary."""
    match values[0]:
        case [dict()]:  # different spans of one text are not a disagreement
            return values[0]
    ranking = Counter(json.dumps(value, sort_keys=True) for value in values).most_common(2)
    if len(ranking) == 1:
        return values[0]
    (most_common_json, first_count), (_, second_count) = ranking
    summary.disagreement_count += 1
    if first_count == second_count:
        summary.tie_count += 1
        return None
    majority_value: Cell = json.loads(most_common_json)
    return majority_value
