"""Directories with one subdirectory per label."""

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.errors import InputError


@pytest.fixture
def train_directory(tmp_path):
    files = {"good/1.txt": "très\nbon", "bad/2.txt": "awful", "bad/3": "", "bad/.hidden": "no"}
    for name, text in files.items():
        path = tmp_path / "train" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "train"


def test_subdirectory_names_are_labels(train_directory):
    dataset = read_dataset([str(train_directory)])
    assert dataset.inputs.first == ["awful", "", "très\nbon"]
    assert dataset.targets == ["bad", "bad", "good"]


def test_directory_of_splits_is_rejected(train_directory):
    with pytest.raises(InputError, match="splits, not labels"):
        read_dataset([str(train_directory.parent)])


def test_directory_without_subdirectories_is_rejected(train_directory):
    with pytest.raises(InputError, match="one subdirectory per label"):
        read_dataset([str(train_directory / "good")])
