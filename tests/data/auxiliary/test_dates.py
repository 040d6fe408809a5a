"""Dates in the forms that people and programs save."""

import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from textlathe.data.auxiliary.dates import parse_dates
from textlathe.errors import InputError

INDIA = timezone(timedelta(hours=5, minutes=30))
TIME_FORMATTERS = {
    "iso": datetime.isoformat,
    "iso_offset": lambda time: time.astimezone(INDIA).isoformat(),
    "nanoseconds": lambda time: f"{time:%Y-%m-%d %H:%M:%S}.000000001",
    "bigquery": lambda time: f"{time:%Y-%m-%d %H:%M:%S} UTC",
    "slashes": lambda time: f"{time:%Y/%m/%d %H:%M:%S}",
    "day_first": lambda time: f" {time:%d/%m/%Y %H:%M:%S} ",
    "month_first": lambda time: f"{time.month}/{time.day}/{time:%y %I:%M:%S %p}",
    "periods": lambda time: f"{time:%d.%m.%Y, %H:%M:%S}",
    "email": lambda time: f"{time.astimezone(INDIA):%a, %d %b %Y %H:%M:%S %z}",
    "twitter": lambda time: f"{time:%a %b %d %H:%M:%S +0000 %Y}",
    "javascript": lambda time: f"{time.astimezone(INDIA):%a %b %d %Y %H:%M:%S GMT%z} (India Time)",
    "jira": lambda time: f"{time:%d/%b/%y %I:%M:%S %p}",
    "month_name": lambda time: f"{time:%B %d, %Y at %I:%M:%S %p}",
    "compact": lambda time: f"{time:%Y%m%d%H%M%S}",
    "unix_seconds": lambda time: str(time.timestamp()),
    "unix_milliseconds": lambda time: int(time.timestamp()) * 10**3,
    "unix_nanoseconds": lambda time: str(int(time.timestamp()) * 10**9),
    "excel_day": lambda time: time.timestamp() / 86_400 + 25_569,
    "naive_object": lambda time: time.replace(tzinfo=None),
    "zoned_object": lambda time: time.astimezone(INDIA),
}


def compute_timestamp(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("form", TIME_FORMATTERS)
def test_random_times_round_trip(make_column, form):
    rng = random.Random(form)
    expected = [rng.randrange(10**9, 2 * 10**9) for _ in range(200)]
    cells = [TIME_FORMATTERS[form](datetime.fromtimestamp(value, UTC)) for value in expected]
    timestamps = parse_dates(make_column(cells), pytest.fail)
    np.testing.assert_allclose(timestamps, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "cell",
    [
        date(2026, 3, 1), "2026-03-01", "2026-3-1", "20260301", 20260301, "20260301.0", "2026-03",
        "2026/3", "202603", "03/2026", "March 2026", "Mar-26", "1-Mar-26", "March 1st, 2026",
        "01.03.2026", "1. 3. 2026", "1. März 2026", "1er mars 2026", "1 de marzo de 2026",
        "1 марта 2026 г.", "2026年3月1日", "2026. 3. 1.", "46082",
    ],
)  # fmt: skip
def test_spellings_of_one_day(make_column, cell):
    assert parse_dates(make_column([cell]), pytest.fail)[0] == compute_timestamp(2026, 3, 1)


def test_missing_dates_are_nan(make_column):
    cells = ["", " ", None, float("nan"), "NaT", "NULL", "n/a", "0000-00-00 00:00:00", 0]
    assert np.isnan(parse_dates(make_column(cells), pytest.fail)).all()


@pytest.mark.parametrize(
    "cell", ["soon", "Monday", "3 Aug", "10:30", "17", "2026-13-01", "31/02/2026", "1e400", True]
)
def test_invalid_date_names_its_line(make_column, cell):
    with pytest.raises(InputError, match=rf"line 3: column 'x' has '{cell}', which is not a date"):
        parse_dates(make_column(["2026-01-01", cell]), pytest.fail)


@pytest.mark.parametrize(("last_cell", "month"), [("13/01/2026", 2), ("01/13/2026", 1)])
def test_one_row_decides_the_order_of_the_column(make_column, last_cell, month):
    timestamps = parse_dates(make_column(["01/02/2026"] * 3000 + [last_cell]), pytest.fail)
    assert timestamps[0] == compute_timestamp(2026, month, 3 - month)


@pytest.mark.parametrize(
    "cells", [["01/02/2026", "02/01/2026"], ["25/12/30", "26/01/02", "26/01/15"]]
)
def test_ambiguous_order_is_rejected(make_column, cells):
    with pytest.raises(InputError, match=r"line 2: .* can be day-month-year or "):
        parse_dates(make_column(cells), pytest.fail)


def test_ambiguity_that_keeps_the_row_order_is_a_warning(make_column):
    warnings = []
    timestamps = parse_dates(make_column(["01/03/2026", "01/02/2026"]), warnings.append)
    assert timestamps[0] > timestamps[1]
    assert "same order" in warnings[0]


def test_mixed_orders_name_both_lines(make_column):
    with pytest.raises(InputError, match=r"line 4: .*'01/14/2026'.*'13/01/2026' \(a.csv, line 2"):
        parse_dates(make_column(["13/01/2026", "01/01/2026", "01/14/2026"]), pytest.fail)


def test_random_text_is_parsed_or_rejected(make_column):
    rng = random.Random(0)
    tokens = [*"0129:/-.,+ TZe²٣", "2026", "13", "99999999999", "Aug", "PM", "UTC", "年", "\0"]
    for _ in range(3000):
        cell = "".join(rng.choices(tokens, k=rng.randint(1, 9)))
        try:
            timestamps = parse_dates(make_column([cell]), lambda message: None)
        except InputError:
            continue
        assert not np.isinf(timestamps[0])
