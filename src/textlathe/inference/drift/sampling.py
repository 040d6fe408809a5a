"""Draw a uniform sample from a stream of rows, in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from textlathe.inference.drift.new_rows import NewRows
from textlathe.runtime.array_types import IntArray


@dataclass(frozen=True, eq=False)
class RowSample:
    rows: NewRows
    row_indices: IntArray  # [rows] into the stream, in ascending order
    total_row_count: int


def sample_rows(batches: Iterable[NewRows], max_size: int) -> RowSample | None:
    """Return the max_size rows with the smallest random keys, or None if there is no row.

    The sample depends only on the number of rows, and not on how they are batched.
    """
    rng = np.random.default_rng(0)
    kept_batches: list[NewRows] = []
    keys = np.empty(0)
    row_indices = np.empty(0, int)
    max_key = 1.0
    total_row_count = 0

    def discard_excess_rows() -> None:
        nonlocal kept_batches, keys, row_indices, max_key
        kept_indices = np.sort(np.argsort(keys)[:max_size])
        kept_batches = [NewRows.concatenate(kept_batches).take(kept_indices)]
        keys = keys[kept_indices]
        row_indices = row_indices[kept_indices]
        max_key = keys.max()

    for batch in batches:
        batch_keys = rng.random(len(batch))
        candidate_indices = np.flatnonzero(batch_keys < max_key)
        kept_batches.append(batch.take(candidate_indices))
        keys = np.append(keys, batch_keys[candidate_indices])
        row_indices = np.append(row_indices, total_row_count + candidate_indices)
        total_row_count += len(batch)
        if len(keys) > 2 * max_size:
            discard_excess_rows()
    if not total_row_count:
        return None
    discard_excess_rows()
    return RowSample(kept_batches[0], row_indices, total_row_count)
