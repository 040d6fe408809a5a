"""Unification of equivalent label spellings across sources, and with the labels of a model."""

import numpy as np
import pandas as pd
import pytest

from textlathe import TextClassifier
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.diagnostics import warn_data_issues
from textlathe.data.frames import convert_to_dataset
from textlathe.data.schema.columns import Columns
from textlathe.data.schema.label_cells import parse_target_cell
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask

EQUIVALENT_SPELLINGS = [
    (["0", "1", "2"], ["0.0", "1.0", "2.0"]),
    (["-1", "1"], ["-1.00", "+1"]),
    (["0.5", "1"], ["0.50", "1.000000000000000000e+00"]),
    (["False", "True"], ["FALSE", "TRUE"]),
    (["0", "1"], ["false", "true"]),
]


@pytest.fixture
def write_shards(write_csv):
    def write_shards(*labels_by_shard):
        return [
            str(write_csv(f"{index}.csv", ["text", "label"], ["a text"] * len(labels), labels))
            for index, labels in enumerate(labels_by_shard)
        ]

    return write_shards


@pytest.mark.parametrize(("names", "equivalent_names"), EQUIVALENT_SPELLINGS)
def test_shards_share_one_spelling(write_shards, names, equivalent_names):
    dataset = read_dataset(write_shards(names, equivalent_names))
    assert dataset.targets == names * 2
    assert dataset.respelled_labels == dict(zip(equivalent_names, names, strict=True))
    assert f"labels {equivalent_names[0]!r}" in dataset.format_summary()


@pytest.mark.parametrize(
    "shards",
    [
        [["01", "1", "1.0"]],
        [["1"], ["1.0"], ["1", "1.0"]],
        [["01", "02"], ["1", "2"]],
        [["2E5", "a"], ["200000", "A"]],
        [["true", "false", "half-true"], ["0", "1", "2"]],
        [["9007199254740992"], ["9007199254740993"]],
    ],
)
def test_distinct_labels_are_not_merged(write_shards, shards):
    expected = [label for shard in shards for label in shard]
    assert read_dataset(write_shards(*shards)).targets == expected


def test_equivalent_spellings_in_one_file_are_reported(write_shards):
    warnings = []
    warn_data_issues(read_dataset(write_shards(["1", "1.0", "2"])), warnings.append)
    assert "stay distinct: '1' and '1.0'" in warnings[0]


def test_equal_python_numbers_are_one_label():
    assert repr(convert_to_dataset(["a"] * 4, [1, 1.0, 2.0, 2]).targets) == "[1, 1, 2.0, 2.0]"


@pytest.mark.parametrize(("names", "equivalent_names"), EQUIVALENT_SPELLINGS)
def test_task_encodes_equivalent_spellings(names, equivalent_names):
    for model_names, data_names in ((names, equivalent_names), (equivalent_names, names)):
        targets, all_names = MulticlassTask(tuple(model_names)).encode_targets(data_names)
        assert targets.tolist() == list(range(len(data_names)))
        assert all_names == model_names


@pytest.mark.parametrize(
    ("model_labels", "labels", "expected"),
    [
        ((0, 1), [1.0, "0.0", "1", 7.0], [1, 0, 1, 7.0]),
        (("FALSE", "TRUE"), [True, False], ["TRUE", "FALSE"]),
        (("01", "1", "1.0"), [1, 1.0, "01", "1.00"], ["1", "1.0", "01", "1.00"]),
        (("1.1", "1.2"), ["1.1", "1.10"], ["1.1", "1.10"]),
        ((" a", "b"), ["a"], [" a"]),
        (("+", "-", "0"), ["-", "-"], ["-", "-"]),
        (("-", "spam"), ["-", "spam", "other"], ["-", "spam", "other"]),
        (("yes", "no"), ["yes", "-"], ["yes"]),
    ],
)
def test_labels_resolve_against_model(write_shards, model_labels, labels, expected):
    from_python = convert_to_dataset(["a text"] * len(labels), labels, model_labels=model_labels)
    assert repr(from_python.targets) == repr(expected)
    from_file = read_dataset(write_shards(labels), model_labels=model_labels)
    assert list(map(str, from_file.targets)) == list(map(str, expected))
    unlabeled_row_count = len(labels) - len(expected)
    assert from_file.unlabeled_row_count == from_python.unlabeled_row_count == unlabeled_row_count


def test_shards_are_not_merged_when_model_distinguishes_them(write_shards):
    dataset = read_dataset(write_shards(["1"], ["1.0"]), model_labels=("1", "1.0"))
    assert dataset.targets == ["1", "1.0"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["a", "b", "-"], ["a", "b"]), (["a", "-"], ["a", "-"]), (["+", "-", "0"], ["+", "-", "0"])],
)
def test_dash_in_training_data_is_the_same_in_python_and_files(write_shards, labels, expected):
    assert convert_to_dataset(["a text"] * len(labels), labels).targets == expected
    assert read_dataset(write_shards(labels)).targets == expected


def test_multi_label_task_encodes_equivalent_spellings():
    targets, names = MultiLabelTask((1, 2, 3)).encode_targets([(1.0, "3.0"), "1.0, 2.0", ()])
    assert targets.tolist() == [[1, 0, 1], [1, 1, 0], [0, 0, 0]]
    assert names == ["1", "2", "3"]


@pytest.mark.parametrize("cell", ["[1.0, 2.0]", "[1. 2.]", "[np.float64(1.0), np.float64(2.0)]"])
def test_repr_of_a_float_list_is_parsed(cell):
    assert parse_target_cell(cell, "line 2", "labels") == (1.0, 2.0)


def test_indicator_columns_match_regardless_of_case(write_csv):
    first_path = write_csv("a.csv", ["text", "spam", "urgent"], ["a text"], [1], [0])
    second_path = write_csv("b.csv", ["text", "Urgent", "SPAM"], ["a text"], [1], [1])
    dataset = read_dataset([str(first_path), str(second_path)], Columns(label=("spam", "urgent")))
    assert dataset.targets == [("spam",), ("spam", "urgent")]
    frame = pd.DataFrame({"Urgent": [1], "SPAM": [0]})
    frame_dataset = convert_to_dataset(["a text"], frame, model_columns=dataset.columns)
    assert frame_dataset.targets == [("urgent",)]


def test_commands_score_float_labels_against_integer_model(
    run_cli, make_dataset, write_csv, tmp_path
):
    paths = []
    for seed, label_type in enumerate([int, float, float]):
        texts, _ = make_dataset(60, seed=seed)
        labels = [label_type(row % 3) for row in range(60)]
        paths.append(write_csv(f"{seed}.csv", ["text", "label"], texts, labels))
    train_path, validation_path, test_path = paths
    model_directory = tmp_path / "model"
    options = ["--validation", validation_path, "--test", test_path, "--model", "ngram"]
    result = run_cli("train", train_path, *options, "--out", model_directory)
    assert result.code == 0
    assert "lacks" not in result.out + result.err
    assert '"accuracy": 1.0' in run_cli("evaluate", model_directory, test_path, "--json").out


def test_estimator_evaluates_other_spellings(make_dataset):
    texts, _ = make_dataset(60)
    labels = np.arange(60) % 3
    classifier = TextClassifier(model="ngram", verbose=False).fit(texts, labels)
    for converted_labels in (labels.astype(float), labels.astype(float).astype(str)):
        assert classifier.evaluate(texts, converted_labels)["accuracy"] == 1
