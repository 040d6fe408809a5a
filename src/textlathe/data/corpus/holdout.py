"""Withhold text from training so that its score estimates the score on new documents.

Parts of one document share names, terms and style, so a model that has read the rest of a document
scores a held-out part too well. Whole documents are withheld instead, or else long sections. Only
a sample of them is scored, which spreads an affordable amount of text over many documents.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.duplicates import group_duplicate_documents
from textlathe.runtime.array_types import BoolArray, FloatArray

type HoldoutUnit = Literal["document", "section"]

# The fraction of the corpus at which selection stops, and the most that one document may have.
_MAX_HOLDOUT_FRACTION = 0.05
# Documents vary far more than the parts of one, so this many are withheld if the fraction allows.
_TARGET_UNIT_COUNT = 100
# The documents that are small enough to withhold must be this much of the distinct text.
_MIN_ELIGIBLE_FRACTION = 0.5
# Only the ends of a section adjoin training text, so long sections leak less, but few of them give
# a noisier score. On 1 MB parts of WikiText-2, 40 had a lower error than 20, 80 or 200.
_MIN_SECTION_COUNT = 40
_MAX_SECTION_BYTES = 100_000


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """The division of a corpus into training text and held-out text.

    Attributes:
        training: The text to train on.
        scored: The text to validate on.
        unit: What was withheld from training as a whole.
        unit_count: The number of withheld units that scored has text from.
    """

    training: Corpus
    scored: Corpus
    unit: HoldoutUnit
    unit_count: int


def split_holdout(corpus: Corpus, scored_bytes: int, seed: int) -> Holdout:
    """Withhold whole documents if corpus has enough, or else sections, and sample scored_bytes."""
    unit: HoldoutUnit = "document"
    unit_ids = corpus.chunk_document_indices
    max_group_bytes = _MAX_HOLDOUT_FRACTION * corpus.byte_count
    group_ids = group_duplicate_documents(corpus, max_group_bytes)
    group_bytes = np.bincount(group_ids, corpus.chunk_byte_counts)
    is_avoided = group_bytes > max_group_bytes

    if not _is_representative(corpus, ~is_avoided[group_ids]):
        unit = "section"
        section_count = max(_MIN_SECTION_COUNT, corpus.byte_count // _MAX_SECTION_BYTES)
        unit_ids = group_ids = corpus.assign_sections(section_count)
        group_bytes = np.bincount(group_ids, corpus.chunk_byte_counts)
        # A section that mostly repeats other text would leak into the training data.
        duplicate_bytes = corpus.chunk_byte_counts * corpus.mark_duplicate_chunks()
        is_avoided = np.bincount(group_ids, duplicate_bytes) > group_bytes / 2

    is_withheld = _select_groups(group_bytes, is_avoided, scored_bytes, seed)[group_ids]
    withheld = corpus.select_chunks(is_withheld)
    is_scored = withheld.mark_sample(scored_bytes)
    return Holdout(
        training=corpus.select_chunks(~is_withheld),
        scored=withheld.select_chunks(is_scored),
        unit=unit,
        unit_count=len(np.unique(unit_ids[is_withheld][is_scored])),
    )


def split_document_fraction(corpus: Corpus, fraction: float, seed: int) -> Holdout:
    """Withhold and score a fraction of the documents, whatever their size and content."""
    document_count = max(1, int(fraction * corpus.document_count))
    scored, training = corpus.split_documents(document_count, seed)
    return Holdout(training=training, scored=scored, unit="document", unit_count=document_count)


def _is_representative(corpus: Corpus, is_eligible: BoolArray) -> bool:
    """Return whether the chunks in is_eligible can fill the holdout, and stand for the corpus."""
    byte_counts = corpus.chunk_byte_counts
    if byte_counts[is_eligible].sum() < 2 * _MAX_HOLDOUT_FRACTION * corpus.byte_count:
        return False
    _, distinct = np.unique(corpus.chunk_checksums, return_index=True)
    eligible_fraction = np.average(is_eligible[distinct], weights=byte_counts[distinct])
    return bool(eligible_fraction >= _MIN_ELIGIBLE_FRACTION)


def _select_groups(
    group_bytes: FloatArray, is_avoided: BoolArray, scored_bytes: int, seed: int
) -> BoolArray:
    """Return whether each group is withheld. The order is random, with the avoided groups last."""
    random_keys = np.random.default_rng(seed).random(len(group_bytes))
    order = np.lexsort((random_keys, is_avoided))
    cumulative_bytes = group_bytes[order].cumsum()
    target_bytes = max(scored_bytes, float(cumulative_bytes[:_TARGET_UNIT_COUNT][-1]))
    target_bytes = min(target_bytes, _MAX_HOLDOUT_FRACTION * float(cumulative_bytes[-1]))
    is_withheld = np.zeros(len(group_bytes), bool)
    is_withheld[order[: np.searchsorted(cumulative_bytes, target_bytes) + 1]] = True
    return is_withheld
