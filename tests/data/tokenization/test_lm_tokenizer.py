"""The BPE and word tokenizers that are trained for a language model."""

import random

from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.data.tokenization.training import TokenizerConfig, train_tokenizer

TEXT = "Café crème, s'il vous plaît; déjà vu à l'hôtel.\n\nSecond, short line\n" * 30
CODE_POINT_RANGES = [range(128), range(128, 0x3000), range(0x1F300, 0x1F700)]


def train_on_texts(texts, kind):
    return train_tokenizer(convert_to_corpus(texts, print), TokenizerConfig(kind=kind))


def generate_text(rng):
    return "".join(chr(rng.choice(rng.choice(CODE_POINT_RANGES))) for _ in range(30))


def test_bpe_round_trips_any_text_without_producing_special_ids(tmp_path):
    train_on_texts([TEXT, "[EOS] [CLF] " * 200], kind="bpe").save(tmp_path)
    tokenizer = LMTokenizer.load(tmp_path)
    rng = random.Random(0)
    texts = ["[EOS]", " [BOS] a[PAD]", "", "  two  \r\n\t", "e\u0301 ﬁ", " " * 500 + "=" * 500]
    texts += [generate_text(rng) for _ in range(300)]
    for text, ids in zip(texts, tokenizer.encode(texts), strict=True):
        assert tokenizer.decode(ids) == text
        assert not set(ids) & set(tokenizer.special_ids)


def test_words_are_ranked_by_frequency_then_by_first_occurrence():
    tokenizer = train_on_texts(["Zebra, apple-pie. APPLE it's (x)! [EOS]"], kind="word")
    assert tokenizer.decode(range(len(tokenizer)), keep_special_tokens=True) == (
        "[PAD] [UNK] [BOS] [EOS] [CLF] [SEP] apple zebra , - pie . it's (x) ! [eos]"
    )
    assert tokenizer.encode(["Apple? [EOS]"]) == [[6, 1, 15]]
