"""Withholding whole documents, sections or chunks of a corpus from training."""

import random

import numpy as np
import pytest

from textlathe.data.corpus.holdout import split_holdout
from textlathe.data.corpus.reading import convert_to_corpus

DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # Near-duplicates ignore numbers.


def make_documents(line_counts, seed=0):
    """Return documents of random words, with 100 bytes in each line."""
    rng = random.Random(seed)
    return [
        "".join(
            rng.randbytes(40).hex(" ", 2).translate(DIGITS_TO_LETTERS) + "\n"
            for _ in range(line_count)
        )
        for line_count in line_counts
    ]


def collect_lines(corpus):
    return {line for chunk in corpus.iterate_chunks() for line in chunk.text.splitlines()}


@pytest.mark.parametrize("seed", range(8))
def test_uneven_documents_are_withheld_whole_and_sampled(seed):
    line_counts = np.random.default_rng(seed).lognormal(3.5, 1.3, 400).astype(int) + 1
    corpus = convert_to_corpus(make_documents(line_counts), print)
    holdout = split_holdout(corpus, scored_bytes=50_000, seed=seed)
    assert holdout.unit == "document"
    assert 50_000 <= holdout.scored.byte_count < 50_000 + 4096
    assert holdout.training.byte_count > 0.9 * corpus.byte_count
    assert holdout.unit_count == holdout.scored.document_count > 1
    is_trained = np.isin(
        holdout.scored.chunk_document_indices, holdout.training.chunk_document_indices
    )
    assert not is_trained.any()


def test_holdout_smaller_than_one_document_comes_from_several():
    corpus = convert_to_corpus(make_documents([500] * 200), print)
    holdout = split_holdout(corpus, scored_bytes=40_000, seed=0)
    assert holdout.unit == "document"
    assert holdout.unit_count >= 5


def test_corpus_of_many_documents_loses_little_training_text():
    corpus = convert_to_corpus(make_documents([1] * 10_000), print)
    holdout = split_holdout(corpus, scored_bytes=20_000, seed=0)
    assert holdout.training.byte_count + holdout.scored.byte_count == corpus.byte_count


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_a_document_stay_on_one_side(seed):
    # The last document is most of the corpus, because it is repeated so often.
    documents = make_documents([3] * 300)
    documents = documents + documents[:200] + documents[-1:] * 1000
    random.Random(seed).shuffle(documents)
    holdout = split_holdout(convert_to_corpus(documents, print), scored_bytes=250_000, seed=seed)
    assert holdout.unit == "document"
    assert not collect_lines(holdout.scored) & collect_lines(holdout.training)


@pytest.mark.parametrize("line_count", [10, 100], ids=["whole", "excerpts"])
def test_edited_copies_stay_on_one_side(line_count):
    documents = make_documents([line_count] * 200)
    documents += [f"Revised edition {index}\n{text}" for index, text in enumerate(documents)]
    holdout = split_holdout(convert_to_corpus(documents, print), scored_bytes=250_000, seed=0)
    assert holdout.unit == "document"
    assert not collect_lines(holdout.scored) & collect_lines(holdout.training)


def test_documents_of_one_template_are_still_withheld_whole():
    (template,) = make_documents([10])
    documents = [f"{template}Ticket {index}" for index in range(200)]
    assert split_holdout(convert_to_corpus(documents, print), 250_000, seed=0).unit == "document"


@pytest.mark.parametrize("line_counts", [[30_000], [3000] * 10, [28_000] + [10] * 200])
def test_few_or_dominant_documents_fall_back_to_contiguous_sections(line_counts):
    corpus = convert_to_corpus(make_documents(line_counts), print)
    holdout = split_holdout(corpus, scored_bytes=250_000, seed=0)
    assert holdout.unit == "section"
    assert 2 <= holdout.unit_count <= 3
    assert 0.05 <= holdout.scored.byte_count / corpus.byte_count < 0.08
    assert not collect_lines(holdout.scored) & collect_lines(holdout.training)


def test_sections_of_a_copied_file_are_not_held_out():
    copied, unique = make_documents([4000, 2000])
    holdout = split_holdout(convert_to_corpus([copied, copied, unique], print), 250_000, seed=0)
    assert holdout.unit == "section"
    assert set(holdout.scored.chunk_document_indices) == {2}


def test_only_the_seed_changes_the_split():
    corpus = convert_to_corpus(make_documents([5] * 300), print)
    first, repeated, other = (split_holdout(corpus, 5000, seed).scored for seed in (0, 0, 1))
    assert first.fingerprint == repeated.fingerprint != other.fingerprint
