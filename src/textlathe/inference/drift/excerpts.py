"""Choose the new words and the example texts that the drift page quotes."""

import numpy as np

from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.inference.drift.sampling import RowSample
from textlathe.runs.drift_results import DriftExample, DriftExcerpts, DriftResult
from textlathe.runtime.array_types import IntArray
from textlathe.tasks.classification import ClassificationTask

_MAX_NEW_WORD_COUNT = 40
_MAX_OUT_OF_SCOPE_EXAMPLES = 30
_MAX_LABEL_COUNT = 3
_MAX_LABEL_EXAMPLES = 10
_MAX_EXAMPLE_CHARACTERS = 600


def select_excerpts(
    sample: RowSample,
    rows: RowStatistics,
    result: DriftResult,
    *,
    profile: DriftProfile,
    task: ClassificationTask,
) -> DriftExcerpts:
    """Return the excerpts of sample, whose statistics are rows and whose verdict is result."""
    inputs = sample.rows.inputs
    locations = sample.rows.locations or [f"row {index}" for index in sample.row_indices]
    group_sizes = np.bincount(rows.group_ids)
    label_names = task.label_names

    def build_examples(row_indices: IntArray, max_count: int) -> list[DriftExample]:
        """Return the first max_count of row_indices that belong to different groups."""
        first_positions = np.sort(np.unique(rows.group_ids[row_indices], return_index=True)[1])
        return [
            DriftExample(
                location=locations[index],
                texts=tuple(_truncate_text(texts[index]) for texts in inputs.text_fields),
                similar_row_count=int(group_sizes[rows.group_ids[index]]) - 1,
                predicted_labels=[
                    label_names[i] for i in rows.predicted_labels.to_scipy()[[index]].indices
                ],
                confidence=float(rows.confidence[index]),
            )
            for index in row_indices[first_positions[:max_count]]
        ]

    # The highest scores belong to empty texts and gibberish, which would crowd out a new topic.
    rng = np.random.default_rng(0)
    out_of_scope_indices = rng.permutation(np.flatnonzero(rows.is_out_of_scope))

    grown_labels = [
        shift["label"]
        for shift in result["labels"]
        if shift["shifted"] and shift["fraction"] > shift["expected_fraction"]
    ]
    examples_by_label = {}
    for label_index in map(task.labels.index, grown_labels[:_MAX_LABEL_COUNT]):
        row_indices = rng.permutation(
            rows.predicted_labels.to_scipy()[:, [label_index]].nonzero()[0]
        )
        examples = build_examples(row_indices, _MAX_LABEL_EXAMPLES)
        examples_by_label[label_names[label_index]] = examples

    return DriftExcerpts(
        new_words=profile.vocabulary.find_new_words(inputs, rows.group_ids, _MAX_NEW_WORD_COUNT),
        out_of_scope=build_examples(out_of_scope_indices, _MAX_OUT_OF_SCOPE_EXAMPLES),
        by_label=examples_by_label,
    )


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_EXAMPLE_CHARACTERS else text[:_MAX_EXAMPLE_CHARACTERS] + "…"
