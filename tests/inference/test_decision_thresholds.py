"""min_recall and min_precision in Python, on the command line and over HTTP."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pytest
from fastapi.testclient import TestClient

from textlathe import InputError, TextClassifier, create_app, export_model, load
from textlathe.inference.cascade import CascadeStage
from textlathe.inference.stacker import LinearStacker

RELEASED_MODEL = Path(__file__).parent.parent / "released/format-5-binary"


def make_rows(row_count, seed):
    """Return texts and labels. One row in 10 is fraud, whose words other rows have less often."""
    rng = np.random.default_rng(seed)
    is_fraud = np.arange(row_count) % 10 == 0
    texts = []
    for cue_probability in np.where(is_fraud, 0.5, 0.1):
        is_cue = rng.random(10) < cue_probability
        word_ids = np.where(is_cue, rng.integers(20, size=10), rng.integers(100, 400, size=10))
        texts.append(" ".join(f"w{word_id}" for word_id in word_ids))
    return texts, np.where(is_fraud, "fraud", "ok").tolist()


TEXTS, LABELS = make_rows(2000, seed=1)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rare") / "model"
    TextClassifier(model="ngram", verbose=False).fit(*make_rows(1000, seed=0)).save(directory)
    return directory


@pytest.mark.parametrize(
    ("label", "metric", "minimum"),
    [("fraud", "recall", 0.9), ("fraud", "precision", 0.85), ("ok", "precision", 0.99)],
)
def test_interfaces_predict_the_positive_label_from_the_threshold(
    model_directory, run_cli, write_csv, tmp_path, label, metric, minimum
):
    options = {f"min_{metric}": minimum, "positive_label": label}
    estimator = load(model_directory)
    point = estimator.find_operating_point(**options)
    probabilities = estimator.predict_proba(TEXTS)[:, list(estimator.classes_).index(label)]
    predictions = estimator.predict(TEXTS, **options)
    assert ((predictions == label) == (probabilities >= point["threshold"])).all()
    assert (predictions != estimator.predict(TEXTS)).any()

    metrics = estimator.evaluate(TEXTS, LABELS, **options)
    assert metrics["operating_point"] == point
    assert metrics["accuracy"] == np.mean(predictions == LABELS)
    assert metrics[f"binary_{metric}"] >= minimum

    data = write_csv("test.csv", ["text", "label"], TEXTS, LABELS)
    arguments = [model_directory, data, f"--min-{metric}", minimum, "--positive-label", label]
    assert json.loads(run_cli("evaluate", *arguments, "--json").out) == metrics
    assert f"recall {metrics['binary_recall']:.1%}" in run_cli("evaluate", *arguments).out
    result = run_cli("predict", *arguments, "--top-k", 2, "--out", tmp_path / "out.csv")
    assert f"predicted {label!r} from a probability of {point['threshold']:.6g}" in result.err
    table = pandas.read_csv(tmp_path / "out.csv")
    assert (table["prediction"] == predictions).all()
    assert (table["prediction_2"] != predictions).all()

    with TestClient(create_app(estimator)) as client:
        response = client.post("http://127.0.0.1/predict", json={"texts": TEXTS[:200], **options})
    assert [row["prediction"] for row in response.json()["predictions"]] == list(predictions[:200])


def test_export_keeps_the_thresholds(model_directory, tmp_path):
    export_model(model_directory, tmp_path / "export", verbose=False)
    expected = load(model_directory).predict(TEXTS, min_recall=0.9)
    assert (load(tmp_path / "export").predict(TEXTS, min_recall=0.9) == expected).all()


def test_threshold_bypasses_the_cascade(model_directory):
    estimator = load(model_directory)
    expected = list(estimator.predict(TEXTS[:200], min_recall=0.9))
    # Every row exits at this stage, as "ok".
    stage = CascadeStage(("ngram",), LinearStacker(np.zeros(1), np.array([0, 20.0])), -np.inf)
    estimator.classifier_ = replace(estimator.classifier_, cascade=(stage,))
    assert set(estimator.predict(TEXTS[:200])) == {"ok"}
    assert list(estimator.predict(TEXTS[:200], min_recall=0.9)) == expected
    with TestClient(create_app(estimator)) as client:
        body = {"texts": TEXTS[:200], "min_recall": 0.9}
        response = client.post("http://127.0.0.1/predict", json=body)
    assert [row["prediction"] for row in response.json()["predictions"]] == expected


@pytest.mark.parametrize("other_labels", [["spam", "ok"], [[], ["ok", "spam"]]])
def test_non_binary_model_thresholds_the_named_label(other_labels):
    texts, labels = make_rows(600, seed=0)
    labels = [
        label if label == "fraud" else other_labels[index % 2] for index, label in enumerate(labels)
    ]
    if not isinstance(other_labels[0], str):
        labels = [[label] if label == "fraud" else label for label in labels]
    estimator = TextClassifier(model="ngram", verbose=False).fit(texts, labels)
    with pytest.raises(InputError, match=r"Pass --positive-label .* 'fraud', 'ok', 'spam'"):
        estimator.predict(TEXTS, min_recall=0.9)
    options = {"min_recall": 0.9, "positive_label": "fraud"}
    threshold = estimator.find_operating_point(**options)["threshold"]
    is_flagged = ["fraud" in prediction for prediction in estimator.predict(TEXTS, **options)]
    assert (is_flagged == (estimator.predict_proba(TEXTS)[:, 0] >= threshold)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-recall", 0.999], "min_recall=0.999 exceeds 0.977"),
        (["--min-precision", 90], "min_precision must be a fraction"),
        (["--min-recall", 0.9, "--min-precision", 0.5], "Pass only one"),
        (["--min-recall", 0.9, "--min-accuracy", 0.9], "Pass only one"),
    ],
)
def test_invalid_options_write_nothing(model_directory, run_cli, write_csv, options, message):
    data = write_csv("new.csv", ["text"], TEXTS[:5])
    result = run_cli("predict", model_directory, data, *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_released_model_without_thresholds_asks_for_retraining():
    with pytest.raises(InputError, match="Train it again"):
        load(RELEASED_MODEL).find_operating_point(min_recall=0.9)
