"""Hashed n-gram counts, compared with a direct implementation and with saved models' buckets."""

import re
from collections import Counter

import pytest

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.ngram_hashing import count_ngrams, is_word

MAX_CHARACTERS = 99  # more than any text in this file


def count_reference_ngrams(text):
    """Count the word 1- and 2-grams and the character 2- to 5-grams, without hashing."""
    text = " ".join(text.lower().split())
    words = tuple(re.findall(r"[^\W_]+|\S", text))
    counts = Counter()
    for sequence, sizes in [(words, (1, 2)), (f" {text} ", (2, 3, 4, 5))]:
        for size in sizes:
            counts.update(sequence[i : i + size] for i in range(len(sequence) - size + 1))
    return counts


def test_hashed_counts_have_the_dot_products_of_exact_counts():
    texts = ["The cat, the CAT!", "the  act\nof a cat", "", "Größe кот 42", "кот, 24 größe"]
    counts = count_ngrams(InputBatch(texts), MAX_CHARACTERS, MAX_CHARACTERS).to_scipy()
    reference_counts = [count_reference_ngrams(text) for text in texts]
    expected = [
        [sum(left[ngram] * right[ngram] for ngram in left) for right in reference_counts]
        for left in reference_counts
    ]
    assert (counts @ counts.T).toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "word_count"), [("我的包裹", 4), ("मेरा पार्सल", 2), ("ｆｕｌｌ width", 2)]
)
def test_non_ascii_scripts_are_segmented_into_words(text, word_count):
    counts = count_ngrams(InputBatch([text]), MAX_CHARACTERS, MAX_CHARACTERS)
    bigram_count = word_count - 1
    assert counts.data[is_word(counts.indices)].sum() == word_count + bigram_count


def test_buckets_match_those_of_saved_models():
    buckets = count_ngrams(InputBatch(["a b"]), MAX_CHARACTERS, 0).indices.tolist()
    assert buckets == [252720, 927203, 1646492, 3266337]
