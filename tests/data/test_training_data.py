"""Group, date and weight columns, from files and from Python values."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.frames import convert_to_dataset
from textlathe.data.training_data import prepare_training_data
from textlathe.errors import InputError

AUXILIARY_COLUMNS = {"group": "customer", "date": "created", "weight": "weight"}
TABLE = {
    "note": ["where is it", "no label here", "pay the bill", "not counted", "it is late"],
    "team": ["shipping", None, "billing", "spam", "shipping"],
    "customer": [17, 3, None, 4, 17],
    "created": [datetime(2026, 1, day, 12) for day in range(1, 6)],
    "weight": [0.5, None, 1.0, 0.0, 2.0],
}
HEADER = ["text", "label", "weight"]


def read_training_data(paths, auxiliary_columns):
    dataset = read_dataset(list(map(str, paths)), auxiliary_columns=auxiliary_columns)
    return prepare_training_data(dataset, pytest.fail)[0]


def assert_matches_table(dataset):
    assert dataset.inputs.first == ["where is it", "pay the bill", "it is late"]
    assert dataset.group_ids.tolist() == [0, 1, 0]
    assert dataset.weights.tolist() == [0.5, 1, 2]
    times = [datetime.fromtimestamp(value, UTC) for value in dataset.timestamps]
    assert times == [datetime(2026, 1, day, 12, tzinfo=UTC) for day in (1, 3, 5)]


WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".txt": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("second_suffix", WRITERS)
@pytest.mark.parametrize("first_suffix", WRITERS)
def test_shards_of_any_formats_share_groups(tmp_path, first_suffix, second_suffix):
    frame = pd.DataFrame(TABLE).rename(columns={"team": "label"})
    paths = [tmp_path / f"a{first_suffix}", tmp_path / f"b{second_suffix}"]
    WRITERS[first_suffix](frame[:3], paths[0])
    WRITERS[second_suffix](frame[3:].astype({"customer": int}).iloc[:, ::-1], paths[1])
    assert_matches_table(read_training_data(paths, AUXILIARY_COLUMNS))


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_frame_columns_align_with_labeled_rows(create_frame):
    frame = create_frame(TABLE)
    inputs = frame[["note", "customer", "created", "weight"]]
    dataset = convert_to_dataset(inputs, frame["team"], auxiliary_columns=AUXILIARY_COLUMNS)
    assert_matches_table(prepare_training_data(dataset, pytest.fail)[0])


@pytest.mark.parametrize(
    "convert", [list, pd.Series, pl.Series, pd.DataFrame, lambda cells: pd.Series(cells).to_numpy()]
)
def test_python_values_align_with_labeled_rows(convert):
    values = {role: convert(TABLE[name]) for role, name in AUXILIARY_COLUMNS.items()}
    dataset = convert_to_dataset(TABLE["note"], TABLE["team"], auxiliary_values=values)
    assert_matches_table(prepare_training_data(dataset, pytest.fail)[0])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"auxiliary_values": {"group": [1]}}, "X has 2 rows, but groups has 1"),
        ({"auxiliary_values": {"weight": [1, -1]}}, "X, row 1: sample_weight has '-1'"),
        ({"auxiliary_values": {"weight": [1, np.nan]}}, "row 1: sample_weight has a blank value"),
        ({"auxiliary_values": {"weight": [0, 0]}}, "sample_weight is 0 in every labeled row"),
        ({"auxiliary_values": {"date": [None, ""]}}, "dates is blank in every labeled row"),
        ({"auxiliary_columns": {"date": "day"}}, "date_column='day' .* X is not a data frame"),
    ],
)
def test_invalid_python_values_name_the_parameter(keywords, message):
    with pytest.raises(InputError, match=message):
        prepare_training_data(convert_to_dataset(["a", "b"], ["x", "y"], **keywords), pytest.fail)


def test_auxiliary_column_is_never_inferred_as_text_or_label(write_csv):
    notes = [f"note number {index}" for index in range(8)]
    path = write_csv("a.csv", ["text", "topic", "note", "team"], notes, "ab" * 4, notes, "xy" * 4)
    dataset = read_training_data([path], {"group": "topic"})
    assert dataset.columns.label == ("team",)
    dataset = read_training_data([path], {"group": "text"})
    assert dataset.columns.text == ("note",)


def test_every_training_shard_needs_the_column(write_csv):
    paths = [write_csv("a.csv", HEADER, "ab", "xy", "12"), write_csv("b.csv", HEADER[:2], "c", "x")]
    with pytest.raises(InputError, match=r"b\.csv: the weight column 'weight' is missing"):
        read_training_data(paths, {"weight": "weight"})


def test_blank_weight_names_its_file_and_line(write_csv):
    paths = [
        write_csv("a.csv", HEADER, "ab", "xy", "12"),
        write_csv("b.csv", HEADER, "cd", ["", "y"], ["", ""]),
    ]
    with pytest.raises(InputError, match=r"b\.csv, line 3: column 'weight' has a blank value"):
        read_training_data(paths, {"weight": "weight"})


def test_zero_weight_rows_act_as_if_absent(run_cli, make_dataset, write_csv, tmp_path):
    texts, labels = make_dataset(120)
    labels[0] = "only here"
    weights = [int(index % 4 > 0) for index in range(120)]
    kept_rows = [row for row in zip(texts, labels, weights, strict=True) if row[2]]
    paths = [
        write_csv("all.csv", HEADER, texts, labels, weights),
        write_csv("kept.csv", HEADER, *zip(*kept_rows, strict=True)),
    ]
    outputs = []
    for path, flags in zip(paths, (["--weight-column", "weight"], []), strict=True):
        run_cli("train", path, *flags, "--model", "ngram", "--out", tmp_path / path.stem)
        outputs.append(run_cli("predict", tmp_path / path.stem, paths[0], "--probabilities"))
    assert outputs[0].code == 0
    assert outputs[0].out == outputs[1].out


@pytest.mark.parametrize("flag", ["--group-column", "--date-column", "--weight-column"])
def test_column_is_fingerprinted_and_optional_in_other_splits(
    run_cli, make_dataset, write_csv, tmp_path, flag
):
    years = [1950 + index // 2 for index in range(120)]
    path = write_csv("a.csv", ["text", "label", "year"], *make_dataset(120), years)
    test_path = write_csv("test.csv", HEADER[:2], *make_dataset(30, seed=1))
    command = ["train", path, "--test", test_path, "--model", "ngram", "--out", tmp_path / "model"]
    assert flag in json.loads(run_cli(*command, flag, "year", "--json").out)["identity"]
    assert run_cli(*command, flag, "year", "--resume").code == 0
    assert f"differs in {flag}" in run_cli(*command, "--resume").err


def test_validation_groups_are_numbered_with_the_training_groups():
    training = convert_to_dataset(["a", "b"], ["x", "y"], auxiliary_values={"group": [7, 8]})
    validation = convert_to_dataset(["c", "d"], ["x", "y"], auxiliary_values={"group": ["8", 9]})
    training, validation = prepare_training_data(training, pytest.fail, validation=validation)
    assert [*training.group_ids, *validation.group_ids] == [0, 1, 1, 2]


def test_file_with_only_a_label_column_lacks_a_text_column(write_csv):
    with pytest.raises(InputError, match="a label column but no text column"):
        read_dataset([str(write_csv("a.csv", ["label"], "xyxy"))])
