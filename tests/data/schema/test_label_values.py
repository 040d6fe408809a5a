"""The labels that read_dataset derives from cells: types, lists, and missing values."""

import json

import pytest

from textlathe.data.dataset_reading import read_dataset


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["NA", " None ", "01", "1", "-1"], ["NA", "None", "01", "1", "-1"]),
        ([0, -1, "0", None, ""], [0, -1, 0]),
        (["yes", "no", "-"], ["yes", "no"]),
        (["+", "-", "0"], ["+", "-", "0"]),
        ([True, False], [True, False]),
        (["Billing, refunds", "Other"], ["Billing, refunds", "Other"]),
    ],
)
def test_labels_keep_their_type_and_spelling(write_file, cells, labels):
    records = [{"text": "t", "label": cell} for cell in cells]
    dataset = read_dataset([write_file("a.json", json.dumps(records))])
    assert repr(dataset.targets) == repr(labels)
    assert dataset.unlabeled_row_count == len(cells) - len(labels)


def test_composed_and_decomposed_accents_are_one_label(write_csv):
    path = write_csv("a.csv", ["text", "label"], "xyz", ["caf\u00e9", "cafe\u0301", "tea"])
    assert read_dataset([str(path)]).count_labels() == {"café": 2, "tea": 1}


@pytest.mark.parametrize(
    "labels",
    [
        ["C#", "F#", "C", "C#/F#", "C#.NET"],
        ["FOOD#QUALITY", "FOOD#PRICE", "DRINK#PRICE"],
        ["#travel", "issue #7", "issue"],
        ["[0, 5]", "[5, 10]"],
        ["[low, mid]", "[mid, high]"],
        ["[NEUTRAL]", "[ANGRY]"],
    ],
)
def test_single_labels_are_not_split(write_csv, labels):
    path = str(write_csv("a.csv", ["text", "label"], ["t"] * len(labels), labels))
    assert read_dataset([path]).targets == labels


@pytest.mark.parametrize("cell", ["a#b", "[a, b]"])
def test_model_labels_decide_whether_a_cell_is_split(write_csv, cell):
    path = str(write_csv("a.csv", ["text", "label"], ["t"], [cell]))
    assert read_dataset([path], model_labels=["a", "b"]).targets == [("a", "b")]
    assert read_dataset([path], model_labels=[cell, "a", "b"]).targets == [cell]


@pytest.mark.parametrize(
    ("labels", "expected_warning"),
    [
        ([["a"], ["b"], []], "An empty list, in 1 row"),
        ([["a"], ["a", "b"], []], None),
        ([0, 1] * 5 + [-1], "-1, in 1 row, is read as a label"),
        ([0, 1, -1] * 5, None),
        ([[0, 1], [1], [0]], None),
    ],
)
def test_label_that_may_mean_unlabeled_is_reported(write_file, labels, expected_warning):
    records = [{"text": "t", "label": label} for label in labels]
    dataset = read_dataset([write_file("a.json", json.dumps(records))])
    assert len(dataset.targets) == len(labels)
    if expected_warning is None:
        assert dataset.warnings == []
    else:
        (warning,) = dataset.warnings
        assert expected_warning in warning


def test_summary_counts_missing_labels_and_texts(write_file):
    dataset = read_dataset(
        [write_file("a.csv", "id,text,label\n1,one,a\n2,two,\n3, ,b\n,,\n4,four,b\n")]
    )
    assert dataset.count_labels() == {"b": 2, "a": 1}
    assert dataset.available_columns == ["id", "text", "label"]
    assert dataset.format_summary().endswith(
        "a.csv: 3 rows, 2 labels (text: text; label: label)\n"
        "1 unlabeled row excluded; 1 empty text kept; "
        "not read: 'id'"
    )
