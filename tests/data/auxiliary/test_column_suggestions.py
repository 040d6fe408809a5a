"""Suggestions of --group-column and --date-column."""

import json
import random
import shlex

import pandas as pd
import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.frames import convert_to_dataset

ROW_COUNT = 300
RNG = random.Random(0)
CODES = [f"C{RNG.randrange(80):05}" for _ in range(ROW_COUNT)]
NUMBERS = [RNG.randrange(80) for _ in range(ROW_COUNT)]
DATES = [f"2026-08-{RNG.randint(1, 28):02} 10:30" for _ in range(ROW_COUNT)]
UNIX_TIMES = [RNG.randrange(10**9, 2 * 10**9) for _ in range(ROW_COUNT)]


@pytest.fixture
def write_table(write_csv, make_dataset):
    def write_table(columns):
        row_count = len(next(iter(columns.values())))
        header = ["text", "label", *columns]
        return str(write_csv("a.csv", header, *make_dataset(row_count), *columns.values()))

    return write_table


@pytest.mark.parametrize(
    ("name", "cells", "expected_roles"),
    [
        ("customer_id", CODES, ["group"]),
        ("ThreadID", NUMBERS, ["group"]),
        ("Kundennummer", NUMBERS, ["group"]),
        ("from", [f"user{number}@example.com" for number in NUMBERS], ["group"]),
        ("created_at", DATES, ["date"]),
        ("when", DATES, ["date"]),
        ("timestamp", UNIX_TIMES, ["date"]),
        ("ticket_id", [f"T{index:05}" for index in range(ROW_COUNT)], []),
        ("ticket_id", ["NULL" if index % 3 else index for index in range(ROW_COUNT)], []),
        ("category_id", NUMBERS, []),
        ("customer_age", NUMBERS, []),
        ("account", [number % 3 for number in NUMBERS], []),
        ("amount", UNIX_TIMES, []),
        ("response_time", NUMBERS, []),
        ("version", [f"1.{number % 9 + 1}.10" for number in NUMBERS], []),
        ("date_of_birth", DATES, []),
        ("exported_at", DATES[:1] * ROW_COUNT, []),
    ],
)
def test_suggested_roles(write_table, name, cells, expected_roles):
    dataset = read_dataset([write_table({name: cells})])
    assert [suggestion.role for suggestion in dataset.suggested_columns] == expected_roles


def test_repeats_beyond_the_sample_are_found(write_table):
    dataset = read_dataset([write_table({"user_id": [index % 2500 for index in range(5000)]})])
    assert dataset.suggested_columns[0].group_count == 2500


def test_suggested_flags_can_be_pasted_into_a_shell(run_cli, write_table):
    path = write_table({"Customer's $ID": CODES, "closed": DATES, "Created At": DATES})
    lines = run_cli("inspect", path).out.splitlines()
    flags = shlex.split(" ".join(line.partition(", add ")[2] for line in lines))
    assert flags == ["--group-column", "Customer's $ID", "--date-column", "Created At"]
    assert json.loads(run_cli("inspect", path, *flags, "--json").out)["suggested_columns"] == {}


def test_frame_columns_are_suggested_as_keywords(make_dataset):
    texts, labels = make_dataset(ROW_COUNT)
    frame = pd.DataFrame({"text": texts, "user": CODES, "seen": pd.to_datetime(DATES)})
    suggestions = convert_to_dataset(frame, labels).suggested_columns
    keywords = [suggestion.format_keyword() for suggestion in suggestions]
    assert keywords == ["group_column='user'", "date_column='seen'"]
