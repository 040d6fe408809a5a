"""Generate variants of the user's texts, on which the student imitates the teacher."""

import re
from collections.abc import Sequence

import numpy as np

from textlathe.inference.scorers.word_spans import MAX_CHARACTER_COUNT
from textlathe.runtime.array_types import FloatArray

# A word with the space after it. Scripts without spaces are cut into pieces of a word's length.
_PIECE_PATTERN = re.compile(r"[\u2e80-\U0010ffff]{1,3}\s*|[^\s\u2e80-\U0010ffff]{1,20}\s*")
# A longer text is cropped. For the same cost, several excerpts teach more than one whole text.
_CROP_LENGTHS = (60, 250)  # in characters
_SAME_LABEL_PROBABILITY = 0.4  # for the two texts of a variant
_SPLICE_PROBABILITY = 0.7
_SPLICE_FRACTIONS = (0.25, 0.75)
_DELETION_PROBABILITY = 0.2
_REPLACEMENT_PROBABILITY = 0.1


class TextAugmenter:
    """Draws variants of texts, whose class probabilities [texts, labels] are known."""

    def __init__(
        self, texts: Sequence[str], probabilities: FloatArray, rng: np.random.Generator
    ) -> None:
        self._texts = texts
        self._rng = rng
        lengths = np.array([min(len(text), MAX_CHARACTER_COUNT) for text in texts])
        self._cumulative_lengths = lengths.cumsum()
        self._top_labels = probabilities.argmax(axis=1)
        self._indices_by_label = {
            label: np.flatnonzero(self._top_labels == label) for label in set(self._top_labels)
        }

    def generate_text(self) -> str:
        """Return a splice of two texts, or one text with deleted and replaced words."""
        rng = self._rng
        index = self._draw_index()
        if rng.random() < _SAME_LABEL_PROBABILITY:
            other_index = int(rng.choice(self._indices_by_label[self._top_labels[index]]))
        else:
            other_index = self._draw_index()
        pieces = self._draw_excerpt(self._texts[index])
        other_pieces = self._draw_excerpt(self._texts[other_index])
        if rng.random() < _SPLICE_PROBABILITY:
            fraction = rng.uniform(*_SPLICE_FRACTIONS)
            start = pieces[: round(fraction * len(pieces))]
            return "".join(start + other_pieces[round(fraction * len(other_pieces)) :]).strip()
        edited_pieces = []
        for piece, draw in zip(pieces, rng.random(len(pieces)), strict=True):
            if draw < _REPLACEMENT_PROBABILITY:
                edited_pieces.append(other_pieces[rng.integers(len(other_pieces))])
            elif draw < 1 - _DELETION_PROBABILITY:
                edited_pieces.append(piece)
        return "".join(edited_pieces).strip()

    def _draw_index(self) -> int:
        """Return the index of a text, with a probability in proportion to its length."""
        offset = self._rng.integers(self._cumulative_lengths[-1])
        return int(self._cumulative_lengths.searchsorted(offset, "right"))

    def _draw_excerpt(self, text: str) -> list[str]:
        """Return the pieces of a short text, or consecutive pieces of a long one."""
        rng = self._rng
        text = text.strip()[:MAX_CHARACTER_COUNT]
        if len(text) > _CROP_LENGTHS[1]:
            length = rng.integers(*_CROP_LENGTHS)
            start = rng.integers(len(text) - length + 1)
            # The first and the last piece can be parts of words.
            pieces = _PIECE_PATTERN.findall(text[start : start + length])[1:-1]
            return pieces or [text[:length]]
        return _PIECE_PATTERN.findall(text + " ")
