"""Train a language model's tokenizer on a corpus, or read the one that the recipe names."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import Field, PositiveInt
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from textlathe.config import Config
from textlathe.data.corpus.corpus import Corpus
from textlathe.data.io import hub_datasets
from textlathe.data.io.text_file import TextFile
from textlathe.data.tokenization.greedy import MAX_ENTRY_BYTES, GreedyTokenizer
from textlathe.data.tokenization.lm_tokenizer import SPECIAL_TOKENS, LMTokenizer
from textlathe.errors import InputError

# BPE merges stay within one match. The length limits keep a megabyte without a space from taking
# minutes.
_PRE_TOKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]{1,32}"  # a word with its accents and the character before it
    r"|\p{N}{1,3}"  # up to three digits
    r"| ?[^\s\p{L}\p{N}]{1,64}\n{0,4}"  # a run of punctuation
    r"|\s{0,64}\n|\s{1,64}(?!\S)|\s"  # whitespace
)
_WORD_PUNCTUATION_PATTERN = r"[.,!?;:\-]"  # the characters that are words of their own
_MIN_VOCABULARY_SIZE = len(SPECIAL_TOKENS) + 256  # one token for each byte


class TokenizerConfig(Config):
    """The `tokenizer` table of a language model's recipe."""

    kind: str = "bpe"  # "bpe", "word", "greedy", or a source for read_tokenizer
    size: int = Field(default=8192, ge=_MIN_VOCABULARY_SIZE)  # the maximum vocabulary size
    sample_bytes: PositiveInt = 32_000_000  # the size of the corpus sample to train on


TokenizerCache = dict[tuple[bytes, TokenizerConfig], LMTokenizer]  # by corpus fingerprint


def train_tokenizer(
    corpus: Corpus, config: TokenizerConfig, cache: TokenizerCache | None = None
) -> LMTokenizer:
    """Return the tokenizer that config describes. The runs of a sweep share one through cache."""
    if cache is None:
        cache = {}
    key = (corpus.fingerprint, config)
    if key not in cache:
        if config.kind in _TRAINERS:
            texts = (chunk.text for chunk in corpus.sample(config.sample_bytes).iterate_chunks())
            cache[key] = _TRAINERS[config.kind](texts, config.size)
        else:
            cache[key] = read_tokenizer(config.kind)
    return cache[key]


def read_tokenizer(source: str) -> LMTokenizer:
    """Read a tokenizer.json, a greedy vocabulary file, or a named vocabulary from the Hub."""
    if source in hub_datasets.NAMED_TOKENIZERS:
        table = hub_datasets.read_hub_dataset(hub_datasets.NAMED_TOKENIZERS[source], "train")
        text_index = table.header.index("text")
        lines = (str(cells[text_index]) for _, cells in table.rows)
        return GreedyTokenizer.from_lines(lines, source)
    if not Path(source).is_file():
        raise InputError(
            f"There is no tokenizer {source!r}. Choose {', '.join(_TRAINERS)}, a tokenizer.json or "
            "a greedy vocabulary file."
        )
    with Path(source).open("rb") as file:
        content = "".join(TextFile(file, source).iterate_blocks()).strip()
    if content.startswith("["):
        return GreedyTokenizer.from_lines(content.split("\n"), source)
    try:
        return LMTokenizer(Tokenizer.from_str(content), {}).with_special_tokens("bos", "eos")
    except Exception as error:  # tokenizers raises plain Exceptions
        raise InputError(f"{source} is not a tokenizer.json: {error}.") from None


def _train_bpe_tokenizer(texts: Iterable[str], vocabulary_size: int) -> LMTokenizer:
    special_tokens = list(SPECIAL_TOKENS.values())
    backend = _train_bpe_backend(texts, vocabulary_size, special_tokens=special_tokens)
    return LMTokenizer(backend, SPECIAL_TOKENS)


def _train_greedy_tokenizer(texts: Iterable[str], vocabulary_size: int) -> LMTokenizer:
    backend = _train_bpe_backend(
        texts, vocabulary_size, special_tokens=[], max_token_bytes=MAX_ENTRY_BYTES
    )
    return GreedyTokenizer.from_bpe(backend)


def _train_bpe_backend(
    texts: Iterable[str],
    vocabulary_size: int,
    *,
    special_tokens: list[str],
    max_token_bytes: int | None = None,
) -> Tokenizer:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PRE_TOKEN_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_size,
        min_frequency=2,
        special_tokens=special_tokens,
        max_token_length=None if max_token_bytes is None else max_token_bytes + 1,  # exclusive
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return backend


def _train_word_tokenizer(texts: Iterable[str], vocabulary_size: int) -> LMTokenizer:
    """Rank lowercase words by frequency, and then by first occurrence.

    The library's WordLevelTrainer breaks ties differently.
    """
    normalizer = normalizers.Lowercase()
    pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.WhitespaceSplit(),
            pre_tokenizers.Split(Regex(_WORD_PUNCTUATION_PATTERN), "isolated"),
        ]
    )
    # Counting first means that each distinct string is normalized and split only once.
    string_counts = Counter(string for text in texts for string in text.split())
    word_counts = Counter[str]()
    for string, count in string_counts.items():
        for word, _ in pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(string)):
            word_counts[word] += count

    tokens = list(SPECIAL_TOKENS.values())
    tokens += [word for word, _ in word_counts.most_common(vocabulary_size - len(SPECIAL_TOKENS))]
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token=SPECIAL_TOKENS["unk"]))
    backend.normalizer = normalizer
    backend.pre_tokenizer = pre_tokenizer
    return LMTokenizer(backend, SPECIAL_TOKENS)


_TRAINERS: dict[str, Callable[[Iterable[str], int], LMTokenizer]] = {
    "bpe": _train_bpe_tokenizer,
    "word": _train_word_tokenizer,
    "greedy": _train_greedy_tokenizer,
}
