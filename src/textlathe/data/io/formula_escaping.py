"""Keep a spreadsheet program from evaluating a text in a CSV file as a formula."""

import re

_FORMULA_START = re.compile(r"\s*[=+@-]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-](?:[\d.,]+(?:[eE][+-]?\d+)?%?|inf)\s*")
_ESCAPE = re.compile(f"^'(?={_FORMULA_START.pattern})", re.MULTILINE)


def escape_formula(text: str) -> str:
    """Return text, after an apostrophe if a spreadsheet program would evaluate it."""
    is_formula = _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def unescape_formulas(text: str) -> str:
    """Invert escape_formula on each line, because a text can be joined from several cells."""
    return _ESCAPE.sub("", text) if "'" in text else text
