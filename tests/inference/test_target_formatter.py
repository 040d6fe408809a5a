"""In typed output formats, a column of targets has one type for all rows."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textlathe import TextClassifier


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    ("names", "item_type"),
    [(["billing", "shipping", "technical"], pa.string()), ([3, 5, 7], pa.int64())],
)
def test_multi_label_targets_are_lists(
    run_cli, make_dataset, write_csv, tmp_path, names, item_type
):
    texts, topics = make_dataset(120)
    labels = [[names[sorted(set(topics)).index(topic)]] for topic in topics]
    labels[0] = [names[1]]  # A label error.
    texts += [f"please help today {index}" for index in range(30)]
    labels += [[]] * 30
    data = tmp_path / "train.parquet"
    model = tmp_path / "model"
    pq.write_table(pa.table({"text": texts, "labels": labels}), data)
    run_cli("train", data, "--model", "ngram", "--out", model)

    for command, columns in [
        ("predict", ["prediction"]),
        ("label-errors", ["label", "suggestion"]),
    ]:
        for name in ("out.jsonl", "out.parquet"):
            assert run_cli(command, model, data, "--out", tmp_path / name).code == 0
        table = pq.read_table(tmp_path / "out.parquet")
        records = read_json_lines(tmp_path / "out.jsonl")
        for column in columns:
            assert table[column].type == pa.list_(item_type)
            assert table[column].to_pylist() == [record[column] for record in records]
        assert names[0] in records[0][columns[-1]]

    input_file = write_csv("new.csv", ["text"], ["please help today"])
    run_cli("predict", model, input_file, "--out", tmp_path / "empty.parquet")
    predictions = pq.read_table(tmp_path / "empty.parquet")["prediction"]
    assert (predictions.type, predictions.to_pylist()) == (pa.list_(item_type), [[]])


def test_labels_of_mixed_types_are_strings(run_cli, make_dataset, write_csv, tmp_path):
    texts, topics = make_dataset(60)
    labels = [7 if topic == "billing" else topic for topic in topics]
    TextClassifier(model="ngram", verbose=False).fit(texts, labels).save(tmp_path / "model")
    data = write_csv("new.csv", ["text"], texts[:2])
    run_cli("predict", tmp_path / "model", data, "--out", tmp_path / "out.jsonl")
    records = read_json_lines(tmp_path / "out.jsonl")
    assert [record["prediction"] for record in records] == ["7", "shipping"]
