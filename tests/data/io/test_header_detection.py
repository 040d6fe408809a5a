"""Header detection in delimited files and workbooks."""

import csv
import io
import random

import pytest
import xlsxwriter

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError

MODEL_COLUMNS = Columns(("text",), label=("label",))
TEXTS = [f"where is parcel {index}" for index in range(8)]
DATA_ROWS = "".join(f"{text},{'ab'[index % 2]}\n" for index, text in enumerate(TEXTS))


def write_workbook(path, rows):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 0, row)
    return str(path)


@pytest.fixture(params=["csv", "xlsx"])
def write_table(request, tmp_path, write_file):
    """Return a function that writes CSV content as a CSV file or a workbook."""

    def write_content(content):
        if request.param == "csv":
            return write_file("a.csv", content)
        return write_workbook(tmp_path / "a.xlsx", csv.reader(io.StringIO(content)))

    return write_content


def read_texts(path):
    return [
        text for _, inputs in open_prediction_input([path], MODEL_COLUMNS) for text in inputs.first
    ]


@pytest.mark.parametrize("seed", range(150))
def test_cell_equal_to_a_column_name_is_data(seed, tmp_path, write_file, capsys):
    rng = random.Random(seed)
    row_count = rng.randint(6, 40)
    texts = [f"where is parcel {index}" for index in range(row_count)]
    columns = [
        ["id", *map(str, range(row_count))],
        ["channel", *rng.choices(["email", "phone"], k=row_count)],
        ["kind", *rng.choices(["new", "old"], k=row_count)],
    ]
    columns = rng.sample(columns, rng.randint(1, 3))
    row_index = rng.randint(1, row_count)
    for column in columns:
        column[row_index] = rng.choice(["text", "Label", "question", "comment"])
    columns.append([rng.choice(["message", "Nachricht"]), *texts])
    rng.shuffle(columns)
    preamble = rng.choice([[], [["Tickets of March"]], [["Feedback"], ["All teams"], []]])
    rows = [*preamble, *zip(*columns, strict=True)]
    if rng.random() < 0.3:
        path = write_workbook(tmp_path / "a.xlsx", rows)
    else:
        content = io.StringIO()
        csv.writer(content, delimiter=rng.choice(",;\t")).writerows(rows)
        path = write_file("a.csv", content.getvalue())

    assert read_texts(path) == texts
    warnings = capsys.readouterr().err
    if preamble:
        non_blank_row_count = sum(map(bool, preamble))
        assert f"Skipped {non_blank_row_count} row" in warnings
    else:
        assert warnings == ""


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("message\nhello\ntext\nbye\n", ["hello", "text", "bye"]),
        ("message\ntext\nbye\n", ["text", "bye"]),
        ("message\nhello\n\ntext\n", ["hello", "", "text"]),
        ("Nachricht\nhallo\ndanke\ntext\n", ["hallo", "danke", "text"]),
        ("message,channel\nthanks,text\nbye,email\n", ["thanks", "bye"]),
        ("body,kind\nhi,a\nyo,b\ntext,label\nok,a\nno,b\n", ["hi", "yo", "text", "ok", "no"]),
        ("# Exported: 2026-01-05\n# Source: CRM\ntext\nhello\n", ["hello"]),
        ("Exported,Monday\nOwner,Ann\nid,text\n1,hello\n", ["hello"]),
        ("Nachricht,Kanal\nna du,text\nso so,email\nja ja,email\n", ["na du", "so so", "ja ja"]),
        ("My export\ntext\nhello\n", ["hello"]),
        ("Description,All tickets\nOwner,Ann\n\nid,text\n1,hello\n", ["hello"]),
        (",Nachricht\n0,hallo du\n1,danke sehr\n", ["hallo du", "danke sehr"]),
    ],
)
def test_header_of_a_small_table_is_found(write_file, content, expected):
    assert read_texts(write_file("a.csv", content)) == expected


def test_plain_line_that_ends_with_a_column_name_is_text(write_file):
    lines = ["Send me a letter, text", "thanks a lot", "bye"]
    assert read_texts(write_file("a.txt", "\n".join(lines))) == lines


