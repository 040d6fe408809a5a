"""Convert NumPy, pandas, polars and Arrow containers to built-in Python values.

The containers are recognized by their attributes, so that none of those libraries is imported.
"""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from textlathe.data.io.cells import Cell, format_cell
from textlathe.errors import InputError


def read_frame_rows(frame: Any) -> tuple[list[str], list[list[Cell]]]:
    """Return the column names and the rows of a pandas or polars DataFrame."""
    if hasattr(frame, "itertuples"):
        rows = frame.itertuples(index=False, name=None)
    elif hasattr(frame, "iter_rows"):
        rows = frame.iter_rows()
    else:
        raise InputError(f"Expected a pandas or polars DataFrame, not {type(frame).__name__}.")
    header = [format_cell(name) for name in frame.columns]
    return header, [[_convert_value(cell) for cell in row] for row in rows]


def convert_to_list(values: object, parameter_name: str) -> list[Cell]:
    """Return the items of a list, array, Series or iterator. Nested sequences become lists."""
    items = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(items, Iterable) or isinstance(items, str | bytes | Mapping | Set):
        raise InputError(
            f"{parameter_name} must be a list, array or column, not {type(values).__name__}."
        )
    return [_convert_value(item) for item in items]


def _convert_value(value: Any) -> Cell:
    if type(value) is str:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if hasattr(value, "as_py"):  # Arrow
        value = value.as_py()
    elif hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    return [_convert_value(item) for item in value] if isinstance(value, list | tuple) else value
