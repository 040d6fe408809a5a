"""Scored labels resolve to the model's regardless of case; training labels do not."""

import json

from textlathe import TextClassifier
from textlathe.tasks.label_spelling import match_model_names


def test_scored_labels_resolve_ignoring_case(run_cli, make_dataset, write_csv, tmp_path):
    texts, labels = make_dataset(90)
    classifier = TextClassifier(model="ngram", verbose=False)
    classifier.fit(texts, [label.title() for label in labels]).save(tmp_path / "m")
    assert classifier.score(texts, [label.upper() for label in labels]) == 1
    data = write_csv("test.csv", ["text", "label"], texts, labels)
    result = run_cli("evaluate", tmp_path / "m", data, "--json")
    assert json.loads(result.out)["accuracy"] == 1
    assert "'technical' read as 'Billing'" in result.err


def test_ambiguous_case_is_not_resolved():
    matches = match_model_names(["us", "US", "Us", "ÉTÉ"], ["us", "US", "été"])
    assert matches == {"us": "us", "US": "US", "ÉTÉ": "été"}


def test_training_labels_keep_their_case(run_cli, write_csv):
    first = write_csv("a.csv", ["text", "label"], ["good", "bad"], ["Yes", "No"])
    second = write_csv("b.csv", ["text", "label"], ["fine", "poor"], ["yes", "no"])
    assert len(json.loads(run_cli("inspect", first, second, "--json").out)["labels"]) == 4
