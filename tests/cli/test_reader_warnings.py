"""Commands and estimators report what the readers skipped or changed."""

import json

import pytest

from textlathe import TextClassifier
from textlathe.data.corpus.reading import read_corpus
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.frames import convert_to_dataset

HEADER = ["text", "label"]


def test_reader_warnings_are_saved_and_printed_once(run_cli, make_rows, write_csv, tmp_path):
    paths = []
    for seed, name in enumerate(["training.csv", "test.csv"]):
        path = write_csv(name, HEADER, *make_rows("abc", seed))
        path.write_bytes(b"Monthly export\r\n" + path.read_bytes())
        paths.append(path)
    notes = [f"{path}: Skipped 1 row above the header (line 2)." for path in paths]
    model_directory = tmp_path / "model"
    commands = [
        (["inspect", paths[0]], notes[:1]),
        (
            ["train", paths[0], "--test", paths[1], "--model", "ngram", "--out", model_directory],
            notes,
        ),
        (["compare", model_directory, model_directory, "--data", paths[1]], notes[1:]),
    ]
    for arguments, expected in commands:
        result = run_cli(*arguments, "--json")
        assert json.loads(result.out)["notes"] == expected
        assert [result.err.count(note) for note in expected] == [1] * len(expected)
    report = (model_directory / "report.html").read_text(encoding="utf-8")
    assert [report.count(note) for note in notes] == [1, 1]
    result = run_cli("inspect", paths[0])
    assert (result.out + result.err).count(notes[0]) == 1


def test_corpus_skips_the_examples_page(make_rows, tmp_path):
    corpus_directory = tmp_path / "corpus"
    corpus_directory.mkdir()
    (corpus_directory / "notes.txt").write_text("The only document.\n")
    expected = read_corpus([str(corpus_directory)], print).fingerprint
    estimator = TextClassifier(model="ngram", verbose=False).fit(*make_rows("abc", seed=0))
    estimator.save(corpus_directory / "model")
    assert (corpus_directory / "model.examples.html").exists()
    assert read_corpus([str(corpus_directory)], print).fingerprint == expected


@pytest.mark.parametrize(
    "labels",
    [
        ["a#b", "a", "b", "C#"],
        ["[a, b]", "[a]", "[b]"],
        ["FOOD#QUALITY", "FOOD#PRICE", "DRINK#PRICE"],
        ["C#", "F#"],
        ["[0, 5]", "[5, 10]"],
    ],
)
def test_python_splits_joined_labels_as_a_file_does(write_csv, labels):
    texts = [f"text {index}" for index in range(len(labels))]
    expected = read_dataset([str(write_csv("a.csv", HEADER, texts, labels))])
    dataset = convert_to_dataset(texts, labels)
    assert dataset.targets == expected.targets
    assert len(dataset.warnings) == len(expected.warnings)


def test_estimator_splits_joined_labels_with_a_warning(make_rows, capsys):
    texts, labels = make_rows(["a#b", "a", "b"], seed=0)
    estimator = TextClassifier(model="ngram").fit(texts, labels)
    note = "y: Read cells such as 'a#b' as several labels."
    assert estimator.classes_.tolist() == ["a", "b"]
    assert note.replace("'a#b'", "[omitted]") in estimator.results_["notes"]
    assert capsys.readouterr().err.count(note) == 1
    # Only the model's labels show that these rows, which all have one value, hold two labels.
    assert estimator.score(texts[::3], labels[::3]) == 1
