"""Build the profile of a finished run, with which `drift` compares new texts."""

import numpy as np

from textlathe.classify.training import ClassifierRun
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.inference.drift.vocabulary import HashedVocabulary
from textlathe.inference.predictions import Predictions

_MAX_ROW_COUNT = 20_000  # 26 bytes for each held-out row, and about a second to count the words


def build_drift_profile(run: ClassifierRun) -> DriftProfile:
    """Return the out-of-fold statistics of a random sample of the stacker's rows."""
    context = run.context
    task = run.ensemble.task
    stacked = run.ensemble.stacked
    group_ids = context.splits.group_ids
    rng = np.random.default_rng(context.seed)

    sample = rng.permutation(len(stacked.row_indices))[:_MAX_ROW_COUNT]
    row_indices = stacked.row_indices[sample]
    predictions = Predictions(
        probabilities=task.compute_probabilities(stacked.stack_logits[sample].astype(float)),
        out_of_scope_scores=run.out_of_scope.scores[sample],
        is_out_of_scope=run.out_of_scope.is_out_of_scope[sample],
    )
    # Group ids follow the order of the file, which the profile must not reveal.
    shuffled_group_ids = rng.permutation(group_ids.max() + 1)[group_ids[row_indices]]

    # The words come from all rows, of which the stacker's may be a small holdout.
    word_row_indices = rng.permutation(len(group_ids))[:_MAX_ROW_COUNT]
    return DriftProfile(
        rows=RowStatistics.from_predictions(predictions, shuffled_group_ids, task),
        is_correct=task.is_correct(predictions.probabilities, context.targets[row_indices]),
        vocabulary=HashedVocabulary.fit(
            context.texts.take(word_row_indices), group_ids[word_row_indices]
        ),
        group_column=run.dataset.auxiliary_columns.get("group"),
    )
