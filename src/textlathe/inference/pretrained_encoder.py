"""Open a pretrained encoder for either backend: everything except its transformer's weights.

torch is imported only for files that nothing else can read.
"""

from dataclasses import dataclass
from pathlib import Path

import tokenizers

from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.encoders import files
from textlathe.encoders.pooling import Pooling
from textlathe.encoders.specification import (
    EncoderSpecification,
    fetch_pretrained_model,
    read_specification,
)
from textlathe.runtime import hub
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.extras import require_torch
from textlathe.runtime.hub_download import SAFETENSORS_FILE, TOKENIZER_FILE


@dataclass(frozen=True)
class PretrainedEncoder:
    """An encoder whose files are all in specification.directory or below it."""

    specification: EncoderSpecification
    tokenizer: EncoderTokenizer  # adds the prompt
    pooling: Pooling


def open_encoder(
    reference: str,
    *,
    max_tokens: int | None = None,
    cap_max_tokens: bool = True,
    prefix: str | None = None,
    max_chunks: int = 1,
) -> PretrainedEncoder:
    """Download an encoder if necessary, and load its tokenizer and its pooling.

    Args:
        reference: A directory, a hub name, or name@revision.
        max_tokens: The most tokens in one chunk. None means the encoder's maximum length.
        cap_max_tokens: Whether that maximum length caps max_tokens. The number of position
            embeddings always does.
        prefix: The text before each input. None means the encoder's prompt.
        max_chunks: The maximum number of chunks of a single text.
    """
    fetch_pretrained_model(reference)
    specification = read_specification(reference)
    prefix = specification.prompt if prefix is None else prefix
    limit = specification.max_length if cap_max_tokens else specification.position_count
    max_tokens = min(max_tokens or specification.max_length, limit)
    with hub.translate_errors(reference):
        backend = _load_tokenizer(specification)
        if specification.lowercases:
            files.add_lowercasing(backend)
        pooling = files.build_pooling(specification, backend, prefix, _read_dense_weights)
    tokenizer = EncoderTokenizer(backend, max_tokens, prefix, max_chunks)
    return PretrainedEncoder(specification, tokenizer, pooling)


def _load_tokenizer(specification: EncoderSpecification) -> tokenizers.Tokenizer:
    if specification.is_static or (specification.directory / TOKENIZER_FILE).is_file():
        return files.read_tokenizer(specification)

    require_torch(f"The encoder {specification.name}, which has no {TOKENIZER_FILE},")
    from textlathe.nn import pretrained

    return pretrained.convert_tokenizer(specification.directory)


def _read_dense_weights(directory: Path) -> dict[str, FloatArray]:
    if (directory / SAFETENSORS_FILE).is_file():
        return files.read_float_arrays(directory / SAFETENSORS_FILE)

    require_torch(f"The encoder's module {directory.name}, which has no {SAFETENSORS_FILE},")
    from textlathe.nn import pretrained

    return pretrained.read_pytorch_arrays(directory)
