"""Generate texts for an export to run on, since a model directory holds none of the user's.

A transformer's activation ranges depend little on the topic, so generic sentences calibrate int8
about as well as the training texts do.
"""

import random
from collections.abc import Iterator, Sequence
from importlib.resources import files

from tokenizers import Tokenizer

from textlathe.data.inputs import InputBatch
from textlathe.runtime.array_types import IntArray

_MAX_ROW_COUNT = 500
_MAX_TEXT_CHARACTERS = 10_000
_MAX_TOTAL_CHARACTERS = 400_000
# This fraction of the words is drawn from the model's own vocabulary, to cover its languages.
_VOCABULARY_WORD_FRACTION = 0.25


def generate_texts(
    character_counts: IntArray, field_count: int, tokenizers: Sequence[Tokenizer]
) -> InputBatch:
    """Return texts, or pairs if field_count is 2, with the first of character_counts as lengths.

    tokenizers are those of the model's networks. The result is deterministic.
    """
    lengths = (character_counts[:_MAX_ROW_COUNT] // field_count).clip(0, _MAX_TEXT_CHARACTERS)
    lengths = lengths[field_count * lengths.cumsum() <= _MAX_TOTAL_CHARACTERS]
    sentences = (files(__package__) / "synthetic_texts.txt").read_text("utf-8").splitlines()
    rng = random.Random(0)

    def iterate_words() -> Iterator[str]:
        while True:
            for word in rng.choice(sentences).split():
                if tokenizers and rng.random() < _VOCABULARY_WORD_FRACTION:
                    tokenizer = rng.choice(tokenizers)
                    token = tokenizer.decode([rng.randrange(tokenizer.get_vocab_size())])
                    yield token.removeprefix("##").strip() or word
                else:
                    yield word

    def generate_text(min_length: int) -> str:
        words = iterate_words()
        text = next(words)
        while len(text) < min_length:
            text += " " + next(words)
        return text

    texts = [generate_text(length) for length in lengths]
    pair_texts = [generate_text(length) for length in lengths] if field_count == 2 else None
    return InputBatch(texts, pair_texts)
