"""A language model's tokenizer, together with the roles of its special tokens."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self, cast

import tokenizers
from tokenizers.processors import TemplateProcessing

from textlathe.data.tokenization.encoder_tokenizer import (
    TOKENIZER_FILE,
    EncoderTokenizer,
    replace_surrogates,
)
from textlathe.storage.serialization import read_json, write_json

# Role -> default token. The roles are the keys of marks.json, and the order gives the token ids of
# a newly trained tokenizer.
SPECIAL_TOKENS = {
    "pad": "[PAD]",
    "unk": "[UNK]",
    "bos": "[BOS]",
    "eos": "[EOS]",
    "clf": "[CLF]",  # ends a classifier's input
    "sep": "[SEP]",  # separates the texts of a pair
}
_SPECIAL_TOKENS_FILE = "marks.json"


class LMTokenizer:
    """Encodes text without truncation, padding or added special tokens.

    Args:
        backend: The tokenizer, which is copied.
        special_tokens: A token for some of the roles in SPECIAL_TOKENS. Those that backend lacks
            are added to its vocabulary.
    """

    # If true, a token can span any boundary, so a document must not be encoded chunk by chunk.
    requires_whole_documents: ClassVar[bool] = False
    # Part of the token cache's keys: another value invalidates the cached files.
    _cache_tag: ClassVar[str] = "Vocabulary"

    def __init__(self, backend: tokenizers.Tokenizer, special_tokens: Mapping[str, str]) -> None:
        self.special_tokens = dict(special_tokens)
        self.backend = tokenizers.Tokenizer.from_str(backend.to_str())
        self.backend.add_special_tokens(list(self.special_tokens.values()))
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.post_processor = TemplateProcessing(single="$A")
        self.backend.encode_special_tokens = True  # "[EOS]" in a text is ordinary text.

    def __len__(self) -> int:
        """Return the vocabulary size."""
        return int(self.backend.get_vocab_size())

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickle through __init__, because a pickled backend loses encode_special_tokens.
        return type(self), (self.backend, self.special_tokens)

    @property
    def signature(self) -> str:
        """Everything that determines the ids of a text, for use in a cache key."""
        return repr((self._cache_tag, self.backend.to_str(), self.special_tokens))

    @property
    def special_ids(self) -> list[int]:
        """The ids of all special tokens, including those without a role."""
        added_tokens = self.backend.get_added_tokens_decoder()
        return [token_id for token_id, token in added_tokens.items() if token.special]

    def get_special_id(self, role: str) -> int:
        """Return the id of the token with a role such as "eos"."""
        return cast(int, self.backend.token_to_id(self.special_tokens[role]))

    def with_special_tokens(self, *roles: str) -> Self:
        """Return a copy that has a token for each of roles, adding the default where needed."""
        default_tokens = {role: SPECIAL_TOKENS[role] for role in roles}
        return type(self)(self._copy_backend(), default_tokens | self.special_tokens)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the token ids of each text, computed on all cores."""
        encodings = self.backend.encode_batch_fast([replace_surrogates(text) for text in texts])
        return [encoding.ids for encoding in encodings]

    def decode(self, ids: Sequence[int], *, keep_special_tokens: bool = False) -> str:
        """Return the text of ids, by default without their special tokens."""
        return str(self.backend.decode(ids, skip_special_tokens=not keep_special_tokens))

    @property
    def is_lossy(self) -> bool:
        """Whether a sample text does not survive encoding and decoding."""
        text = "Case,  spacing and rare signs: ☃"
        return self.decode(self.encode([text])[0]) != text

    def warn_if_lossy(self, warn: Callable[[str], None]) -> None:
        """Call warn if is_lossy."""
        if self.is_lossy:
            warn(
                "This tokenizer loses case, spacing or rare words, so its bits per byte cannot be "
                "compared with another tokenizer's."
            )

    def create_prefixed_backend(self, prefix_ids: Sequence[int]) -> tokenizers.Tokenizer:
        """Return a backend that prepends the special tokens prefix_ids to each text."""
        backend = self._copy_backend()
        prefix_tokens = [self.backend.id_to_token(token_id) for token_id in prefix_ids]
        backend.post_processor = TemplateProcessing(
            single=[*prefix_tokens, "$A"],
            special_tokens=list(zip(prefix_tokens, prefix_ids, strict=True)),
        )
        return backend

    def create_classification_tokenizer(
        self, max_tokens: int, prefix: str = ""
    ) -> EncoderTokenizer:
        """Return a tokenizer for `[BOS] text [CLF]` and `[BOS] first [SEP] second [CLF]`."""
        backend = self._copy_backend()
        bos, sep, clf = (self.special_tokens[role] for role in ("bos", "sep", "clf"))
        backend.post_processor = TemplateProcessing(
            single=[bos, "$A", clf],
            pair=[bos, "$A", sep, "$B", clf],
            special_tokens=[(token, backend.token_to_id(token)) for token in (bos, sep, clf)],
        )
        return EncoderTokenizer(backend, max_tokens, prefix)

    def _copy_backend(self) -> tokenizers.Tokenizer:
        """Return an independent backend that encodes as this tokenizer does."""
        return tokenizers.Tokenizer.from_str(self.backend.to_str())

    def save(self, directory: Path) -> None:
        """Write tokenizer.json and marks.json to directory."""
        self.backend.save(str(directory / TOKENIZER_FILE), pretty=False)
        write_json(directory / _SPECIAL_TOKENS_FILE, self.special_tokens)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the files that save wrote."""
        backend = tokenizers.Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        return cls(backend, read_json(directory / _SPECIAL_TOKENS_FILE))
