"""With the `windows` setting, a network reads a long text in chunks and averages the outputs."""

import numpy as np
import pytest

from textlathe import TextClassifier, load
from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.encoders.files import read_tokenizer
from textlathe.encoders.specification import read_specification
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder
from textlathe.nn.pretrained import load_backbone


def test_embedding_of_long_text_is_length_weighted_mean_of_its_chunks(encoder_directory):
    specification = read_specification(encoder_directory)
    backbone, backend = load_backbone(specification), read_tokenizer(specification)
    network = PoolingEncoder(backbone, None)
    tokenizer = EncoderTokenizer(backend, 8, "", 3)  # up to 3 chunks of 8 tokens
    chunks = ["my invoice is the price today", "parcel courier please help with this", "crash"]
    tokens = tokenizer(InputBatch(["help", " ".join(chunks), " ".join(chunks * 2)]))
    assert tokens.is_truncated.tolist() == [False, False, True]
    chunk_embeddings = network.run(tokenizer(InputBatch(chunks)))
    expected = np.average(chunk_embeddings, axis=0, weights=[8, 8, 3])
    assert network.run(tokens)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["probe", "encoder"])
def test_member_learns_from_keywords_in_second_chunk(
    kind, encoder_directory, make_dataset, tmp_path
):
    texts, labels = make_dataset(240)
    texts = ["please " * 14 + text for text in texts]
    settings = {f"{kind}.max_tokens": 16, f"{kind}.windows": 2}
    if kind == "encoder":
        settings |= {
            "encoder.training.learning_rate": 0.005,
            "encoder.training.steps": 150,
            "encoder.training.patience": 20,
        }
    estimator = TextClassifier(
        model=kind, encoder=encoder_directory, settings=settings, verbose=False
    )
    estimator.fit(texts[:180], labels[:180]).save(tmp_path / "model")
    assert load(tmp_path / "model").evaluate(texts[180:], labels[180:])["accuracy"] > 0.6
