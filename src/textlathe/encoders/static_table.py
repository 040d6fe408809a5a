"""A static embedding table, as model2vec makes them: a text is the mean of its tokens' vectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.data.tokenization.pair_template import concatenate_ranges
from textlathe.runtime.array_types import BoolArray, FloatArray
from textlathe.storage.serialization import write_arrays

STATIC_TABLE_FILE = "table.safetensors"


@dataclass(frozen=True, eq=False, repr=False)
class StaticTable:
    """A network that needs neither torch nor ONNX Runtime."""

    vectors: FloatArray  # [vocabulary size, width]
    is_pooled: BoolArray  # [vocabulary size]; model2vec leaves the unknown token out of the mean

    def run(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the mean vector [rows, width] of each row, which is zero for an empty row."""
        from scipy.sparse import csr_array  # slow to import

        ids = tokens.ids[concatenate_ranges(tokens.starts, tokens.lengths)]
        row_offsets = np.concatenate([[0], tokens.lengths.cumsum()])
        counts = csr_array(
            (self.is_pooled[ids].astype(np.float32), ids, row_offsets),
            shape=(len(tokens), len(self.vectors)),
        )
        means: FloatArray = (counts @ self.vectors) / counts.sum(axis=1).clip(min=1)[:, None]
        return means

    def save(self, directory: Path) -> None:
        write_arrays(directory / STATIC_TABLE_FILE, vectors=self.vectors, is_pooled=self.is_pooled)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the file that save wrote."""
        arrays = load_file(directory / STATIC_TABLE_FILE)
        return cls(arrays["vectors"], arrays["is_pooled"])
