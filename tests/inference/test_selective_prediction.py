"""Abstention, explanations and label errors of a saved model, from the command line and Python."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from textlathe import InputError, TextClassifier, load

HEADER = ["text", "label"]
MISLABELED_ROWS = {4, 301, 598}


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_validation_loss_of_ngram_member_matches_its_loss_on_new_rows(make_dataset):
    def make_rows_with_rare_words(seed):
        texts, labels = make_dataset(90, seed)
        rare_words = np.random.default_rng(seed).integers(10**6, size=(90, 20)).astype(str)
        return [" ".join([text, *row]) for text, row in zip(texts, rare_words, strict=True)], labels

    validation_rows = make_rows_with_rare_words(seed=1)
    classifier = TextClassifier(model="ngram", verbose=False)
    classifier.fit(*make_rows_with_rare_words(seed=0), validation=validation_rows)
    validation_loss = classifier.evaluate(*validation_rows)["log_loss"]
    test_loss = classifier.evaluate(*make_rows_with_rare_words(seed=2))["log_loss"]
    assert validation_loss == pytest.approx(test_loss, rel=0.4)


def test_model_saved_without_thresholds_asks_for_retraining():
    with pytest.raises(InputError, match="Train it again"):
        load(Path(__file__).parents[1] / "released/format-1").threshold(0.9)


def test_cli_reports_abstention_attributions_and_label_errors(
    run_cli, make_dataset, write_csv, tmp_path
):
    texts, labels = make_dataset(600)
    # These texts contain no keyword, so their labels cannot be predicted.
    texts += [f"please help {'my ' * (index % 7)}{'the ' * (index // 7)}" for index in range(90)]
    labels += labels[:90]
    for row_index in MISLABELED_ROWS:
        labels[row_index] = "technical"
    training_file = write_csv("train.csv", HEADER, texts, labels)
    model = tmp_path / "model"
    assert run_cli("train", training_file, "--model", "ngram", "--out", model).code == 0

    input_file = write_csv("new.csv", ["text"], ["my Invoice and refund please", "please help"])
    result = run_cli("predict", model, input_file, "--min-accuracy", 0.98, "--explain")
    accepted_row, abstained_row = parse_csv(result.out)
    assert (accepted_row["unsure"], abstained_row["unsure"]) == ("False", "True")
    assert set(accepted_row["why"].split(", ")[:2]) == {"Invoice", "refund"}
    result = run_cli("evaluate", model, training_file, "--min-accuracy", 0.98, "--json")
    (coverage,) = json.loads(result.out)["abstention"]
    assert coverage["accuracy"] >= 0.98 > coverage["answered"] > 0.8

    errors = parse_csv(run_cli("label-errors", model, training_file).out)[:3]
    assert {error["place"] for error in errors} == {"line 6", "line 303", "line 600"}
    assert {error["label"] for error in errors} == {"technical"}
    assert {error["suggestion"] for error in errors} == {"shipping"}
    errors = load(model).label_errors(texts, labels)[:3]
    assert {error["row"] for error in errors} == MISLABELED_ROWS
    assert texts[4] not in (model / "label-errors.json").read_text(encoding="utf-8")
    other_file = write_csv("other.csv", HEADER, texts[1:], labels[1:])
    assert "not the data" in run_cli("label-errors", model, other_file).err

    report = (model / "report.html").read_text(encoding="utf-8")
    assert "Accuracy by confidence" in report
    assert "line 303" in report
    assert "Because of" in (tmp_path / "model.examples.html").read_text(encoding="utf-8")
