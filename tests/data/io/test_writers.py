"""open_writer, in every output format."""

import datetime
import decimal
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textlathe.data.io.writers import SUFFIXES, open_writer
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError

MODEL_COLUMNS = Columns(("text",))
TEXTS = ["=1+1", "https://example.com", 'café, "x"\ty', "a\rb\nc", " 007 ", "<r>x</r>", "{=A1}"]


def write_table(path, header, *batches):
    with open_writer(path, header) as writer:
        for rows in batches:
            writer.write_rows(rows)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_texts_round_trip(tmp_path, suffix):
    rows = [[text, "x"] for text in TEXTS]
    path = write_table(tmp_path / "new" / f"a{suffix}", ["text", "prediction"], rows[:2], rows[2:])
    rows[0][0] = "'=1+1" if suffix in (".csv", ".tsv") else "=1+1"
    stream = open_prediction_input([str(path)], MODEL_COLUMNS)
    assert [row for batch, _ in stream for row in batch] == rows
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_interrupted_write_keeps_the_existing_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_writer(path, ["text"]):
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_csv_file_has_bom_and_crlf(tmp_path):
    path = write_table(tmp_path / "a.csv", ["text", "p"], [["é", 0.5], [None, 1]])
    assert path.read_bytes() == "\ufefftext,p\r\né,0.5\r\n,1\r\n".encode()


def test_standard_output_has_no_bom_or_carriage_return(capfdbinary):
    write_table(None, ["text", "p"], [["é", 0.5], [None, 1]])
    assert capfdbinary.readouterr().out == "text,p\né,0.5\n,1\n".encode()


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    formulas = ["=A1", "+x", "-2+3", "@SUM(1)", " =1", "\t=1"]
    non_formulas = ["-5", "+1.5e3", "-", -0.5]
    path = write_table(tmp_path / "a.csv", ["=head"], [[cell] for cell in formulas + non_formulas])
    expected = [*(f"'{cell}" for cell in ["=head", *formulas]), *map(str, non_formulas)]
    assert path.read_text(encoding="utf-8-sig").splitlines() == expected


def test_repeated_and_blank_column_names_are_made_unique(tmp_path):
    header = ["a", "", "a", "a_2"]
    rows = [[1, 2, 3, None]]
    expected = {"a": 1, "column_2": 2, "a_3": 3, "a_2": None}
    assert json.loads(write_table(tmp_path / "a.jsonl", header, rows).read_text()) == expected
    assert pq.read_table(write_table(tmp_path / "a.parquet", header, rows)).to_pylist() == [
        expected
    ]


def test_parquet_keeps_column_types(tmp_path):
    table = pa.table(
        {
            "text": pa.array(["a", "b"], pa.large_string()),
            "late": pa.array([None, 3], pa.int8()),
            "when": pa.array([1, 2], pa.timestamp("ms", "UTC")),
            "price": [decimal.Decimal("1.50"), None],
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "meta": [{"k": [1]}, None],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    stream = open_prediction_input([str(tmp_path / "in.parquet")], MODEL_COLUMNS, batch_size=1)
    with open_writer(tmp_path / "o.parquet", [*stream.header, "p"], schema=stream.schema) as writer:
        for rows, _ in stream:
            writer.write_rows([[*row, 7] for row in rows])
    expected = table.append_column("p", [[7, 7]])
    actual = pq.read_table(tmp_path / "o.parquet")
    assert actual.schema == expected.schema
    assert actual.to_pylist() == expected.to_pylist()


def test_parquet_types_are_unified_across_batches(tmp_path):
    first_batch = [[None, 1, 1, 2**70]]
    second_batch = [[5, 2.5, "x", 0]]
    path = write_table(tmp_path / "a.parquet", ["a", "b", "c", "d"], first_batch, second_batch)
    assert pq.read_table(path).to_pydict() == {
        "a": [None, 5],
        "b": [1, 2.5],
        "c": ["1", "x"],
        "d": [str(2**70), "0"],
    }


def test_parquet_without_rows_keeps_its_columns(tmp_path):
    path = write_table(tmp_path / "a.parquet", ["a"])
    assert pq.read_table(path).to_pydict() == {"a": []}


def test_workbook_cells_keep_their_exact_values(tmp_path):
    timestamp = datetime.datetime(2024, 5, 6, 7, 8)
    path = write_table(
        tmp_path / "a.xlsx", list("abcde"), [["=1+1", 3, 10**17 + 1, timestamp, True]]
    )
    cells = openpyxl.load_workbook(path).active[2]
    assert [cell.value for cell in cells] == ["=1+1", 3, str(10**17 + 1), timestamp, True]
    assert cells[0].data_type == "s"


def test_table_above_the_limits_of_excel_is_rejected(tmp_path):
    path = tmp_path / "a.xlsx"
    with pytest.raises(InputError, match="row 2, column 'text' is longer"):
        write_table(path, ["text"], [["x" * 32_768]])
    with pytest.raises(InputError, match="1,048,576 rows"):
        write_table(path, ["text"], [["x"]] * 1_048_576)


def test_unsupported_suffix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"must end in one of \.csv"):
        write_table(tmp_path / "a.doc", ["text"])


def test_unwritable_path_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        write_table(tmp_path / "file" / "a.csv", ["text"])
