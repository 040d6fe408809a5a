"""Rows that a model trained or validated on are counted, and metrics are given without them."""

import json
import pickle
import shutil

import numpy as np
import pytest

from textlathe import InputError, TextClassifier, export_model, load
from textlathe.data.inputs import InputBatch
from textlathe.inference.row_hashes import RowHashes

HASH_FILE = "members/row-hashes.safetensors"
HEADER = ["text", "label"]


@pytest.fixture(scope="module")
def make_rows(make_dataset):
    def make_rows(row_count, seed, wrong_label_count=0):
        """Return unique texts, the first wrong_label_count of which are mislabeled."""
        texts, labels = make_dataset(row_count, seed)
        labels[:wrong_label_count] = labels[1 : wrong_label_count + 1]
        return [f"{text} n{seed}x{index}" for index, text in enumerate(texts)], labels

    return make_rows


@pytest.fixture(scope="module")
def classifier(make_rows):
    estimator = TextClassifier(model="ngram", verbose=False)
    return estimator.fit(*make_rows(120, seed=0), validation=make_rows(30, seed=1))


@pytest.fixture
def model(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def mixed_rows(make_rows):
    """20 training rows, 10 validation rows, and 30 new rows of which 6 are mislabeled."""
    parts = [make_rows(20, seed=0), make_rows(10, seed=1), make_rows(30, 2, wrong_label_count=6)]
    texts = [text for part_texts, _ in parts for text in part_texts]
    texts[0] = "  " + texts[0].upper().replace(" ", "\n")
    return texts, [label for _, part_labels in parts for label in part_labels]


@pytest.fixture
def mixed_file(mixed_rows, write_csv):
    return write_csv("mixed.csv", HEADER, *mixed_rows)


@pytest.mark.parametrize("is_exported", [False, True])
def test_evaluate_reports_metrics_without_overlap(
    run_cli, model, mixed_file, tmp_path, is_exported
):
    if is_exported:
        export_model(model, tmp_path / "exported", verbose=False)
        model = tmp_path / "exported"
    metrics = json.loads(run_cli("evaluate", model, mixed_file, "--json").out)
    assert (metrics["rows"], metrics["overlap_rows"], metrics["accuracy"]) == (60, 30, 0.9)
    assert (metrics["without_overlap"]["rows"], metrics["without_overlap"]["accuracy"]) == (30, 0.8)
    result = run_cli("evaluate", model, mixed_file)
    assert "30 of the 60 texts are also in the training or validation data" in result.err
    assert "Without overlap, 30 rows: accuracy 80.0%" in result.out


def test_metrics_without_overlap_equal_metrics_of_the_new_rows(model, mixed_rows, capsys):
    texts, labels = mixed_rows
    loaded = pickle.loads(pickle.dumps(load(model)))
    metrics = loaded.evaluate(texts, labels, min_accuracy=0.8)
    assert "30 of the 60 texts" in capsys.readouterr().err
    expected = loaded.evaluate(texts[30:], labels[30:], min_accuracy=0.8)
    assert capsys.readouterr().err == ""
    assert (expected.pop("overlap_rows"), expected.pop("without_overlap")) == (0, None)
    assert metrics["without_overlap"] == expected


def test_quiet_estimator_counts_overlap_without_printing(classifier, mixed_rows, capsys):
    assert classifier.evaluate(*mixed_rows)["overlap_rows"] == 30
    assert capsys.readouterr().err == ""


def test_training_data_has_no_metrics_without_overlap(run_cli, model, make_rows, write_csv):
    result = run_cli(
        "evaluate", model, write_csv("a.csv", HEADER, *make_rows(120, seed=0)), "--json"
    )
    metrics = json.loads(result.out)
    assert (metrics["overlap_rows"], metrics["without_overlap"]) == (120, None)
    assert "No row is new" in result.err


def test_directory_without_hashes_loads_with_a_warning(run_cli, model, mixed_file):
    (model / HASH_FILE).unlink()
    result = run_cli("evaluate", model, mixed_file, "--json")
    metrics = json.loads(result.out)
    assert (metrics["accuracy"], metrics["overlap_rows"]) == (0.9, None)
    assert "cannot be detected" in result.err


def test_truncated_hash_file_is_reported(model):
    (model / HASH_FILE).write_bytes((model / HASH_FILE).read_bytes()[:-4])
    with pytest.raises(InputError, match="corrupt"):
        load(model)


def test_train_reports_test_metrics_without_overlap(
    run_cli, make_rows, mixed_file, write_csv, tmp_path
):
    training = write_csv("training.csv", HEADER, *make_rows(120, seed=0))
    validation = write_csv("validation.csv", HEADER, *make_rows(30, seed=1))
    model = tmp_path / "model"
    options = ["--validation", validation, "--test", mixed_file, "--model", "ngram"]
    result = run_cli("train", training, *options, "--out", model)
    assert result.err.count("30 of the 60 test texts") == 1
    assert "Test without overlap, 30 rows: accuracy 80.0%" in result.out
    report = (model / "report.html").read_text(encoding="utf-8")
    assert "30 of the 60 test texts" in report
    assert "80.0%" in report.partition("Without overlap")[2].partition("</dl>")[0]
    assert "without overlap" in run_cli("compare", model).out


def test_compare_excludes_rows_seen_by_any_model(run_cli, model, make_rows, mixed_file, tmp_path):
    other = tmp_path / "other"
    texts, labels = make_rows(120, seed=3)
    shared_texts, shared_labels = make_rows(30, seed=2)
    estimator = TextClassifier(model="ngram", verbose=False)
    estimator.fit(texts + shared_texts[20:], labels + shared_labels[20:]).save(other)
    unhashed = shutil.copytree(model, tmp_path / "unhashed")
    (unhashed / HASH_FILE).unlink()

    arguments = ["compare", model, other, unhashed, "--data", mixed_file]
    comparison = json.loads(run_cli(*arguments, "--json").out)
    metrics = [entry["scores"] for entry in comparison["runs"]]
    assert [entry["overlap_rows"] for entry in metrics] == [30, 10, None]
    assert [entry["without_overlap"]["rows"] for entry in metrics] == [20, 20, 20]
    assert [entry["without_overlap"]["accuracy"] for entry in metrics] == [0.7, 0.7, 0.7]
    assert comparison["runs"][1]["difference_without_overlap"]["accuracy"] == 0
    result = run_cli(*arguments, "--out", tmp_path / "page.html")
    assert "omit 40 rows" in result.err
    assert result.out.count(", without overlap") == 3
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count(", without overlap") == 3


@pytest.mark.parametrize(("new_count", "expected_count"), [(100, 100), (99, 129)])
def test_export_is_checked_on_new_texts(model, make_rows, tmp_path, new_count, expected_count):
    texts = make_rows(30, seed=0)[0] + make_rows(new_count, seed=5)[0]
    results = export_model(model, tmp_path / "exported", texts=texts, verbose=False)
    assert results["trial"]["texts"] == expected_count
    assert results["notes"][0].startswith(f"30 of the {len(texts)} texts")


def test_pairs_match_only_as_a_whole_and_empty_rows_never():
    hashes = RowHashes.from_texts(
        InputBatch(["a b", "", "x", "\ud800"], ["c", " ", "", "y"]), "digest"
    )
    queries = InputBatch(
        ["A  b", "a", "c", "", "x", "", "\ud800"], ["c", "b c", "a b", "", "", "x", "y"]
    )
    assert np.flatnonzero(hashes.match_rows(queries)).tolist() == [0, 4, 6]


def test_hashes_are_reproducible_and_differ_between_data_sets():
    texts = InputBatch(["first", "second"])
    hashes = RowHashes.from_texts(texts, "digest").hashes
    # Saved models depend on these values.
    assert hashes.tolist() == [6827076027023815401, 6929626586118176090]
    assert not np.isin(RowHashes.from_texts(texts, "other digest").hashes, hashes).any()
