"""Convert the cells of a weight column to numbers, whichever decimal separator they have."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Decimal

import numpy as np

from textlathe.data.auxiliary.cell_column import CellColumn, is_placeholder
from textlathe.data.io.cells import Cell, format_cell
from textlathe.runtime.array_types import FloatArray

type _Readings = Mapping[str, float]  # the value of a text, by each decimal separator that fits it

_NUMBER_PATTERNS = {
    decimal_separator: re.compile(
        rf"(?P<sign>[+-]?)(?=[.,]?\d)"
        rf"(?P<integer>\d*|[1-9]\d{{0,2}}(?:[{thousands_separator} '’]\d{{3}})+)"
        rf"(?:[{decimal_separator}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)? ?(?P<percent>%?)"
    )
    for decimal_separator, thousands_separator in ((".", ","), (",", "."))
}
# Computed weights have this form and are all distinct. The patterns above are slow for them.
_LONG_DECIMAL = re.compile(r"\d+\.\d{4,}")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_REQUIREMENT = "A weight must be a finite number of at least 0, and 0 excludes the row."


def parse_weights(column: CellColumn) -> FloatArray:
    """Return the weights [rows], with NaN for the missing ones.

    Raises:
        InputError: A weight is not a number, is negative or infinite, or is ambiguous like "1,250".
    """
    texts = {cell for cell in column.cells if isinstance(cell, str)}
    values_by_text = _parse_texts(texts, column)
    weights = np.empty(len(column.cells))
    for row_index, cell in enumerate(column.cells):
        weight = values_by_text[cell] if isinstance(cell, str) else _convert_number(cell)
        if weight is None:
            raise column.build_error(row_index, f"which is not a number. {_REQUIREMENT}")
        if weight < 0 or math.isinf(weight):
            problem = "negative" if weight < 0 else "infinite"
            raise column.build_error(row_index, f"which is {problem}. {_REQUIREMENT}")
        weights[row_index] = weight
    return weights


def reject_missing_weights(weights: FloatArray, column: CellColumn) -> None:
    """Raise InputError for the first of weights that is NaN."""
    missing_indices = np.flatnonzero(np.isnan(weights))
    if len(missing_indices):
        problem = f"but every labeled row needs a weight. {_REQUIREMENT}"
        raise column.build_error(int(missing_indices[0]), problem)


def _convert_number(cell: Cell) -> float | None:
    if cell is None:
        return math.nan
    if isinstance(cell, int | float | Decimal):
        return float(cell)
    return _compute_readings(format_cell(cell)).get(".")


def _parse_texts(texts: Collection[str], column: CellColumn) -> dict[str, float | None]:
    """Return the value of each text, or None if it is no number."""
    readings_by_text = {text: _compute_readings(text) for text in texts}
    ambiguous_texts = {
        text for text, readings in readings_by_text.items() if len(set(readings.values())) > 1
    }
    separator = _choose_decimal_separator(readings_by_text, ambiguous_texts)
    if separator is None:
        row_index = next(i for i, cell in enumerate(column.cells) if str(cell) in ambiguous_texts)
        raise column.build_error(
            row_index,
            "whose separator can mark thousands or decimals. Save the weights without thousands "
            "separators, and with fewer or more than three decimals.",
        )
    return {
        text: readings.get(separator, next(iter(readings.values()), None))
        for text, readings in readings_by_text.items()
    }


def _choose_decimal_separator(
    readings_by_text: Mapping[str, _Readings], ambiguous_texts: Collection[str]
) -> str | None:
    """Return the separator with which to read texts such as "1,250", or None if both fit."""
    if not ambiguous_texts:
        return "."
    proven_separators = {
        next(iter(readings)) for readings in readings_by_text.values() if len(readings) == 1
    }
    if proven_separators:
        return proven_separators.pop() if len(proven_separators) == 1 else None
    if any("," in text for text in ambiguous_texts):
        return None
    # A program that writes "2" without decimals would write 1.25, so "1.250" may be 1250.
    has_integer = any(text.strip().isdecimal() for text in readings_by_text)
    has_trailing_zero = any(text.strip().endswith("0") for text in ambiguous_texts)
    return None if has_integer and has_trailing_zero else "."


def _compute_readings(text: str) -> _Readings:
    if _LONG_DECIMAL.fullmatch(text):
        return {".": float(text)}
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-").lower()
    if is_placeholder(text):
        return dict.fromkeys(_NUMBER_PATTERNS, math.nan)
    if text in _BOOLEANS:
        return dict.fromkeys(_NUMBER_PATTERNS, _BOOLEANS[text])
    if text.lstrip("+-") in ("inf", "infinity"):
        return dict.fromkeys(_NUMBER_PATTERNS, -math.inf if text[0] == "-" else math.inf)
    readings = {}
    for separator, pattern in _NUMBER_PATTERNS.items():
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            digits = "".join(filter(str.isdecimal, parts["integer"]))
            value = float(f"{parts['sign']}0{digits}.{parts['fraction']}{parts['exponent']}")
            readings[separator] = value / 100 if parts["percent"] else value
    return readings
