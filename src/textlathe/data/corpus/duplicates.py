"""Group the documents of a corpus that must stay on one side of a split."""

import numpy as np

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.inputs import InputBatch
from textlathe.runtime.array_types import IntArray

# The near-duplicate search reads at most this much, which bounds its time and memory. A larger
# corpus is searched by an excerpt of each document, unless those would be too short to tell.
_MAX_SEARCH_BYTES = 2_000_000
_MIN_EXCERPT_BYTES = 100


def group_duplicate_documents(corpus: Corpus, max_group_bytes: float) -> IntArray:
    """Return consecutive group ids [chunks], which copies and near-duplicates share.

    Near-duplicates that together exceed max_group_bytes are not grouped. They follow a template
    that new documents will have too.
    """
    _, starts, document_ids = np.unique(
        corpus.chunk_document_indices, return_index=True, return_inverse=True
    )
    # Equal documents have equal chunks. A collision only joins two groups, which does no harm.
    document_checksums = np.add.reduceat(corpus.chunk_checksums, starts)
    _, group_ids = np.unique(document_checksums, return_inverse=True)

    document_bytes = np.add.reduceat(corpus.chunk_byte_counts, starts)
    excerpt_size = _MAX_SEARCH_BYTES // len(starts)
    if corpus.byte_count <= _MAX_SEARCH_BYTES:
        excerpt_size = corpus.byte_count
    if excerpt_size >= _MIN_EXCERPT_BYTES and document_bytes.min() <= max_group_bytes:
        # Imported here because importing SciPy would delay the errors of every command.
        from textlathe.data.row_groups import group_rows

        excerpts = InputBatch(corpus.read_document_centers(excerpt_size))
        similar_ids = group_rows(excerpts).group_ids
        is_small = np.bincount(similar_ids, document_bytes)[similar_ids] <= max_group_bytes
        # Copies stay together even if the search separates them, as it does blank excerpts.
        _, first_copies = np.unique(group_ids, return_index=True)
        merged_ids = np.where(is_small, len(starts) + similar_ids, group_ids)
        _, group_ids = np.unique(merged_ids[first_copies[group_ids]], return_inverse=True)
    return group_ids[document_ids]
