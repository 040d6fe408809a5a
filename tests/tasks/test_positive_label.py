"""Binary F1 is that of the rarer training label, or of the one that the user names."""

import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score

from textlathe import TextClassifier, load

HEADER = ["text", "label"]
# Of 70 "fraud" test rows 30 are found, and the other 40 are predicted "ok" like the 20 true ones.
EXPECTED_F1 = {"fraud": 0.6, "ok": 0.5}


@pytest.fixture
def make_rows(make_dataset):
    def make_rows(seed, rare="fraud", common="ok"):
        """Return 90 rows, a third of which have the rare label."""
        texts, topics = make_dataset(90, seed)
        labels = [rare if topic == "billing" else common for topic in topics]
        # The topic's name makes every prediction certain.
        return [f"{topic} {text}" for topic, text in zip(topics, texts, strict=True)], labels

    return make_rows


@pytest.fixture
def train(run_cli, make_rows, write_csv, tmp_path):
    """Return a function that trains tmp_path/model, with "fraud" as the commoner test label."""
    training = write_csv("training.csv", HEADER, *make_rows(0))
    texts, labels = make_rows(1)
    test = write_csv("test.csv", HEADER, texts, ["fraud"] * 60 + labels[60:])

    def train(*options):
        arguments = ["--test", test, "--model", "ngram", "--out", tmp_path / "model", *options]
        return run_cli("train", training, *arguments)

    return train


def assert_positive_label(metrics, label):
    assert metrics["positive_label"] == label
    assert metrics["binary_f1"] == pytest.approx(EXPECTED_F1[label])


def remove_positive_label(model):
    """Rewrite model as earlier releases saved it, with the second label's F1."""
    manifest = json.loads((model / "model.json").read_text(encoding="utf-8"))
    legacy_manifest = {
        "format_version": 1,
        "kind": "classifier",
        "labels": manifest["task"]["labels"],
        "columns": manifest["columns"],
        "members": {member["name"]: member["type"] for member in manifest["members"]},
        "stack": {key: manifest["stacker"][key] for key in ("weights", "bias")},
    }
    (model / "model.json").write_text(json.dumps(legacy_manifest), encoding="utf-8")
    results = json.loads((model / "metrics.json").read_text(encoding="utf-8"))
    for metrics in results["evaluations"].values():
        for key in ("positive_label", "overlap_rows", "without_overlap"):
            del metrics[key]
        metrics["binary_f1"] = metrics["per_class"][1]["f1"]
    (model / "metrics.json").write_text(json.dumps(results), encoding="utf-8")


@pytest.mark.parametrize(("options", "label"), [([], "fraud"), (["--positive-label", "ok"], "ok")])
def test_every_output_uses_the_positive_label(run_cli, train, tmp_path, options, label):
    model, exported, test = tmp_path / "model", tmp_path / "exported", tmp_path / "test.csv"
    headline = f"F1 of {label!r} {EXPECTED_F1[label]:.1%}"
    assert headline in train(*options).out
    results = json.loads((model / "metrics.json").read_text(encoding="utf-8"))
    assert_positive_label(results["evaluations"]["test"], label)
    assert results["evaluations"]["held_out"]["positive_label"] == label
    report = (model / "report.html").read_text(encoding="utf-8")
    assert f"<bdi>{label}</bdi> as the positive class, is {EXPECTED_F1[label]:.1%}" in report

    run_cli("export", model, "--out", exported)
    for directory in (model, exported):
        assert headline in run_cli("evaluate", directory, test).out
        assert_positive_label(json.loads(run_cli("evaluate", directory, test, "--json").out), label)
    for arguments in ([model], [exported, "--data", test]):
        assert f"F1 of {label!r}" in run_cli("compare", *arguments).out
        (entry,) = json.loads(run_cli("compare", *arguments, "--json").out)["runs"]
        assert_positive_label(entry["scores"], label)


