"""Convert the cells of a date column to timestamps, with one order of day and month for all."""

import math
import re
from collections.abc import Callable
from datetime import date

import numpy as np

from textlathe.data.auxiliary.cell_column import CellColumn, is_placeholder
from textlathe.data.auxiliary.date_text import (
    NUMERIC_DATE,
    DateOrder,
    convert_to_timestamp,
    parse_date_text,
)
from textlathe.data.io.cells import Cell, format_cell
from textlathe.runtime.array_types import FloatArray

_ZERO_DATE = re.compile(r"0|0000-00-00.*|0001-01-01.*")  # a missing date in Unix, MySQL and .NET
_MAX_DATE_CHARACTERS = 100
_FORMAT_ADVICE = "Write the dates as 2026-12-31, with or without a time."


def parse_dates(column: CellColumn, warn: Callable[[str], None]) -> FloatArray:
    """Return the seconds since 1970 [rows], with NaN for a missing date.

    Raises:
        InputError: A cell is not a date, or the order of day and month is mixed or ambiguous.
    """
    order, *other_orders = _find_possible_orders(column)
    timestamps = _parse_cells(column, order)
    for other_order in other_orders:
        other_timestamps = _parse_cells(column, other_order)
        differing_indices = np.flatnonzero(np.abs(timestamps - other_timestamps) > 0)
        if not len(differing_indices):
            continue
        if not np.array_equal(_rank_values(timestamps), _rank_values(other_timestamps)):
            raise column.build_error(
                int(differing_indices[0]),
                f"which can be {order} or {other_order}, and no other row shows which. "
                f"{_FORMAT_ADVICE}",
            )
        warn(
            f"The dates in {column.name} are read as {order}. They could be {other_order}, which "
            "sorts the rows in the same order."
        )
    return timestamps


def parse_date_cell(cell: Cell, order: DateOrder) -> float | None:
    """Return the timestamp of cell, NaN if it is missing, or None if it is not a date."""
    if isinstance(cell, date):
        return math.nan if cell.year == date.min.year else convert_to_timestamp(cell)
    text = format_cell(cell).strip()
    if is_placeholder(text) or _ZERO_DATE.fullmatch(text):
        return math.nan
    return parse_date_text(text, order) if len(text) <= _MAX_DATE_CHARACTERS else None


def _parse_cells(column: CellColumn, order: DateOrder) -> FloatArray:
    timestamps = np.empty(len(column.cells))
    for row_index, cell in enumerate(column.cells):
        timestamp = parse_date_cell(cell, order)
        if timestamp is None:
            raise column.build_error(row_index, f"which is not a date. {_FORMAT_ADVICE}")
        timestamps[row_index] = timestamp
    return timestamps


def _rank_values(values: FloatArray) -> FloatArray:
    return np.unique(values, return_inverse=True)[1].astype(float)


def _find_possible_orders(column: CellColumn) -> list[DateOrder]:
    """Return the orders that fit all dates of the form 01/02/2026, the most likely first."""
    first_indices: dict[tuple[str, ...], int] = {}  # by (first, separator, second, third)
    for row_index, cell in enumerate(column.cells):
        if not isinstance(cell, str) or cell[:4].isdecimal():  # A leading year fixes the order.
            continue
        if match := NUMERIC_DATE.search(cell[:_MAX_DATE_CHARACTERS]):
            first_indices.setdefault(match.groups(), row_index)

    # The first row that contradicts each order. A date that fits none is reported when parsed.
    counterexamples: dict[DateOrder, int] = {}
    orders = _list_conventional_orders(list(first_indices))
    for (first, separator, second, third), row_index in first_indices.items():
        text = separator.join((first, second, third))
        failed_orders = [order for order in orders if parse_date_text(text, order) is None]
        if len(failed_orders) < len(orders):
            for order in failed_orders:
                counterexamples.setdefault(order, row_index)

    possible_orders = [order for order in orders if order not in counterexamples]
    if not possible_orders:
        earlier_index = min(counterexamples.values())
        raise column.build_error(
            max(counterexamples.values()),
            f"whose day and month are in another order than in "
            f"{column.format_value(earlier_index)} ({column.format_location(earlier_index)}). "
            f"{_FORMAT_ADVICE}",
        )
    if all(separator == "." for _, separator, _, _ in first_indices):
        # No locale writes the month first with periods, so that reading needs evidence.
        return [order for order in possible_orders if order != "month-day-year"] or possible_orders
    return possible_orders


def _list_conventional_orders(dates: list[tuple[str, ...]]) -> list[DateOrder]:
    """Return the orders to consider for dates, which are the groups of NUMERIC_DATE."""
    orders: list[DateOrder] = ["day-month-year", "month-day-year"]
    first_fields = {fields[0] for fields in dates}
    last_fields = {fields[-1] for fields in dates}
    # Most dates such as 25/08/26 are valid with the year at either end. The year comes first far
    # more rarely, so that is considered only if the first field varies less than the last.
    has_two_digit_fields = all(len(field) == 2 for field in first_fields | last_fields)
    if has_two_digit_fields and len(first_fields) < len(last_fields):
        orders.append("year-month-day")
    return orders
