"""The grouping of near-duplicates, of pairs and of the user's own groups."""

import random
import string

import numpy as np
import pytest

from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import group_rows

# The characters of each script's words, their separator, and their length.
SCRIPTS = {
    "latin": (string.ascii_lowercase, " ", 6),
    "chinese": ([chr(code) for code in range(0x4E00, 0x5000)], "", 2),
    "thai": ([chr(code) for code in range(0x0E01, 0x0E2F)], "", 4),
}


class TextGenerator:
    """Draws sentences whose words follow Zipf's law, so that unrelated ones share word pairs."""

    def __init__(self, script="latin", seed=0):
        self.rng = random.Random(seed)
        self._alphabet, self.separator, self._word_length = SCRIPTS[script]
        self._vocabulary = [self.draw_name() for _ in range(2000)]
        self._cumulative_weights = np.cumsum(1 / np.arange(1, 2001)).tolist()

    def draw_name(self):
        return "".join(self.rng.choices(self._alphabet, k=self._word_length))

    def draw_words(self, count):
        return self.rng.choices(self._vocabulary, cum_weights=self._cumulative_weights, k=count)

    def draw_sentence(self, word_count=12):
        return self.separator.join(self.draw_words(word_count))

    def draw_template_rows(self, row_count):
        start, middle, end = (self.draw_sentence(4) for _ in range(3))
        return [
            f"{start} {self.draw_name()} {self.draw_name()}, {middle} #{self.rng.getrandbits(32):x}"
            f" (${self.rng.random() * 5000:,.2f}) {end} {self.draw_name()}"
            for _ in range(row_count)
        ]


def group_families(families, class_count=4):
    """Return the group ids and the family index of each text, with one label for each family."""
    family_ids = np.repeat(np.arange(len(families)), [len(family) for family in families])
    inputs = InputBatch([text for family in families for text in family])
    return group_rows(inputs, family_ids % class_count).group_ids, family_ids


def assert_groups_match(group_ids, expected_ids):
    """Assert that the two partitions agree on 97% of the pairs of rows that either one joins."""
    is_joined = np.triu(group_ids[:, None] == group_ids, k=1)
    is_expected = np.triu(expected_ids[:, None] == expected_ids, k=1)
    assert (is_joined & is_expected).sum() >= 0.97 * (is_joined | is_expected).sum()


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("row_count", [3, 150])
def test_templates_are_grouped_whatever_their_slots_hold(script, row_count):
    generator = TextGenerator(script)
    templates = [generator.draw_template_rows(row_count) for _ in range(16)]
    unrelated = [[generator.draw_sentence()] for _ in range(200)]
    assert_groups_match(*group_families(templates + unrelated))


def test_replies_are_grouped_by_the_message_that_they_quote():
    generator = TextGenerator()
    threads = []
    for _ in range(100):
        quotation = generator.draw_sentence(20).replace(" ", "\n> ", 3)
        threads.append([f"{generator.draw_sentence(8)}\n> {quotation}" for _ in range(3)])
    assert_groups_match(*group_families(threads))


def test_phrases_are_grouped_with_their_sentence_although_their_labels_differ():
    generator = TextGenerator()
    sentences = [generator.draw_words(20) for _ in range(100)]
    spans = [(0, 20), (0, 6), (5, 14), (14, 20)]
    texts = [" ".join(words[start:stop]) for words in sentences for start, stop in spans]
    groups = group_rows(InputBatch(texts), np.arange(400) % 2)
    assert_groups_match(groups.group_ids, np.arange(400) // 4)


@pytest.mark.parametrize("signature_count", [1, 3, 20])
def test_long_signatures_do_not_group_unrelated_rows(signature_count):
    generator = TextGenerator()
    signatures = [generator.draw_sentence(60) for _ in range(signature_count)]
    texts = [
        f"{generator.draw_sentence(8)}\n{generator.rng.choice(signatures)}" for _ in range(600)
    ]
    group_ids = group_rows(InputBatch(texts), np.arange(600) % 4).group_ids
    assert len(set(group_ids)) > 580


def test_long_texts_are_grouped_from_a_sample_of_their_shingles(monkeypatch):
    monkeypatch.setattr("textlathe.data.shingle_index._MAX_TOTAL_SHINGLE_COUNT", 120 * 64)
    generator = TextGenerator()
    documents = [generator.draw_sentence(1000) for _ in range(60)]
    assert_groups_match(*group_families([[text, text[1000:3000]] for text in documents]))


def test_template_that_is_a_whole_class_is_not_a_group():
    generator = TextGenerator()
    sizes = [60] + [20] * 15
    texts = [text for size in sizes for text in generator.draw_template_rows(size)]
    targets = np.concatenate([np.zeros(60, int), 1 + np.arange(300) // 100])
    groups = group_rows(InputBatch(texts), targets)
    assert len(set(groups.group_ids[:60])) == 60
    assert len(set(groups.group_ids[60:])) == 15
    assert groups.separated_row_count == 59


def test_chain_of_overlapping_texts_is_cut():
    words = TextGenerator().draw_words(2000)
    texts = [" ".join(words[start : start + 40]) for start in range(0, 1960, 2)]
    group_ids = group_rows(InputBatch(texts), np.arange(980) % 2).group_ids
    assert np.bincount(group_ids).max() <= 980 / 4


def test_user_groups_are_joined_by_rare_duplicates_but_not_by_frequent_ones():
    generator = TextGenerator()
    texts = [text for _ in range(100) for text in ("Thank you", generator.draw_sentence())]
    texts[3] = texts[1].upper()
    user_group_ids = np.arange(200) // 2
    groups = group_rows(InputBatch(texts), np.arange(200) % 3, 1000 * user_group_ids)
    assert groups.group_ids.tolist() == (user_group_ids - 1).clip(min=0).tolist()


def test_pairs_are_grouped_by_first_text_and_with_their_reverse():
    generator = TextGenerator()
    first = [generator.draw_sentence() for _ in range(50)]
    second = [generator.draw_sentence() for _ in range(100)]
    inputs = InputBatch(first * 2 + second[:50], second + first)
    assert_groups_match(group_rows(inputs, np.arange(150) % 2).group_ids, np.arange(150) % 50)


@pytest.mark.parametrize(
    ("texts", "expected_ids"),
    [
        ([""], [0]),
        (["", " ", "?!", "..."], [0, 1, 2, 3]),
        (["Thanks!", "thanks", "no", "\ud800", "👍", "a" * 50_000, "b", "c"], [0, 0, *range(1, 7)]),
    ],
)
def test_degenerate_texts_are_grouped_only_if_they_have_the_same_words(texts, expected_ids):
    assert group_rows(InputBatch(texts)).group_ids.tolist() == expected_ids


def test_disabled_search_groups_only_equal_texts():
    rows = TextGenerator().draw_template_rows(3)
    inputs = InputBatch([*rows, rows[0].upper()])
    assert group_rows(inputs, find_near_duplicates=False).group_ids.tolist() == [0, 1, 2, 0]
