"""The n-gram scorer validates sparse weights, which format 4 saved without a checksum."""

import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from textlathe import InputError, load

RELEASED = Path(__file__).parents[1] / "released"


def test_out_of_range_weight_index_is_rejected_without_checksums(tmp_path):
    directory = shutil.copytree(RELEASED / "format-4-sparse-ngram", tmp_path / "model")
    path = directory / "members/ngram/weights.safetensors"
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    arrays["weight_indices"][0] = 10**9
    save_file(arrays, path)
    with pytest.raises(InputError, match="corrupt: indices must be"):
        load(directory)
