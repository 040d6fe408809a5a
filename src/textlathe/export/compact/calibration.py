"""Make a classifier of a student, by fitting its calibration and thresholds on held-out rows."""

import numpy as np
from scipy import sparse

from textlathe.classify.operating_curves import fit_operating_curves
from textlathe.classify.out_of_scope import OutOfScopeFit, calibrate_detector
from textlathe.classify.out_of_scope_vocabulary import choose_min_row_count, fit_vocabulary
from textlathe.classify.stacking import cross_val_predict_stack, fit_linear_stacker
from textlathe.export.compact.rows import DistillationRows
from textlathe.inference.classifier import Classifier
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.inference.drift.vocabulary import HashedVocabulary
from textlathe.inference.out_of_scope.signals import build_signals
from textlathe.inference.out_of_scope.vocabulary import LexicalNovelty, Vocabulary, hash_ngrams
from textlathe.inference.predictions import Predictions
from textlathe.inference.scorers.compact import CompactScorer
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.objective_metrics import MetricName

MEMBER_NAME = "compact"
# These limit the out-of-scope detector's vocabulary to about a megabyte.
_MAX_VOCABULARY_ROW_COUNT = 8000
_MAX_VOCABULARY_FEATURE_COUNT = 15_000
_MAX_DRIFT_WORD_ROW_COUNT = 20_000


def build_student_classifier(
    scorer: CompactScorer,
    teacher: Classifier,
    rows: DistillationRows,
    *,
    logits: FloatArray,
    is_calibration_row: BoolArray,
    metric: MetricName,
) -> Classifier:
    """Return scorer as a classifier, calibrated on the held-out logits [rows, labels].

    Every row of rows must have a target. Only the logits at is_calibration_row are read.
    """
    row_indices = np.flatnonzero(is_calibration_row)
    logits = logits[row_indices]
    targets = rows.targets[row_indices]
    group_ids = rows.group_ids[row_indices]
    stacker = fit_linear_stacker(logits[None], targets, teacher.task, metric, group_ids=group_ids)
    stack_logits = cross_val_predict_stack(
        logits[None], targets, teacher.task, metric, group_ids=group_ids
    )
    task = teacher.task.fit_thresholds(stack_logits, targets, metric)
    probabilities = task.compute_probabilities(stack_logits.astype(float))
    is_correct = task.is_correct(probabilities, targets)
    out_of_scope = _fit_detector(rows, row_indices, stacker.combine([logits]), task)

    predictions = Predictions(probabilities, out_of_scope.scores, out_of_scope.is_out_of_scope)
    drift_profile = DriftProfile(
        rows=RowStatistics.from_predictions(predictions, group_ids, task),
        is_correct=is_correct,
        vocabulary=HashedVocabulary.fit(
            rows.inputs.slice_rows(0, _MAX_DRIFT_WORD_ROW_COUNT),
            rows.group_ids[:_MAX_DRIFT_WORD_ROW_COUNT],
        ),
        group_column=teacher.drift_profile.group_column if teacher.drift_profile else None,
    )
    return Classifier(
        task=task,
        columns=teacher.columns,
        members={MEMBER_NAME: scorer},
        stacker=stacker,
        risk_coverage=RiskCoverageCurve.fit(
            task.compute_confidence(probabilities),
            is_correct,
            group_ids=group_ids,
            is_rejected=out_of_scope.is_out_of_scope,
        ),
        operating_curves=fit_operating_curves(task, stack_logits, targets, group_ids),
        out_of_scope_detector=out_of_scope.detector,
        drift_profile=drift_profile,
        is_exported=True,
    )


def _fit_detector(
    rows: DistillationRows, row_indices: IntArray, logits: FloatArray, task: ClassificationTask
) -> OutOfScopeFit:
    """Fit the detector on the calibrated held-out logits [row_indices, labels].

    It keeps the vocabulary of one fold. That of all rows would make new texts look more familiar
    than the held-out rows, on which the threshold is fitted.
    """
    row_count = len(row_indices)
    novelty = LexicalNovelty(np.ones(row_count), np.ones(row_count), np.zeros(row_count, bool))
    fold_ids = rows.fold_ids[row_indices]
    for fold_id in np.unique(fold_ids).tolist():
        vocabulary = _fit_fold_vocabulary(rows, fold_id, task)
        is_in_fold = fold_ids == fold_id
        fold_novelty = vocabulary.measure_novelty(
            hash_ngrams(rows.inputs.take(row_indices[is_in_fold])),
            logits[is_in_fold].argmax(axis=1),
        )
        for values, fold_values in zip(novelty, fold_novelty, strict=True):
            values[is_in_fold] = fold_values
    signals = build_signals(logits, novelty, [], task)
    return calibrate_detector(vocabulary, signals, logits, novelty.has_known_feature, task)


def _fit_fold_vocabulary(
    rows: DistillationRows, fold_id: int, task: ClassificationTask
) -> Vocabulary:
    row_indices = np.flatnonzero(rows.fold_ids != fold_id)[:_MAX_VOCABULARY_ROW_COUNT]
    return fit_vocabulary(
        hash_ngrams(rows.inputs.take(row_indices)).to_scipy(),
        sparse.csr_array(task.build_indicators(rows.targets[row_indices])),
        choose_min_row_count(len(row_indices)),
        _MAX_VOCABULARY_FEATURE_COUNT,
    )
