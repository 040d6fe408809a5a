"""Train the students of one export: the saved one, and those that hold out a fold."""

from dataclasses import dataclass, replace

import numpy as np

from textlathe.classify.stacking import fit_linear_stacker
from textlathe.data.inputs import InputBatch
from textlathe.export.compact.rows import DistillationRows
from textlathe.export.compact.training import train_student
from textlathe.export.compact.transfer_set import TeacherOutputs, TransferSet, label_rows
from textlathe.export.compact.word_vectors import WordVectors
from textlathe.inference.scorers.compact import CompactScorer
from textlathe.runtime.array_types import BoolArray, FloatArray
from textlathe.runtime.console import ProgressLogger
from textlathe.tasks.classification import ClassificationTask


@dataclass(frozen=True, kw_only=True)
class Distiller:
    """The teacher's outputs, and the settings with which students learn from them.

    Attributes:
        rows: The user's rows, with a target imputed for each unlabeled one.
        outputs: The teacher's logits for rows.
        variants: The variants of rows, with the teacher's probabilities.
        is_calibration_row: [rows], whether the row's target calibrates the student.
    """

    task: ClassificationTask
    rows: DistillationRows
    outputs: TeacherOutputs
    variants: TransferSet
    is_calibration_row: BoolArray
    word_vectors: WordVectors | None
    rng: np.random.Generator
    logger: ProgressLogger
    starts_from_naive_bayes: bool = False

    @property
    def needs_surrogate(self) -> bool:
        """Whether the teacher trained on a calibration row."""
        return not self.rows.is_new[self.is_calibration_row].all()

    def train_student(self, fold_id: int | None = None) -> CompactScorer:
        """Return a student of the teacher, which reads no text of the fold fold_id."""
        originals = label_rows(self.task, self.rows, self.outputs)
        return self._train_without_fold(originals, self.variants, fold_id)

    def train_calibration_student(self, fold_id: int) -> CompactScorer:
        """Return a student to which the calibration rows of the fold fold_id are new.

        A teacher passes on the labels of its training rows through its outputs for other texts.
        With 500 SST-2 rows, a student scored 84% on a held-out fold of those, and 68% on new rows.
        A surrogate that lacks the fold therefore replaces such a teacher.
        """
        if not self.needs_surrogate:
            return self.train_student(fold_id)
        row_logits, variant_logits = self._compute_surrogate_logits(fold_id)
        variants = replace(
            self.variants,
            probabilities=self.task.compute_probabilities(
                variant_logits / self.variants.temperature
            ),
        )
        outputs = replace(self.outputs, logits=row_logits)
        return replace(self, outputs=outputs, variants=variants).train_student(fold_id)

    def _compute_surrogate_logits(self, fold_id: int) -> tuple[FloatArray, FloatArray]:
        """Return logits for rows and for variants, from the targets of the other folds alone.

        They are calibrated like the teacher's, so both kinds of student have the same scale.
        """
        rows = self.rows.select_rows(self.is_calibration_row)
        indicators = self.task.build_indicators(rows.targets).astype(np.float32)
        originals = TransferSet(rows.inputs.first, indicators, rows.fold_ids)
        no_variants = self.variants.select_rows(np.zeros(len(self.variants.texts), bool))
        surrogate = self._train_without_fold(originals, no_variants, fold_id)

        logits = surrogate.scores(InputBatch(self.rows.inputs.first + self.variants.texts))
        fold_indices = np.flatnonzero(self.is_calibration_row & (self.rows.fold_ids == fold_id))
        stacker = fit_linear_stacker(
            logits[None, fold_indices], self.rows.targets[fold_indices], self.task
        )
        logits = stacker.combine([logits]).astype(np.float32)
        row_count = len(self.rows.inputs)
        return logits[:row_count], logits[row_count:]

    def _train_without_fold(
        self, originals: TransferSet, variants: TransferSet, fold_id: int | None
    ) -> CompactScorer:
        title = "training" if fold_id is None else f"training without fold {fold_id + 1}"
        with self.logger.open_progress_bar(title, "steps") as progress:
            return train_student(
                originals.select_rows(originals.fold_ids != fold_id),
                variants.select_rows(variants.fold_ids != fold_id),
                self.word_vectors,
                self.task,
                self.rng,
                progress,
                starts_from_naive_bayes=self.starts_from_naive_bayes,
            )
