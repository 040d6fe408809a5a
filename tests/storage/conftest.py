"""A small n-gram classifier, trained once through the command line and copied for each test."""

import csv
import shutil
import sys

import pytest

from textlathe.cli import main


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory, make_dataset):
    """Return a directory with train.csv, model/ and model.examples.html."""
    workspace = tmp_path_factory.mktemp("workspace")
    with (workspace / "train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(*make_dataset(90), strict=True)])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace)
        patch.setenv("TEXTLATHE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(
            sys, "argv", ["textlathe", "train", "train.csv", "--out", "model", "--model", "ngram"]
        )
        with pytest.raises(SystemExit) as exit_info:
            main()
    assert exit_info.value.code == 0
    return workspace


@pytest.fixture
def training_file(trained_workspace, tmp_path):
    return (trained_workspace / "train.csv").copy_into(tmp_path)


@pytest.fixture
def model_directory(trained_workspace, tmp_path):
    shutil.copy(trained_workspace / "model.examples.html", tmp_path)
    return shutil.copytree(trained_workspace / "model", tmp_path / "model")
