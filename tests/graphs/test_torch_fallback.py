"""An encoder that the writer cannot read needs torch, and a base install says so early."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from textlathe import InputError, TextClassifier, load
from textlathe.classify.members.ngram import NgramMember
from textlathe.data.inputs import InputBatch
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.hardware import detect_hardware


def test_pickled_weights_still_run_on_onnx_runtime(create_encoder, tmp_path):
    directory = Path(create_encoder(tmp_path))
    inputs = InputBatch(["my parcel", "refund please"])

    def embed_texts():
        encoder = open_encoder(str(directory))
        embedder = open_embedder(encoder, detect_hardware("cpu"), inputs, engine="float32")
        return embedder.network.session, embedder.network.run(embedder.tokenizer(inputs))

    _, expected = embed_texts()
    torch.save(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()
    session, embeddings = embed_texts()
    assert session.get_providers() == ["CPUExecutionProvider"]
    np.testing.assert_allclose(embeddings, expected, atol=1e-6)


def test_unknown_architecture_names_the_torch_extra(
    create_encoder, make_dataset, tmp_path, monkeypatch
):
    encoder = create_encoder(tmp_path / "encoder", "electra")
    estimator = TextClassifier(model="probe", encoder=encoder, verbose=False)
    estimator.fit(*make_dataset(30)).save(tmp_path / "model")

    monkeypatch.setattr("textlathe.runtime.extras._TORCH_EXTRA_MODULES", ["uninstalled_module"])
    monkeypatch.setattr(NgramMember, "fit", lambda *_: pytest.fail("Training started."))
    with pytest.raises(InputError, match="needs the torch extra"):
        load(tmp_path / "model")
    with pytest.raises(InputError, match="needs the torch extra"):
        estimator.set_params(model=["ngram", "probe"]).fit(*make_dataset(30))
