"""Tokenizing a random corpus and decoding it loses no text."""

import random

import pytest

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.sequence_packing import ContiguousPacking
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.data.tokenization.training import TokenizerConfig, train_tokenizer

WORDS = [
    "refund", "café", "Привет", "退款", "مرحبا", "a,b", "x;y", '"q"', "it's", "7",
    "a\nb", "🙂", "p|q",
]  # fmt: skip


@pytest.mark.parametrize("kind", ["bpe", "greedy"])
@pytest.mark.parametrize("seed", range(5))
def test_decoded_tokens_equal_the_corpus(kind, seed):
    rng = random.Random(seed)
    random_characters = map(chr, rng.sample(range(14, 0xD000), 30))
    fragments = [*WORDS, " ", "  ", "\n", "\t", "[EOS]", *random_characters]
    documents = ["a" + "".join(rng.choices(fragments, k=rng.randint(1, 3000))) for _ in range(4)]
    corpus = Corpus.from_documents("random", ([document] for document in documents))
    tokenizer = train_tokenizer(corpus, TokenizerConfig(kind=kind, size=400))
    token_ids = tokenize_corpus(corpus, ContiguousPacking(tokenizer, 8)).ids.tolist()
    assert tokenizer.decode(token_ids) == "".join(documents)
    assert token_ids.count(tokenizer.get_special_id("eos")) == len(documents)