def test_evaluate_overrides_the_positive_label(run_cli, train, make_rows, tmp_path):
    train()
    arguments = [tmp_path / "model", tmp_path / "test.csv", "--positive-label", "ok", "--json"]
    assert_positive_label(json.loads(run_cli("evaluate", *arguments).out), "ok")
    classifier = load(tmp_path / "model")
    assert classifier.evaluate(*make_rows(1), positive_label="ok")["positive_label"] == "ok"
    assert classifier.evaluate(*make_rows(1))["positive_label"] == "fraud"


def test_earlier_directory_gets_the_rarer_label(run_cli, train, tmp_path):
    train()
    model, test = tmp_path / "model", tmp_path / "test.csv"
    remove_positive_label(model)
    assert "F1 of 'fraud' 60.0%" in train("--resume").out
    (entry,) = json.loads(run_cli("compare", model, "--json").out)["runs"]
    assert_positive_label(entry["scores"], "fraud")
    run_cli("export", model, "--out", tmp_path / "exported")
    assert "F1 of 'fraud' 60.0%" in run_cli("evaluate", tmp_path / "exported", test).out

    for removed_file in ("metrics.json", "members/unseen.safetensors"):
        assert "F1 of 'fraud' 60.0%" in run_cli("evaluate", model, test).out
        (model / removed_file).unlink()
    assert "F1 of 'ok' 50.0%" in run_cli("evaluate", model, test).out


def test_resume_refuses_another_positive_label(train):
    train()
    assert "differs in --positive-label" in train("--resume", "--positive-label", "ok").err


@pytest.mark.parametrize(
    ("rare", "common", "positive_label", "expected"),
    [
        (0, 1, None, 0),
        (1, 0, None, 1),
        (1, 0, 0, 0),
        (1, 0, "0.0", 0),
        (0, 1, np.int64(1), 1),
        (True, False, "FALSE", False),
    ],
)
def test_estimator_matches_scikit_learn(
    make_rows, tmp_path, rare, common, positive_label, expected
):
    estimator = clone(TextClassifier(model="ngram", positive_label=positive_label, verbose=False))
    estimator.fit(*make_rows(0, rare, common)).save(tmp_path / "model")
    texts, labels = make_rows(1, rare, common)
    labels[:20] = [rare] * 20
    metrics = load(tmp_path / "model").evaluate(texts, labels)
    assert metrics["positive_label"] == str(expected)
    expected_f1 = f1_score(labels, estimator.predict(texts), pos_label=expected)
    assert metrics["binary_f1"] == pytest.approx(expected_f1)


def test_tie_and_unknown_label(make_dataset):
    texts, labels = make_dataset(60)
    rows = [row for row in zip(texts, labels, strict=True) if row[1] != "technical"]
    estimator = TextClassifier(model="ngram", verbose=False).fit(*zip(*rows, strict=True))
    metrics = estimator.evaluate(texts, labels)
    assert metrics["positive_label"] == "shipping"
    assert metrics["binary_f1"] == metrics["per_class"][1]["f1"]


def test_unknown_positive_label_is_refused_before_training(train, tmp_path):
    result = train("--positive-label", "spam")
    assert result.code == 2
    assert "Expected one of 'fraud', 'ok'" in result.err
    assert "Training on" not in result.err


@pytest.mark.parametrize("labels", [["a", "b", "c"], [["a"], ["b"], ["a", "b"]]])
def test_positive_label_of_a_non_binary_task_is_saved(make_dataset, tmp_path, labels):
    texts, _ = make_dataset(30)
    estimator = TextClassifier(model="ngram", positive_label="b", verbose=False)
    estimator.fit(texts, labels * 10).save(tmp_path / "model")
    metrics = load(tmp_path / "model").evaluate(texts, labels * 10)
    assert metrics["positive_label"] == "b"
    assert metrics["binary_f1"] == metrics["per_class"][1]["f1"]
