"""Dropout that reuses precomputed random bits on a CPU.

torch's CPU kernel draws a random number for each element, on one thread. Here a mask is a slice of
one long precomputed mask, at a random offset. The elements of a mask are still independent.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_OFFSET_COUNT = 2**22  # the number of distinct masks of one size


class Dropout(nn.Dropout):
    """An nn.Dropout that computes with apply_dropout."""

    def forward(self, input: Tensor) -> Tensor:
        return apply_dropout(input, self)


def apply_dropout(inputs: Tensor, dropout: nn.Dropout) -> Tensor:
    """Apply dropout to inputs, with the probability and the training mode of that module."""
    if not (dropout.training and dropout.p):
        return inputs
    if not inputs.is_cpu:
        return functional.dropout(inputs, dropout.p)
    size = inputs.numel()
    offset = int(torch.randint(_OFFSET_COUNT, ()))
    # Rounding up to a power of two lets inputs of different sizes share a cache entry.
    max_size = max(_OFFSET_COUNT, 1 << (size - 1).bit_length())
    long_mask = _build_long_mask(max_size, dropout.p, inputs.dtype)
    return inputs * long_mask[offset : offset + size].view(inputs.shape)


@lru_cache(maxsize=8)
def _build_long_mask(max_size: int, probability: float, dtype: torch.dtype) -> Tensor:
    """Return values of 0 or 1 / (1 - probability). The seed is fixed, so checkpoints omit them."""
    uniform_samples = np.random.default_rng(0).random(max_size + _OFFSET_COUNT, dtype=np.float32)
    return torch.from_numpy(uniform_samples >= probability).to(dtype).div_(1 - probability)
