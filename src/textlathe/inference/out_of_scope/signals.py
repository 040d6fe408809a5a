"""The measurements of a row from which its out-of-scope score is computed."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from textlathe.inference.out_of_scope.vocabulary import LexicalNovelty
from textlathe.runtime.array_types import FloatArray
from textlathe.tasks.base import Task


class Signal(IntEnum):
    """The index of each signal. A higher value of a signal means that a text is more unusual."""

    NEGATIVE_MAX_LOGIT = 0
    UNKNOWN_TO_CLASS = 1
    UNKNOWN_TO_MODEL = 2
    PROTOTYPE_DISTANCE = 3  # repeats for each member that measures distances between embeddings


def compute_max_logits(logits: FloatArray, task: Task) -> FloatArray:
    """Return each row's largest logit. Unlike the confidence, it is high if two classes fit."""
    max_logits: FloatArray = task.center_logits(logits).max(axis=1)
    return max_logits


def build_signals(
    logits: FloatArray, novelty: LexicalNovelty, member_distances: Sequence[FloatArray], task: Task
) -> FloatArray:
    """Return signals [rows, 3 + len(member_distances)] in the order of Signal.

    logits [rows, classes] are the full ensemble's, and each of member_distances is [rows].
    """
    max_logits = compute_max_logits(logits, task)
    columns = [-max_logits, novelty.unknown_to_class, novelty.unknown_to_model, *member_distances]
    return np.column_stack(columns).astype(np.float64)
