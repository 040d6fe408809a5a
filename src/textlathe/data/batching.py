"""Group rows of similar length into batches, so that little compute is spent on padding."""

import numpy as np

from textlathe.runtime.array_types import FloatArray, IntArray

# Rows are sorted by length only within random pools, so that the batches differ in every epoch.
_STEPS_PER_POOL = 100


def batch_by_token_budget(lengths: IntArray, token_budget: int) -> list[IntArray]:
    """Return batches of indices into lengths, longest rows first.

    A padded batch has at most token_budget tokens, unless it is a single longer row.
    """
    remaining_indices = np.argsort(-lengths, kind="stable")
    batches: list[IntArray] = []
    while len(remaining_indices):
        padded_length = max(1, lengths[remaining_indices[0]])
        batch_size = max(1, token_budget // padded_length)
        batches.append(remaining_indices[:batch_size])
        remaining_indices = remaining_indices[batch_size:]
    return batches


def restore_row_order(outputs: list[FloatArray], batches: list[IntArray]) -> FloatArray:
    """Concatenate the outputs of batches in ascending order of their row indices."""
    ordered_outputs: FloatArray = np.concatenate(outputs)[np.argsort(np.concatenate(batches))]
    return ordered_outputs


def shuffle_into_steps(
    lengths: IntArray, batch_size: int, rng: np.random.Generator
) -> list[IntArray]:
    """Return the row indices of each optimizer step of one epoch.

    At most one step has fewer than batch_size rows.
    """
    steps = []
    for pool in _split_by_size(rng.permutation(len(lengths)), batch_size * _STEPS_PER_POOL):
        sorted_pool = pool[np.argsort(lengths[pool], kind="stable")]
        steps += _split_by_size(sorted_pool, batch_size)
    return [steps[index] for index in rng.permutation(len(steps))]


def split_indices(row_indices: IntArray, part_count: int) -> list[IntArray]:
    """Split row_indices into at most part_count non-empty parts of nearly equal size."""
    return np.array_split(row_indices, min(part_count, len(row_indices)))


def _split_by_size(indices: IntArray, size: int) -> list[IntArray]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
