"""Hub datasets, with datasets.load_dataset replaced by in-memory datasets."""

import sys
from types import SimpleNamespace

import pytest

from textlathe.data.corpus.reading import read_corpus
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.tokenization.training import read_tokenizer
from textlathe.errors import InputError

datasets = pytest.importorskip("datasets")


@pytest.fixture(scope="module")
def datasets_by_repository():
    build_dataset = datasets.Dataset.from_dict
    nli = build_dataset(
        {"premise": ["a", "b", "c"], "hypothesis": ["x", "y", "z"], "label": [1, -1, 0]}
    ).cast_column("label", datasets.ClassLabel(names=["entailment", "neutral"]))
    news = build_dataset({"text": ["a", "b"], "label": [7, 2], "label_text": ["autos", "space"]})
    return {
        "stanfordnlp/snli": nli,
        "SetFit/20_newsgroups": news,
        "me/news-v1.0": news,
        "coms4705-hewitt/fineweb-linuxlike": build_dataset({"text": ["hi", " "]}),
        "coms4705-hewitt/linuxlike-tokenized": build_dataset({"text": ["[[104, 105]]"]}),
    }


@pytest.fixture(autouse=True)
def load_calls(monkeypatch, datasets_by_repository):
    """Replace load_dataset, and return a list of the repository and the split of each call."""
    calls = []

    def load_dataset(repository, configuration, split):
        calls.append((repository, split))
        if repository not in datasets_by_repository:
            raise ConnectionError("no route")
        return datasets_by_repository[repository]

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    return calls


def test_linuxlike_names_a_corpus_and_a_tokenizer():
    (chunk,) = read_corpus(["linuxlike"], print).iterate_chunks()
    assert read_tokenizer("linuxlike").encode([chunk.text]) == [[0]]


def test_class_labels_become_names(load_calls):
    dataset = read_dataset(["snli:test"])
    assert load_calls == [("stanfordnlp/snli", "test")]
    assert dataset.inputs.first == ["a", "c"]
    assert dataset.inputs.second == ["x", "z"]
    assert dataset.targets == ["neutral", "entailment"]
    assert dataset.unlabeled_row_count == 1


@pytest.mark.parametrize("list_type", ["List", "LargeList"])
def test_lists_of_class_labels_become_names(monkeypatch, list_type):
    feature = getattr(datasets, list_type)(datasets.ClassLabel(names=["joy", "anger"]))
    columns = {"text": list("abcd"), "labels": [[0, 1], [1], [], [-1]]}
    hub_dataset = datasets.Dataset.from_dict(columns).cast_column("labels", feature)
    monkeypatch.setattr(datasets, "load_dataset", lambda *args, **kwargs: hub_dataset)
    dataset = read_dataset(["me/emotions"])
    assert dataset.targets == [("joy", "anger"), ("anger",), ()]
    assert dataset.unlabeled_row_count == 1


@pytest.mark.parametrize("source", ["20newsgroups", "me/news-v1.0"])
def test_default_split_is_read_with_names_from_label_text(load_calls, source):
    assert read_dataset([source], split="test").targets == ["autos", "space"]
    _, split = load_calls[0]
    assert split == "test"


@pytest.mark.parametrize("source", ["a.csv", "dat/a.cvs", "data/train", "./a/b", "a/b/c", "news"])
def test_mistyped_path_is_not_sent_to_the_hub(load_calls, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match="no such file"):
        read_dataset([source])
    assert load_calls == []


def test_connection_error_is_reported_with_its_cause():
    with pytest.raises(InputError, match=r"sst2: the hub .*no route"):
        read_dataset(["sst2"])


def test_missing_datasets_extra_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InputError, match="datasets extra"):
        read_dataset(["sst2"])


def test_newsgroups_falls_back_to_scikit_learn(monkeypatch):
    expected = read_dataset(["20newsgroups:test"])

    def fetch_newsgroups(subset, remove):
        assert subset == "test"
        assert remove == ("headers", "footers", "quotes")
        return SimpleNamespace(data=["a", "b"], target=[0, 1], target_names=["autos", "space"])

    monkeypatch.setattr("sklearn.datasets.fetch_20newsgroups", fetch_newsgroups)
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert read_dataset(["20newsgroups:test"]) == expected
