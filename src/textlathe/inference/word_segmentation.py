"""Word segmentation by ICU: Unicode's word boundaries, and dictionaries for unspaced scripts."""

import unicodedata

from icu4py.breakers import WordBreaker

from textlathe.data.tokenization.encoder_tokenizer import replace_surrogates

# Emoji are in the category So, except a few such as "‼️" and "#️⃣", which carry this selector.
_EMOJI_VARIATION_SELECTOR = "\ufe0f"
# Cn (unassigned) covers emoji that are newer than Python's Unicode tables.
_SYMBOL_CATEGORIES = ("So", "Cn")


def segment_text(text: str) -> list[str]:
    """Split `text` into words, white space and punctuation, which concatenate to `text`.

    ICU chooses a dictionary by script, so the language need not be known. A lone surrogate, which
    ICU rejects, becomes "?".
    """
    # Not WordBreaker.segments(), whose offsets count UTF-16 code units and not code points.
    return list(WordBreaker(replace_surrogates(text), "root"))


def is_word_segment(segment: str) -> bool:
    """Return whether `segment` is a word, a number or an emoji."""
    return any(
        character.isalnum()
        or character == _EMOJI_VARIATION_SELECTOR
        or unicodedata.category(character) in _SYMBOL_CATEGORIES
        for character in segment
    )
