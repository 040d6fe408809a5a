"""Inspection of a language model: nearest tokens, attention weights and gradient norms."""

import copy
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from textlathe.data.corpus.sequence_packing import IGNORE_INDEX, ContiguousPacking, SequencePacking
from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.errors import InputError
from textlathe.generation.results import (
    AttentionSummary,
    InspectionResult,
    NearestTokens,
    Neighbor,
)
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.linear_cross_entropy import compute_next_token_loss
from textlathe.runtime.array_types import IntArray

_DEFAULT_WORDS = ("linux", "python", "code", "system", "file")
_DEFAULT_TEXT = "When a process opens a file, the kernel gives the process a number for that file"
_NEIGHBOR_COUNT = 6
_MAX_GRADIENT_TOKENS = 2048

# Both match parameter names: those of textlathe's decoders, and for blocks, those of transformers.
_BLOCK_INDEX_PATTERN = re.compile(r"(?:^|\.)(?:blocks|layers?|h)\.(\d+)\.")
_LAYER_LABELS = {"words": "embeddings", "word_bias": "output bias", "places": "positions"}


def inspect_network(
    network: Decoder,
    packing: SequencePacking,
    text: str | None,
    words: Sequence[str],
    corpus_ids: IntArray | None,
) -> InspectionResult:
    """Return the tokens nearest to words, the attention within text, and the gradient norms.

    The gradient is that of the loss on corpus_ids, or on text if corpus_ids is None.
    """
    network = copy.deepcopy(network).float().eval()  # the caller's dtype and gradients stay
    tokenizer = packing.tokenizer
    if text is None:
        text = _DEFAULT_TEXT
    text_ids = tokenizer.encode([text])[0]
    if len(text_ids) < 2:
        raise InputError("The text to inspect needs two tokens or more: its last one is predicted.")
    words = words or _choose_default_words(tokenizer, text)
    gradient_ids = np.array(text_ids) if corpus_ids is None else corpus_ids
    return {
        "nearest": find_nearest_tokens(network, tokenizer, words),
        "attention": _summarize_attention(network, packing, text_ids),
        "gradients": _compute_gradient_norms(network, packing, gradient_ids),
    }


def _choose_default_words(tokenizer: LMTokenizer, text: str) -> list[str]:
    """Return the default words that are single tokens, or else the longest words of text."""
    known_words = [word for word in _DEFAULT_WORDS if len(_encode_word(word, tokenizer)) == 1]
    return known_words or sorted(dict.fromkeys(text.split()), key=len)[-len(_DEFAULT_WORDS) :]


@torch.no_grad()
def find_nearest_tokens(
    network: Decoder, tokenizer: LMTokenizer, words: Sequence[str]
) -> list[NearestTokens]:
    """Return the tokens whose output embeddings have the highest cosine with each word's.

    A word of several tokens is represented by the mean of their normalized embeddings.
    """
    output_weight, _ = network.output_parameters
    embeddings = functional.normalize(output_weight[: len(tokenizer)].float(), dim=1)
    results: list[NearestTokens] = []
    for word in words:
        word_ids = _encode_word(word, tokenizer)
        if not word_ids:
            continue
        cosines = embeddings @ functional.normalize(embeddings[word_ids].mean(dim=0), dim=0)
        cosines[word_ids + tokenizer.special_ids] = -1  # ranks them last
        top_cosines, top_ids = cosines.topk(min(_NEIGHBOR_COUNT, len(cosines)))
        top_tokens = _decode_tokens(top_ids.tolist(), tokenizer)
        neighbors: list[Neighbor] = [
            {"token": token, "cosine": cosine}
            for token, cosine in zip(top_tokens, top_cosines.tolist(), strict=True)
        ]
        word_tokens = _decode_tokens(word_ids, tokenizer)
        results.append({"word": word, "tokens": word_tokens, "neighbours": neighbors})
    return results


@torch.no_grad()
def _summarize_attention(
    network: Decoder, packing: SequencePacking, token_ids: list[int]
) -> AttentionSummary | None:
    """Return each layer's attention as it predicts the last of token_ids, if it has attention."""
    target_id = token_ids[-1]
    context_ids = packing.truncate_to_context(packing.add_prompt_prefix(token_ids[:-1]))
    input_ids = torch.tensor(context_ids, device=network.device)
    layer_weights = network.compute_attention_weights(input_ids)  # each [heads, length]
    if not layer_weights:
        return None
    last_hidden_state = network(input_ids[None])[0, -1]
    probabilities = functional.linear(last_hidden_state, *network.output_parameters).softmax(dim=0)
    predicted_id = int(probabilities.argmax())
    target_token, predicted_token = _decode_tokens([target_id, predicted_id], packing.tokenizer)
    return {
        "tokens": _decode_tokens(context_ids, packing.tokenizer),
        "layers": [weights.mean(dim=0).tolist() for weights in layer_weights],
        "next": {"token": target_token, "probability": float(probabilities[target_id])},
        "guess": {"token": predicted_token, "probability": float(probabilities[predicted_id])},
    }


@torch.enable_grad()
def _compute_gradient_norms(
    network: Decoder, packing: SequencePacking, token_ids: IntArray
) -> dict[str, float]:
    """Return by layer the gradient norm of the mean loss on evenly spaced sequences."""
    if not packing.count_sequences(len(token_ids)):  # GPT-1's packing drops a short sequence
        packing = ContiguousPacking(packing.tokenizer, len(token_ids))
    sequence_count = packing.count_sequences(len(token_ids))
    sample_count = min(sequence_count, max(1, _MAX_GRADIENT_TOKENS // packing.stride))
    sequence_indices = np.linspace(0, sequence_count - 1, sample_count, dtype=int)
    inputs, targets = (
        torch.as_tensor(array, device=network.device)
        for array in packing.build_sequences(token_ids, sequence_indices)
    )
    is_scored = targets != IGNORE_INDEX
    network.requires_grad_()
    hidden_states = network(inputs)[is_scored]  # [tokens, hidden_size]
    weight, bias = network.output_parameters
    loss_sum = compute_next_token_loss(hidden_states, weight, bias, targets[is_scored])
    (loss_sum / len(hidden_states)).backward()

    squared_norms: dict[str, float] = defaultdict(float)
    for name, parameter in network.named_parameters():
        if parameter.grad is not None:
            # A custom window model may use a sparse embedding.
            squared_norms[_get_layer_label(name)] += parameter.grad.to_dense().square().sum().item()
    return {label: squared_norm**0.5 for label, squared_norm in squared_norms.items()}


def _get_layer_label(parameter_name: str) -> str:
    """Return "block N" for a parameter within a block, or else the name of its module."""
    if match := _BLOCK_INDEX_PATTERN.search(parameter_name):
        return f"block {int(match[1]) + 1}"
    module_name = next(
        part
        for part in reversed(parameter_name.split("."))
        if part not in ("weight", "bias") and not part.isdecimal()
    )
    return _LAYER_LABELS.get(module_name, module_name)


def _encode_word(word: str, tokenizer: LMTokenizer) -> list[int]:
    """Encode word after a space, as within a sentence, unless it has fewer tokens without."""
    return min(tokenizer.encode([f" {word}", word]), key=len)


def _decode_tokens(token_ids: Sequence[int], tokenizer: LMTokenizer) -> list[str]:
    return [tokenizer.decode([token_id], keep_special_tokens=True) for token_id in token_ids]
