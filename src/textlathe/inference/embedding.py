"""Embed texts with a pretrained encoder, or with the encoder of a classifier's member."""

import os
import warnings
from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

from textlathe.data.frames import convert_to_inputs
from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.encoders.static_table import StaticTable
from textlathe.errors import InputError
from textlathe.inference.scorers.base import Scorer, select_neural_scorers
from textlathe.inference.scorers.probe import ProbeScorer, l2_normalize
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.hardware import detect_hardware
from textlathe.storage.layout import StrPath

type _EmbeddingFunction = Callable[[TokenizedBatch], FloatArray]

_DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@runtime_checkable
class _EmbeddingNetwork(Protocol):
    def embed(self, tokens: TokenizedBatch, /) -> FloatArray:
        """Return the vectors [rows, size] that the classification head reads."""


def embed(
    texts: object,
    encoder: StrPath = _DEFAULT_ENCODER,
    *,
    prefix: str | None = None,
    normalize: bool | None = None,
    device: str | None = None,
) -> FloatArray:
    """Embed texts with a pretrained encoder, as its authors specify. Each call loads the encoder.

    Args:
        texts: A list, array or column of strings. Each is truncated to the encoder's limit.
        encoder: A hub name, name@revision or directory of a transformer or of a static table.
        prefix: The text before each input. None means the encoder's own prompt.
        normalize: Whether to scale each embedding to unit length. None follows the encoder.
        device: "cpu", "cuda" or "mps". None means the best available.

    Returns:
        A float32 array of shape [rows, embedding size].

    Raises:
        InputError: texts is invalid, or the encoder is unavailable or has an unsupported module.
    """
    # These import the hub client, which a loaded classifier never needs.
    from textlathe.encoders.specification import describe_unknown_modules
    from textlathe.inference.embedder import open_embedder
    from textlathe.inference.pretrained_encoder import open_encoder

    inputs = convert_to_single_texts(texts)
    hardware = detect_hardware(device)
    reference = os.fspath(encoder)
    pretrained = open_encoder(reference, prefix=prefix)
    if warning := describe_unknown_modules(reference):
        warnings.warn(warning, stacklevel=2)
    # Whether int8 passes its check depends on the texts, so separate calls could disagree.
    embedder = open_embedder(
        pretrained,
        hardware,
        _ensure_one_row(inputs),
        engine="float32" if hardware.is_cpu else "torch",
    )
    vectors = _compute_embeddings(inputs, embedder.tokenizer, embedder.network.run)
    if normalize is None:
        normalize = pretrained.specification.modules.normalizes
    return l2_normalize(vectors) if normalize else vectors


def embed_with_member(
    scorers: Mapping[str, Scorer], member_name: str | None, inputs: InputBatch
) -> FloatArray:
    """Return unit-length embeddings from member_name, or else from the first member.

    A static table is the default only if no member has a transformer.
    """
    neural_scorers = select_neural_scorers(scorers)
    functions: dict[str, _EmbeddingFunction] = {}
    for scorer_name, scorer in neural_scorers.items():
        if isinstance(scorer, ProbeScorer):
            functions[scorer_name] = scorer.network.run
        elif isinstance(scorer.network, _EmbeddingNetwork):
            functions[scorer_name] = scorer.network.embed
    if not functions:
        raise InputError(
            f"This model has no encoder: its members are {', '.join(scorers)}. Train it with "
            "model='probe' or model='encoder', or call textlathe.embed(texts)."
        )
    name = member_name
    if name is None:
        name = min(
            functions, key=lambda each: isinstance(neural_scorers[each].network, StaticTable)
        )
    if name not in functions:
        raise InputError(f"member={name!r} is not one of the encoders {', '.join(functions)}.")
    return l2_normalize(
        _compute_embeddings(inputs, neural_scorers[name].tokenizer, functions[name])
    )


def convert_to_single_texts(texts: object) -> InputBatch:
    """Return the inputs in texts, or raise InputError if they are pairs."""
    inputs, _ = convert_to_inputs(texts)
    if inputs.second is not None:
        raise InputError("embed takes single texts, not pairs. Embed each side separately.")
    return inputs


def _compute_embeddings(
    inputs: InputBatch, tokenizer: EncoderTokenizer, function: _EmbeddingFunction
) -> FloatArray:
    return function(tokenizer(_ensure_one_row(inputs)))[: len(inputs)]


def _ensure_one_row(inputs: InputBatch) -> InputBatch:
    """A network needs a row to run, and only its output gives the width of an empty result."""
    return inputs if len(inputs) else InputBatch(["a"])
