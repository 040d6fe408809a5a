"""Early-exit inference: fast members score every row, and slower ones only the uncertain rows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.inference.stacker import Stacker, load_stacker
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.storage.manifest import CascadeStageRecord
from textlathe.tasks.base import ProbabilisticTask

# Fewer out-of-fold rows cannot resolve an accuracy loss of some tenths of a percentage point.
MIN_CASCADE_ROW_COUNT = 300

# In characters. The exit thresholds of saved models depend on both values.
_SPECIAL_TOKEN_COST = 10  # what the special tokens add to the cost of each text
_MAX_ENCODED_LENGTH = 1200  # about the longest text that an encoder reads


class CascadeStage(NamedTuple):
    """One step of a cascade, at which the rows that are certain enough exit."""

    members: tuple[str, ...]  # the stacker's inputs, including the members of earlier stages
    stacker: Stacker
    exit_threshold: float | None = None  # on compute_exit_score; None for the last stage

    def to_dict(self) -> CascadeStageRecord:
        return {
            "members": list(self.members),
            "stacker": self.stacker.to_dict(),
            "exit_threshold": self.exit_threshold,
        }

    @classmethod
    def load(cls, record: CascadeStageRecord, members_directory: Path) -> Self:
        return cls(
            members=tuple(record["members"]),
            stacker=load_stacker(record["stacker"], members_directory),
            exit_threshold=record["exit_threshold"],
        )


def count_characters(inputs: InputBatch) -> IntArray:
    """Return the total length [rows] of each row's texts."""
    lengths = [list(map(len, texts)) for texts in inputs.text_fields]  # [fields, rows]
    character_counts: IntArray = np.sum(lengths, axis=0)
    return character_counts


def estimate_relative_cost(character_counts: IntArray) -> FloatArray:
    """Return for each row a value that an encoder's inference time is proportional to."""
    encoded_lengths = np.minimum(character_counts, _MAX_ENCODED_LENGTH)
    costs: FloatArray = encoded_lengths + float(_SPECIAL_TOKEN_COST)
    return costs


def compute_exit_score(
    logits: FloatArray, character_counts: IntArray, task: ProbabilisticTask
) -> FloatArray:
    """Return log(cost of the next stage / odds that it changes the prediction) for each row."""
    log_costs = np.log(estimate_relative_cost(character_counts))
    exit_scores: FloatArray = task.compute_margin(logits) + log_costs
    return exit_scores


def run_cascade(
    stages: Sequence[CascadeStage],
    compute_member_logits: Callable[[str, IntArray], FloatArray],
    character_counts: IntArray,
    task: ProbabilisticTask,
) -> tuple[FloatArray, IntArray]:
    """Return each row's combined logits, and the index of the stage at which it exited.

    compute_member_logits takes a member's name and row indices, and is called at most once for
    each member.
    """
    row_count = len(character_counts)
    final_logits = np.empty((row_count, task.output_size))
    stage_indices = np.empty(row_count, int)
    row_indices = np.arange(row_count)  # the rows that have not exited
    member_logits: dict[str, FloatArray] = {}  # for those rows
    for stage_index, stage in enumerate(stages):
        for name in stage.members:
            if name not in member_logits:
                member_logits[name] = compute_member_logits(name, row_indices)
        logits = stage.stacker.combine([member_logits[name] for name in stage.members])
        final_logits[row_indices] = logits
        stage_indices[row_indices] = stage_index
        if stage.exit_threshold is None:
            break
        exit_scores = compute_exit_score(logits, character_counts[row_indices], task)
        is_deferred = exit_scores < stage.exit_threshold
        if not is_deferred.any():
            break
        row_indices = row_indices[is_deferred]
        member_logits = {name: values[is_deferred] for name, values in member_logits.items()}
    return final_logits, stage_indices
