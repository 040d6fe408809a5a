"""Word attributions by occlusion, and the word segmentation behind them."""

import numpy as np
import pytest

from textlathe import TextClassifier
from textlathe.data.inputs import InputBatch
from textlathe.inference.explanation import compute_occlusion_attributions
from textlathe.inference.word_segmentation import is_word_segment, segment_text


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("ฉันต้องการคืนเงินค่าสินค้า", "สินค้า"),
        ("كَتَبَ الوَلَدُ الدَّرْسَ", "الوَلَدُ"),
        ("שָׁלוֹם עוֹלָם", "עוֹלָם"),
        ("我想申请退款，因为包裹没有到。", "退款"),
        ("荷物がまだ届いていません", "荷物"),
        ("मेरा पार्सल कहाँ है", "पार्सल"),
        ("환불해 주세요", "환불해"),
        ("great😀thanks", "😀"),
        ("love it ❤️!", "❤️"),
        ("five ⭐ service", "⭐"),
        ("ok 👍🏽 then", "👍🏽"),
        ("my 👨‍👩‍👧 trip", "👨‍👩‍👧"),
        ("to 🇩🇪🇫🇷 soon", "🇫🇷"),
        ("what ‼️ now", "‼️"),
        ("😀😀 it doesn't work", "doesn't"),
        ("cut \ud83d emoji", "emoji"),
    ],
    ids=ascii,
)
def test_explanation_returns_the_whole_word(text, word):
    def compute_log_odds(inputs):
        return np.array([float(word in variant) for variant in inputs.first])

    assert compute_occlusion_attributions(InputBatch([text]), compute_log_odds) == [(word, 1.0)]


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("needle", " ".join("needle" if index == 600 else f"w{index}" for index in range(901))),
        ("针", "干草堆针"),
    ],
    ids=["long", "unspaced"],
)
def test_single_keyword_is_found_with_few_evaluations(keyword, text):
    variants = []

    def compute_log_odds(inputs):
        variants.extend(inputs.first)
        return np.array([float(keyword in variant) for variant in inputs.first])

    assert compute_occlusion_attributions(InputBatch([text]), compute_log_odds) == [(keyword, 1.0)]
    assert len(variants) < 90
    assert compute_occlusion_attributions(InputBatch([""]), compute_log_odds) == []


def test_segments_concatenate_to_the_text_and_punctuation_is_not_a_word():
    text = "Hi, 😀 you —\tpay $3.50 (now)!"
    segments = segment_text(text)
    assert "".join(segments) == text
    assert list(filter(is_word_segment, segments)) == ["Hi", "😀", "you", "pay", "3.50", "now"]


def test_classifier_explains_with_an_emoji(make_dataset):
    texts, _ = make_dataset(120)
    labels = ["positive", "negative"] * 60
    texts = [f"{text} {emoji}" for text, emoji in zip(texts, ["❤️", "☹️"] * 60, strict=True)]
    classifier = TextClassifier(model="ngram", verbose=False).fit(texts, labels)
    explanations = classifier.explain(["my parcel today ❤️", "my parcel today ☹️"])
    assert [explanation[0].word for explanation in explanations] == ["❤️", "☹️"]
