"""The verdict of `textlathe compare`, its exit status and its page."""

import json
import shutil

import pytest

from textlathe import LanguageModel, TextClassifier

HEADER = ["text", "label"]
LONG_LABEL = "balance_not_updated_after_cheque_or_cash_deposit"
ADDED_LABEL = "<i>added</i>"


@pytest.fixture(scope="module")
def models(tmp_path_factory, make_dataset):
    """Train a good model, one that confuses two labels, and one with an added label."""
    directory = tmp_path_factory.mktemp("verdicts")
    texts, labels = make_rows(make_dataset, 150, seed=0)
    confused_labels = [{"shipping": "technical", "technical": "shipping"}.get(x, x) for x in labels]
    added_labels = [
        ADDED_LABEL if "refund" in text else label
        for text, label in zip(texts, labels, strict=True)
    ]
    for name, model_labels, metric in [
        ("good", labels, "accuracy"),
        ("bad", confused_labels, "macro_f1"),
        ("added", added_labels, "accuracy"),
    ]:
        estimator = TextClassifier(model="ngram", metric=metric, verbose=False)
        estimator.fit(texts, model_labels).save(directory / name)
    return directory


def make_rows(make_dataset, row_count, seed):
    texts, labels = make_dataset(row_count, seed=seed)
    return texts, [LONG_LABEL if label == "billing" else label for label in labels]


@pytest.fixture
def data_path(make_dataset, write_csv):
    return write_csv("new.csv", HEADER, *make_rows(make_dataset, 120, seed=1))


@pytest.mark.parametrize(
    ("names", "expected_code", "expected_verdict", "expected_is_best"),
    [
        (["good", "bad"], 1, "worse", [True, False]),
        (["bad", "good"], 0, "better", [False, True]),
        (["good", "good"], 0, "inconclusive", [False, False]),
    ],
)
def test_exit_status_follows_the_verdict(
    run_cli, models, data_path, names, expected_code, expected_verdict, expected_is_best
):
    arguments = ["compare", *(models / name for name in names), "--data", data_path]
    result = run_cli(*arguments, "--fail-if-worse", "--json")
    runs = json.loads(result.out)["runs"]
    assert result.code == expected_code
    assert runs[1]["paired"]["verdict"] == expected_verdict
    assert [run["is_best"] for run in runs] == expected_is_best
    result = run_cli(*arguments)
    assert result.code == 0
    assert result.out.count("(better)") == sum(expected_is_best)


def test_first_run_or_flag_chooses_the_metric(run_cli, models, data_path):
    arguments = ["compare", models / "bad", models / "good", "--data", data_path]
    result = run_cli(*arguments)
    assert "macro F1 changes by +" in result.out
    assert "different metrics (macro_f1, accuracy)" in result.err
    result = run_cli(*arguments, "--metric", "accuracy")
    assert "accuracy changes by +" in result.out
    assert "different metrics" not in result.err
    assert "not 'f1'" in run_cli(*arguments, "--metric", "f1").err


def test_added_label_that_takes_rows_from_an_old_one_fails(
    run_cli, models, make_dataset, write_csv, find_layout_faults, tmp_path
):
    texts, labels = make_rows(make_dataset, 150, seed=1)
    added_texts = [f"refund number {index}" for index in range(100)]
    data_path = write_csv("new.csv", HEADER, texts + added_texts, labels + [ADDED_LABEL] * 100)
    page_path = tmp_path / "page.html"
    arguments = ["compare", models / "good", models / "added", "--data", data_path]
    result = run_cli(*arguments, "--fail-if-worse", "--json", "--out", page_path)
    old_run, new_run = json.loads(result.out)["runs"]
    assert result.code == 1
    assert new_run["paired"]["overall"]["verdict"] == "better"
    assert [old_run["is_best"], new_run["is_best"]] == [False, False]
    html = page_path.read_text(encoding="utf-8")
    assert "on the labels that both models know" in html
    assert ADDED_LABEL not in html
    assert find_layout_faults(html) == []


def test_training_rows_do_not_decide_the_verdict(
    run_cli, models, make_dataset, write_csv, tmp_path
):
    # Only the old model has memorized these rows, whose labels are arbitrary.
    seen_texts = [f"code{index} item{index}" for index in range(60)]
    seen_labels = ["shipping", "technical"] * 30
    texts, labels = make_rows(make_dataset, 150, seed=0)
    estimator = TextClassifier(model="ngram", verbose=False)
    estimator.fit(texts + seen_texts, labels + seen_labels).save(tmp_path / "old")
    texts, labels = make_rows(make_dataset, 30, seed=1)
    data_path = write_csv("mixed.csv", HEADER, texts + seen_texts, labels + seen_labels)
    arguments = ["compare", tmp_path / "old", models / "good", "--fail-if-worse", "--data"]
    result = run_cli(*arguments, data_path, "--json")
    new_run = json.loads(result.out)["runs"][1]
    assert new_run["difference"]["interval"][1] < 0
    assert new_run["paired"]["overall"]["count"] <= 30
    assert result.code == 0

    result = run_cli(*arguments, write_csv("seen.csv", HEADER, seen_texts, seen_labels))
    assert result.code == 2
    assert "0 rows that no model trained" in result.err


def test_new_model_without_row_hashes_cannot_pass(run_cli, models, data_path, tmp_path):
    for name, expected_code in (("good", 2), ("bad", 1)):
        directory = shutil.copytree(models / name, tmp_path / name)
        (directory / "members/row-hashes.safetensors").unlink()
        flags = ["--data", data_path, "--fail-if-worse"]
        assert run_cli("compare", models / "good", directory, *flags).code == expected_code
        assert run_cli("compare", directory, models / "good", *flags).code == 0


def test_held_out_scores_get_no_verdict(run_cli, models):
    result = run_cli("compare", models / "good", models / "bad")
    assert result.code == 0
    assert "(better)" not in result.out
    assert "not comparable" in result.err
    assert run_cli("compare", models / "good", models / "bad", "--fail-if-worse").code == 2


def test_fail_if_worse_needs_two_models(run_cli, models, data_path):
    result = run_cli("compare", models / "good", "--data", data_path, "--fail-if-worse")
    assert result.code == 2
    assert "two models" in result.err


def test_language_models_are_compared_by_bits_per_byte(
    run_cli, language_model_directory, make_corpus, tmp_path
):
    paths = {}
    for name, line_count in (("training", 400), ("new", 300), ("short", 20)):
        paths[name] = tmp_path / f"{name}.txt"
        paths[name].write_text("".join(make_corpus(line_count, seed=line_count)))
    settings = {"training.steps": 2, "model.context": 32}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    assert run_cli("lm", "train", paths["training"], "--out", tmp_path / "weak", *flags).code == 0
    lossy_model = LanguageModel(tokenizer="word", settings=settings, verbose=False)
    lossy_model.fit(make_corpus(100)).save(tmp_path / "lossy")

    def run_compare(model_name, corpus_name):
        directories = [language_model_directory, tmp_path / model_name]
        return run_cli("compare", *directories, "--data", paths[corpus_name], "--fail-if-worse")

    result = run_compare("weak", "new")
    assert result.code == 1
    assert f"{language_model_directory} (better)" in result.out
    assert "bits per byte changes by +" in result.out
    for model_name, corpus_name, expected_message in [
        ("weak", "training", "trained or validated on this corpus"),
        ("weak", "short", "more text"),
        ("lossy", "new", "one of them is lossy"),
    ]:
        result = run_compare(model_name, corpus_name)
        assert result.code == 2
        assert expected_message in result.err
