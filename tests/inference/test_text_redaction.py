"""A classifier's directory holds no text; the examples page beside it quotes some."""

import json
import os
import pickle
import shutil
import stat

import pytest

from textlathe import InputError, TextClassifier, load

MARKER = "confidential"


@pytest.fixture
def training_file(write_csv, make_dataset):
    return write_csv("train.csv", ["text", "label"], *make_dataset(90))


@pytest.fixture
def model_directory(run_cli, training_file, tmp_path):
    directory = tmp_path / "model"
    assert run_cli("train", training_file, "--out", directory, "--model", "ngram").code == 0
    return directory


@pytest.fixture
def make_rows(make_dataset):
    def make_rows(row_count, seed):
        texts, labels = make_dataset(row_count, seed)
        labels[4] = labels[5]  # A wrong label, so that every kind of example occurs.
        return [f"{MARKER} {text} n{seed}x{row}x" for row, text in enumerate(texts)], labels

    return make_rows


def find_files_with_text(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path.name for path in files if MARKER.encode() in path.read_bytes()]


@pytest.mark.parametrize("tuning_split", ["held_out", "validation"])
def test_run_quotes_texts_only_beside_the_directory(
    run_cli, make_rows, write_csv, tmp_path, tuning_split
):
    rows = {"held_out": make_rows(90, 0), "validation": make_rows(30, 1), "test": make_rows(30, 2)}
    rows["validation"][0][0] = rows["held_out"][0][0]  # Filtered out, which shifts later rows.
    files = {name: write_csv(f"{name}.csv", ["text", "label"], *rows[name]) for name in rows}
    flags = ["--validation", files["validation"]] if tuning_split == "validation" else []
    directory = tmp_path / "my model"
    result = run_cli(
        "train", files["held_out"], "--test", files["test"], *flags, "--out", directory
    )

    page_path = tmp_path / "my model.examples.html"
    assert find_files_with_text(directory) == []
    assert str(page_path) in result.out
    assert os.name != "posix" or stat.S_IMODE(page_path.stat().st_mode) == 0o600
    report = (directory / "report.html").read_text("utf-8")
    assert 'href="../my%20model.examples.html"' in report
    assert "line 6" in report
    evaluations = json.loads((directory / "metrics.json").read_text("utf-8"))["evaluations"]
    for split in (tuning_split, "test"):
        assert 6 in [example["row"] for example in evaluations[split]["mistakes"]]
        assert rows[split][0][4] in page_path.read_text("utf-8")  # Index 4 is on line 6.


def test_python_save_and_pickle_hold_no_text(make_rows, tmp_path):
    texts, labels = make_rows(90, 0)
    pairs = list(zip(texts, reversed(texts), strict=True))
    classifier = TextClassifier(model="ngram", verbose=False).fit(pairs, labels)
    assert MARKER.encode() not in pickle.dumps(classifier)
    classifier.save(tmp_path / "a")
    load(tmp_path / "a").save(tmp_path / "a", overwrite=True)
    load(tmp_path / "a").save(tmp_path / "b")
    assert find_files_with_text(tmp_path) == ["a.examples.html"]
    assert "../a.examples.html" in (tmp_path / "a/report.html").read_text("utf-8")
    assert "examples.html" not in (tmp_path / "b/report.html").read_text("utf-8")


def test_saving_removes_texts_of_earlier_releases(model_directory, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "old")
    results = json.loads((directory / "metrics.json").read_text("utf-8"))
    results["unseen_texts"] = [[MARKER]]
    results["evaluations"]["held_out"]["correct"][0] |= {"text": MARKER, "why": [MARKER]}
    results["label_errors"]["examples"] = [{"text": MARKER, "pair": MARKER}]
    (directory / "metrics.json").write_text(json.dumps(results))
    (directory / "report.html").write_text(
        '<h3>Before</h3><div class="foldable">\n  <ol class="examples">\n'
        f"<li><div><p>{MARKER}</p></div><dl>{MARKER}</dl></li></ol>\n</div><h3>After</h3>"
    )
    load(directory).save(directory, overwrite=True)
    assert find_files_with_text(directory) == []
    assert (directory / "report.html").read_text().count("<h3>") == 2
    assert json.loads((directory / "metrics.json").read_text())["members"] == results["members"]


