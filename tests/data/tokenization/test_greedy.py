"""The greedy longest-match tokenizer and its vocabulary file."""

import json
import pickle
import random

import pytest

from textlathe import InputError
from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.sequence_packing import SlidingWindowPacking
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.data.tokenization.greedy import GreedyTokenizer
from textlathe.data.tokenization.training import TokenizerConfig, read_tokenizer, train_tokenizer

MAX_ENTRY_BYTES = 30


def encode_reference(content, entries):
    """Encode bytes by trying every prefix at each position, longest first."""
    ids_by_entry = {entry: token_id for token_id, entry in enumerate(entries)}
    ids = []
    while content:
        prefixes = (content[:length] for length in range(MAX_ENTRY_BYTES, 0, -1))
        longest_match = next(prefix for prefix in prefixes if prefix in ids_by_entry)
        ids.append(ids_by_entry[longest_match])
        content = content[len(longest_match) :]
    return ids


@pytest.mark.parametrize("seed", range(10))
def test_encoding_equals_reference_longest_match(seed):
    rng = random.Random(seed)
    alphabet = [chr(rng.choice([*range(0x250), 0x2603, 0x1F600])) for _ in range(4)]
    text = "".join(rng.choices(alphabet, k=3000))
    content = text.encode()
    # Entries can start or end inside a character, be too long or repeat, and omit single bytes.
    starts = rng.choices(range(len(content)), k=300)
    entries = [content[start : start + rng.choice([1, 2, 3, 5, 30, 31])] for start in starts]
    tokenizer = GreedyTokenizer(entries)
    (ids,) = tokenizer.encode([text])
    assert tokenizer.entries[:300] == entries
    assert ids == encode_reference(content, tokenizer.entries)
    assert tokenizer.decode(ids) == text


def test_trained_tokenizer_is_lossless_before_and_after_pickling(make_corpus):
    corpus = Corpus.from_documents("prose", [[*make_corpus(300), "=" * 64 + "\n"] * 2])
    tokenizer = train_tokenizer(corpus, TokenizerConfig(kind="greedy", size=400))
    assert b" help" in tokenizer.entries
    assert max(map(len, tokenizer.entries)) <= MAX_ENTRY_BYTES
    assert tokenizer.get_special_id("eos") == len(tokenizer) - 1 == len(tokenizer.entries)
    text = "".join(map(chr, range(0x300))) + "日本語 🙂 [END OF DOCUMENT]"
    for instance in (tokenizer, pickle.loads(pickle.dumps(tokenizer))):
        assert instance.decode(instance.encode([text])[0]) == text


def test_vocabulary_file_has_an_array_of_byte_values_on_each_line(write_file, tmp_path):
    content = b'\xef\xbb\xbf[[104, 105], "hi"]\r\n[[104]]\r\n[[226, 152], 0]\r\n'
    tokenizer = read_tokenizer(write_file("vocabulary.txt", content))
    assert tokenizer.encode(["hih☃"])[0][:3] == [0, 1, 2]
    tokenizer.save(tmp_path)
    lines = (tmp_path / "vocabulary.jsonl").read_text(encoding="utf-8").splitlines()
    assert [bytes(json.loads(line)[0]) for line in lines] == tokenizer.entries


@pytest.mark.parametrize("line", ["[[256]]", '["hi"]', "[]", "[[1", "", "[3]"])
def test_error_gives_the_number_of_an_invalid_line(write_file, line):
    path = write_file("vocabulary.txt", f"[[1]]\n{line}\n[[2]]")
    with pytest.raises(InputError, match="line 2"):
        read_tokenizer(path)


def test_documents_are_encoded_whole_before_truncation_and_eos():
    tokenizer = GreedyTokenizer([b"a\nb", b"b a"])
    packing = SlidingWindowPacking(tokenizer, context_length=10)
    documents = ["a\nb " * 3000, "b a"]
    corpus = Corpus.from_documents("two", ([document] for document in documents))
    long_ids, short_ids = tokenizer.encode(documents)
    eos_id = tokenizer.get_special_id("eos")
    assert tokenize_corpus(corpus, packing).ids.tolist() == [*long_ids, eos_id, *short_ids, eos_id]

    truncated_stream = tokenize_corpus(corpus, packing, max_document_tokens=4)
    assert truncated_stream.ids.tolist() == [*long_ids[:4], eos_id, *short_ids, eos_id]
    assert truncated_stream.text_byte_count == len("a\nb a\nb ") + len("b a")
