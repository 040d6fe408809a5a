"""A batch of texts concatenated without padding, and self-attention within each text.

Most of an encoder's work is in linear layers, which treat each token separately and so need no
padding. Hidden states are therefore packed as [tokens, ...]. Only attention and pooling scatter
them into the padded layout [rows, max_length, ...].
"""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.dropout import apply_dropout

# A CPU compiles and caches kernels for each new shape, so sizes are rounded up there, to multiples
# of at most these values.
_MAX_LENGTH_MULTIPLE = 16
_MAX_TOKEN_COUNT_MULTIPLE = 64
_SIGNIFICANT_SIZE_BITS = 5  # rounding then adds at most 1/16

_FLASH_HEAD_SIZE_MULTIPLE = 8
_FLASH_MAX_HEAD_SIZE = 128


class PackedBatch:
    """The packed inputs of some rows, with the indices that map them to the padded layout.

    Attributes:
        input_ids: [tokens]. On a CPU, this includes a few padding tokens that round its size up.
        token_type_ids: [tokens]
        position_ids: [tokens], the position of each token within its row.
    """

    def __init__(self, tokens: TokenizedBatch, device: torch.device) -> None:
        input_ids, token_type_ids, mask = tokens.pad(0)  # each [rows, max_length]
        token_count = int(mask.sum())
        if device.type == "cpu":
            length = mask.shape[1]
            padding = ((0, 0), (0, _round_size_up(length, _MAX_LENGTH_MULTIPLE) - length))
            input_ids = np.pad(input_ids, padding)
            token_type_ids = np.pad(token_type_ids, padding)
            mask = np.pad(mask, padding)
            token_count = _round_size_up(token_count, _MAX_TOKEN_COUNT_MULTIPLE)
        self._row_count, self._max_length = mask.shape
        # Indices into the flattened padded layout: the real tokens, then padding up to token_count.
        flat_indices = np.sort(np.argsort(-mask.ravel(), kind="stable")[:token_count])
        row_starts = np.arange(self._row_count + 1) * self._max_length

        def to_tensor(array: ArrayLike) -> Tensor:
            return torch.as_tensor(array, dtype=torch.long, device=device)

        self.input_ids = to_tensor(input_ids.flat[flat_indices])
        self.token_type_ids = to_tensor(token_type_ids.flat[flat_indices])
        # Padding gets position 0, because max_length can exceed the position embedding table.
        self.position_ids = to_tensor(flat_indices % self._max_length * mask.flat[flat_indices])
        self._flat_indices = to_tensor(flat_indices)
        self._row_offsets = to_tensor(np.searchsorted(flat_indices, row_starts))  # [rows + 1]
        # [rows, 1, 1, max_length], which broadcasts over heads and queries
        self._key_mask = torch.as_tensor(mask > 0, device=device)[:, None, None]
        self._has_padding = not mask.all()
        self._fills_padded_layout = len(flat_indices) == mask.size

    def select_cls_states(self, hidden_states: Tensor) -> Tensor:
        """Return each row's first token: [tokens, hidden_size] -> [rows, hidden_size]."""
        return hidden_states[self._row_offsets[:-1]]

    def pad_states(self, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
        """Return states [rows, max_length, hidden_size], and their mask [rows, max_length]."""
        return self._unpack_rows(hidden_states), self._key_mask[:, 0, 0]

    def compute_attention(
        self, query: Tensor, key: Tensor, value: Tensor, dropout: nn.Dropout
    ) -> Tensor:
        """Return the attention output within each row, in the shape of query.

        key and value are [tokens, heads, head_size]. query has that shape too, or is
        [rows, heads, head_size] if only the first token of each row attends.
        """
        dropout_probability = dropout.p if dropout.training else 0.0
        has_all_queries = len(query) == len(key)
        if has_all_queries and not dropout_probability and _has_varlen_kernel(query):
            return self._compute_varlen_attention(query, key, value)

        query = self._unpack_rows(query) if has_all_queries else query[:, None]
        query = query.transpose(1, 2)  # [rows, heads, queries, head_size]
        key = self._unpack_rows(key).transpose(1, 2)  # [rows, heads, max_length, head_size]
        value = self._unpack_rows(value).transpose(1, 2)
        if dropout.training and query.is_cpu:  # the fused kernel's backward pass is slow on a CPU
            query = query.contiguous() * query.shape[-1] ** -0.5
            logits = query @ key.contiguous().mT  # [rows, heads, queries, max_length]
            if self._has_padding:
                logits += torch.where(self._key_mask, 0, -math.inf).to(logits.dtype)
            output = apply_dropout(logits.softmax(dim=-1), dropout) @ value
        else:
            output = functional.scaled_dot_product_attention(
                query,
                key,
                value,
                attn_mask=self._key_mask if self._has_padding else None,
                dropout_p=dropout_probability,
            )
        output = output.transpose(1, 2).flatten(0, 1)  # [rows * queries, heads, head_size]
        if has_all_queries and not self._fills_padded_layout:
            return output.index_select(0, self._flat_indices)
        return output

    def _compute_varlen_attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Run FlashAttention directly on the packed layout."""
        from torch.nn.attention.varlen import varlen_attn  # slow to import

        offsets = self._row_offsets.int()
        length = self._max_length
        output = varlen_attn(query, key, value, offsets, offsets, length, length)
        assert isinstance(output, Tensor)
        return output

    def _unpack_rows(self, packed: Tensor) -> Tensor:
        """Scatter [tokens, ...] into [rows, max_length, ...], with zeros elsewhere."""
        feature_shape = packed.shape[1:]
        if not self._fills_padded_layout:
            padded = packed.new_zeros(self._row_count * self._max_length, *feature_shape)
            packed = padded.index_put_((self._flat_indices,), packed)
        return packed.view(self._row_count, self._max_length, *feature_shape)


def _round_size_up(size: int, max_multiple: int) -> int:
    """Round size up to a multiple of a power of two that is small beside it."""
    multiple: int = min(max_multiple, 1 << max(0, size.bit_length() - _SIGNIFICANT_SIZE_BITS))
    return math.ceil(size / multiple) * multiple


def _has_varlen_kernel(query: Tensor) -> bool:
    """Return whether FlashAttention accepts query.

    runtime/device.py chooses bfloat16 for exactly the GPUs on which FlashAttention runs.
    """
    head_size = query.shape[-1]
    return (
        query.is_cuda
        and query.dtype == torch.bfloat16
        and head_size % _FLASH_HEAD_SIZE_MULTIPLE == 0
        and head_size <= _FLASH_MAX_HEAD_SIZE
        and bool(torch.backends.cuda.is_flash_attention_available())
    )
