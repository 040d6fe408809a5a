"""Loading leaves no weight file memory-mapped, so that a save can replace it."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

from textlathe.encoders.specification import read_specification
from textlathe.nn.pretrained import load_backbone, load_saved_model
from textlathe.nn.weight_files import load_weights


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_loaded_weights_are_not_memory_mapped(encoder_directory, tmp_path):
    safetensors_directory = shutil.copytree(encoder_directory, tmp_path / "safetensors")
    bin_directory = shutil.copytree(encoder_directory, tmp_path / "bin")
    weights = load_weights(bin_directory / "model.safetensors")
    torch.save(weights, bin_directory / "pytorch_model.bin")
    (bin_directory / "model.safetensors").unlink()
    models = [
        load_saved_model(safetensors_directory),
        load_backbone(read_specification(str(bin_directory))),
    ]
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    name = "embeddings.word_embeddings.weight"
    assert all(torch.equal(model.state_dict()[name], weights[name]) for model in models)
