"""Render the rows of instruction-tuning and chat datasets as plain documents."""

import json

from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.schema.column_names import (
    COMPLETION_NAMES,
    MESSAGE_LIST_NAMES,
    PROMPT_NAMES,
    normalize_column_name,
)
from textlathe.data.schema.column_resolution import join_text_columns
from textlathe.errors import InputError

_CONTENT_KEYS = ("content", "value", "text")  # OpenAI's, ShareGPT's, and that of a content part
_MAX_EXCERPT_CHARACTERS = 80  # of a cell in an error message


def find_dialogue_columns(header: list[str]) -> list[str]:
    """Return the columns that make up a dialogue, in reading order, or [] for other tables."""
    names_by_key = {normalize_column_name(name): name for name in header}
    if "text" in names_by_key:  # Such datasets have the whole dialogue rendered in that column.
        return []
    prompt_columns = [names_by_key[key] for key in PROMPT_NAMES if key in names_by_key]
    completion_columns = [names_by_key[key] for key in COMPLETION_NAMES if key in names_by_key]
    if prompt_columns and completion_columns:
        return prompt_columns + completion_columns
    return [names_by_key[key] for key in MESSAGE_LIST_NAMES if key in names_by_key][:1]


def render_dialogue(cells: list[Cell], location: str) -> str:
    """Return the strings and the messages' contents in cells, separated by line breaks."""
    return join_text_columns(_render_value(cell, location) for cell in cells)


def _render_value(value: Cell, location: str) -> str:
    if isinstance(value, str) and value.startswith('[{"'):  # messages in a CSV cell
        try:
            value = json.loads(value)
        except ValueError, RecursionError:
            return format_cell(value)
    if isinstance(value, list):
        return render_dialogue(value, location)
    if not isinstance(value, dict):
        return format_cell(value)
    for key in _CONTENT_KEYS:
        if key in value:
            return _render_value(value[key], location)
    if "role" in value or "type" in value:  # A tool call or an image has no text.
        return ""
    raise InputError(
        f'{location}: expected a text, or a message such as {{"role": "user", "content": "..."}}, '
        f"not {format_cell(value)[:_MAX_EXCERPT_CHARACTERS]}. Name the columns to read with --text."
    )
