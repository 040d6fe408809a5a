"""Text embeddings from a mean-pooled pretrained encoder."""

from pathlib import Path

import numpy as np
import tokenizers

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.encoders.specification import read_specification
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder
from textlathe.nn.pretrained import load_backbone


def test_embedding_does_not_depend_on_other_rows_of_the_batch(encoder_directory):
    backend = tokenizers.Tokenizer.from_file(str(Path(encoder_directory, "tokenizer.json")))
    tokenizer = EncoderTokenizer(backend, max_tokens=12)
    network = PoolingEncoder(load_backbone(read_specification(encoder_directory)), None)
    texts = ["my", "the parcel is still", "", "help me"]
    expected = [network.run(tokenizer(InputBatch([text])))[0] for text in texts]
    np.testing.assert_allclose(network.run(tokenizer(InputBatch(texts))), expected, atol=1e-5)
