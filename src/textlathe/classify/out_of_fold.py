"""Sample the out-of-fold predictions that a model saves, on which `export` fits its cascade."""

import numpy as np

from textlathe.classify.training import ClassifierRun
from textlathe.inference.cascade import count_characters
from textlathe.inference.out_of_fold import OutOfFoldPredictions

# These limit the file to 4 MB of float16 logits for each member.
_MAX_ROW_COUNT = 20_000
_MAX_LOGIT_COUNT = 2_000_000


def sample_out_of_fold_predictions(run: ClassifierRun) -> OutOfFoldPredictions:
    """Return the logits, targets and text lengths of a random sample of rows, without any text."""
    row_indices, member_logits, stack_logits = run.ensemble.stacked
    class_count = member_logits.shape[2]  # [members, rows, classes]
    sample_size = min(_MAX_ROW_COUNT, _MAX_LOGIT_COUNT // class_count)
    sample = np.random.default_rng(run.context.seed).permutation(len(row_indices))[:sample_size]
    sampled_indices = row_indices[sample]
    # Renumbered by first position in the sample, so that an id reveals no position in the data.
    _, first_positions, group_indices = np.unique(
        run.context.splits.group_ids[sampled_indices], return_index=True, return_inverse=True
    )
    return OutOfFoldPredictions(
        member_logits=member_logits[:, sample].astype(np.float16),
        stack_logits=stack_logits[sample].astype(np.float16),
        targets=run.context.targets[sampled_indices],
        character_counts=count_characters(run.context.texts.take(sampled_indices)),
        is_out_of_scope=run.out_of_scope.is_out_of_scope[sample],
        group_ids=first_positions[group_indices],
        weights=None if run.context.weights is None else run.context.weights[sampled_indices],
    )
