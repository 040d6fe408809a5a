"""The hashed training vocabulary, and the new words that it finds."""

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.inference.drift.vocabulary import HashedVocabulary

TRAINING_TEXTS = ["where is my parcel", "refund my invoice"] * 200


def fit_vocabulary(texts, group_ids=None):
    group_ids = np.arange(len(texts)) if group_ids is None else np.array(group_ids)
    return HashedVocabulary.fit(InputBatch(texts), group_ids)


def find_new_words(vocabulary, texts, *, second=None, group_ids=None):
    group_ids = np.arange(len(texts)) if group_ids is None else np.array(group_ids)
    return vocabulary.find_new_words(InputBatch(texts, second), group_ids, max_count=10)


def test_words_of_few_groups_leave_no_trace():
    expected = fit_vocabulary(TRAINING_TEXTS).hashes
    texts = [*TRAINING_TEXTS, "my swordfish", "my swordfish", *["refund kowalski"] * 50]
    group_ids = [*range(402), *[402] * 50]
    assert np.array_equal(fit_vocabulary(texts, group_ids).hashes, expected)


def test_frequent_new_words_are_listed_with_an_excerpt():
    texts = ["My BITCOIN wallet, 2027!"] * 20 + ["bitcoin refund"] * 10 + ["my parcel typpo"]
    new_words = find_new_words(fit_vocabulary(TRAINING_TEXTS), texts)
    assert [(word, count) for word, count, _ in new_words] == [("bitcoin", 30), ("wallet", 20)]
    assert new_words[0].example == "My BITCOIN wallet, 2027!"


def test_word_of_one_thread_is_not_listed():
    vocabulary = fit_vocabulary(TRAINING_TEXTS)
    assert find_new_words(vocabulary, ["bitcoin"] * 30, group_ids=[0] * 30) == []


def test_rare_training_word_is_not_new_in_a_much_larger_file():
    texts = [*TRAINING_TEXTS, "my voucher", "my voucher"]
    assert find_new_words(fit_vocabulary(texts), texts * 20) == []


def test_new_words_are_found_without_spaces_and_in_second_texts():
    vocabulary = fit_vocabulary(["荷物が届きません"] * 300)
    new_words = find_new_words(vocabulary, ["荷物"] * 20, second=["野球が届きません"] * 20)
    assert [new_word.word for new_word in new_words] == ["野球"]


def test_excerpt_of_a_long_text_surrounds_the_whole_word():
    text = "refund " * 40 + "fund " + "parcel " * 40
    (new_word,) = find_new_words(fit_vocabulary(TRAINING_TEXTS), [text] * 20)
    assert " fund parcel" in new_word.example
    assert new_word.example[0] == new_word.example[-1] == "…"


def test_texts_without_words_have_no_new_words():
    assert find_new_words(fit_vocabulary(["", "?"]), ["", "123", "\ud800"]) == []


def test_large_vocabulary_keeps_its_most_frequent_words(monkeypatch):
    monkeypatch.setattr("textlathe.inference.drift.vocabulary._MAX_WORD_COUNT", 2)
    vocabulary = fit_vocabulary(["one two"] * 9 + ["three"] * 5 + ["four"] * 4)
    assert len(vocabulary.hashes) == 2
    assert vocabulary.min_group_count == 6
