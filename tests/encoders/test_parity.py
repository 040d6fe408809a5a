"""Both engines compute the embeddings of sentence-transformers, and tables those of model2vec."""

import model2vec
import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from torch import nn

import textlathe
from textlathe.data.inputs import InputBatch
from textlathe.encoders.pooling import POOLING_MODES
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.inference.scorers.probe import l2_normalize
from textlathe.runtime.hardware import detect_hardware

TEXTS = ["refund", "My PARCEL is still late", "please help with this invoice today " * 12, "the"]
CASES = {
    **{mode: {"pooling_mode": mode} for mode in POOLING_MODES},
    "normalized": {"architecture": "mpnet", "normalize": True},
    "truncated": {"architecture": "roberta", "pooling_mode": "cls", "max_length": 9},
    "lowercased": {"architecture": "distilbert", "lowercase": True},
    "prompt": {"prompt": "please help "},
    "excluded prompt": {
        "pooling_mode": POOLING_MODES,
        "prompt": "please help ",
        "include_prompt": False,
    },
    "dense": {
        "pooling_mode": "cls",
        "dense_activations": [nn.Tanh(), nn.GELU(), None, nn.ReLU(), nn.Sigmoid()],
        "normalize": True,
    },
    "pickled weights": {"dense_activations": [nn.Tanh()], "safe_serialization": False},
    "decoder": {"architecture": "qwen3", "pooling_mode": "lasttoken", "prompt": "help "},
}


@pytest.mark.parametrize("case", CASES)
def test_transformer_matches_sentence_transformers(
    create_sentence_transformer, force_float32, case
):
    directory = str(create_sentence_transformer(**CASES[case]))
    expected = SentenceTransformer(directory, device="cpu").encode(TEXTS)
    assert textlathe.embed(TEXTS, directory, device="cpu") == pytest.approx(expected, abs=2e-5)

    inputs = InputBatch(TEXTS)
    for engine in ("float32", "torch"):
        embedder = open_embedder(
            open_encoder(directory), detect_hardware("cpu"), inputs, engine=engine
        )
        is_graph = isinstance(embedder.network, OnnxNetwork)
        assert is_graph == (engine == "float32" and case != "decoder")
        vectors = l2_normalize(embedder.network.run(embedder.tokenizer(inputs)))
        assert vectors == pytest.approx(l2_normalize(expected), abs=2e-5)


@pytest.mark.parametrize("layout", ["model2vec", "quantized", "sentence-transformers"])
def test_static_table_matches_its_library(create_static_table, layout):
    directory = str(create_static_table(layout))
    texts = [*TEXTS, "", "unknown"]
    if layout == "sentence-transformers":
        expected = SentenceTransformer(directory, device="cpu").encode(texts)
    else:
        expected = model2vec.StaticModel.from_pretrained(directory).encode(texts)
    vectors = textlathe.embed(texts, directory)
    assert vectors.dtype == np.float32
    assert vectors == pytest.approx(expected, abs=1e-4)
