"""Group the rows that a split must not separate: near-duplicates, and the user's own groups."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from textlathe.data.inputs import InputBatch, normalize_text
from textlathe.data.near_duplicates import Links, link_near_duplicates
from textlathe.runtime.array_types import BoolArray, IntArray

# A group that is most of a label, or much of the data, cannot be held out. It is a chain of
# unrelated rows, or a template that new data will have too, so its weakest links are cut.
_MAX_CLASS_FRACTION = 0.75
_MAX_ROW_FRACTION = 0.25
# Customers who all write "thank you" would be one chain, so merged groups have a tighter limit.
_MAX_MERGED_ROW_FRACTION = 0.03
_MAX_MERGED_GROWTH = 2  # relative to the largest group before the merge
_MIN_FIRST_TEXT_COUNT = 20  # with fewer, as for many answers to a few questions, they are no groups


@dataclass(frozen=True, kw_only=True)
class RowGroups:
    """Two partitions of the rows, each as an id [rows] from 0."""

    near_duplicate_ids: IntArray  # shared by duplicates and near-duplicates
    group_ids: IntArray  # those groups, merged with the user's and with the first texts of pairs
    separated_row_count: int = 0  # rows whose link to a near-duplicate was cut


def group_rows(
    inputs: InputBatch,
    stratification_keys: IntArray | None = None,
    user_group_ids: IntArray | None = None,
    *,
    find_near_duplicates: bool = True,
) -> RowGroups:
    """Return the groups of at least one row.

    Args:
        inputs: The rows.
        stratification_keys: The label [rows] of each row. Without labels, a template cannot be
            told from a signature, so rows that consist mostly of either are grouped.
        user_group_ids: The groups [rows] that the user named, which are never divided.
        find_near_duplicates: If false, only equal texts are duplicates.
    """
    if stratification_keys is None:
        stratification_keys = np.zeros(len(inputs), np.int64)
    _, class_indices = np.unique(stratification_keys, return_inverse=True)
    duplicate_ids = _number_keys(inputs.iterate_keys())
    separated_row_count = 0
    if find_near_duplicates:
        links = _link_rows(inputs, duplicate_ids, class_indices)
        duplicate_ids = _connect(
            duplicate_ids, links, class_indices, _MAX_ROW_FRACTION * len(inputs)
        )
        is_cut = duplicate_ids[links.sources] != duplicate_ids[links.targets]
        separated_row_count = len(np.unique(links.sources[is_cut]))

    group_ids = duplicate_ids
    if inputs.second is not None and len(set(inputs.first)) >= _MIN_FIRST_TEXT_COUNT:
        first_text_ids = _number_keys(map(normalize_text, inputs.first))
        group_ids = _merge_groups(first_text_ids, group_ids, class_indices)
    if user_group_ids is not None:
        _, user_group_ids = np.unique(user_group_ids, return_inverse=True)
        group_ids = _merge_groups(user_group_ids, group_ids, class_indices)
    return RowGroups(
        near_duplicate_ids=duplicate_ids,
        group_ids=group_ids,
        separated_row_count=separated_row_count,
    )


def _number_keys(keys: Iterable[str]) -> IntArray:
    """Return an id [keys] that equal keys share, in the order of their first occurrences."""
    # Each empty text is its own group: it leaks nothing, and one large group would skew a fold.
    # Hashes take the place of the keys, which would be a second copy of all texts.
    ids: dict[int, int] = {}
    hashes = (hash(key) if key else index for index, key in enumerate(keys))
    return np.array([ids.setdefault(key_hash, len(ids)) for key_hash in hashes])


def _link_rows(inputs: InputBatch, duplicate_ids: IntArray, class_indices: IntArray) -> Links:
    """Return links between near-duplicates, in which the first row stands for its duplicates."""
    _, row_indices = np.unique(duplicate_ids, return_index=True)
    texts = ["\n".join(texts) for texts in inputs.take(row_indices).iterate_rows()]
    links = link_near_duplicates(texts, class_indices[row_indices])
    return Links(row_indices[links.sources], row_indices[links.targets], links.strengths)


def _merge_groups(fixed_ids: IntArray, other_ids: IntArray, class_indices: IntArray) -> IntArray:
    """Return the groups of fixed_ids, joined by as many of other_ids as the size limit allows."""
    _, first_rows, sizes = np.unique(other_ids, return_index=True, return_counts=True)
    links = Links(np.arange(len(other_ids)), first_rows[other_ids], 1 / sizes[other_ids])
    largest_size = int(max(sizes.max(), np.bincount(fixed_ids).max()))
    max_size = max(_MAX_MERGED_ROW_FRACTION * len(other_ids), _MAX_MERGED_GROWTH * largest_size)
    max_size = min(max_size, _MAX_ROW_FRACTION * len(other_ids))
    return _connect(fixed_ids, links, class_indices, max_size)


def _connect(
    fixed_ids: IntArray, links: Links, class_indices: IntArray, max_size: float
) -> IntArray:
    """Return the connected components [rows] of the groups fixed_ids under links between rows.

    A component that is too large loses the weaker half of its links, until it is small enough.
    """
    node_count = fixed_ids.max() + 1
    links = Links(fixed_ids[links.sources], fixed_ids[links.targets], links.strengths)
    links = links.select(links.sources != links.targets)
    while True:
        edges = (np.ones(len(links.sources), bool), (links.sources, links.targets))
        graph = sparse.coo_array(edges, shape=(node_count, node_count))
        _, component_by_node = connected_components(graph, directed=False)
        component_ids: IntArray = component_by_node[fixed_ids].astype(np.int64)
        is_oversized = _mark_oversized(component_ids, class_indices, max_size)
        is_in_oversized = is_oversized[component_by_node[links.sources]]
        if not is_in_oversized.any():
            return component_ids
        is_weak = links.strengths <= np.median(links.strengths[is_in_oversized])
        links = links.select(~(is_in_oversized & is_weak))


def _mark_oversized(group_ids: IntArray, class_indices: IntArray, max_size: float) -> BoolArray:
    """Return whether each group exceeds max_size rows, or is mostly most of a class."""
    sizes = np.bincount(group_ids)
    counts = sparse.csr_array((np.ones(len(group_ids)), (group_ids, class_indices))).tocoo()
    groups, classes = counts.coords
    is_most_of_class = counts.data > _MAX_CLASS_FRACTION * np.bincount(class_indices)[classes]
    is_most_of_group = 2 * counts.data > sizes[groups]
    is_oversized = sizes > max_size
    is_oversized[groups[is_most_of_class & is_most_of_group]] = True
    return is_oversized
