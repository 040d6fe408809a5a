"""A corrupt file in the token cache is rebuilt and never used."""

from pathlib import Path

import numpy as np
import pytest

from textlathe import load
from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.corpus.token_stream import tokenize_corpus

LANGUAGE_MODEL = Path(__file__).parents[2] / "released/format-5-language-model"
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 4 * 2],
    "header": lambda content: b"\xff" * 4 + content[4:],
    "zeroed": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_token_cache_is_rebuilt(make_corpus, tmp_path, corruption):
    packing = load(LANGUAGE_MODEL).packing
    corpus = convert_to_corpus(make_corpus(200), print)
    expected = tokenize_corpus(corpus, packing, use_cache=False)
    tokenize_corpus(corpus, packing)
    (path,) = (tmp_path / "cache").glob("*.tokens")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))

    rebuilt = tokenize_corpus(corpus, packing)
    np.testing.assert_array_equal(rebuilt.ids, expected.ids)
    assert rebuilt.text_byte_count == expected.text_byte_count
    inode = path.stat().st_ino
    tokenize_corpus(corpus, packing)
    assert path.stat().st_ino == inode
