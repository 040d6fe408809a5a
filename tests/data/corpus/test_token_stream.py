"""Tokenization of a corpus through the token cache."""

import pytest

from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.corpus.sequence_packing import ContiguousPacking
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.data.tokenization.greedy import GreedyTokenizer
from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.data.tokenization.training import TokenizerConfig, train_tokenizer

TEXT = "Café crème, s'il vous plaît; déjà vu à l'hôtel.\n\nSecond, short line\n" * 30


@pytest.fixture
def packing():
    tokenizer = train_tokenizer(convert_to_corpus([TEXT], print), TokenizerConfig())
    return ContiguousPacking(tokenizer, context_length=16)


def tokenize_text(text, packing):
    return tokenize_corpus(convert_to_corpus([text], print), packing).ids


def test_corpus_is_tokenized_again_only_when_it_changes(packing, monkeypatch):
    original_ids = tokenize_text(TEXT, packing)
    changed_ids = tokenize_text(TEXT.replace("vu", "lu"), packing)
    monkeypatch.setattr(LMTokenizer, "encode", None)
    cached_ids = tokenize_text(TEXT, packing)
    assert original_ids.tolist() == cached_ids.tolist() != changed_ids.tolist()
    assert not cached_ids.flags.owndata


def test_unwritable_cache_falls_back_to_a_temporary_file(packing, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEXTLATHE_CACHE", str(tmp_path / "file" / "cache"))
    assert packing.tokenizer.decode(tokenize_text(TEXT, packing).tolist()) == TEXT


def test_cache_key_does_not_depend_on_the_tokenizer_class_name(packing):
    assert packing.tokenizer.signature.startswith("('Vocabulary', ")
    assert GreedyTokenizer([]).signature.startswith("('GreedyVocabulary', ")
