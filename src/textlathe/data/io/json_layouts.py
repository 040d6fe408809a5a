"""Extract the records from the layouts in which one JSON document can store a table."""

from typing import Any

from textlathe.data.io.annotation_records import is_label_studio_task
from textlathe.data.schema.column_names import MESSAGE_LIST_NAMES, SPLIT_NAMES
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

_MESSAGE_KEYS = ({"role", "content"}, {"from", "value"})  # the OpenAI and ShareGPT chat formats


def extract_records(document: Any, name: str) -> list[Any]:
    """Return the records of document. A document in no known layout is itself one record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    _check_single_split(document, name)
    if _has_columns_and_data(document):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    if is_label_studio_task(document) or _is_conversation(document):
        return [document]

    values = list(document.values())
    # A wrapper around the records: {"version": 1, "data": [{...}, ...]}
    record_lists = [value for value in values if _is_record_list(value)]
    if len(record_lists) == 1 and "text" not in document:
        return list(record_lists[0])
    # Columns keyed by row, as pandas writes by default: {"text": {"0": ...}, "label": {"0": ...}}
    if all(isinstance(value, dict) for value in values):
        row_keys = dict.fromkeys(row_key for column in values for row_key in column)
        return [
            {column_name: column.get(row_key) for column_name, column in document.items()}
            for row_key in row_keys
        ]
    # Columns as lists: {"text": [...], "label": [...]}
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _check_single_split(document: dict[str, Any], name: str) -> None:
    """Raise InputError for {"train": [...], "test": [...]}, whose keys would be read as columns."""
    split_keys = [
        key
        for key, value in document.items()
        if isinstance(value, list | dict) and SPLIT_NAMES.intersection(key.lower().split("_"))
    ]
    # One key must be exactly a split's name, because train_text and train_label are columns.
    if len(split_keys) > 1 and SPLIT_NAMES.intersection(map(str.lower, split_keys)):
        raise InputError(
            f"{name}: {format_list(split_keys)} are splits, not columns. Save each split in its "
            'own file, as an array of objects such as {"text": "...", "label": "..."}.'
        )


def _has_columns_and_data(document: dict[str, Any]) -> bool:
    """Return whether document is pandas' {"columns": [...], "data": [[...], ...]}."""
    column_names = document.get("columns")
    rows = document.get("data")
    return (
        isinstance(column_names, list)
        and isinstance(rows, list)
        and all(isinstance(column_name, str) for column_name in column_names)
        and all(isinstance(row, list) and len(row) == len(column_names) for row in rows)
    )


def _is_conversation(document: dict[str, Any]) -> bool:
    """Return whether document is one chat, rather than a wrapper around a table of messages."""
    for key in MESSAGE_LIST_NAMES:
        match document.get(key):
            case [dict(message), *_] if message.keys() in _MESSAGE_KEYS:
                return True
    return False


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