def test_skipped_rows_are_reported_once(write_file, capsys):
    path = write_file("a.csv", "Tickets\nMarch\n\ntext,label\na,x\ntext,label\nb,y\n")
    expected = [
        f"{path}: Skipped 2 rows above the header (line 4), 3 with the blank ones.",
        f"{path}: Skipped 1 row equal to the header.",
    ]
    assert read_dataset([path]).warnings == expected
    assert capsys.readouterr().err.splitlines() == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("so good@a\nso bad@b\n", "no header row and no known separator"),
        ("good day@a\nbad day@b\ngood day@a\n", "no header row and no known separator"),
        ("text:label\nso good:a\nso bad:b\n", "no header row and no known separator"),
        ("where is my parcel,a\nit is so bad,b\n", "no header row with"),
        (
            "is it late,question\nso good,praise\nwhy,question\nhow,question\nwow,praise\n",
            "no header",
        ),
        ("what a fine day,is it not,a\nit is bad,is it so,b\n", "no header row with"),
        ("text,label\na,x\nb\rc,y\n", "line 3: a carriage return"),
        ("label,text\r\nx,a\r\ny,b\rc\r\n", "line 3: a carriage return"),
        ("text,label\ra,x\rb\r", "line 3: 1 cell where the header has 2"),
        ("<html><table><tr><td>text</td></tr></table></html>", "HTML or XML"),
        (" text | label\n------+-------\n hi   | a\n(1 row)\n", "psql --csv"),
        (" text │ label\n──────┼───────\n hi   │ a\n(1 row)\n", "psql --csv"),
        ("+------+---+\n| text | y |\n+------+---+\n| hi   | a |\n", "mysql --batch"),
        ("a," * 100_001 + "\n", "the limit is 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_unreadable_table_is_rejected_with_its_cause(write_file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset([write_file("a.csv", content)])


@pytest.mark.parametrize("line_ending", ["\n", "\n\n"])
@pytest.mark.parametrize("blank_row", [[], [""]])
@pytest.mark.parametrize("cells", ["text,new", "text,question", "label,new", "text,topic"])
def test_first_data_row_with_column_names_is_data(write_table, cells, blank_row, line_ending):
    lines = [
        "Agent,Via,Kind,Request",
        *blank_row,
        f"Ida,{cells},late parcel",
        "Jo,mail,old,where is my parcel",
        "Kim,phone,open,the box was open",
    ]
    texts = read_texts(write_table(line_ending.join(lines)))
    assert list(filter(None, texts)) == ["late parcel", "where is my parcel", "the box was open"]


def test_ambiguous_header_is_rejected_until_text_is_named(write_table):
    path = write_table("Agent,Request\nIda,text\nJo,where is my parcel\nKim,the box was open\n")
    with pytest.raises(InputError, match=r"ambiguous: (line|row) 1 .* (line|row) 2 .*--text"):
        read_texts(path)
    stream = open_prediction_input([path], MODEL_COLUMNS, Columns(("Request",)))
    assert [len(rows) for rows, _ in stream] == [3]


@pytest.mark.parametrize("header", ["Request,Team", "text,Team", "Message,Team"])
@pytest.mark.parametrize(
    "preamble",
    [
        "Open requests, May 2026\n",
        "Open requests, May 4, 2026\n",
        "Feedback, May 2026\n",
        "Open requests, all teams\n\n",
        "# written by a tool, v2\n",
        "Exported,2026-05-04\n",
        "Owner:,Ida\n",
        "Source:,CRM\nOwner:,Ida\n",
        "Source:,CRM\nOwner:,Ida\n,\n",
        "Source,CRM\nOwner,Ida\n\n",
    ],
)
def test_full_width_preamble_is_skipped(write_table, preamble, header):
    dataset = read_dataset([write_table(f"{preamble}{header}\n{DATA_ROWS}")])
    assert dataset.inputs.first == TEXTS
    assert dataset.count_labels() == {"a": 4, "b": 4}
    assert "above the header" in dataset.warnings[0]


@pytest.mark.parametrize("first_row", ["Request,Team\n", "Request,Team\n\n", "Request, Team\n"])
def test_second_row_that_resembles_a_header_is_kept_and_reported(write_table, first_row):
    dataset = read_dataset([write_table(f"{first_row}hello,greeting\n{DATA_ROWS}")])
    assert dataset.inputs.first == ["hello", *TEXTS]
    assert "delete the rows above it" in dataset.warnings[0]
