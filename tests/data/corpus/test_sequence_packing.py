"""The inputs and targets that each packing builds from a corpus."""

import os
from pathlib import Path

import numpy as np
import pytest

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.corpus.sequence_packing import IGNORE_INDEX, ContiguousPacking, GPT1Packing
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.data.tokenization.training import TokenizerConfig, train_tokenizer

UNK_ID = 1
BOS_ID = 2
EOS_ID = 3


def build_all_sequences(packing, ids):
    return packing.build_sequences(ids, np.arange(packing.count_sequences(len(ids))))


def test_contiguous_packing_makes_every_token_a_target_once(make_corpus):
    documents = [*make_corpus(20), "hi"]
    corpus = convert_to_corpus(documents, print)
    packing = ContiguousPacking(train_tokenizer(corpus, TokenizerConfig()), context_length=16)
    stream = tokenize_corpus(corpus, packing)
    inputs, targets = build_all_sequences(packing, stream.ids)
    target_ids = targets[targets != IGNORE_INDEX].tolist()
    assert (
        packing.tokenizer.decode(target_ids, keep_special_tokens=True)
        == "[EOS]".join(documents) + "[EOS]"
    )
    assert inputs.ravel()[: len(target_ids)].tolist() == [EOS_ID, *target_ids[:-1]]
    assert stream.text_byte_count == len("".join(documents))


def test_gpt1_packing_drops_short_lines_and_the_remainder():
    text = "one two three, four\n  short one \n" * 51  # 255 tokens in the long lines
    corpus = Corpus.from_documents("text", [[text]])
    tokenizer = train_tokenizer(corpus, TokenizerConfig(kind="word"))
    packing = GPT1Packing(tokenizer, context_length=128)
    ids = tokenize_corpus(corpus, packing).ids
    inputs, targets = build_all_sequences(packing, ids)
    assert len(ids) == 255
    assert inputs.shape == (2, 127)
    assert inputs[1].tolist() == [BOS_ID, *ids[126:252]]
    assert targets[1].tolist() == [*ids[126:252], EOS_ID]
    assert tokenizer.encode(["short"]) != [[UNK_ID]]  # The vocabulary counts the short lines too.


@pytest.mark.skipif("WIKITEXT2" not in os.environ, reason="set WIKITEXT2 to the raw data directory")
def test_gpt1_packing_reproduces_the_token_counts_of_wikitext2():
    directory = Path(os.environ["WIKITEXT2"])
    train = convert_to_corpus(directory / "train.txt", print)
    validation = convert_to_corpus(directory / "validation.txt", print)
    tokenizer = train_tokenizer(train, TokenizerConfig(kind="word", size=30_000))
    packing = GPT1Packing(tokenizer, context_length=128)
    token_counts = [len(tokenize_corpus(corpus, packing).ids) for corpus in (train, validation)]
    assert len(tokenizer) == 30_000
    assert token_counts == [2_105_796, 219_976]
    assert [packing.count_sequences(count) for count in token_counts] == [16_712, 1_745]
    assert 1_745 * packing.target_length == 221_615
