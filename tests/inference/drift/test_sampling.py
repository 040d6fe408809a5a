"""The uniform sample of a stream of rows."""

import numpy as np
import pytest

from textlathe.data.inputs import InputBatch
from textlathe.inference.drift.new_rows import NewRows
from textlathe.inference.drift.sampling import sample_rows


def generate_batches(row_count, batch_size):
    for start in range(0, row_count, batch_size):
        indices = range(start, min(start + batch_size, row_count))
        inputs = InputBatch([f"first {i}" for i in indices], [f"second {i}" for i in indices])
        yield NewRows(inputs, list(indices))


def test_short_stream_is_kept_whole_and_in_order():
    sample = sample_rows(generate_batches(50, 7), max_size=50)
    assert sample.rows.group_cells == sample.row_indices.tolist() == list(range(50))


@pytest.mark.parametrize("batch_size", [13, 1000])
def test_sample_is_uniform_and_independent_of_the_batch_size(batch_size):
    sample = sample_rows(generate_batches(10_000, batch_size), max_size=400)
    assert sample.total_row_count == 10_000
    assert sample.rows.inputs.second == [f"second {index}" for index in sample.row_indices]
    quarter_counts = np.bincount(sample.row_indices // 2500)
    assert quarter_counts.sum() == 400
    assert quarter_counts.min() > 70

    unbatched = sample_rows(generate_batches(10_000, 10_000), max_size=400)
    assert sample.rows.group_cells == unbatched.rows.group_cells


def test_empty_stream_has_no_sample():
    assert sample_rows([NewRows(InputBatch([]), [])], max_size=10) is None
