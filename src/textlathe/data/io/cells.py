"""The type of a table's cells, and their conversion to text."""

import json
import math

# CSV yields only strings. Other formats also yield numbers, dates, lists, dicts and None.
type Cell = object


def is_missing(cell: Cell) -> bool:
    """Return whether cell is None or NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_blank(cell: Cell) -> bool:
    """Return whether cell is missing, or is a string of only white space."""
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def format_cell(cell: Cell) -> str:
    """Return cell as text. A missing value becomes "", and a container becomes JSON."""
    if isinstance(cell, str):
        return cell
    if is_missing(cell):
        return ""
    if isinstance(cell, bytes):  # some Parquet writers store strings with the binary type
        return cell.decode("utf-8", "backslashreplace")
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=format_cell)
    return str(cell)
