"""Measure the agreement and the throughput of an export against its original classifier."""

from collections.abc import Mapping
from time import perf_counter
from typing import NamedTuple

import numpy as np

from textlathe.data.frames import convert_to_inputs
from textlathe.data.inputs import InputBatch
from textlathe.errors import InputError
from textlathe.export.results import ParityResult
from textlathe.export.synthetic_texts import generate_texts
from textlathe.graphs.int8 import MIN_CHECKED_ROW_COUNT
from textlathe.inference.cascade import count_characters, run_cascade
from textlathe.inference.classifier import Classifier
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.inference.overlap import describe_overlap_count
from textlathe.inference.scorers.base import Scorer, select_neural_scorers
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.console import ProgressLogger

MIN_PARITY_ROW_COUNT = MIN_CHECKED_ROW_COUNT
_MAX_PARITY_ROW_COUNT = 2000


class _Measurement(NamedTuple):
    scorer: Scorer  # referenced so that its id, the cache key, is not reused
    logits: FloatArray
    seconds: float


class ParityCheck:
    """Compare converted scorers with the original ones on fixed inputs.

    With out_of_fold, each input is a synthetic text with the length of an out-of-fold row. A
    member's logits are then its saved logits for that row, plus the change that the conversion
    causes on the text. This gives the comparison the margins of real texts.
    """

    def __init__(
        self,
        original: Classifier,
        inputs: InputBatch,
        out_of_fold: OutOfFoldPredictions | None = None,
    ) -> None:
        self.inputs = inputs
        self._original = original
        self._is_synthetic = out_of_fold is not None
        self._measurements: dict[int, _Measurement] = {}  # by the id of the scorer

        logits = np.array(  # [members, rows, output_size]
            [self._measure_scorer(scorer).logits for scorer in original.members.values()]
        )
        reference_logits = logits
        if out_of_fold is not None:
            reference_logits = out_of_fold.member_logits[:, : len(inputs)].astype(np.float32)
        self._logit_offsets = dict(zip(original.members, reference_logits - logits, strict=True))
        self._reference_probabilities = original.combine_logits(reference_logits)

    def measure_costs(self, scorers: Mapping[str, Scorer]) -> dict[str, float]:
        """Return each scorer's seconds per row."""
        return {
            name: self._measure_scorer(scorer).seconds / len(self.inputs)
            for name, scorer in scorers.items()
        }

    def estimate_accuracy_loss(self, scorers: Mapping[str, Scorer]) -> float:
        """Return the accuracy lost with scorers, as the original's probabilities expect it."""
        member_logits = [
            self._measure_scorer(scorer).logits + self._logit_offsets[name]
            for name, scorer in scorers.items()
        ]
        regret = self._original.task.compute_expected_regret(
            self._original.combine_logits(member_logits), self._reference_probabilities
        )
        return float(regret.mean())

    def compare_export(self, exported: Classifier) -> ParityResult:
        """Run the cascade of exported on the inputs, and compare it with the original."""
        row_count = len(self.inputs)
        task = exported.task
        # A member that scores every row is not run again: its measured time is added instead.
        measurements = {
            name: self._measure_scorer(scorer) for name, scorer in exported.members.items()
        }
        cached_seconds = 0.0

        def compute_member_logits(name: str, row_indices: IntArray) -> FloatArray:
            nonlocal cached_seconds
            if len(row_indices) == row_count:
                logits = measurements[name].logits
                cached_seconds += measurements[name].seconds
            else:
                logits = exported.members[name].scores(self.inputs.take(row_indices))
            return np.asarray(logits + self._logit_offsets[name][row_indices])

        start_time = perf_counter()
        logits, _ = run_cascade(
            exported.stages, compute_member_logits, count_characters(self.inputs), task
        )
        probabilities = task.compute_probabilities(logits)
        exported_seconds = perf_counter() - start_time + cached_seconds

        original_seconds_per_row = sum(self.measure_costs(self._original.members).values())
        original_predictions = task.predict_targets(self._reference_probabilities)
        return {
            "texts": row_count,
            "synthetic": self._is_synthetic,
            "agreement": float(task.is_correct(probabilities, original_predictions).mean()),
            "texts_per_second": {
                "original": 1 / original_seconds_per_row,
                "exported": row_count / exported_seconds,
            },
        }

    def _measure_scorer(self, scorer: Scorer) -> _Measurement:
        """Return scorer's logits and time on all inputs. Each scorer runs only once."""
        if id(scorer) not in self._measurements:
            scorer.scores(self.inputs.take([0]))  # warm-up
            start_time = perf_counter()
            logits = scorer.scores(self.inputs)
            seconds = perf_counter() - start_time
            self._measurements[id(scorer)] = _Measurement(scorer, logits, seconds)
        return self._measurements[id(scorer)]


def create_parity_check(
    original: Classifier, texts: object, logger: ProgressLogger
) -> ParityCheck | None:
    """Return a check on the user's texts, or on synthetic ones if texts is None.

    Return None if there are neither texts nor out-of-fold predictions.
    """
    if texts is None:
        return _create_synthetic_check(original)
    if isinstance(texts, InputBatch):
        inputs = texts
    else:
        inputs, _ = convert_to_inputs(texts, model_columns=original.columns)
    if len(inputs) < MIN_PARITY_ROW_COUNT:
        raise InputError(
            f"An export is checked on {MIN_PARITY_ROW_COUNT} texts or more, not {len(inputs)}."
        )
    inputs = _exclude_overlap(original, inputs, logger)
    return ParityCheck(original, inputs.slice_rows(0, _MAX_PARITY_ROW_COUNT))


def _create_synthetic_check(original: Classifier) -> ParityCheck | None:
    if original.out_of_fold is None:
        return None
    neural_scorers = select_neural_scorers(original.members).values()
    inputs = generate_texts(
        original.out_of_fold.character_counts,
        field_count=1 if original.columns.pair is None else 2,
        tokenizers=[scorer.tokenizer.backend for scorer in neural_scorers],
    )
    return ParityCheck(original, inputs, original.out_of_fold)


def _exclude_overlap(
    original: Classifier, inputs: InputBatch, logger: ProgressLogger
) -> InputBatch:
    """Drop training and validation rows, whose wide margins hide the errors of an export."""
    is_overlap = original.find_overlap(inputs)
    if is_overlap is None or not is_overlap.any():
        return inputs
    message = describe_overlap_count(int(is_overlap.sum()), len(inputs), "text")
    new_row_indices = np.flatnonzero(~is_overlap)
    if len(new_row_indices) < MIN_PARITY_ROW_COUNT:
        logger.log_warning(
            f"{message} Fewer than {MIN_PARITY_ROW_COUNT} are new, so the export is checked on all "
            "of them, and its agreement with the original can be inflated."
        )
        return inputs
    logger.log_warning(f"{message} The export is checked without them.")
    return inputs.take(new_row_indices)