def test_foreign_examples_page_is_kept(run_cli, training_file, make_dataset, tmp_path):
    (tmp_path / "model.examples.html").write_text("mine")
    result = run_cli("train", training_file, "--out", tmp_path / "model", "--overwrite")
    assert (result.code, "not written by textlathe" in result.err) == (2, True)
    with pytest.raises(InputError, match="not written by textlathe"):
        TextClassifier(model="ngram", verbose=False).fit(*make_dataset(30)).save(tmp_path / "model")
    assert (tmp_path / "model.examples.html").read_text() == "mine"
    assert not (tmp_path / "model").exists()


def test_examples_page_is_skipped_if_parent_is_read_only(
    run_cli, training_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)  # root ignores modes
    assert run_cli("train", training_file, "--out", tmp_path / "model").code == 0
    assert not (tmp_path / "model.examples.html").exists()
    assert "examples.html" not in (tmp_path / "model/report.html").read_text("utf-8")


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_unknown_labels_are_named_only_outside_the_directory(
    run_cli, make_dataset, write_csv, tmp_path, is_multi_label
):
    texts, labels = make_dataset(90)
    test_texts, test_labels = make_dataset(12, seed=1)
    test_texts[0] = texts[0]  # An overlap, so that without_overlap has per-class scores too.
    test_labels[1:3] = [f"Ann's <{MARKER}>, room 4", f'"{MARKER}" isn\'t\na label']
    if is_multi_label:
        labels[:6] = ["billing#shipping"] * 6
        test_labels[3] = f"billing#technical#shipping#{MARKER}"  # The reader's note quotes it.
    training_file = write_csv("train.csv", ["text", "label"], texts, labels)
    test_file = write_csv("test.csv", ["text", "label"], test_texts, test_labels)
    flags = ["--test", test_file, "--model", "ngram", "--out", tmp_path / "model", "--json"]
    result = run_cli("train", training_file, *flags)

    assert find_files_with_text(tmp_path / "model") == []
    assert MARKER in result.err
    assert "room 4" in (tmp_path / "model.examples.html").read_text("utf-8")
    results = json.loads((tmp_path / "model/metrics.json").read_text("utf-8"))
    assert results == json.loads(result.out)
    unknown_entries = results["evaluations"]["test"]["per_class"][3:]
    assert [entry["rows"] for entry in unknown_entries] == [1] * (2 + is_multi_label)
    assert unknown_entries[0]["label"] == "(unknown label 1)"
    assert any("lacks ([omitted])." in note for note in results["notes"])


def test_saving_removes_unknown_labels_of_earlier_releases(
    run_cli, training_file, make_dataset, write_csv, tmp_path, monkeypatch
):
    texts, labels = make_dataset(12, seed=1)
    labels[0] = f'Ann\'s "<{MARKER}>"\n& more'
    test_file = write_csv("test.csv", ["text", "label"], texts, labels)
    directory = tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr(
            "textlathe.inference.text_redaction.redact_unknown_labels", lambda results: {}
        )
        run_cli("train", training_file, "--test", test_file, "--model", "ngram", "--out", directory)
    assert sorted(find_files_with_text(directory)) == ["metrics.json", "report.html"]
    load(directory).save(directory, overwrite=True)
    assert find_files_with_text(directory) == []
    assert "(unknown label 1)" in (directory / "report.html").read_text("utf-8")


def test_examples_page_is_deleted_with_its_model(
    model_directory, language_model_directory, make_dataset, tmp_path
):
    directory = tmp_path / "other" / model_directory.name  # The same name, so the same link.
    page_path = directory.with_name(f"{directory.name}.examples.html")
    classifier = TextClassifier(model="ngram", verbose=False).fit(*make_dataset(30))
    for replacement in (model_directory, language_model_directory):
        classifier.save(directory, overwrite=True)
        with pytest.raises(InputError, match="already holds a model"):
            load(replacement).save(directory)
        assert page_path.exists()
        load(replacement).save(directory, overwrite=True)
        assert not page_path.exists()
        assert "examples.html" not in (directory / "report.html").read_text("utf-8")

    load(model_directory).save(directory, overwrite=True)
    shutil.copy(tmp_path / "model.examples.html", page_path)  # The report does not link to it.
    load(directory).save(directory, overwrite=True)
    assert not page_path.exists()

    page_path.write_text("mine")
    load(model_directory).save(directory, overwrite=True)
    assert page_path.read_text() == "mine"
