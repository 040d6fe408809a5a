"""Every command resolves labels against the model's."""

import csv
import io
import json

import numpy as np
import pytest

from textlathe import TextClassifier

HEADER = ["text", "label"]


def test_dash_rows_are_scored_when_the_model_has_that_class(
    run_cli, make_dataset, write_csv, tmp_path
):
    texts, _ = make_dataset(60)
    training = write_csv("train.csv", HEADER, texts, ["-", "+", "0"] * 20)
    test = write_csv("test.csv", HEADER, texts[::3], ["-"] * 20)
    model_directory = tmp_path / "model"
    options = ["--test", test, "--model", "ngram"]
    assert run_cli("train", training, "--out", model_directory, *options).code == 0
    metrics = json.loads((model_directory / "metrics.json").read_text(encoding="utf-8"))
    assert metrics["evaluations"]["test"]["rows"] == 20
    assert json.loads(run_cli("evaluate", model_directory, test, "--json").out)["rows"] == 20
    result = run_cli("compare", model_directory, model_directory, "--data", test, "--json")
    assert [run["scores"]["rows"] for run in json.loads(result.out)["runs"]] == [20, 20]


def test_estimator_resolves_labels_against_the_model(make_dataset):
    texts, _ = make_dataset(60)
    labels = np.arange(60) % 3
    classifier = TextClassifier(model="ngram", verbose=False).fit(texts, labels)
    float_names = labels.astype(float).astype(str)
    assert classifier.score(texts, float_names) == 1
    assert classifier.label_errors(texts, float_names) == classifier.label_errors(texts, labels)
    assert classifier.score(texts[:3], ["-", 1.0, 1.0], sample_weight=[9, 3, 1]) == 0.75


@pytest.mark.parametrize(
    ("training_cycle", "scored_cycle", "expected_row_count"),
    [
        (["-", "+", "n"], ["-", "-", "-"], 60),
        (["-", "spam", "spam"], ["-", "-", "-"], 60),
        (["a", "b", "c"], ["a", "-", "-"], 20),
    ],
)
def test_model_decides_whether_a_dash_is_a_label(
    run_cli, make_rows, write_csv, tmp_path, training_cycle, scored_cycle, expected_row_count
):
    training_rows = make_rows(training_cycle, seed=0)
    scored_rows = make_rows(scored_cycle, seed=1)
    training = write_csv("training.csv", HEADER, *training_rows)
    scored = write_csv("scored.csv", HEADER, *scored_rows)
    model_directory = tmp_path / "model"
    options = ["--validation", scored, "--test", scored, "--model", "ngram", "--json"]
    result = run_cli("train", training, *options, "--out", model_directory)
    evaluations = json.loads(result.out)["evaluations"]
    estimator = TextClassifier(model="ngram", verbose=False)
    estimator.fit(*training_rows, validation=scored_rows)
    comparison = json.loads(run_cli("compare", model_directory, "--data", scored, "--json").out)
    all_metrics = [
        evaluations["validation"],
        evaluations["test"],
        json.loads(run_cli("evaluate", model_directory, scored, "--json").out),
        comparison["runs"][0]["scores"],
        estimator.results_["evaluations"]["validation"],
        estimator.evaluate(*scored_rows),
    ]
    assert [metrics["rows"] for metrics in all_metrics] == [expected_row_count] * 6


def test_compare_accepts_models_with_different_spellings(run_cli, make_rows, write_csv, tmp_path):
    for name, label_cycle in (("int", [0, 1, 2]), ("float", [0.0, 1.0, 2.0])):
        estimator = TextClassifier(model="ngram", verbose=False)
        estimator.fit(*make_rows(label_cycle, seed=0)).save(tmp_path / name)
    data = write_csv("a.csv", HEADER, *make_rows(["0", "1.0", "2.00"], seed=1))
    result = run_cli("compare", tmp_path / "int", tmp_path / "float", "--data", data, "--json")
    assert [entry["scores"]["accuracy"] for entry in json.loads(result.out)["runs"]] == [1, 1]


def test_score_resolves_labels_and_applies_weights(make_rows):
    estimator = TextClassifier(model="ngram", verbose=False).fit(*make_rows([0, 1, 2], seed=0))
    texts, labels = make_rows(["0.0", "1.0", "2.0"], seed=1, row_count=4)
    assert estimator.score(texts, labels) == 1
    labels[:2] = [None, "0.0"]
    assert estimator.score(texts, labels, sample_weight=np.array([9, 1, 2, 1])) == 0.75


def test_label_errors_of_shards_with_different_spellings(run_cli, make_rows, write_csv, tmp_path):
    paths = []
    for seed, label_cycle in enumerate([["0.5", "1.5", "2"], ["0.50", "1.50", "2.00"]]):
        texts, labels = make_rows(label_cycle, seed, row_count=150)
        labels[3] = label_cycle[2]
        paths.append(write_csv(f"part-{seed}.csv", HEADER, texts, labels))
    model_directory = tmp_path / "model"
    run_cli("train", *paths, "--model", "ngram", "--out", model_directory)
    errors = list(csv.DictReader(io.StringIO(run_cli("label-errors", model_directory, *paths).out)))
    expected = {"part-0.csv, line 5", "part-1.csv, line 5"}
    assert {error["place"] for error in errors[:2]} == expected
    for page in (model_directory / "report.html", tmp_path / "model.examples.html"):
        section = page.read_text(encoding="utf-8").partition("Likely label errors")[2]
        assert all(location in section for location in expected)
