"""Parse the cells of label columns as targets, and format targets as cells."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from textlathe.data.io.cells import Cell, format_cell, is_blank
from textlathe.data.schema.column_names import PLURAL_LABEL_NAMES, normalize_column_name
from textlathe.errors import InputError
from textlathe.tasks.labels import Label, Target, format_label, split_label_list

# The repr that pandas writes to a CSV for a list, a tuple, a set, or a NumPy array (no commas).
_STRING_REPR = r"""'(?:[^'\\]|\\[\\'nt])*'|"(?:[^"\\]|\\[\\"nt]|\\u[0-9a-fA-F]{4})*\""""
_NUMBER_REPR = r"(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{0,17})?"
_ITEM_REPR = f"{_STRING_REPR}|{_NUMBER_REPR}"
_LIST_REPR = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM_REPR})(?:,\s*|\s+|(?=.$)))*[\])}}]")
_EMPTY_LIST_REPRS = ("[]", "()", "set()")
_NUMPY_SCALAR_REPR = re.compile(rf"np\.\w+\(({_ITEM_REPR})\)")  # such as np.int64(3)
_UNQUOTED_LIST = re.compile(r"\[([^][]*)\]|\{([^{}:]*)\}")  # as Java and PostgreSQL print one
# A JSON object or a dict, alone or in a list.
_LABEL_OBJECT = re.compile(r"""\[?\{\s*["'].+["']\s*:.*\}\]?""", re.DOTALL)

_INDICATOR_VALUES = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True)
_INDICATOR_VALUES |= dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False)
_MAX_EXCERPT_CHARACTERS = 80  # of a cell in an error message


def parse_target_cell(cell: Cell, location: str, column_name: str = "") -> Target | None:
    """Return the label or the tuple of labels in cell, or None if the row is unlabeled.

    Args:
        cell: A label, a collection of labels, an annotation tool's object, or the text of one.
        location: Where the cell is, for error messages.
        column_name: The name of the cell's column. "Billing, refunds" is one label under a
            singular name, and two under a plural one such as "labels".

    Raises:
        InputError: The cell holds spans, scores or an indicator vector.
    """
    if isinstance(cell, str):
        cell = _deserialize_cell(cell, column_name)
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], dict):
        cell = cell[0]
    if isinstance(cell, dict):
        return _convert_label_object(cell, location)
    if not isinstance(cell, list | tuple | set | frozenset):
        return _convert_label(cell)

    if any(isinstance(item, list | tuple | dict) for item in cell):
        raise _build_structure_error(cell, location)
    if _is_indicator_vector(list(cell)):
        raise InputError(format_indicator_vector_error(cell, location))
    items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
    labels = map(_convert_label, items)
    return tuple(dict.fromkeys(label for label in labels if label is not None))


def parse_indicator_cells(
    cells: Sequence[Cell], column_names: Sequence[str], location: str
) -> Target | None:
    """Return the names of the 0/1 columns that are set, or None if all cells are blank."""
    labels = []
    for cell, column_name in zip(cells, column_names, strict=True):
        is_set = _INDICATOR_VALUES.get(format_cell(cell).strip().casefold())
        if is_set is None:
            raise InputError(
                f"{location}: column {column_name!r} holds {_format_excerpt(cell)!r}. Each of "
                "several label columns takes 1 or 0, true or false, yes or no, or x or nothing."
            )
        if is_set:
            labels.append(column_name)
    return None if all(map(is_blank, cells)) else tuple(labels)


def parse_unquoted_list(text: str) -> list[str] | None:
    """Return the items of "[a, b]" or "{a,b}", or None if text has another form."""
    match = _UNQUOTED_LIST.fullmatch(text)
    if match is None:
        return None
    return [item.strip('"') for item in split_label_list(match[1] or match[2] or "")]


def match_column_names(names: Sequence[str], expected_names: Sequence[str]) -> tuple[str, ...]:
    """Return the names of 0/1 columns in their expected spelling, since they become labels."""
    expected_by_key = {normalize_column_name(name): name for name in expected_names}
    return tuple(
        name if name in expected_names else expected_by_key.get(normalize_column_name(name), name)
        for name in names
    )


