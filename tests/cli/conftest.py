"""A small dataset, and an n-gram model that is trained on it once."""

import csv
import shutil

import pytest

from textlathe.cli import app


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory, make_dataset):
    directory = tmp_path_factory.mktemp("cli")
    with (directory / "train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(*make_dataset(90), strict=True)])
    arguments = ["train", directory / "train.csv", "--out", directory / "model", "--model", "ngram"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTLATHE_CACHE", str(directory / "cache"))
        app(list(map(str, arguments)), standalone_mode=False)
    return directory


@pytest.fixture
def data_path(write_csv, make_dataset):
    return write_csv("train.csv", ["text", "label"], *make_dataset(90))


@pytest.fixture
def model_directory(trained_workspace, tmp_path):
    """Return a private copy of a model that was trained on the rows of data_path."""
    return shutil.copytree(trained_workspace / "model", tmp_path / "model")


@pytest.fixture(scope="session")
def make_rows(make_dataset):
    def make_rows(label_cycle, seed, row_count=60):
        """Return unique texts of three topics, labeled with the three values of label_cycle."""
        texts, _ = make_dataset(row_count, seed)
        unique_texts = [f"{text} n{seed}x{index}" for index, text in enumerate(texts)]
        return unique_texts, [label_cycle[index % 3] for index in range(row_count)]

    return make_rows
