"""A sparse matrix for prediction, which would take half a second longer if it imported SciPy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from textlathe.runtime.array_types import FloatArray, IntArray

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """The arrays of the compressed sparse row format, under the names that SciPy gives them."""

    data: NDArray[Any]  # [entries]
    indices: IntArray  # [entries], the column of each entry
    indptr: IntArray  # [rows + 1], the first entry of each row
    shape: tuple[int, int]

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array) -> Self:
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape)

    @classmethod
    def from_dense(cls, values: NDArray[Any]) -> Self:
        rows, columns = values.nonzero()
        row_count, column_count = values.shape
        row_starts = np.searchsorted(rows, np.arange(row_count + 1))
        return cls(values[rows, columns], columns, row_starts, (row_count, column_count))

    def to_scipy(self) -> sparse.csr_array:
        """Return a SciPy matrix that shares the arrays of this one."""
        from scipy import sparse

        return sparse.csr_array((self.data, self.indices, self.indptr), shape=self.shape)

    @classmethod
    def concatenate(cls, matrices: Sequence[Self]) -> Self:
        """Return the rows of matrices, of which there must be at least one, in order."""
        row_sizes = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])
        # SciPy widens indices to the type of indptr, which would double their memory.
        index_type = np.int32 if row_sizes.sum() <= np.iinfo(np.int32).max else np.int64
        return cls(
            np.concatenate([matrix.data for matrix in matrices]),
            np.concatenate([matrix.indices for matrix in matrices]),
            row_sizes.cumsum(dtype=index_type),
            shape=(len(row_sizes) - 1, matrices[0].shape[1]),
        )

    def iterate_chunks(self, chunk_size: int) -> Iterator[Self]:
        """Yield consecutive matrices of at most chunk_size rows, which share this one's entries."""
        for start in range(0, self.shape[0], chunk_size):
            row_starts = self.indptr[start : start + chunk_size + 1]
            entries = slice(row_starts[0], row_starts[-1])
            shape = len(row_starts) - 1, self.shape[1]
            yield type(self)(
                self.data[entries], self.indices[entries], row_starts - row_starts[0], shape
            )

    def multiply_dense(self, weight: FloatArray) -> FloatArray:
        """Return self @ weight. The loop costs a few microseconds per row more than SciPy."""
        return np.array(
            [
                self.data[start:stop] @ weight.take(self.indices[start:stop], axis=0)
                for start, stop in pairwise(self.indptr.tolist())
            ]
        )

    def compute_row_indices(self) -> IntArray:
        """Return the row [entries] of each entry."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def get_values(self, row_indices: IntArray, column_indices: IntArray) -> NDArray[Any]:
        """Return the value of each cell, which is 0 if the cell has no entry."""
        cell_keys = row_indices.astype(np.int64) * self.shape[1] + column_indices
        entry_keys, values = self._sorted_entries
        positions = entry_keys.searchsorted(cell_keys)
        has_entry = entry_keys[positions] == cell_keys
        cell_values: NDArray[Any] = np.where(has_entry, values[positions], 0)
        return cell_values

    @cached_property
    def _sorted_entries(self) -> tuple[IntArray, NDArray[Any]]:
        """The flat indices of the entries and their values, with a sentinel after the last cell."""
        row_count, column_count = self.shape
        keys = self.compute_row_indices() * column_count + self.indices
        order = np.argsort(keys, kind="stable")
        values = np.pad(self.data[order], (0, 1))
        return np.append(keys[order], row_count * column_count), values

    def validate(self) -> None:
        """Raise ValueError if an index is out of range, which SciPy's kernels do not check."""
        row_count, column_count = self.shape
        if not (
            self.indptr.shape == (row_count + 1,)
            and self.indptr[0] == 0
            and self.indices.shape == self.data.shape == (self.indptr[-1],)
            and (np.diff(self.indptr) >= 0).all()
            and ((self.indices >= 0) & (self.indices < column_count)).all()
        ):
            raise ValueError(f"indices must be within a sparse matrix of shape {self.shape}")
