"""Fit the out-of-scope detector on the ensemble's out-of-fold rows, which are all in scope."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from textlathe.classify.ensemble import Ensemble
from textlathe.classify.extrapolation import extrapolate_logit_statistic
from textlathe.classify.members import FitContext
from textlathe.classify.out_of_scope_vocabulary import cross_fit_vocabulary
from textlathe.inference.out_of_scope.detector import (
    OutOfScopeDetector,
    ScoreCalibration,
    SignalCombiner,
)
from textlathe.inference.out_of_scope.signals import Signal, build_signals, compute_max_logits
from textlathe.inference.out_of_scope.vocabulary import Vocabulary
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.base import Task

_THRESHOLD = 0.98  # flags 2% of in-scope texts

# The weights of the standardized signals in the two tests of SignalCombiner. They were chosen on
# twelve problems made of the training rows of eight data sets, by leaving out classes and by adding
# texts of the other data sets. The probes share the weight of PROTOTYPE_DISTANCE equally.
_UNKNOWN_CLASS_WEIGHTS = {
    Signal.NEGATIVE_MAX_LOGIT: 3,
    Signal.UNKNOWN_TO_CLASS: 2,
    # A word that only other classes use is stronger evidence than a new word, such as a name.
    Signal.UNKNOWN_TO_MODEL: -0.5,
    Signal.PROTOTYPE_DISTANCE: 0.5,
}
_UNKNOWN_DOMAIN_WEIGHTS = {Signal.UNKNOWN_TO_MODEL: 0.3, Signal.PROTOTYPE_DISTANCE: 1}
# Logits indicate an unknown class only if those of in-scope texts are well above 0, which they are
# not for sentiment, for example. The mean of the largest logit, in its standard deviations,
# therefore sets the lead of the second test over the first, by linear interpolation.
_LOGIT_SEPARATIONS = (1.5, 3)
_DOMAIN_TEST_OFFSETS = (1, -1.25)
# The texts of a rare or diverse class look more unusual, and would be flagged far more often than
# others. Centering each class fully would hide outliers, which are mostly assigned to such classes,
# so a class's mean is only shrunk by this fraction, and limited.
_CLASS_CENTERING = 0.2
_MAX_CLASS_UPPER_VALUE = 2  # for its mean plus its standard deviation, in pooled deviations
_CLASS_PRIOR_ROW_COUNT = 3  # shrinks the statistics of a small class to those of all rows
_SHARPNESS = 3  # of the smooth maximum over the tests
# Templated texts hardly vary, so without a lower limit on the standard deviations one new word
# would make an outlier. That of the vocabulary signals is 0.06 to 0.2 on natural texts.
_MIN_DEVIATIONS = {
    Signal.NEGATIVE_MAX_LOGIT: 0.01,
    Signal.UNKNOWN_TO_CLASS: 0.08,
    Signal.UNKNOWN_TO_MODEL: 0.08,
    Signal.PROTOTYPE_DISTANCE: 1e-4,
}


@dataclass(frozen=True, eq=False)
class OutOfScopeFit:
    """The detector, and its cross-fitted output for the rows of `Ensemble.stacked`."""

    detector: OutOfScopeDetector
    scores: FloatArray
    is_out_of_scope: BoolArray


def fit_out_of_scope_detector(ensemble: Ensemble, context: FitContext) -> OutOfScopeFit:
    """Fit a detector on the outputs of the ensemble's kept members, without running them."""
    row_indices = ensemble.stacked.row_indices
    # Not stack_logits: each fold's stacker has a scale of its own, which new texts will not have.
    logits = ensemble.stacker.combine(ensemble.stacked.member_logits)
    class_indices = logits.argmax(axis=1)
    vocabulary, novelty = cross_fit_vocabulary(row_indices, class_indices, context)
    distances_by_member = {
        result.name: result.fitted.out_of_fold_distances[result.find_positions(row_indices)]
        for result in ensemble.member_results
        if result.name in ensemble.member_weights
        and result.fitted.out_of_fold_distances is not None
    }
    signals = build_signals(logits, novelty, list(distances_by_member.values()), context.task)
    signals[:, Signal.NEGATIVE_MAX_LOGIT] = -extrapolate_logit_statistic(
        partial(compute_max_logits, task=context.task), ensemble, context
    )
    return calibrate_detector(
        vocabulary,
        signals,
        logits,
        novelty.has_known_feature,
        context.task,
        distance_members=tuple(distances_by_member),
    )


