"""Delimited text: dialects, quoting, and irregular rows and columns."""

import csv
import io
import random

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns

WORDS = [
    "refund", "café", "Привет", "退款", "مرحبا", "a,b", "x;y", '"q"', "it's", "7",
    "a\nb", "🙂", "p|q",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(60))
def test_random_dialect_and_encoding_yield_the_same_dataset(seed, tmp_path):
    rng = random.Random(seed)
    texts = ["my " + " ".join(rng.choices(WORDS, k=rng.randint(1, 8))) for _ in range(30)]
    labels = rng.choices(["billing", "NA", "доставка", "01"], k=30)
    format_name = rng.choice([str, str.upper, str.title, " {} ".format])
    columns = [
        [format_name("text"), *texts],
        [format_name("label"), *labels],
        ["id", *map(str, range(30))],
    ]
    rows = list(zip(*rng.sample(columns, 3), strict=True))
    for _ in range(rng.randint(0, 3)):
        rows.insert(rng.randint(1, len(rows)), rng.choice([(), ("", "", "")]))
    preamble = rng.choice([[], [("Tickets of March",), ()], [("Tickets", "", "")]])
    content = io.StringIO()
    csv.writer(
        content,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(preamble + rows)
    path = tmp_path / rng.choice(["a.csv", "a.CSV", "a.tsv"])
    path.write_bytes(content.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))

    dataset = read_dataset([str(path)])
    assert dataset.inputs.first == texts
    assert dataset.targets == labels
    assert read_dataset([str(path)], model_columns=dataset.columns).digest == dataset.digest
    prediction_texts = [
        text
        for _, inputs in open_prediction_input([str(path)], dataset.columns)
        for text in inputs.first
    ]
    assert list(filter(None, prediction_texts)) == texts


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ('"open\ta\nshut"\tb\n', ['"open', 'shut"']),
        ('"Wow" she said\ta\n"quoted"\tb\n', ['"Wow" she said', '"quoted"']),
        ('"two\nlines"\ta\n"say ""hi"""\tb\n', ["two\nlines", 'say "hi"']),
    ],
)
def test_tsv_quoting_is_detected(write_file, rows, texts):
    assert read_dataset([write_file("a.tsv", "text\tlabel\n" + rows)]).inputs.first == texts


@pytest.mark.parametrize("import_row", ["", '"{""ImportId"":""startDate""}",x,y\n'])
def test_survey_header_rows_are_skipped(write_file, import_row):
    content = f"StartDate,Q1,Q2\nStart Date,What went wrong?,Team\n{import_row}2026-03-01,late,a\n"
    dataset = read_dataset([write_file("a.csv", content)], Columns(("Q1",), label=("Q2",)))
    assert dataset.inputs.first == ["late"]
    assert dataset.targets == ["a"]


def test_content_in_an_unnamed_column_is_reported(write_file):
    dataset = read_dataset([write_file("a.csv", ",label,text,\n0,a,one,\n1,b,two, and more\n")])
    (warning,) = dataset.warnings
    assert "without a name, which is not read, has content in 1 row, such as line 3" in warning
