"""Grouping rows of similar length into steps and micro-batches."""

import numpy as np

from textlathe.data.batching import batch_by_token_budget, shuffle_into_steps


def test_batches_cover_each_row_once_with_little_padding():
    rng = np.random.default_rng(0)
    lengths = np.minimum(rng.lognormal(4.5, 1, 5000).astype(int) + 2, 256)
    batches = [
        row_indices[batch_indices]
        for row_indices in shuffle_into_steps(lengths, 32, rng)
        for batch_indices in batch_by_token_budget(lengths[row_indices], 2048)
    ]
    padded_sizes = [len(row_indices) * lengths[row_indices].max() for row_indices in batches]
    assert sorted(np.concatenate(batches)) == list(range(5000))
    assert max(padded_sizes) <= 2048
    assert sum(padded_sizes) < 1.02 * lengths.sum()
