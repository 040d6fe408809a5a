from dataclasses import replace

import numpy as np
import pytest

from textlathe.runtime.csr_matrix import CsrMatrix

VALUES = np.array([[0, 0, 0], [3, 0, 1], [0, 0, 0], [0, 2, 0], [0, 0, 0]])


def test_chunks_concatenate_to_the_original_matrix():
    chunks = list(CsrMatrix.from_dense(VALUES).iterate_chunks(2))
    assert [chunk.shape[0] for chunk in chunks] == [2, 2, 1]
    np.testing.assert_array_equal(CsrMatrix.concatenate(chunks).to_scipy().toarray(), VALUES)


@pytest.mark.parametrize("values", [VALUES, 0 * VALUES])
def test_cells_without_an_entry_are_zero(values):
    row_indices, column_indices = np.indices(values.shape).reshape(2, -1)
    actual = CsrMatrix.from_dense(values).get_values(row_indices, column_indices)
    np.testing.assert_array_equal(actual, values.ravel())


@pytest.mark.parametrize(
    "arrays",
    [
        {"indices": [0, 3, 1]},
        {"indices": [0, -1, 1]},
        {"indptr": [0, 0, 9, 2, 3, 3]},
        {"indptr": [0, 0, 2, 2, 3]},
        {"data": [1, 2]},
    ],
)
def test_invalid_arrays_are_rejected(arrays):
    matrix = CsrMatrix.from_dense(VALUES)
    matrix.validate()
    with pytest.raises(ValueError, match="indices must be"):
        replace(matrix, **{name: np.array(values) for name, values in arrays.items()}).validate()
