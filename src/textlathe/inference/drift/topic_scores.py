"""Score each row as evidence of a new topic, from its own and its neighbors' out-of-scope scores.

In-scope outliers are unrelated to each other, but the texts of a new topic get similar logits. A
high score therefore counts for more if the most similar rows of the same sample have one too. On
hwu64, that raised the test statistic for 10% of texts on unknown intents by about a quarter.
"""

import numpy as np

from textlathe.runtime.array_types import FloatArray, IntArray

# Saved profiles depend on the value of every constant here. The powers approximate the likelihood
# ratio of a new topic, whose mean detects one with fewer rows than a count of flagged texts does.
_OWN_EXPONENT = 8
_NEIGHBOR_EXPONENT = 4
_NEIGHBOR_COUNT = 2
# Neighbors are more alike in a larger sample, so every sample is searched in random blocks.
_MAX_BLOCK_SIZE = 500
_MIN_PROBABILITY = 1e-30


def compute_topic_scores(
    out_of_scope_scores: FloatArray, probabilities: FloatArray, group_ids: IntArray
) -> FloatArray:
    """Return a value [rows] from 0 to 1. The rows of a group are not each other's neighbors."""
    row_count = len(group_ids)
    neighbor_factors = out_of_scope_scores**_NEIGHBOR_EXPONENT
    mean_factors = np.empty(row_count)
    shuffled_indices = np.random.default_rng(0).permutation(row_count)
    for block in np.array_split(shuffled_indices, 1 + (row_count - 1) // _MAX_BLOCK_SIZE):
        logits = np.log(probabilities[block].clip(min=_MIN_PROBABILITY), dtype=float)
        logits -= logits.mean(axis=1, keepdims=True)
        # Squared distances, without the norm of the row itself, which does not affect their order.
        distances = np.square(logits).sum(axis=1) - 2 * logits @ logits.T
        distances[group_ids[block, None] == group_ids[block]] = np.inf
        neighbor_count = min(_NEIGHBOR_COUNT, len(block))
        neighbors = np.argpartition(distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
        mean_factors[block] = neighbor_factors[block[neighbors]].mean(axis=1)
    topic_scores: FloatArray = out_of_scope_scores**_OWN_EXPONENT * mean_factors
    return topic_scores
