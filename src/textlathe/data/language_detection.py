"""Detect whether a dataset needs a multilingual encoder."""

from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_PREFIX_CHARACTERS = 300  # of each text
# A few English words often get a slightly higher probability for Dutch or Latin, so another
# language must be this many times as probable as English.
_MIN_PROBABILITY_RATIO = 10
_MAX_NON_ENGLISH_FRACTION = 0.1  # in a dataset that counts as English


def is_multilingual(texts: Sequence[str]) -> bool:
    """Return whether a substantial fraction of the texts with letters is clearly not English."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    prefixes = [text[:_PREFIX_CHARACTERS].lower() for text in texts]
    prefixes = [prefix for prefix in prefixes if any(map(str.isalpha, prefix))]
    non_english_count = 0
    for prefix in prefixes:
        probabilities = dict(identifier.rank(prefix))
        if max(probabilities.values()) > _MIN_PROBABILITY_RATIO * probabilities["en"]:
            non_english_count += 1
    return non_english_count > _MAX_NON_ENGLISH_FRACTION * len(prefixes)
