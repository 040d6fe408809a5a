"""`textlathe predict` and `textlathe evaluate`."""

import csv
import io

import pyarrow.parquet
import pytest


def test_predict_preserves_every_row_and_cell(run_cli, model_directory, write_csv):
    ids = ["007", "1.0", "NA"]
    texts = ["refund the invoice", "", 'parcel,\n"courier"']
    path = write_csv("new.csv", ["id", "text"], ids, texts)
    result = run_cli("predict", model_directory, path, "--top-k", 2, "--probabilities")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [(row["id"], row["text"]) for row in rows] == list(zip(ids, texts, strict=True))
    assert (rows[0]["prediction"], rows[2]["prediction"]) == ("billing", "shipping")
    for row in rows:
        assert row["confidence"] == row[f"probability_{row['prediction']}"]
        assert float(row["confidence"]) >= float(row["confidence_2"])


def test_predict_preserves_earlier_predictions(run_cli, model_directory, data_path, tmp_path):
    first_path = tmp_path / "first.parquet"
    second_path = tmp_path / "second.parquet"
    run_cli("predict", model_directory, data_path, "--out", first_path)
    run_cli("predict", model_directory, first_path, "--out", second_path)
    table = pyarrow.parquet.read_table(second_path)
    expected_columns = ["prediction", "confidence", "new_prediction", "new_confidence"]
    assert table.column_names[2:] == expected_columns
    assert table["prediction"] == table["new_prediction"]
    assert run_cli("predict", model_directory, first_path, "--out", first_path).code == 2


def test_predict_decodes_cp1252_and_preserves_the_delimiter(run_cli, model_directory, tmp_path):
    text = "<meta charset=koi8-r> café, déjà reçu à Genève: refund"
    (tmp_path / "in.csv").write_text(f"id;text\n1;{text}\n", encoding="cp1252")
    run_cli("predict", model_directory, tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[1].startswith(f"1;{text};billing;")


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("model.json", '{"format_version": 99}', "newer textlathe"),
        ("model.json", "{", "corrupt"),
        ("members/ngram/weights.safetensors", "truncated", "corrupt"),
    ],
)
def test_evaluate_rejects_an_unreadable_model(
    run_cli, model_directory, data_path, file_name, content, expected_message
):
    (model_directory / file_name).write_text(content)
    result = run_cli("evaluate", model_directory, data_path)
    assert result.code == 2
    assert expected_message in result.err
