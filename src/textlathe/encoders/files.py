"""Load an encoder's tokenizer, pooling or table from its files, without transformers."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors
import tokenizers
from safetensors.numpy import load_file
from tokenizers import normalizers

from textlathe.encoders.modules import read_optional_json
from textlathe.encoders.pooling import DenseLayer, Pooling
from textlathe.encoders.specification import EncoderSpecification
from textlathe.encoders.static_table import StaticTable
from textlathe.runtime import hub
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.hub_download import SAFETENSORS_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE

# transformers builds the normalizer of these classes from tokenizer_config.json.
_BERT_TOKENIZER_CLASSES = ("Bert", "DistilBert", "Electra", "MPNet")
_FLOAT_DTYPES = {"F16": np.float16, "F32": np.float32, "F64": np.float64}


def has_safetensors(directory: Path) -> bool:
    """Return whether directory has weights that can be read without torch, sharded or not."""
    file_names = (SAFETENSORS_FILE, f"{SAFETENSORS_FILE}.index.json")
    return any((directory / file_name).is_file() for file_name in file_names)


def read_tokenizer(specification: EncoderSpecification) -> tokenizers.Tokenizer:
    """Return the tokenizer in tokenizer.json. That of a static table adds no special tokens."""
    tokenizer = tokenizers.Tokenizer.from_file(str(specification.directory / TOKENIZER_FILE))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if specification.is_static:
        tokenizer.post_processor = None
        return tokenizer
    config = read_optional_json(specification.directory / TOKENIZER_CONFIG_FILE)
    normalizer = tokenizer.normalizer
    has_bert_class = (config.get("tokenizer_class") or "Bert").startswith(_BERT_TOKENIZER_CLASSES)
    if has_bert_class and isinstance(normalizer, normalizers.BertNormalizer):
        normalizer.lowercase = config.get("do_lower_case", normalizer.lowercase)
    return tokenizer


def add_lowercasing(tokenizer: tokenizers.Tokenizer) -> None:
    """Make lowercasing the first step of tokenizer, so that it is saved with tokenizer.json."""
    steps = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *steps])


def read_float_arrays(path: Path) -> dict[str, FloatArray]:
    """Return the tensors of a safetensors file in float32. NumPy has no bfloat16 of its own."""
    arrays: dict[str, FloatArray] = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        if tensor["dtype"] == "BF16":  # the upper half of a float32
            bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
            values = bits.view(np.float32)
        else:
            values = np.frombuffer(tensor["data"], _FLOAT_DTYPES[tensor["dtype"]])
        arrays[name] = values.astype(np.float32).reshape(tensor["shape"])
    return arrays


def build_pooling(
    specification: EncoderSpecification,
    tokenizer: tokenizers.Tokenizer,
    prompt: str,
    read_weights: Callable[[Path], dict[str, FloatArray]],
) -> Pooling:
    """Return the pooling for inputs that start with prompt.

    read_weights returns the arrays in the directory of a dense module.
    """
    modules = specification.modules
    dense_layers = []
    for directory, activation in modules.dense_modules:
        arrays = read_weights(directory)
        weight = arrays["linear.weight"]
        bias = arrays.get("linear.bias", np.zeros(len(weight), np.float32))
        dense_layers.append(DenseLayer(weight, bias, activation))
    skipped_token_count = 0
    if prompt and not modules.pools_prompt:
        is_special = tokenizer.encode(prompt).special_tokens_mask
        skipped_token_count = len(is_special) - is_special[-1]  # without a final [SEP]
    return Pooling(modules.pooling_modes, skipped_token_count, tuple(dense_layers))


def read_static_table(
    specification: EncoderSpecification, tokenizer: tokenizers.Tokenizer
) -> StaticTable:
    """Read a downloaded table of model2vec or of sentence-transformers' StaticEmbedding."""
    with hub.translate_errors(specification.name):
        arrays = load_file(specification.directory / SAFETENSORS_FILE)
        is_model2vec = "embeddings" in arrays
        vectors = arrays["embeddings" if is_model2vec else "embedding.weight"]
        vectors = vectors.astype(np.float32)
        if "mapping" in arrays:  # Tokens share the vectors of a quantized vocabulary.
            vectors = vectors[arrays["mapping"]]
        if "weights" in arrays:
            vectors *= arrays["weights"][:, None]
        if len(vectors) < tokenizer.get_vocab_size():
            raise ValueError(
                f"its vocabulary has {tokenizer.get_vocab_size():,} tokens, but its table has "
                f"{len(vectors):,} rows"
            )
    is_pooled = np.ones(len(vectors), bool)
    if is_model2vec and (unknown_id := _find_unknown_id(tokenizer)) is not None:
        is_pooled[unknown_id] = False
    return StaticTable(vectors, is_pooled)


def _find_unknown_id(tokenizer: tokenizers.Tokenizer) -> int | None:
    model = json.loads(tokenizer.to_str())["model"]  # A Unigram model has no attribute for it.
    token = model.get("unk_token")
    unknown_id: int | None = tokenizer.token_to_id(token) if token else model.get("unk_id")
    return unknown_id
