"""Tokenization of texts and pairs for an encoder."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
from tokenizers import processors

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.storage.manifest import UnsupportedFeatureError

CLS_ID = 0
PAD_ID = 1
SEP_ID = 2
POST_PROCESSORS = {
    "none": None,
    "bert": processors.BertProcessing(("[SEP]", SEP_ID), ("[CLS]", CLS_ID)),
    "roberta": processors.RobertaProcessing(("[SEP]", SEP_ID), ("[CLS]", CLS_ID)),
    "byte_level": processors.ByteLevel(),
    "template": processors.TemplateProcessing(
        single="$A [SEP]",
        pair="$B:1 [SEP]:1 $A [CLS]:2",
        special_tokens=[("[SEP]", SEP_ID), ("[CLS]", CLS_ID)],
    ),
    "sequence": processors.Sequence(
        [processors.ByteLevel(), processors.BertProcessing(("[SEP]", SEP_ID), ("[CLS]", CLS_ID))]
    ),
}


@pytest.fixture
def backend(encoder_directory):
    return tokenizers.Tokenizer.from_file(str(Path(encoder_directory, "tokenizer.json")))


def create_text(words, word_count):
    return " ".join(itertools.islice(itertools.cycle(words), word_count))


def test_only_the_longer_text_of_a_pair_is_truncated(backend):
    inputs = InputBatch(["my " * 8, "my " * 30], ["parcel", "parcel parcel"])
    tokens = EncoderTokenizer(backend, max_tokens=12)(inputs)
    assert tokens.is_truncated.tolist() == [False, True]
    assert tokens.lengths.tolist() == [12, 12]
    _, token_type_ids, _ = tokens.pad(PAD_ID)
    assert token_type_ids.sum(axis=1).tolist() == [2, 3]  # the second text and its [SEP]


def test_special_token_in_a_text_is_encoded_as_ordinary_text(backend):
    tokens = EncoderTokenizer(backend, max_tokens=12)(InputBatch(["my [SEP] parcel"]))
    assert tokens.get_row(0).tolist().count(SEP_ID) == 1


@pytest.mark.parametrize("post_processor", POST_PROCESSORS)
@pytest.mark.parametrize("max_tokens", [11, 12])
def test_pairs_equal_the_library_encoding(backend, post_processor, max_tokens):
    backend.post_processor = POST_PROCESSORS[post_processor]
    word_counts = list(itertools.product(range(27), repeat=2))
    inputs = InputBatch(
        [create_text(["my", "is", "the"], word_count) for word_count, _ in word_counts],
        [create_text(["with", "help"], word_count) for _, word_count in word_counts],
    )
    tokens = EncoderTokenizer(backend, max_tokens)(inputs)
    encodings = backend.encode_batch_fast(list(inputs.iterate_rows()))

    ids_by_row = [tokens.get_row(row_index).tolist() for row_index in range(len(inputs))]
    assert ids_by_row == [encoding.ids for encoding in encodings]
    expected_type_ids = [type_id for encoding in encodings for type_id in encoding.type_ids]
    assert tokens.token_type_ids.tolist() == expected_type_ids
    assert tokens.is_truncated.tolist() == [bool(encoding.overflowing) for encoding in encodings]


@pytest.mark.parametrize("has_pairs", [False, True])
def test_batch_size_does_not_affect_the_tokens(backend, make_dataset, monkeypatch, has_pairs):
    texts, _ = make_dataset(50)
    inputs = InputBatch(texts, texts[::-1] if has_pairs else None)
    tokenizer = EncoderTokenizer(backend, max_tokens=8, max_chunks=2)
    expected = tokenizer(inputs)
    monkeypatch.setattr("textlathe.data.tokenization.encoder_tokenizer._MAX_BATCH_CHARACTERS", 60)
    actual = tokenizer(inputs)
    for name in ("ids", "token_type_ids", "lengths", "starts", "is_truncated"):
        assert getattr(actual, name).tolist() == getattr(expected, name).tolist()


def test_input_config_round_trips_and_rejects_unknown_keys(backend, tmp_path):
    EncoderTokenizer(backend, max_tokens=8, prefix="query: ", max_chunks=2).save(tmp_path)
    config_path = tmp_path / "input.json"
    expected = {"max_tokens": 8, "prefix": "query: ", "windows": 2}
    assert json.loads(config_path.read_text()) == expected
    EncoderTokenizer.load(tmp_path).save(tmp_path)
    assert json.loads(config_path.read_text()) == expected

    config_path.write_text(json.dumps(expected | {"suffix": "."}))
    with pytest.raises(UnsupportedFeatureError, match="unknown key 'suffix'"):
        EncoderTokenizer.load(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced on Linux only")
def test_long_pairs_are_tokenized_within_two_gigabytes(encoder_directory):
    script = """
import resource, sys, tokenizers
from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
texts = ["a," * 1500] * 2048
tokenizer = EncoderTokenizer(tokenizers.Tokenizer.from_file(sys.argv[1]), max_tokens=256)
tokens = tokenizer(InputBatch(texts, texts))
print(tokens.lengths.sum(), tokens.is_truncated.sum())
"""
    # Each thread reserves address space, so the limit must not depend on the core count.
    environment = os.environ | {"RAYON_NUM_THREADS": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script, str(Path(encoder_directory, "tokenizer.json"))]
    result = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=120, check=True
    )
    assert result.stdout.split() == [str(2048 * 256), "2048"]
