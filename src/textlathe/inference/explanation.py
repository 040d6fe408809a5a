"""Attribute a prediction to words by occlusion, which needs only a function that scores texts."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.inference.word_segmentation import is_word_segment, segment_text
from textlathe.runtime.array_types import FloatArray

_MAX_TEXT_LENGTH = 20_000  # in characters; the rest of a text is ignored
_MAX_CANDIDATE_COUNT = 32  # words that are occluded one at a time
# More candidates are first split into groups of neighbors, of which the strongest are kept.
_GROUP_COUNT = 16
_KEPT_GROUP_COUNT = 4
_MAX_ATTRIBUTION_COUNT = 5
_MIN_RELATIVE_WEIGHT = 0.1  # as a fraction of the largest weight


class WordAttribution(NamedTuple):
    """A word's contribution to a prediction.

    Attributes:
        word: The word, as it is first spelled in the text.
        weight: The decrease in the prediction's log odds when every occurrence is removed.
    """

    word: str
    weight: float


def compute_occlusion_attributions(
    row: InputBatch, compute_log_odds: Callable[[InputBatch], FloatArray]
) -> list[WordAttribution]:
    """Return the strongest attributions for a batch of one row, in descending order of weight.

    compute_log_odds returns the log odds of that row's prediction for each of its variants.
    """
    segments_by_field = [segment_text(text[:_MAX_TEXT_LENGTH]) for (text,) in row.text_fields]
    spellings: dict[str, str] = {}  # by casefolded word
    for segment in chain.from_iterable(segments_by_field):
        if is_word_segment(segment):
            spellings.setdefault(segment.casefold(), segment)

    keys_by_field = [[segment.casefold() for segment in field] for field in segments_by_field]

    def compute_drops(word_groups: Sequence[Collection[str]]) -> FloatArray:
        """Return the decrease in log odds when each group is removed."""
        removals = [(), *word_groups]  # The first variant is the whole row.
        text_fields = [
            [_remove_words(segments, keys, removal) for removal in removals]
            for segments, keys in zip(segments_by_field, keys_by_field, strict=True)
        ]
        log_odds = compute_log_odds(row.take([0] * len(removals)).replace_text(text_fields))
        drops: FloatArray = log_odds[0] - log_odds[1:]
        return drops

    words = list(spellings)
    while len(words) > _MAX_CANDIDATE_COUNT:
        groups = [set(group) for group in np.array_split(np.array(words, object), _GROUP_COUNT)]
        kept_indices = np.argsort(-compute_drops(groups))[:_KEPT_GROUP_COUNT]
        kept_words = {word for index in kept_indices for word in groups[index]}
        words = [word for word in words if word in kept_words]

    weights = compute_drops([{word} for word in words]).tolist()
    attributions = [
        WordAttribution(spellings[word], weight)
        for word, weight in zip(words, weights, strict=True)
    ]
    attributions.sort(key=lambda attribution: -attribution.weight)
    min_weight = _MIN_RELATIVE_WEIGHT * max([0, *weights])
    strongest = attributions[:_MAX_ATTRIBUTION_COUNT]
    return [attribution for attribution in strongest if attribution.weight > min_weight]


def _remove_words(segments: list[str], keys: list[str], removed_keys: Collection[str]) -> str:
    """Join the segments whose casefolded forms, keys, are not in removed_keys."""
    return "".join(compress(segments, [key not in removed_keys for key in keys]))