def format_target_cell(target: Target) -> Cell:
    """Return a cell that parse_target_cell reads back as target from a column named "labels"."""
    if not isinstance(target, tuple):
        return target
    names = list(map(format_label, target))
    is_joinable = bool(names) and split_label_list(",".join(names)) == names
    return ", ".join(names) if is_joinable else names


def format_indicator_vector_error(cell: Cell, location: str) -> str:
    """Return the error message for a cell such as [0, 1, 0], which names no label."""
    return (
        f"{location}: {_format_excerpt(cell)} marks labels by their position. Save a column for "
        "each label, or list their names."
    )


def _deserialize_cell(cell: str, column_name: str) -> Cell:
    """Return the collection or object that cell is the text of, or else cell itself."""
    is_plural = normalize_column_name(column_name) in PLURAL_LABEL_NAMES
    text = _NUMPY_SCALAR_REPR.sub(r"\1", cell.strip())
    if text in _EMPTY_LIST_REPRS:
        return []
    if _LABEL_OBJECT.fullmatch(text):
        return _parse_label_object(text)
    if _LIST_REPR.fullmatch(text):
        item_reprs = re.findall(_ITEM_REPR, text.replace("\n", " ").replace("\r", " "))
        has_quotes = "'" in text or '"' in text
        may_be_range = not is_plural and not has_quotes and len(item_reprs) <= 2  # such as [0, 5]
        return cell if may_be_range else list(map(ast.literal_eval, item_reprs))
    if not is_plural:
        return cell
    unquoted_items = parse_unquoted_list(text)
    if unquoted_items is not None:
        return unquoted_items
    names = split_label_list(text)
    return cell if names in ([], [text]) else names


def _parse_label_object(text: str) -> Cell:
    """Return the JSON or Python literal in text, or text itself if it is neither."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    return text


def _convert_label(cell: Cell) -> Label | None:
    """Return a number unchanged, a blank cell as None, and any other value as a stripped string."""
    if is_blank(cell):
        return None
    return cell if isinstance(cell, int | float) else format_cell(cell).strip()


def _convert_label_object(value: dict[Any, Any], location: str) -> Target | None:
    """Return the labels in Label Studio's choices, rating or taxonomy, or in spaCy's cats."""
    match value:
        case {"start": int(), "end": int()} if len(value) > 2 or value["end"] > 1:  # a span
            raise _build_structure_error(value, location)
        case {"choices": list(choices)}:
            return parse_target_cell(choices, location)
        case {"rating": int(rating)} if len(value) == 1:
            return rating
        case {"taxonomy": list(paths)} if all(isinstance(path, list) for path in paths):
            return tuple(dict.fromkeys(" > ".join(map(format_cell, path)) for path in paths))
    # Parquet fills in None for the labels that a row does not mention.
    scores = {str(label).strip(): score for label, score in value.items() if score is not None}
    if not all(isinstance(score, int | float) for score in scores.values()):
        raise _build_structure_error(value, location)
    if not all(score in (0, 1) for score in scores.values()):
        raise InputError(
            f"{location}: {_format_excerpt(value)} holds scores, not labels. Round each to 0 or 1."
        )
    return tuple(label for label, score in scores.items() if score) if scores else None


def _is_indicator_vector(items: list[Cell]) -> bool:
    """Return whether items are a 0/1 indicator or a probability for each label."""
    if len(items) < 2:
        return False
    if all(str(item).casefold() in ("true", "false") for item in items):
        return True
    numbers = [item for item in items if isinstance(item, int | float) and 0 <= item <= 1]
    # [0, 1] could list the labels 0 and 1. reject_indicator_pairs decides from the whole column.
    return len(numbers) == len(items) and sorted(numbers) != [0, 1]


def _build_structure_error(cell: Cell, location: str) -> InputError:
    return InputError(
        f"{location}: {_format_excerpt(cell)} is neither a label nor a list of labels. Spans and "
        "free-text annotations cannot be classified; name a column of labels with --label."
    )


def _format_excerpt(cell: Cell) -> str:
    return format_cell(cell)[:_MAX_EXCERPT_CHARACTERS]
