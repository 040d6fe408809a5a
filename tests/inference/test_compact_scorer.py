import numpy as np
import pytest

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.compact import CompactScorer, FeatureExtractor, Head
from textlathe.inference.scorers.word_spans import WordSpans

TEXTS = ["", "Ｒefund my card!", " ", "日本語 x\ud83d", "İİ card refund", "card " * 2000, ""]


def test_words_are_normalized_and_assigned_to_their_texts():
    spans = WordSpans(["Ｒefund,\tnow", "", "日本 a"])
    assert spans.list_words(np.arange(6)) == ["refund", ",", "now", "日", "本", "a"]
    assert spans.row_indices.tolist() == [0, 0, 0, 2, 2, 2]
    assert spans.hash_bigrams().row_indices.tolist() == [0, 0, 2, 2]


def test_character_ngrams_mark_the_boundaries_of_a_word():
    buckets, row_indices = WordSpans(["card", "discard", "cards"]).hash_character_ngrams()
    card, discard, cards = (set(buckets[row_indices == index]) for index in range(3))
    assert (len(card), len(discard), len(cards)) == (3, 6, 4)
    assert len(card & discard) == 2  # "card" and "ard>"
    assert len(card & discard & cards) == 1


def test_logits_match_a_dense_product_and_do_not_depend_on_the_batch():
    spans = WordSpans(["refund my card 日本"])
    buckets = np.concatenate([spans.hash_words().buckets, spans.hash_bigrams().buckets])
    rng = np.random.default_rng(0)
    shapes = [(4, 3), (4, 5), (5,), (5, 3), (3,)]
    scorer = CompactScorer(
        extractor=FeatureExtractor(buckets, rng.random(len(buckets), np.float32) + 1),
        table=rng.integers(-127, 128, (len(buckets), 4), np.int8),
        scales=rng.random(len(buckets), np.float32) / 127,
        head=Head(*(rng.standard_normal(shape, np.float32) for shape in shapes)),
    )
    logits = scorer.scores(InputBatch(TEXTS * 20))[-len(TEXTS) :]
    for text, row_logits in zip(TEXTS, logits, strict=True):
        features = scorer.extractor.extract_features([text]).to_scipy().toarray()
        expected, _ = scorer.head.forward(features @ (scorer.table * scorer.scales[:, None]))
        assert row_logits == pytest.approx(expected[0], abs=1e-5)
    assert scorer.scores(InputBatch([""])) == pytest.approx(logits[:1], abs=1e-5)
    assert logits[1] != pytest.approx(logits[0])
