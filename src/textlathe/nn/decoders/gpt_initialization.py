"""The initial weights of a new GPT, chosen by the recipe key model.start.

"normal" is GPT-1's initialization. With "copying", each block starts as the identity function,
except for a hand-built induction circuit, which a short run would spend most of its time finding.
"""

import math

import torch
from torch import Tensor, nn

from textlathe.nn.decoders.attention import CausalSelfAttention, compute_rotary_frequencies
from textlathe.nn.decoders.gpt import GPT, Block, GPTConfig

_GPT1_STD = 0.02
_COUNT_SMOOTHING = 0.5  # gives tokens that never occur a finite output bias

# The remaining constants are for model.start = "copying".
_EMBEDDING_STD = 0.06
_INPUT_GAIN = 0.6  # of a matrix whose input is a normalized hidden state

_PREVIOUS_TOKEN_NOISE_SCALE = 0.1  # of the random query and key weights that remain in this head
_PREVIOUS_TOKEN_BIAS = 3  # the magnitude of its constant queries and keys
_PREVIOUS_TOKEN_NORM_GAIN = 1.5  # sharpens its attention
_PREVIOUS_TOKEN_OUTPUT_GAIN = 2  # as a multiple of the embeddings' scale
_INDUCTION_NOISE_SCALE = 0.3
_INDUCTION_OUTPUT_GAIN = 0.5


@torch.no_grad()
def initialize_gpt(config: GPTConfig, token_counts: Tensor, pad_id: int | None = None) -> GPT:
    """Return a new GPT, given the count of each token in the corpus, [vocabulary]."""
    network = GPT(config, len(token_counts))
    blocks = [block for block in network.blocks if isinstance(block, Block)]
    # Input projections read the residual stream, and output projections add to it.
    if config.start == "normal":
        embedding_std = _GPT1_STD
        input_std = _GPT1_STD
        output_std = _GPT1_STD / math.sqrt(2 * config.layers)  # each layer adds two branches
    else:
        embedding_std = _EMBEDDING_STD
        input_std = _INPUT_GAIN / math.sqrt(config.width)
        output_std = 0.0

    network.words.normal_(std=embedding_std)
    if network.places is not None:
        network.places.normal_(std=embedding_std)
    for block in blocks:
        _initialize_linear(block.attention.qkv, input_std)
        _initialize_linear(block.up, input_std)
        _initialize_linear(block.attention.out, output_std)
        _initialize_linear(block.down, output_std)
    if pad_id is not None:
        network.words[pad_id] = 0
    if network.word_bias is not None:  # the model starts near the unigram distribution
        smoothed_counts = token_counts + _COUNT_SMOOTHING
        network.word_bias.copy_((smoothed_counts / smoothed_counts.sum()).log())
    if config.start == "copying" and config.layers > 1 and config.positions == "rotary":
        _initialize_induction_circuit(blocks[0].attention, blocks[-1].attention, config)
    return network


def _initialize_linear(layer: nn.Linear, std: float) -> None:
    layer.weight.normal_(std=std)
    if layer.bias is not None:
        layer.bias.zero_()


def _initialize_induction_circuit(
    first_attention: CausalSelfAttention, last_attention: CausalSelfAttention, config: GPTConfig
) -> None:
    """Make the model predict B after "... A B ... A", with head 0 of two layers.

    The previous-token head writes at each position which token came before. The induction head
    attends to the positions at which that is the current token, and copies the token there.
    """
    basis = nn.init.orthogonal_(torch.empty(config.width, config.width))
    # Two subspaces of the residual stream, each [head_size, width].
    token_subspace = basis[: config.head_size]
    previous_token_subspace = basis[-config.head_size :]
    _initialize_previous_token_head(
        first_attention, token_subspace, previous_token_subspace, config
    )
    _initialize_induction_head(last_attention, token_subspace, previous_token_subspace)


def _initialize_previous_token_head(
    attention: CausalSelfAttention,
    token_subspace: Tensor,
    previous_token_subspace: Tensor,
    config: GPTConfig,
) -> None:
    head_size, width = token_subspace.shape
    query_weight, key_weight, value_weight = attention.qkv.weight.view(3, width, width)
    query_bias, key_bias, _ = attention.qkv.bias.view(3, width)
    query_weight[:head_size] *= _PREVIOUS_TOKEN_NOISE_SCALE
    key_weight[:head_size] *= _PREVIOUS_TOKEN_NOISE_SCALE

    # The biases make queries and keys nearly constant. The query is the key rotated back by one
    # position, so RoPE aligns them at a distance of 1. Only high frequencies resolve that distance.
    frequencies = compute_rotary_frequencies(head_size)
    pair_count = len(frequencies)
    used_count = pair_count // 2
    angles = frequencies[:used_count]
    key_bias[:used_count] = _PREVIOUS_TOKEN_BIAS
    query_bias[:used_count] = _PREVIOUS_TOKEN_BIAS * angles.cos()
    query_bias[pair_count : pair_count + used_count] = -_PREVIOUS_TOKEN_BIAS * angles.sin()
    for norm in (attention.query_norm, attention.key_norm):
        if isinstance(norm, nn.LayerNorm):
            norm.weight.fill_(_PREVIOUS_TOKEN_NORM_GAIN)

    value_weight[:head_size] = _INPUT_GAIN * token_subspace
    output_gain = _PREVIOUS_TOKEN_OUTPUT_GAIN * _EMBEDDING_STD * config.embedding_scale
    attention.out.weight[:, :head_size] = output_gain * previous_token_subspace.T


def _initialize_induction_head(
    attention: CausalSelfAttention, token_subspace: Tensor, previous_token_subspace: Tensor
) -> None:
    head_size, width = token_subspace.shape
    query_weight, key_weight, value_weight = attention.qkv.weight.view(3, width, width)
    query_weight[:head_size] *= _INDUCTION_NOISE_SCALE
    key_weight[:head_size] *= _INDUCTION_NOISE_SCALE
    # The match must not depend on distance, so it uses the half that RoPE does not rotate.
    unrotated = slice(head_size // 2, head_size)
    query_weight[unrotated] = _INPUT_GAIN * token_subspace[unrotated]
    key_weight[unrotated] = _INPUT_GAIN * previous_token_subspace[unrotated]
    # With tied embeddings, copying a token's hidden state raises that token's logit.
    value_weight.copy_(_INPUT_GAIN * torch.eye(width))
    attention.out.weight.copy_(_INDUCTION_OUTPUT_GAIN * torch.eye(width))