def calibrate_detector(
    vocabulary: Vocabulary,
    signals: FloatArray,
    logits: FloatArray,
    has_known_feature: BoolArray,
    task: Task,
    *,
    distance_members: tuple[str, ...] = (),
) -> OutOfScopeFit:
    """Fit a detector on the signals [rows, signals] and logits of held-out, in-scope rows."""
    # Rows without a known feature are flagged anyway, and would raise the threshold for the rest.
    is_reference = has_known_feature
    combiner = _fit_combiner(signals[is_reference], logits[is_reference], task)
    statistics = combiner.compute_statistics(signals, logits.argmax(axis=1))
    detector = OutOfScopeDetector(
        vocabulary=vocabulary,
        distance_members=distance_members,
        combiner=combiner,
        calibration=ScoreCalibration.fit(statistics[is_reference]),
        threshold=_THRESHOLD,
    )
    scores = detector.calibration.compute_scores(statistics, has_known_feature)
    return OutOfScopeFit(detector, scores, scores >= detector.threshold)


def _fit_combiner(signals: FloatArray, logits: FloatArray, task: Task) -> SignalCombiner:
    """Return a combiner whose tests are standardized on in-scope signals [rows, signals]."""
    signal_count = signals.shape[1]
    class_count = task.output_size
    if len(signals) < 2:
        return SignalCombiner(np.zeros((signal_count, 1)), np.zeros((class_count, 1)))
    kinds = [Signal(min(index, Signal.PROTOTYPE_DISTANCE)) for index in range(signal_count)]
    tests = (_UNKNOWN_CLASS_WEIGHTS, _UNKNOWN_DOMAIN_WEIGHTS)
    weight = np.array(  # [signals, tests]
        [[test.get(kind, 0) / kinds.count(kind) for test in tests] for kind in kinds]
    )
    min_test_deviations = abs(weight).max(axis=0)
    weight /= np.maximum(signals.std(axis=0), [_MIN_DEVIATIONS[kind] for kind in kinds])[:, None]
    weight /= np.maximum((signals @ weight).std(axis=0), min_test_deviations)
    test_values = signals @ weight  # [rows, tests]
    test_means = test_values.mean(axis=0)

    class_offsets = _fit_class_offsets(test_values - test_means, logits.argmax(axis=1), class_count)
    separation = _measure_logit_separation(logits, task)
    domain_offset = np.interp(separation, _LOGIT_SEPARATIONS, _DOMAIN_TEST_OFFSETS)
    bias = class_offsets + np.array([0, domain_offset]) - test_means
    return SignalCombiner(_SHARPNESS * weight, _SHARPNESS * bias)


def _fit_class_offsets(values: FloatArray, class_indices: IntArray, class_count: int) -> FloatArray:
    """Return what to add [classes, tests] to the standardized values [rows, tests] of a class."""
    row_counts = np.bincount(class_indices, minlength=class_count)[:, None]

    def average_by_class(row_values: FloatArray, prior_mean: FloatArray) -> FloatArray:
        sums = np.tile(_CLASS_PRIOR_ROW_COUNT * prior_mean, (class_count, 1))
        np.add.at(sums, class_indices, row_values)
        averages: FloatArray = sums / (row_counts + _CLASS_PRIOR_ROW_COUNT)
        return averages

    means = average_by_class(values, values.mean(axis=0))
    squared_residuals = (values - means[class_indices]) ** 2
    pooled_variances = squared_residuals.mean(axis=0)  # [tests]
    deviations = np.sqrt(average_by_class(squared_residuals, pooled_variances))
    max_means = _MAX_CLASS_UPPER_VALUE * np.sqrt(pooled_variances) - deviations
    offsets: FloatArray = np.minimum((1 - _CLASS_CENTERING) * means, max_means) - means
    return offsets


def _measure_logit_separation(logits: FloatArray, task: Task) -> float:
    """Return the mean of the rows' largest logits, divided by their standard deviation."""
    separations = []
    # A dominant class has a large logit for any text, so this is repeated without the class means.
    for variant in (logits, logits - logits.mean(axis=0)):
        max_logits = task.center_logits(variant).max(axis=1)
        deviation = max(float(max_logits.std()), _MIN_DEVIATIONS[Signal.NEGATIVE_MAX_LOGIT])
        separations.append(float(max_logits.mean() / deviation))
    return min(separations)
