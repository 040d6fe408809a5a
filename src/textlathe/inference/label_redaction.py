"""Redact the labels that a model lacks from a run's results: such a cell can hold any text."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from textlathe.runtime.extras import TORCH_REQUIREMENT
from textlathe.tasks.labels import format_label

_LABEL_SEPARATOR = ", "  # between the labels of one example
_OMITTED = "[omitted]"
_OMITTED_LIST = re.compile(rf"{re.escape(_OMITTED)}(?:, (?:{re.escape(_OMITTED)}|\.\.\.))+")
_STRING_REPR = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")
# These warnings quote the addresses of a sheet's cells, such as 'B7', and not their content.
_CELL_REFERENCE_WARNING = re.compile(r"""[^'"]* (?:error|stray) cells? [a-z ]+: """)


def redact_unknown_labels(results: dict[str, Any]) -> dict[str, str]:
    """Redact results in place, and return a map from each changed string to its replacement.

    A warning keeps a quoted value only if it is a label or a column of the model, or an argument
    of pip, so that no cell reaches the model directory.
    """
    label_names, column_names = _collect_model_names(results["data"])
    placeholders: dict[str, str] = {}
    for entry in _iterate_class_entries(results):
        if entry["label"] not in label_names:
            placeholder = f"(unknown label {len(placeholders) + 1})"
            entry["label"] = placeholders.setdefault(entry["label"], placeholder)

    replacements = dict(placeholders)
    for evaluation in results["evaluations"].values():
        for example in evaluation["mistakes"]:
            target = example["label"]
            example["label"] = _redact_target(target, label_names, placeholders)
            replacements[target] = example["label"]

    allowed_reprs = set(map(repr, label_names | column_names | {TORCH_REQUIREMENT}))
    for index, warning in enumerate(results["notes"]):
        results["notes"][index] = replacements[warning] = _redact_warning(warning, allowed_reprs)
    return {old: new for old, new in replacements.items() if old != new}


def _collect_model_names(data: Mapping[str, Any]) -> tuple[set[str], set[str]]:
    """Return the names of the model's labels and of its columns."""
    columns = {
        role: [names] if isinstance(names, str) else names or []
        for role, names in data["columns"].items()
    }
    label_names = set(data["labels"])
    if len(columns["label"]) > 1:  # Each 0/1 column is a label, even if no training row has it.
        label_names.update(map(format_label, columns["label"]))
    return label_names, {name for names in columns.values() for name in names}


def _iterate_class_entries(results: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for evaluation in results["evaluations"].values():
        yield from evaluation["per_class"]
        if without_overlap := evaluation.get("without_overlap"):
            yield from without_overlap["per_class"]


def _redact_target(
    target: str, label_names: Collection[str], placeholders: Mapping[str, str]
) -> str:
    """Return the joined labels of an example, without the names in placeholders."""
    if target in placeholders:
        return placeholders[target]
    delimited_target = f"{_LABEL_SEPARATOR}{target}{_LABEL_SEPARATOR}"
    has_unknown_label = any(
        f"{_LABEL_SEPARATOR}{name}{_LABEL_SEPARATOR}" in delimited_target for name in placeholders
    )
    if target in label_names or not has_unknown_label:
        return target
    known_names = [name for name in target.split(_LABEL_SEPARATOR) if name in label_names]
    return _LABEL_SEPARATOR.join([*known_names, "(unknown label)"])


def _redact_warning(warning: str, allowed_reprs: Collection[str]) -> str:
    if _CELL_REFERENCE_WARNING.match(warning):
        return warning
    warning = _STRING_REPR.sub(
        lambda value: value[0] if value[0] in allowed_reprs else _OMITTED, warning
    )
    return _OMITTED_LIST.sub(_OMITTED, warning)
