"""Convert the signals of a row to a calibrated out-of-scope score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from textlathe.data.inputs import InputBatch
from textlathe.inference.out_of_scope.signals import build_signals
from textlathe.inference.out_of_scope.vocabulary import Vocabulary, hash_ngrams
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.thread_pool import parallel_map
from textlathe.storage.manifest import OutOfScopeRecord
from textlathe.storage.serialization import write_arrays
from textlathe.tasks.base import Task

_ARRAYS_FILE = "out-of-scope.safetensors"
_CHUNK_SIZE = 256  # rows for each task of the thread pool
_MAX_QUANTILE_COUNT = 1000


@dataclass(frozen=True, eq=False)
class SignalCombiner:
    """A smooth maximum of linear tests on the signals, each for one way of being out of scope."""

    weight: FloatArray  # [signals, tests]
    bias: FloatArray  # [classes, tests], by the predicted class

    def compute_statistics(self, signals: FloatArray, class_indices: IntArray) -> FloatArray:
        """Return one statistic [rows] in (-1, 1) for signals [rows, signals]."""
        maxima = np.logaddexp.reduce(signals @ self.weight + self.bias[class_indices], axis=1)
        # Softsign saturates so slowly that the most distant texts still get distinct values.
        statistics: FloatArray = maxima / (1 + abs(maxima))
        return statistics


@dataclass(frozen=True, eq=False)
class ScoreCalibration:
    """The interpolated distribution function of the statistic on in-scope rows."""

    quantiles: FloatArray  # strictly increasing, from -1 to 1
    levels: FloatArray  # the score at each of quantiles, from 0 to 1

    @classmethod
    def fit(cls, statistics: FloatArray) -> Self:
        """Fit on the statistics of out-of-fold rows, of which there may be none."""
        quantiles, row_counts = np.unique(statistics, return_counts=True)
        # A new row exceeds the k-th smallest of n rows with probability 1 - k / (n + 1). Equal rows
        # take their lowest rank, so that a frequent text is not flagged for being frequent.
        levels = (row_counts.cumsum() - row_counts + 1) / (len(statistics) + 1)
        stride = 1 + len(quantiles) // _MAX_QUANTILE_COUNT
        indices = np.arange(len(quantiles))[::-stride][::-1]
        return cls(np.r_[-1.0, quantiles[indices], 1.0], np.r_[0.0, levels[indices], 1.0])

    def compute_scores(self, statistics: FloatArray, has_known_feature: BoolArray) -> FloatArray:
        """Return scores [rows] from 0 to 1. Only rows without a known feature score 1."""
        return np.where(has_known_feature, np.interp(statistics, self.quantiles, self.levels), 1.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class OutOfScopeDetector:
    """Scores a text by the fraction of in-scope texts that are less unusual.

    Attributes:
        vocabulary: The hashed n-grams of the training rows.
        distance_members: The names of the members whose distances are signals, in their order.
        combiner: Reduces the signals of a row to one statistic.
        calibration: Maps that statistic to a score.
        threshold: The score from which a row is out of scope.
    """

    vocabulary: Vocabulary
    distance_members: tuple[str, ...]
    combiner: SignalCombiner
    calibration: ScoreCalibration
    threshold: float

    def compute_scores(
        self,
        inputs: InputBatch,
        logits: FloatArray,
        distances_by_member: Mapping[str, FloatArray],
        task: Task,
    ) -> FloatArray:
        """Return scores [rows], given the full ensemble's logits [rows, classes] for inputs."""

        def compute_chunk_scores(start: int) -> FloatArray:
            rows = slice(start, start + _CHUNK_SIZE)
            class_indices = logits[rows].argmax(axis=1)
            counts = hash_ngrams(inputs.slice_rows(rows.start, rows.stop))
            novelty = self.vocabulary.measure_novelty(counts, class_indices)
            distances = [distances_by_member[name][rows] for name in self.distance_members]
            signals = build_signals(logits[rows], novelty, distances, task)
            statistics = self.combiner.compute_statistics(signals, class_indices)
            return self.calibration.compute_scores(statistics, novelty.has_known_feature)

        chunk_starts = range(0, len(inputs), _CHUNK_SIZE)
        return np.concatenate(parallel_map(compute_chunk_scores, chunk_starts))

    def to_dict(self) -> OutOfScopeRecord:
        return {"distance_members": list(self.distance_members), "threshold": self.threshold}

    def save(self, members_directory: Path) -> None:
        write_arrays(
            members_directory / _ARRAYS_FILE,
            weight=self.combiner.weight,
            bias=self.combiner.bias,
            quantiles=self.calibration.quantiles,
            levels=self.calibration.levels,
            **self.vocabulary.to_arrays(),
        )

    @classmethod
    def load(cls, record: OutOfScopeRecord, members_directory: Path) -> Self:
        arrays = load_file(members_directory / _ARRAYS_FILE)
        return cls(
            vocabulary=Vocabulary.from_arrays(arrays, class_count=len(arrays["bias"])),
            distance_members=tuple(record["distance_members"]),
            combiner=SignalCombiner(arrays["weight"], arrays["bias"]),
            calibration=ScoreCalibration(arrays["quantiles"], arrays["levels"]),
            threshold=record["threshold"],
        )
