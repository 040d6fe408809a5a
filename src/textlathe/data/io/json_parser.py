"""Parse JSON text, and reject the values that would fail later in a run."""

import json
import re
from typing import Any

from textlathe.errors import InputError

_MAX_DEPTH = 100  # far below the recursion limit of the code that formats and writes cells
_DEPTH_ERROR = f"is nested too deeply; the limit is {_MAX_DEPTH} levels"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str, name: str, first_line_number: int) -> Any:
    """Return the value of text, which starts at first_line_number of the file called name.

    Raises:
        InputError: text is invalid JSON, is nested too deeply, or has an unpaired surrogate.
    """
    try:
        value = json.loads(text, strict=False)  # allows tabs and line breaks inside strings
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        cause = error.msg.removesuffix(" at")
        raise InputError(
            f"{name}, line {line_number}: not valid JSON ({cause} at column {error.colno})."
        ) from error
    except (RecursionError, ValueError) as error:
        is_too_deep = isinstance(error, RecursionError)
        cause = _DEPTH_ERROR if is_too_deep else "holds an integer with too many digits"
        raise InputError(f"{name}, line {first_line_number}: the JSON {cause}.") from error
    # Each check walks the whole value, so a fast scan of text decides whether it is needed.
    if text.count("[") + text.count("{") > _MAX_DEPTH and _exceeds_max_depth(value):
        raise InputError(f"{name}, line {first_line_number}: the JSON {_DEPTH_ERROR}.")
    if _SURROGATE_ESCAPE.search(text):
        _check_surrogates(value, text, name, first_line_number)
    return value


def _exceeds_max_depth(value: Any) -> bool:
    """Return whether a container remains after descending _MAX_DEPTH levels, breadth first."""
    containers = [value] if isinstance(value, list | dict) else []
    for _ in range(_MAX_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, list | dict)
        ]
    return bool(containers)


def _check_surrogates(value: Any, text: str, name: str, first_line_number: int) -> None:
    """Raise InputError for an unpaired surrogate, which no tokenizer or output file accepts."""
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        escape = f"\\u{ord(error.object[error.start]):04x}"
        # The first occurrence that no low surrogate follows.
        match = re.search(re.escape(escape) + r"(?!\\ud[c-f])", text, re.IGNORECASE)
        line_number = first_line_number + (text.count("\n", 0, match.start()) if match else 0)
        raise InputError(
            f"{name}, line {line_number}: {escape} is half of a character (an unpaired "
            "surrogate). Remove it."
        ) from error
