"""The `drift` command and `TextClassifier.drift`, from training to the page."""

import io
import json
import os
import random
import shutil
import stat
from pathlib import Path

import pandas
import pytest

from textlathe import TextClassifier, load
from textlathe.errors import InputError

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"
PROFILE_PATH = "members/drift-profile.safetensors"
FILM_WORDS = ["film", "actor", "plot", "scene", "boring", "sequel", "director", "cast", "comedy"]
LONG_LABEL = "balance_not_updated_after_cheque_or_cash_deposit"


def generate_film_reviews(row_count):
    rng = random.Random(0)
    return [" ".join(rng.choices(FILM_WORDS, k=7)) for _ in range(row_count)]


def fit_ngram_model(X, y, **parameters):
    return TextClassifier(model="ngram", verbose=False, **parameters).fit(X, y)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory, make_dataset):
    texts, labels = make_dataset(600)
    path = tmp_path_factory.mktemp("drift") / "model"
    labels = [f"<i>{LONG_LABEL}" if label == "billing" else label for label in labels]
    fit_ngram_model(texts, labels).save(path)
    return path


@pytest.fixture(scope="module")
def familiar_texts(make_dataset):
    return make_dataset(300, seed=1)[0]


@pytest.fixture
def run_drift(run_cli, write_csv, model_path):
    """Return a function that runs `drift --json` on texts and returns the parsed output."""

    def run_drift(texts, *flags, model=model_path):
        result = run_cli("drift", model, write_csv("new.csv", ["text"], texts), "--json", *flags)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return run_drift


def test_familiar_texts_are_no_drift(run_drift, familiar_texts):
    result = run_drift(familiar_texts)
    assert result["drift_detected"] is False
    assert result["rows"] == result["scored_rows"] == 300
    assert result["out_of_scope_fraction"] < 0.06
    assert result["accuracy"]["estimate"] > 0.95


def test_new_topic_is_detected_and_json_quotes_no_text(run_drift, model_path, familiar_texts):
    texts = familiar_texts + generate_film_reviews(60)
    result = run_drift(texts)
    assert result["drift_detected"] is True
    assert "unfamiliar_texts" in result["kinds"]
    assert result["out_of_scope_fraction"] == pytest.approx(60 / 360, abs=0.05)
    lower, upper = result["accuracy"]["interval"]
    assert lower < 300 / 360 < upper
    assert "sequel" not in json.dumps(result)
    assert load(model_path).drift(texts) == result


def test_filtered_file_is_a_label_shift(run_cli, write_csv, model_path, familiar_texts):
    result = run_cli("drift", model_path, write_csv("new.csv", ["text"], familiar_texts[1::3]))
    assert result.code == 0
    assert result.out.startswith("Drift detected: the mix of predicted labels has changed, but")
    assert "'shipping' from 33.3% to 100.0%" in result.out
    assert "Estimated accuracy: " in result.out


@pytest.mark.parametrize("text", ["sequel", "", "my parcel is with the courier"])
def test_one_row_is_no_evidence(model_path, text):
    result = load(model_path).drift([text])
    assert not result["drift_detected"]
    assert "only a large change" in result["notes"][0]
    json.dumps(result, allow_nan=False)


def test_empty_texts_are_drift(model_path, familiar_texts):
    result = load(model_path).drift(familiar_texts + [""] * 60)
    assert "unfamiliar_texts" in result["kinds"]
    assert load(model_path).drift([""] * 60)["out_of_scope_fraction"] == 1


def test_one_repeated_text_is_no_drift(run_drift, familiar_texts):
    result = run_drift(familiar_texts + generate_film_reviews(1) * 60)
    assert not result["drift_detected"]
    assert result["out_of_scope_fraction"] > 0.16


