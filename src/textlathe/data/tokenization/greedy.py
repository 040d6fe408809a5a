"""A byte tokenizer that repeatedly takes the longest vocabulary entry at the current position."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Self

from ahocorasick_rs import AhoCorasick, MatchKind
from tokenizers import Tokenizer, decoders, models

from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.errors import InputError
from textlathe.runtime.thread_pool import THREAD_COUNT

MAX_ENTRY_BYTES = 30  # a longer entry is never matched
GREEDY_VOCABULARY_FILE = "vocabulary.jsonl"

_EOS_TOKEN = "[END OF DOCUMENT]"  # unique, because the byte-level alphabet has no space
_SINGLE_BYTES = frozenset(bytes([value]) for value in range(256))
# The byte-level alphabet of `tokenizers`, as tables for str.translate. A printable byte is its own
# Latin-1 character, and the others map to consecutive characters from U+0100.
_UNPRINTABLE_BYTES = [*range(33), *range(127, 161), 173]
_BYTE_TO_CHARACTER = {byte: 0x100 + index for index, byte in enumerate(_UNPRINTABLE_BYTES)}
_CHARACTER_TO_BYTE = {character: byte for byte, character in _BYTE_TO_CHARACTER.items()}


class GreedyTokenizer(LMTokenizer):
    """Encodes with an Aho-Corasick automaton, and uses the backend only to decode.

    The `tokenizers` library has no longest-match model that runs in linear time.

    Args:
        entries: The vocabulary, in the order of its ids. Missing single bytes are appended, so that
            every text can be encoded. The id after the last entry is the end-of-document token.
    """

    requires_whole_documents = True
    _cache_tag = "GreedyVocabulary"

    def __init__(self, entries: Sequence[bytes]) -> None:
        self.entries = list(entries) + sorted(_SINGLE_BYTES.difference(entries))
        # Latin-1 gives each byte one character. Of duplicate entries, the last one is used.
        self._ids_by_entry = {
            entry.decode("latin-1"): token_id for token_id, entry in enumerate(self.entries)
        }
        vocabulary = {
            entry.translate(_BYTE_TO_CHARACTER): token_id
            for entry, token_id in self._ids_by_entry.items()
        }
        unused_ids = set(range(len(self.entries))).difference(vocabulary.values())
        vocabulary |= {f"[UNUSED {token_id}]": token_id for token_id in unused_ids}
        vocabulary[_EOS_TOKEN] = len(self.entries)
        backend = Tokenizer(models.WordLevel(vocabulary, unk_token=_EOS_TOKEN))
        backend.decoder = decoders.ByteLevel()
        super().__init__(backend, {"eos": _EOS_TOKEN})

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.entries,)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        find_entries = self._matcher.find_matches_as_strings
        get_id = self._ids_by_entry.__getitem__

        def encode_text(text: str) -> list[int]:
            return list(
                map(get_id, find_entries(text.encode("utf-8", "replace").decode("latin-1")))
            )

        with ThreadPoolExecutor(THREAD_COUNT) as executor:  # The search releases the GIL.
            return list(executor.map(encode_text, texts))

    @cached_property
    def _matcher(self) -> AhoCorasick:
        # Every single byte is an entry, so the leftmost-longest matches cover the whole text.
        patterns = [entry for entry in self._ids_by_entry if 0 < len(entry) <= MAX_ENTRY_BYTES]
        return AhoCorasick(patterns, MatchKind.LeftmostLongest, store_patterns=True)

    def _copy_backend(self) -> Tokenizer:
        raise InputError(
            "A model with the greedy tokenizer cannot be exported or fine-tuned as a classifier. "
            "Train it with --tokenizer bpe."
        )

    def save(self, directory: Path) -> None:
        """Write vocabulary.jsonl: on each line an entry's byte values, and its text for readers."""
        lines = (
            json.dumps([list(entry), entry.decode(errors="replace")]) for entry in self.entries
        )
        (directory / GREEDY_VOCABULARY_FILE).write_text("\n".join(lines) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        lines = (directory / GREEDY_VOCABULARY_FILE).read_text(encoding="utf-8").splitlines()
        return cls.from_lines(lines, source_name=GREEDY_VOCABULARY_FILE)

    @classmethod
    def from_lines(cls, lines: Iterable[str], source_name: str) -> Self:
        """Parse lines, each a JSON array whose first item lists the byte values of an entry."""
        entries = []
        for line_number, line in enumerate(lines, start=1):
            try:
                byte_values = json.loads(line)[0]
                entries.append(bytes(iter(byte_values)))  # Without iter, 3 would give 3 zero bytes.
            except ValueError, TypeError, LookupError:
                raise InputError(
                    f"{source_name}, line {line_number}: expected an array that starts with a list "
                    'of byte values, such as [[104, 105], "hi"].'
                ) from None
        return cls(entries)

    @classmethod
    def from_bpe(cls, bpe_backend: Tokenizer) -> Self:
        """Take the vocabulary of a byte-level BPE tokenizer, and discard its merges."""
        ids_by_token = bpe_backend.get_vocab()
        tokens = sorted(ids_by_token, key=ids_by_token.__getitem__)
        return cls([token.translate(_CHARACTER_TO_BYTE).encode("latin-1") for token in tokens])
