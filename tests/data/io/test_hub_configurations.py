"""Datasets with several configurations, loaded by the real library from a local directory."""

import json

import pytest

from textlathe.data.io.hub_datasets import read_hub_dataset
from textlathe.errors import InputError

datasets = pytest.importorskip("datasets")


@pytest.fixture(autouse=True)
def create_local_dataset(tmp_path, monkeypatch):
    """Create me/reviews, with two configurations of three splits, in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("textlathe.runtime.hub.is_hub_reachable", lambda: True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    directory = tmp_path / "me/reviews"
    directory.mkdir(parents=True)
    configurations = []
    for language in ("en", "de"):
        data_files = []
        for split in ("train", "test", "extra"):
            path = directory / f"{language}-{split}.jsonl"
            path.write_text(json.dumps({"text": f"{language} {split}"}))
            data_files.append({"split": split, "path": path.name})
        configurations.append({"config_name": language, "data_files": data_files})
    (directory / "README.md").write_text(f"---\nconfigs: {json.dumps(configurations)}\n---\n")


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("de", "de test"), ("en:extra", "en extra"), ("de:train[:1]", "de train")],
)
def test_configuration_and_split_are_selected(selector, expected):
    assert list(read_hub_dataset(f"me/reviews:{selector}", "test").rows) == [(1, [expected])]


@pytest.mark.parametrize("selector", ["", ":train", ":fr", ":fr:train", ":train[:1]"])
def test_missing_configuration_lists_the_choices(selector):
    with pytest.raises(InputError, match="configurations, 'en', 'de', as me/reviews:en "):
        read_hub_dataset(f"me/reviews{selector}", "test")
