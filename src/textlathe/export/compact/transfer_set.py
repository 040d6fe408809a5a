"""Label the user's texts and variants of them with the teacher, within a time budget."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.export.compact.augmentation import TextAugmenter
from textlathe.export.compact.rows import DistillationRows
from textlathe.inference.classifier import Classifier
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count
from textlathe.runtime.time_budget import TimeBudget
from textlathe.tasks.classification import ClassificationTask

_CHUNK_SIZE = 256  # rows between two checks of the budget
_LABEL_WEIGHT = 0.5  # of a row's own label, against the teacher's probabilities
_VARIANT_TEMPERATURE = 2  # reveals how the teacher ranks the less probable labels
# The limits of the augmentation. The teacher's cost is about proportional to the characters.
_MAX_VARIANTS_PER_ROW = 20
_MAX_VARIANT_COUNT = 60_000
_MAX_VARIANT_CHARACTER_COUNT = 5_000_000


@dataclass(frozen=True)
class TransferSet:
    """Texts with the probabilities that the student learns."""

    texts: list[str]
    probabilities: FloatArray  # [texts, labels]
    fold_ids: IntArray  # [texts]. A variant is made of the rows of its own fold.
    temperature: float = 1  # by which the logits of probabilities were divided

    def select_rows(self, mask: BoolArray) -> Self:
        texts = [self.texts[index] for index in np.flatnonzero(mask)]
        return type(self)(texts, self.probabilities[mask], self.fold_ids[mask], self.temperature)


@dataclass(frozen=True)
class TeacherOutputs:
    """The teacher's logits for the user's rows."""

    logits: FloatArray  # [rows, labels], 0 where is_scored is false
    is_scored: BoolArray  # [rows]


def score_rows(
    teacher: Classifier, rows: DistillationRows, budget: TimeBudget, logger: ProgressLogger
) -> TeacherOutputs:
    """Run the teacher on rows until the budget ends.

    It skips the labeled rows that it trained on, for which it would only repeat the label.
    """
    row_indices = np.flatnonzero(rows.is_new | ~rows.is_labeled)
    logits = np.zeros((len(rows.inputs), teacher.task.output_size), np.float32)
    is_scored = np.zeros(len(rows.inputs), bool)
    with logger.open_progress_bar("scoring the texts", "rows") as progress:
        for start in range(0, len(row_indices), _CHUNK_SIZE):
            if start and budget.remaining_seconds <= 0:
                logger.log_warning(
                    f"The time ended after {start:,} of {len(row_indices):,} texts. The others "
                    "are used only if they have a label."
                )
                break
            chunk_indices = row_indices[start : start + _CHUNK_SIZE]
            logits[chunk_indices], _ = teacher.run_cascade(rows.inputs.take(chunk_indices))
            is_scored[chunk_indices] = True
            progress(start + len(chunk_indices), len(row_indices))
    return TeacherOutputs(logits, is_scored)


def label_rows(
    task: ClassificationTask, rows: DistillationRows, outputs: TeacherOutputs
) -> TransferSet:
    """Return the rows that have a label or were scored, with a mixture of the two."""
    indicators = task.build_indicators(rows.targets)
    label_weights = np.where(outputs.is_scored, _LABEL_WEIGHT, 1) * rows.is_labeled
    probabilities = task.compute_probabilities(outputs.logits)
    probabilities += label_weights[:, None] * (indicators - probabilities)
    transfer_set = TransferSet(rows.inputs.first, probabilities, rows.fold_ids)
    return transfer_set.select_rows(rows.is_labeled | outputs.is_scored)


def label_variants(
    teacher: Classifier,
    originals: TransferSet,
    budget: TimeBudget,
    rng: np.random.Generator,
    logger: ProgressLogger,
) -> TransferSet:
    """Return variants of originals with the teacher's probabilities, until the budget ends."""
    augmenters = {}
    for fold_id in np.unique(originals.fold_ids):
        fold = originals.select_rows(originals.fold_ids == fold_id)
        augmenters[fold_id] = TextAugmenter(fold.texts, fold.probabilities, rng)
    max_count = min(_MAX_VARIANTS_PER_ROW * len(originals.texts), _MAX_VARIANT_COUNT)
    fold_ids = rng.choice(originals.fold_ids, max_count)
    texts: list[str] = []
    probabilities = [originals.probabilities[:0]]
    character_count = 0
    with logger.open_progress_bar("scoring variants of the texts", "rows") as progress:
        while len(texts) < max_count and character_count < _MAX_VARIANT_CHARACTER_COUNT:
            if budget.remaining_seconds <= 0:
                logger.log_warning(
                    f"The time ended after {format_count(len(texts), 'variant')} of the texts. "
                    "A longer --time can make the compact model more accurate."
                )
                break
            chunk_fold_ids = fold_ids[len(texts) : len(texts) + _CHUNK_SIZE]
            chunk = [augmenters[fold_id].generate_text() for fold_id in chunk_fold_ids]
            logits, _ = teacher.run_cascade(InputBatch(chunk))
            probabilities.append(teacher.task.compute_probabilities(logits / _VARIANT_TEMPERATURE))
            texts += chunk
            character_count += sum(map(len, chunk))
            affordable_count = _MAX_VARIANT_CHARACTER_COUNT * len(texts) // (character_count + 1)
            progress(len(texts), min(max_count, affordable_count))
    return TransferSet(
        texts,
        np.concatenate(probabilities, dtype=np.float32),
        fold_ids[: len(texts)],
        _VARIANT_TEMPERATURE,
    )
