"""The weight that a row's neighbors give to its out-of-scope score."""

import numpy as np

from textlathe.inference.drift.topic_scores import compute_topic_scores


def test_outliers_count_only_beside_outliers_of_other_groups():
    # Three rows for each of three labels: a new topic, a lone outlier, and one repeated outlier.
    probabilities = np.repeat(0.1 + 0.7 * np.eye(3), 3, axis=0)
    probabilities = np.vstack([probabilities, probabilities[-2:]])
    scores = np.array([1, 1, 1, 1, 0.1, 0.1, 1, 1, 1, 0.1, 0.1])
    group_ids = np.array([0, 1, 2, 3, 4, 5, 6, 6, 6, 7, 8])
    topic_scores = compute_topic_scores(scores, probabilities, group_ids)
    assert (topic_scores[:3] == 1).all()
    assert (topic_scores[3:] < 0.001).all()
