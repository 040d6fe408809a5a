"""A corrupt embedding cache is rebuilt and never used."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from textlathe.classify.members.embedding_cache import CachedEncoder
from textlathe.data.inputs import InputBatch
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.hardware import detect_hardware

FILE_CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 4 * 2],
    "header": lambda content: b"\xff" * 4 + content[4:],
    "zeroed": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
}
ROW_CORRUPTIONS = {
    "short": "UPDATE embeddings SET vector = substr(vector, 1, 7)",
    "blank": "UPDATE embeddings SET vector = zeroblob(length(vector))",
    "schema": "ALTER TABLE embeddings RENAME COLUMN vector TO other",
}


@pytest.mark.parametrize("corruption", [*FILE_CORRUPTIONS, *ROW_CORRUPTIONS])
def test_corrupt_embedding_cache_is_rebuilt(
    encoder_directory, make_dataset, tmp_path, monkeypatch, corruption
):
    inputs = InputBatch(make_dataset(300)[0])
    embedder = open_embedder(open_encoder(encoder_directory), detect_hardware("cpu"), inputs)
    tokens = embedder.tokenizer(inputs)
    cached_encoder = CachedEncoder(embedder.network, embedder.fingerprint)
    expected = cached_encoder.run(tokens)
    path = tmp_path / "cache" / "embeddings.sqlite"
    if corruption in FILE_CORRUPTIONS:
        path.write_bytes(FILE_CORRUPTIONS[corruption](path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(ROW_CORRUPTIONS[corruption])

    np.testing.assert_allclose(cached_encoder.run(tokens), expected, atol=0.02)
    monkeypatch.setattr(
        embedder.network, "run", lambda *_: pytest.fail("The cache was not rebuilt.")
    )
    np.testing.assert_allclose(cached_encoder.run(tokens), expected, atol=0.02)