def test_group_column_of_the_training_data_is_the_default(
    run_cli, write_csv, tmp_path, make_dataset, familiar_texts
):
    texts, labels = make_dataset(300)
    customers = [index // 2 for index in range(300)]
    train_path = write_csv("train.csv", ["text", "label", "customer"], texts, labels, customers)
    model = tmp_path / "model"
    flags = ["--model", "ngram", "--group-column", "customer"]
    assert run_cli("train", train_path, "--out", model, *flags).code == 0

    texts = familiar_texts + generate_film_reviews(60)
    groups = [*range(300), *["critic"] * 60]
    assert load(model).drift(texts)["drift_detected"]
    expected = load(model).drift(texts, groups=groups)
    assert not expected["drift_detected"]
    assert load(model).drift(pandas.DataFrame({"text": texts, "Customer": groups})) == expected
    for name, flags in [("customer", []), ("author", ["--group-column", "author"])]:
        path = write_csv("new.csv", ["text", name], texts, groups)
        assert json.loads(run_cli("drift", model, path, "--json", *flags).out) == expected

    result = run_cli("drift", model, path, "--group-column", "thread")
    assert result.code == 2
    assert "--group-column 'thread' is not a column" in result.err


def test_standard_input_gives_the_result_of_the_file(
    run_cli, run_drift, model_path, familiar_texts, monkeypatch
):
    content = "\n".join(["text", *familiar_texts]).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert json.loads(run_cli("drift", model_path, "-", "--json").out) == run_drift(familiar_texts)


def test_large_input_is_sampled(run_drift, familiar_texts, monkeypatch):
    monkeypatch.setattr("textlathe.inference.drift.analysis._MAX_SAMPLE_SIZE", 200)
    result = run_drift(familiar_texts + generate_film_reviews(300))
    assert (result["rows"], result["scored_rows"]) == (600, 200)
    assert result["out_of_scope_fraction"] == pytest.approx(0.5, abs=0.1)
    assert "random sample of 200 of the 600 rows" in result["notes"][0]


def test_training_rows_get_a_note(run_drift, make_dataset):
    result = run_drift(make_dataset(600)[0])
    assert not result["drift_detected"]
    assert result["overlap_rows"] == 600
    assert any("also in the training" in note for note in result["notes"])


def test_multi_label_model_on_pairs(make_dataset):
    def generate_pairs(seed):
        texts, labels = make_dataset(300, seed)
        tags = [
            [label, "urgent"] if "today" in text else [label]
            for text, label in zip(texts, labels, strict=True)
        ]
        return list(zip(texts, make_dataset(300, seed + 1)[0], strict=True)), tags

    model = fit_ngram_model(*generate_pairs(0))
    pairs, tags = generate_pairs(2)
    assert not model.drift(pairs)["drift_detected"]
    result = model.drift([pair for pair, row in zip(pairs, tags, strict=True) if "urgent" in row])
    assert [shift["label"] for shift in result["labels"] if shift["shifted"]] == ["urgent"]


def test_saving_and_exporting_keep_the_verdict(
    run_cli, run_drift, tmp_path, make_dataset, familiar_texts
):
    model = fit_ngram_model(*make_dataset(150))
    model.save(tmp_path / "model")
    assert run_cli("export", tmp_path / "model", "--out", tmp_path / "export").code == 0
    texts = familiar_texts + generate_film_reviews(60)
    assert run_drift(texts, model=tmp_path / "export") == model.drift(texts)


def test_profile_is_small_and_holds_no_word(model_path):
    content = (model_path / PROFILE_PATH).read_bytes()
    assert len(content) < 25 * 600 + 2000
    assert b"invoice" not in content


def test_model_without_a_profile_says_to_retrain(run_cli, data_path, model_path, tmp_path):
    shared_model = shutil.copytree(model_path, tmp_path / "shared")
    (shared_model / PROFILE_PATH).unlink()
    for model in (shared_model, RELEASED_DIRECTORY / "format-5-binary"):
        result = run_cli("drift", model, data_path)
        assert result.code == 2
        assert "Retrain the model" in result.err


def test_input_without_rows_is_rejected(run_cli, write_csv, model_path):
    with pytest.raises(InputError, match="X has no rows"):
        load(model_path).drift([])
    result = run_cli("drift", model_path, write_csv("new.csv", ["text"], []))
    assert result.code == 2
    assert "no rows" in result.err


def test_page_never_replaces_an_input_or_a_file_of_the_model(run_cli, data_path, model_path):
    link = data_path.with_suffix(".html")
    link.symlink_to(data_path)
    for path in (link, data_path, model_path / "report.html"):
        content = path.read_bytes()
        assert run_cli("drift", model_path, data_path, "--out", path).code == 2
        assert path.read_bytes() == content


@pytest.fixture
def page_path(run_drift, tmp_path, familiar_texts):
    """Return the page for a file with every kind of drift, and with markup in its texts."""
    reviews = [f"<script>{review}</script>" for review in generate_film_reviews(40)]
    texts = [*familiar_texts[::3], *reviews, "", "فيلم ممل جدا", "x" * 2000]
    run_drift(texts, "--out", tmp_path / "drift.html")
    return tmp_path / "drift.html"


def test_page_is_private_and_escapes_texts_and_labels(page_path):
    page = page_path.read_text("utf-8")
    assert "<bdi>sequel</bdi>" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<i>" not in page
    assert "Random texts predicted as" in page
    if os.name == "posix":
        assert stat.S_IMODE(page_path.stat().st_mode) == 0o600


def test_page_has_no_layout_fault(page_path, find_layout_faults):
    assert find_layout_faults(page_path.read_text("utf-8")) == []
