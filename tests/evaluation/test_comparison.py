"""`textlathe compare`, on classifiers and on language models."""

import json
import shutil

import numpy as np
import pytest

from textlathe import TextClassifier
from textlathe.tasks.intervals import compute_paired_difference


def test_classifiers_are_compared_on_shared_data_or_by_saved_metrics(
    run_cli, make_dataset, encoder_directory, write_csv, tmp_path
):
    texts, labels = make_dataset(90)
    directories = [tmp_path / "<old>", tmp_path / "new"]
    encoder_estimator = TextClassifier(model="encoder", encoder=encoder_directory, verbose=False)
    encoder_estimator.fit(texts, labels).save(directories[0])
    TextClassifier(model="ngram", verbose=False).fit(texts, labels).save(directories[1])
    data_path = write_csv("month.csv", ["text", "label"], *make_dataset(60, seed=1))
    expected_accuracies = [
        json.loads(run_cli("evaluate", directory, data_path, "--json").out)["accuracy"]
        for directory in directories
    ]

    page_path = tmp_path / "page.html"
    result = run_cli("compare", *directories, "--data", data_path, "--out", page_path, "--json")
    runs = json.loads(result.out)["runs"]
    assert [run["scores"]["accuracy"] for run in runs] == expected_accuracies
    expected_difference = expected_accuracies[1] - expected_accuracies[0]
    assert runs[1]["difference"]["accuracy"] == pytest.approx(expected_difference)
    html = page_path.read_text(encoding="utf-8")
    assert "<polyline" in html
    assert "<old>" not in html

    result = run_cli("compare", *directories)
    assert "held-out rows" in result.out
    assert "--data" in result.err


def test_language_model_without_saved_metrics_requires_data(
    run_cli, language_model_directory, make_corpus, tmp_path
):
    corpus_path = tmp_path / "corpus.txt"
    corpus_path.write_text("".join(make_corpus(20)))
    copy_directory = shutil.copytree(language_model_directory, tmp_path / "copy")
    (copy_directory / "metrics.json").unlink()
    result = run_cli("compare", language_model_directory, copy_directory, "--data", corpus_path)
    header, first_row, second_row = result.out.splitlines()
    assert header.endswith("Bits per byte")
    assert first_row.split()[-1] == second_row.split()[-1]
    assert "no metrics.json" in run_cli("compare", copy_directory).err


def test_output_file_must_be_html(run_cli, language_model_directory, tmp_path):
    result = run_cli("compare", language_model_directory, "--out", tmp_path / "page.txt")
    assert ".html" in result.err


def test_classifier_and_language_model_cannot_be_compared(
    run_cli, language_model_directory, make_dataset, tmp_path
):
    TextClassifier(model="ngram", verbose=False).fit(*make_dataset(30)).save(tmp_path / "model")
    result = run_cli("compare", language_model_directory, tmp_path / "model")
    assert "cannot be compared" in result.err


def test_paired_difference_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(1000):
        difficulty = rng.random(200)
        is_correct = difficulty + rng.normal(0, 0.05, 200) < 0.65
        is_baseline_correct = difficulty + rng.normal(0, 0.05, 200) < 0.6
        low, high = compute_paired_difference(is_correct, is_baseline_correct)["interval"]
        covered_count += low < 0.05 < high
    assert 925 < covered_count < 975
