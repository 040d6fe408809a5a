"""Streaming the rows that `predict` classifies."""

import io
import subprocess
import sys
from typing import NamedTuple

import pytest

from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError

MODEL_COLUMNS = Columns(text=("body",), label=("team",))


class InputContent(NamedTuple):
    header: list[str]
    rows: list[list[object]]
    texts: list[str]


def read_sources(*sources):
    prediction_input = open_prediction_input(sources, MODEL_COLUMNS)
    batches = list(prediction_input)
    return InputContent(
        header=prediction_input.header,
        rows=[row for rows, _ in batches for row in rows],
        texts=[text for _, inputs in batches for text in inputs.first],
    )


def test_cells_are_unchanged_and_rows_stay_aligned(write_file):
    path = write_file("a.csv", "id, Body,\n007, hi ,x\n8,,\n\n,,\n")
    assert read_sources(path) == InputContent(
        header=["id", " Body", ""],
        rows=[["007", " hi ", "x"], ["8", "", ""], ["", "", ""]],
        texts=[" hi ", "", ""],
    )
    batches = open_prediction_input([path], MODEL_COLUMNS, batch_size=2)
    assert [len(rows) for rows, _ in batches] == [2, 1]


@pytest.mark.parametrize("column_name", ["body", "text", "Nachricht"])
def test_single_column_keeps_commas_and_empty_rows(write_file, column_name):
    path = write_file("a.csv", f'{column_name}\nwell, well\n\n"two\nlines"\nfine\n')
    assert read_sources(path).texts == ["well, well", "", "two\nlines", "fine"]


@pytest.mark.parametrize(
    ("content", "expected_header", "expected_texts"),
    [
        ('hi, you\n\n"odd\nbody\n', ["text"], ["hi, you", "", '"odd', "body"]),
        ("where is it?", ["text"], ["where is it?"]),
        ("id,body\n1,héllo there\n", ["id", "body"], ["héllo there"]),
        ("body\nhello\n", ["body"], ["hello"]),
        ('{"body": "a"}\n{"body": null, "late": 1}\n', ["body", "late"], ["a", ""]),
    ],
)
def test_format_of_standard_input_and_txt_file_is_detected(
    write_file, monkeypatch, content, expected_header, expected_texts
):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    for source in ("-", write_file("a.txt", content)):
        actual = read_sources(source)
        assert actual.header == expected_header
        assert actual.texts == expected_texts


def test_first_text_is_not_read_as_a_header(write_file):
    path = write_file("a.csv", "my order is very late\nthanks a lot\n")
    with pytest.raises(InputError, match="no header row"):
        open_prediction_input([path], MODEL_COLUMNS)


def test_shard_columns_are_reordered_to_match_the_first_shard(write_file):
    paths = [write_file("a.csv", "id,body\n1,a\n"), write_file("b.csv", "body,id\nb,2\n")]
    assert read_sources(*paths).rows == [["1", "a"], ["2", "b"]]


def test_shard_with_different_columns_is_rejected(write_file):
    paths = [write_file("a.csv", "id,body\n1,a\n"), write_file("c.csv", "body,day\nc,3\n")]
    with pytest.raises(InputError, match="are not those of"):
        read_sources(*paths)


def test_import_loads_no_dataframe_or_format_library():
    script = """
import sys
import textlathe.data.io.writers
from textlathe.data import dataset_reading, frames, prediction_input
print({"pyarrow", "pandas", "polars", "datasets", "xlsxwriter"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
