"""Pretrained word vectors, by which the student generalizes to words that the data lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.data.language_detection import is_multilingual
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.encoders.files import read_static_table
from textlathe.encoders.specification import read_specification
from textlathe.encoders.static_table import StaticTable
from textlathe.errors import InputError
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.inference.scorers.word_spans import WordSpans
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.hub import ModelUnavailableError

ENGLISH_TABLE = "minishlab/potion-base-8M"
MULTILINGUAL_TABLE = "minishlab/potion-multilingual-128M"
_LANGUAGE_SAMPLE_SIZE = 200
_WORD_START_MARKERS = "▁Ġ"  # of SentencePiece and of byte-level BPE


@dataclass(frozen=True)
class WordVectors:
    """A static embedding table, which embeds any word as the mean of its tokens."""

    name: str
    tokenizer: EncoderTokenizer
    table: StaticTable

    def list_terms(self, alphabet: set[str]) -> list[str]:
        """Return the tokens that can be features, in the order of their ids.

        Those are single characters, and words and pairs of ideographs that consist of alphabet.
        """
        ids_by_token = self.tokenizer.backend.get_vocab(with_added_tokens=False)
        tokens = (
            token.lstrip(_WORD_START_MARKERS).lower()
            for token in sorted(ids_by_token, key=ids_by_token.__getitem__)
        )
        candidates = [
            token
            for token in dict.fromkeys(tokens)
            if len(token) == 1 or (token.isalnum() and alphabet.issuperset(token))
        ]
        word_counts = np.bincount(WordSpans(candidates).row_indices, minlength=len(candidates))
        return [candidates[index] for index in np.flatnonzero(np.isin(word_counts, (1, 2)))]

    def embed_terms(self, terms: Sequence[str]) -> FloatArray:
        """Return vectors [terms, table width] whose median norm is 1.

        A table weights each token by its rarity, and so does the student's IDF. The square root of
        the norm keeps the two from multiplying.
        """
        vectors = self.table.run(self.tokenizer(InputBatch(list(terms)))).astype(np.float32)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-6)
        scaled_vectors: FloatArray = vectors / np.sqrt(norms * np.median(norms))
        return scaled_vectors


def load_word_vectors(reference: str) -> WordVectors:
    """Return the table at reference, or raise InputError if that is another kind of model."""
    if not read_specification(reference).is_static:
        raise InputError(
            f"A compact model starts from a static embedding table such as {ENGLISH_TABLE}, but "
            f"--encoder {reference} is a transformer."
        )
    encoder = open_encoder(reference)
    table = read_static_table(encoder.specification, encoder.tokenizer.backend)
    return WordVectors(reference, encoder.tokenizer, table)


def load_default_word_vectors(texts: Sequence[str], logger: ProgressLogger) -> WordVectors | None:
    """Return the table for the language of texts, or None if it cannot be downloaded."""
    name = MULTILINGUAL_TABLE if is_multilingual(texts[:_LANGUAGE_SAMPLE_SIZE]) else ENGLISH_TABLE
    logger.log_info(f"Loading {name}")
    try:
        return load_word_vectors(name)
    except ModelUnavailableError as error:
        logger.log_warning(
            f"{error} The compact model starts without pretrained word vectors, so it knows only "
            "the words of the data."
        )
        return None
