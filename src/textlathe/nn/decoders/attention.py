"""Causal multi-head self-attention, with rotary position embeddings and a key-value cache."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from textlathe.nn.attention_kernels import exclude_cudnn_attention
from textlathe.nn.decoders.base import DecodingState
from textlathe.nn.dropout import Dropout

ROTARY_BASE = 1000.0  # RoPE's theta; saved models depend on this value


def compute_rotary_frequencies(head_size: int) -> Tensor:
    """Return the angle per position of each rotated pair of dimensions, [head_size / 4].

    Only the first half of a head is rotated. The second half matches on content at any distance.
    """
    pair_count = head_size // 4
    return torch.pow(ROTARY_BASE, -torch.arange(pair_count, device="cpu") / pair_count)


class RotaryEmbedding(NamedTuple):
    """RoPE: rotates queries and keys by their positions, so their product depends on the distance.

    Dimension i forms a pair with dimension i + head_size / 4.
    """

    cos: Tensor  # [..., length, head_size]; the angle is 0 in the dimensions that do not rotate
    sin: Tensor
    # [head_size, head_size]; maps each pair (a, b) to (-b, a). A matrix multiplication is faster
    # than the usual slices and concatenation.
    rotate_half: Tensor

    @classmethod
    def build_table(
        cls, context_length: int, head_size: int, device: torch.device, dtype: torch.dtype
    ) -> Self:
        """Return the embedding of every position, with cos and sin [context_length, head_size]."""
        frequencies = compute_rotary_frequencies(head_size)
        pair_count = len(frequencies)
        angles = torch.outer(torch.arange(context_length), frequencies).repeat(1, 2)
        angles = functional.pad(angles, (0, head_size - 2 * pair_count))
        pair_indices = torch.arange(pair_count)
        rotate_half = torch.zeros(head_size, head_size)
        rotate_half[pair_indices, pair_indices + pair_count] = 1
        rotate_half[pair_indices + pair_count, pair_indices] = -1
        return cls(
            cos=angles.cos().to(device, dtype),
            sin=angles.sin().to(device, dtype),
            rotate_half=rotate_half.to(device, dtype),
        )

    def select_positions(self, positions: Tensor) -> Self:
        """Return the table's entries at positions [rows or 1, length]."""
        indices = positions[:, None]  # the new axis broadcasts over the heads
        return self._replace(cos=self.cos[indices], sin=self.sin[indices])

    def rotate_heads(self, heads: Tensor) -> Tensor:
        """Rotate queries or keys, [rows, heads, length, head_size]."""
        return torch.addcmul(heads * self.cos, heads @ self.rotate_half, self.sin)


class KVCache:
    """The keys and values of one layer during generation, in a buffer that is allocated once."""

    def __init__(
        self, shape: tuple[int, int, int, int], device: torch.device, dtype: torch.dtype
    ) -> None:
        """Allocate the keys and the values, each in shape [rows, heads, capacity, head_size]."""
        self._keys = torch.empty(shape, device=device, dtype=dtype)
        self._values = torch.empty_like(self._keys)
        self._length = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Append the keys and values of new tokens, and return those of all tokens so far."""
        start = self._length
        self._length += keys.shape[2]
        self._keys[:, :, start : self._length] = keys
        self._values[:, :, start : self._length] = values
        return self._keys[:, :, : self._length], self._values[:, :, : self._length]


class CausalSelfAttention(nn.Module):
    """Each token attends to itself and to the tokens before it."""

    def __init__(
        self,
        layer_index: int,
        hidden_size: int,
        head_count: int,
        *,
        has_query_key_norm: bool,
        dropout_probability: float,
    ) -> None:
        super().__init__()
        self.layer_index = layer_index  # selects this layer's KVCache
        self.head_count = head_count
        head_size = hidden_size // head_count
        # Saved keys: the fused query, key and value projection, and the output projection.
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size)
        self.out = nn.Linear(hidden_size, hidden_size)
        # Saved keys: QK-norm, which keeps the attention logits from growing during training.
        self.query_norm = nn.LayerNorm(head_size) if has_query_key_norm else nn.Identity()
        self.key_norm = nn.LayerNorm(head_size) if has_query_key_norm else nn.Identity()
        self.dropout = Dropout(dropout_probability)  # on the attention weights

    def forward(
        self, hidden_states: Tensor, rotary: RotaryEmbedding | None, state: DecodingState | None
    ) -> Tensor:
        """Map hidden_states [rows, length, hidden_size] to an output of the same shape."""
        query, key, value = self._project_heads(hidden_states, rotary)
        if state is not None:
            key, value = state.cache[self.layer_index].extend(key, value)

        if self.training and query.is_cpu:  # the fused kernel's backward pass is slow on a CPU
            head_outputs = self.dropout(_compute_causal_weights(query, key)) @ value
        else:
            key_mask = None if state is None else state.key_mask
            # After the prefill, the one new token may see the whole cache, except for padding.
            is_single_token = state is not None and state.positions is not None
            with exclude_cudnn_attention(query.device):
                head_outputs = functional.scaled_dot_product_attention(
                    query,
                    key,
                    value,
                    attn_mask=None if key_mask is None else key_mask[:, None, None],
                    dropout_p=self.dropout.p if self.training else 0.0,
                    is_causal=not is_single_token,
                )
        # [rows, heads, length, head_size] -> [rows, length, hidden_size]
        output: Tensor = self.out(head_outputs.transpose(1, 2).flatten(2))
        return output

    def compute_weights(self, hidden_states: Tensor, rotary: RotaryEmbedding | None) -> Tensor:
        """Return the attention weights [rows, heads, length, length], for inspection."""
        query, key, _ = self._project_heads(hidden_states, rotary)
        return _compute_causal_weights(query, key)

    def _project_heads(
        self, hidden_states: Tensor, rotary: RotaryEmbedding | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries, keys and values, each [rows, heads, length, head_size]."""
        qkv = self.qkv(hidden_states).unflatten(2, (3, self.head_count, -1))
        query, key, value = (projection.transpose(1, 2) for projection in qkv.unbind(2))
        query = self.query_norm(query)
        key = self.key_norm(key)
        if rotary is not None:
            query = rotary.rotate_heads(query)
            key = rotary.rotate_heads(key)
        return query, key, value


def _compute_causal_weights(query: Tensor, key: Tensor) -> Tensor:
    """Return softmax(query key^T / sqrt(head_size) + mask), [rows, heads, length, length]."""
    row_count, head_count, length, head_size = query.shape
    causal_mask = query.new_full((length, length), -math.inf).triu_(1)  # 0 up to the diagonal
    logits = torch.baddbmm(
        causal_mask, query.flatten(0, 1), key.flatten(0, 1).mT, alpha=head_size**-0.5
    )
    return logits.softmax(dim=-1).view(row_count, head_count, length, length)
