"""Summarize a dataset for the planner, from a fixed sample of its rows."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np

from textlathe.data.dataset import LabeledDataset
from textlathe.data.language_detection import is_multilingual
from textlathe.runtime.array_types import IntArray
from textlathe.tasks.classification import ClassificationTask

_LENGTH_SAMPLE_ROW_COUNT = 2000
_LANGUAGE_SAMPLE_ROW_COUNT = 300
_MAX_SCANNED_CHARACTERS = 20_000  # of each text
# Close enough to any encoder's tokenizer to estimate times before one is chosen or downloaded.
_APPROXIMATE_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|[^\W\u2e80-\uffff]{1,3}|\S")


@dataclass(frozen=True, kw_only=True)
class DatasetStatistics:
    """The task and the texts of a dataset, as far as they affect costs and choices.

    Attributes:
        task_type: The task's `type_name`.
        output_size: The number of logits for each row, which is the number of classes.
        character_counts: The length of each sampled text, as [sampled rows, texts in a row].
        token_counts: The estimated tokens of each sampled row, with special tokens.
        is_single_label: Whether each row has exactly one label.
        is_multilingual: Whether a substantial part of the texts is not English.
        has_labels: Whether any row has a target.
        has_weights: Whether the rows have weights in the training loss.
        positive_fraction: The fraction of the rows with the positive label, if there is one.
    """

    task_type: str
    output_size: int
    character_counts: IntArray
    token_counts: IntArray
    is_single_label: bool = True
    is_multilingual: bool = False
    has_labels: bool = True
    has_weights: bool = False
    positive_fraction: float | None = None

    @property
    def has_pairs(self) -> bool:
        return bool(self.character_counts.shape[1] == 2)

    def compute_mean_characters(self, max_characters: int) -> float:
        """Return the mean length of a row, with each text truncated to max_characters."""
        return float(np.minimum(self.character_counts, max_characters).sum(axis=1).mean())

    def compute_mean_tokens(self, max_tokens: int) -> float:
        """Return the mean length of a row that is truncated to max_tokens."""
        return float(np.minimum(self.token_counts, max_tokens).mean())

    def compute_mean_attention_length(self, max_tokens: int, window_count: int) -> float:
        """Return the mean length of a token's window, if rows are read in windows of max_tokens."""
        row_lengths = np.minimum(self.token_counts, max_tokens * window_count)
        return float(np.average(np.minimum(row_lengths, max_tokens), weights=row_lengths))


def compute_dataset_statistics(
    dataset: LabeledDataset, task: ClassificationTask, detect_language: bool
) -> DatasetStatistics:
    """Return the statistics of a training set. Without detect_language, it counts as English."""
    inputs = dataset.inputs
    row_indices = np.random.default_rng(0).permutation(len(inputs))[:_LENGTH_SAMPLE_ROW_COUNT]
    rows = list(inputs.take(row_indices).iterate_rows())
    special_token_count = 1 + len(inputs.text_fields)  # [CLS], and a [SEP] after each text
    token_counts = [sum(map(_estimate_token_count, row)) + special_token_count for row in rows]
    language_sample = list(chain.from_iterable(rows[:_LANGUAGE_SAMPLE_ROW_COUNT]))
    positive_fraction = None
    if task.positive_index is not None:
        positive_count = dataset.count_labels()[task.label_names[task.positive_index]]
        positive_fraction = positive_count / len(inputs)
    return DatasetStatistics(
        task_type=task.type_name,
        output_size=task.output_size,
        character_counts=np.array([[len(text) for text in row] for row in rows]),
        token_counts=np.array(token_counts),
        is_single_label=task.is_single_label,
        is_multilingual=detect_language and is_multilingual(language_sample),
        has_labels=bool(dataset.targets),
        has_weights=dataset.weights is not None,
        positive_fraction=positive_fraction,
    )


def _estimate_token_count(text: str) -> int:
    return len(_APPROXIMATE_TOKEN.findall(text, 0, _MAX_SCANNED_CHARACTERS))
