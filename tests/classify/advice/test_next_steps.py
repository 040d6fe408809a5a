"""The next steps of real runs on data with a known fault."""

import json
import random
import shlex

import pytest

from textlathe import TextClassifier
from textlathe.errors import InputError


def fit_classifier(texts, labels, **parameters):
    return TextClassifier(model="ngram", verbose=False, **parameters).fit(texts, labels)


def get_steps(classifier):
    return {step["kind"]: step for step in classifier.results_["next_steps"]}


def generate_keyword_rows(row_count, keyword_count):
    """Return rows whose label follows from their keywords, each of which must be learned."""
    rng = random.Random(0)
    keywords = ["".join(rng.choices("bcdfghklmnprstvz", k=6)) for _ in range(keyword_count)]
    class_indices = [row_index % 2 for row_index in range(row_count)]
    texts = [" ".join(rng.sample(keywords[index::2], 3)) for index in class_indices]
    return texts, class_indices


def test_clean_and_easy_data_has_no_steps(make_dataset):
    results = fit_classifier(*make_dataset(600)).results_
    assert results["next_steps"] == []
    assert results["data_gain"]["interval"][1] < 0.015


def test_few_rows_yield_only_the_advice_to_add_rows(make_dataset):
    texts, labels = make_dataset(60)
    labels[:6] = labels[1:7]
    assert list(get_steps(fit_classifier(texts, labels))) == ["few_rows"]


def test_more_rows_are_suggested_while_the_score_rises():
    gain = get_steps(fit_classifier(*generate_keyword_rows(800, 1500)))["more_rows"]["gain"]
    assert gain["reduced_train_rows"] == pytest.approx(gain["full_train_rows"] / 2, rel=0.1)
    assert gain["full_score"] > gain["reduced_score"] + 0.05


def test_label_that_was_split_in_two_is_suggested_for_merging(make_dataset):
    texts, labels = make_dataset(600)
    labels[::6] = ["payments"] * 100  # half of the billing rows
    (pair,) = get_steps(fit_classifier(texts, labels))["merge_classes"]["pairs"]
    assert pair["labels"] == ["billing", "payments"]


def test_suggested_min_recall_is_accepted_by_predict():
    texts, _ = generate_keyword_rows(1500, 200)
    rng = random.Random(0)
    # A marker is necessary for the rare label, but gives it only 35% of the time.
    texts = [
        f"{text} {'urgent' if index % 4 == 0 else 'usual'}" for index, text in enumerate(texts)
    ]
    labels = ["fraud" if "urgent" in text and rng.random() < 0.35 else "ok" for text in texts]
    classifier = fit_classifier(texts, labels)
    step = get_steps(classifier)["min_recall"]
    assert step["recall"] < 0.5
    assert list(classifier.predict(["urgent"], min_recall=step["min_recall"])) == ["fraud"]


def test_random_labels_yield_a_data_check_and_no_label_errors(
    make_dataset, write_csv, run_cli, tmp_path
):
    texts, labels = make_dataset(600)
    random.Random(0).shuffle(labels)
    classifier = fit_classifier(texts, labels)
    assert list(get_steps(classifier)) == ["check_data"]
    with pytest.raises(InputError, match=r"too weak .* chance gives 33\.\d%"):
        classifier.label_errors(texts, labels)

    classifier.save(tmp_path / "model")
    assert "too weak" in (tmp_path / "model/report.html").read_text(encoding="utf-8")
    assert classifier.results_["label_errors"]["examples"] == []
    result = run_cli(
        "label-errors", tmp_path / "model", write_csv("data.csv", ["text", "label"], texts, labels)
    )
    assert result.code != 0
    assert "too weak" in result.err
    assert not result.out


def test_printed_commands_run(make_dataset, write_csv, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = make_dataset(600)
    labels[:600:120] = ["technical"] * 5
    customers = [f"C{index // 10}" for index in range(600)]
    write_csv("my data.csv", ["text", "label", "customer id"], texts, labels, customers)
    output = run_cli("train", "my data.csv", "--model", "ngram", "--out", "model").out
    assert "2. Check the labels of" in output

    commands = [line.strip() for line in output.splitlines() if "  textlathe " in line]
    assert commands[0] == (
        "textlathe train 'my data.csv' --model ngram --group-column 'customer id' --out model-split"
    )
    for command in commands:
        assert run_cli(*shlex.split(command)[1:]).code == 0
    assert (tmp_path / "model-label-errors.csv").exists()
    results = json.loads((tmp_path / "model-split/metrics.json").read_text(encoding="utf-8"))
    assert [step["kind"] for step in results["next_steps"]] == ["check_labels"]
