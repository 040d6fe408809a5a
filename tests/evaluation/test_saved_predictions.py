"""`textlathe compare` without --data, on the test predictions that training saved."""

import json

import pytest

HEADER = ["text", "label"]
PREDICTIONS_FILE = "test-predictions.json"
UNKNOWN_LABEL = "a private note"


@pytest.fixture
def train(run_cli, make_dataset, write_csv, tmp_path):
    """Return a function that trains without the label "technical", unless it is given all rows."""

    def train(name, test_path, *, has_all_labels=True):
        rows = zip(*make_dataset(90), strict=True)
        rows = [row for row in rows if has_all_labels or row[1] != "technical"]
        path = write_csv(f"{name}.csv", HEADER, *zip(*rows, strict=True))
        flags = ["--model", "ngram", "--test", test_path, "--out", tmp_path / name]
        assert run_cli("train", path, *flags).code == 0
        return tmp_path / name

    return train


@pytest.fixture
def labeled_rows(make_dataset):
    """Return new rows, of which one has a label that no model knows, and five training rows."""
    texts, labels = make_dataset(60, seed=1)
    seen_texts, seen_labels = make_dataset(5)
    return texts + seen_texts, [UNKNOWN_LABEL, *labels[1:], *seen_labels]


def test_shared_test_file_gives_the_comparison_that_data_gives(
    run_cli, train, labeled_rows, write_csv
):
    test_path = write_csv("test.csv", HEADER, *labeled_rows)
    directories = [train("old", test_path, has_all_labels=False), train("new", test_path)]
    result = run_cli("compare", *directories, "--json", "--fail-if-worse")
    expected = json.loads(run_cli("compare", *directories, "--data", test_path, "--json").out)
    paired = json.loads(result.out)["runs"][1]["paired"]
    assert result.code == 0
    assert paired == expected["runs"][1]["paired"]
    assert paired["verdict"] == "better"
    assert paired["overall"]["count"] <= 60
    record = (directories[0] / PREDICTIONS_FILE).read_text(encoding="utf-8")
    assert not any(text in record for text in [UNKNOWN_LABEL, "technical", *labeled_rows[0]])


@pytest.mark.parametrize("column_index", [0, 1], ids=["text", "label"])
def test_edited_test_file_is_not_paired(run_cli, train, labeled_rows, write_csv, column_index):
    old = train("old", write_csv("test.csv", HEADER, *labeled_rows))
    labeled_rows[column_index][1] = "billing"
    new = train("new", write_csv("test.csv", HEADER, *labeled_rows))
    result = run_cli("compare", old, new, "--fail-if-worse")
    assert result.code == 2
    assert "differs in its texts, labels or order" in result.err


def test_missing_or_corrupt_predictions_are_reported(run_cli, train, labeled_rows, write_csv):
    directory = train("model", write_csv("test.csv", HEADER, *labeled_rows))
    path = directory / PREDICTIONS_FILE
    record = json.loads(path.read_text())
    for changes, expected_message in [
        ({"rows": 3, "groups": None}, "corrupt: a row index"),
        ({"groups": [0]}, 'corrupt: "groups" does not have an entry'),
    ]:
        path.write_text(json.dumps(record | changes))
        result = run_cli("compare", directory, directory)
        assert result.code == 2
        assert expected_message in result.err

    path.unlink()
    result = run_cli("compare", directory, directory)
    assert result.code == 0
    assert "train it again" in result.err
    assert run_cli("compare", directory, directory, "--fail-if-worse").code == 2
