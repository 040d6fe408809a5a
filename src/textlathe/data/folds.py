"""Assign groups of rows to folds of about equal size and class distribution."""

import numpy as np
from scipy import sparse

from textlathe.runtime.array_types import IntArray

# Small groups are assigned in blocks of this fraction of their class. scikit-learn's
# StratifiedGroupKFold assigns each group separately, which takes 17 s for 100,000 rows.
_BLOCKS_PER_CLASS = 60


def assign_folds(group_ids: IntArray, stratification_keys: IntArray, fold_count: int) -> IntArray:
    """Return each row's fold index, which the rows of a group share.

    Groups of one class and size are taken in the order of their ids, so random ids give a random
    assignment. A fold is empty if there are fewer groups than folds.
    """
    _, class_indices = np.unique(stratification_keys, return_inverse=True)
    class_sizes = np.bincount(class_indices)
    block_ids = _merge_small_groups(group_ids, class_indices, class_sizes)
    ones = np.ones(len(block_ids))
    block_counts = sparse.csr_array((ones, (block_ids, class_indices)))  # [blocks, classes]
    block_sizes = np.bincount(block_ids)

    # The loop runs on lists, because NumPy's overhead would be most of its time.
    entry_starts = block_counts.indptr.tolist()
    entry_fractions = block_counts.data / class_sizes[block_counts.indices]
    entries = list(zip(block_counts.indices.tolist(), entry_fractions.tolist(), strict=True))
    class_fractions = [[0.0] * fold_count for _ in class_sizes]  # of each class in each fold
    row_fractions = [0.0] * fold_count
    block_fractions = (block_sizes / len(block_ids)).tolist()
    fold_by_block = np.empty(len(block_sizes), np.int64)
    # Largest first, so that the small blocks even out what the large ones leave.
    for block_id in np.argsort(-block_sizes, kind="stable").tolist():
        block_entries = entries[entry_starts[block_id] : entry_starts[block_id + 1]]
        overlaps = [0.0] * fold_count
        fraction_sum = 0.0
        for class_index, fraction in block_entries:
            fraction_sum += fraction
            for fold_index, fold_fraction in enumerate(class_fractions[class_index]):
                overlaps[fold_index] += fraction * fold_fraction
        # The fold with the least of the block's classes, or in a near tie the smallest fold.
        loads = [
            overlap / fraction_sum + row_fractions[fold_index] / fold_count
            for fold_index, overlap in enumerate(overlaps)
        ]
        fold_index = loads.index(min(loads))
        fold_by_block[block_id] = fold_index
        for class_index, fraction in block_entries:
            class_fractions[class_index][fold_index] += fraction
        row_fractions[fold_index] += block_fractions[block_id]
    return fold_by_block[block_ids]


def _merge_small_groups(
    group_ids: IntArray, class_indices: IntArray, class_sizes: IntArray
) -> IntArray:
    """Return block ids [rows] from 0. A block is a run of groups whose first rows share a class."""
    _, first_rows, group_indices, group_sizes = np.unique(
        group_ids, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(class_indices[first_rows], kind="stable")
    classes = class_indices[first_rows][order]
    block_size = np.maximum(class_sizes[classes] // _BLOCKS_PER_CLASS, 1)
    positions = (group_sizes[order].cumsum() - 1) // block_size  # of each group's last row
    starts_block = (np.diff(classes, prepend=-1) != 0) | (np.diff(positions, prepend=-1) != 0)
    block_by_group = np.empty(len(order), np.int64)
    block_by_group[order] = starts_block.cumsum() - 1
    return block_by_group[group_indices]
