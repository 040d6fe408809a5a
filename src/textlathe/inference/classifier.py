"""A trained classifier: an ensemble of scorers under a stacker, with an optional cascade.

inference/saving.py and inference/loading.py convert it to and from a model directory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.inference.cascade import CascadeStage, count_characters, run_cascade
from textlathe.inference.drift.profile import DriftProfile
from textlathe.inference.explanation import WordAttribution, compute_occlusion_attributions
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.inference.out_of_scope.detector import OutOfScopeDetector
from textlathe.inference.out_of_scope.vocabulary import find_blank_rows
from textlathe.inference.overlap import ScoredRows, describe_overlap
from textlathe.inference.predictions import PredictionChunk, Predictions
from textlathe.inference.row_hashes import RowHashes
from textlathe.inference.saving import save_classifier, save_classifier_artifacts
from textlathe.inference.scorers.base import DistanceScorer, Scorer, select_neural_scorers
from textlathe.inference.stacker import Stacker
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Label
from textlathe.tasks.operating_points import OperatingCurves, OperatingPoint, Requirement
from textlathe.tasks.results import EvaluationResult

# In rows: enough to batch texts of similar length, and few enough to bound memory.
_CHUNK_SIZE = 2048


@dataclass(repr=False, eq=False)
class Classifier:
    """A trained classifier, which scores inputs that are already converted.

    The commands and the server call it directly. `TextClassifier` is its public interface.

    Attributes:
        task: The labels, and how logits become predictions.
        columns: The columns that the model was trained on.
        members: The scorers by name, in the order of the stacker's inputs.
        stacker: Combines the logits of all members.
        risk_coverage: The confidence thresholds for selective prediction.
        operating_curves: The decision thresholds for min_recall and min_precision.
        operating_point: The one that `apply_requirement` chose. It is not saved.
        out_of_scope_detector: Scores how unusual a text is. Models of earlier releases have none.
        drift_profile: What `drift` compares new texts with. Models of earlier releases have none.
        artifacts: The text of each optional file of the model directory, by file name.
        out_of_fold: The members' out-of-fold logits, on which `export` fits a cascade.
        cascade: The stages that a row passes before it reaches the full ensemble.
        is_exported: Whether `export` wrote the model, so that it runs without torch.
        render_examples_page: After fitting, returns the HTML page that quotes texts, which is saved
            beside the model directory. It is never pickled.
        row_hashes: The hashes of the training and validation rows.
    """

    task: ClassificationTask
    columns: Columns
    members: dict[str, Scorer]
    stacker: Stacker
    risk_coverage: RiskCoverageCurve
    operating_curves: OperatingCurves | None = None
    operating_point: OperatingPoint | None = None
    out_of_scope_detector: OutOfScopeDetector | None = None
    drift_profile: DriftProfile | None = None
    artifacts: dict[str, str] = field(default_factory=dict)
    out_of_fold: OutOfFoldPredictions | None = None
    cascade: tuple[CascadeStage, ...] = ()
    is_exported: bool = False
    render_examples_page: Callable[[Classifier], str] | None = None
    row_hashes: RowHashes | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A pickle is shared as a model directory is, so it must not contain texts either.
        return vars(self) | {"render_examples_page": None}

    def __repr__(self) -> str:
        return f"<Classifier of {len(self.task.labels)} labels: {', '.join(self.members)}>"

    def save(self, directory: Path, *, overwrite: bool = False) -> None:
        """Save the model atomically, and beside it the examples page, if it has one."""
        save_classifier(self, directory, overwrite=overwrite)

    def update_saved_artifacts(self, directory: Path) -> None:
        """Rewrite the artifacts and the examples page of this model, saved in directory."""
        save_classifier_artifacts(self, directory)

    def replace_positive_label(self, label: Label | None) -> Classifier:
        """Return a shallow copy whose positive label is label, or this model if label is None."""
        if label is None:
            return self
        return replace(self, task=self.task.replace_positive_label(label))

    def require_operating_point(self, requirement: Requirement) -> OperatingPoint:
        """Return the positive label's threshold for requirement, or raise InputError."""
        if self.operating_curves is None:
            raise InputError(
                f"This model was saved without thresholds for min_{requirement.metric}. Train it "
                "again to get them."
            )
        index = self.task.require_positive_index()
        return self.operating_curves.require_point(index, self.task.label_names[index], requirement)

    def apply_requirement(self, requirement: Requirement | None) -> Classifier:
        """Return a shallow copy whose predictions meet requirement, or this model if it is None.

        The copy has no cascade. The threshold was fitted on the full ensemble, and a cascade exits
        by the distance from the default decision, which says little about another one.
        """
        if requirement is None:
            return self
        point = self.require_operating_point(requirement)
        task = replace(self.task, positive_threshold=point["threshold"])
        return replace(self, task=task, operating_point=point, cascade=())

    def create_placeholder_inputs(self, row_count: int) -> InputBatch:
        """Return row_count rows of arbitrary content, with the fields that the model reads."""
        texts = ["a"] * row_count
        return InputBatch(texts, None if self.columns.pair is None else texts)

    # Prediction

    @property
    def stages(self) -> list[CascadeStage]:
        """The stages of the cascade, followed by the full ensemble."""
        return [*self.cascade, CascadeStage(tuple(self.members), self.stacker)]

    def compute_probabilities(
        self, inputs: InputBatch, progress: ProgressCallback = ignore_progress
    ) -> FloatArray:
        """Return probabilities [rows, labels]. inputs may be empty."""
        chunks = [
            self.task.compute_probabilities(self.run_cascade(chunk)[0])
            for chunk in _iterate_chunks(inputs, progress)
        ]
        return np.concatenate(chunks) if chunks else np.empty((0, self.task.output_size))

    def run_cascade(self, inputs: InputBatch) -> tuple[FloatArray, IntArray]:
        """Return each row's combined logits, and the index in stages at which it exited."""

        def compute_member_logits(name: str, row_indices: IntArray) -> FloatArray:
            rows = inputs if len(row_indices) == len(inputs) else inputs.take(row_indices)
            return self.members[name].scores(rows)

        return run_cascade(self.stages, compute_member_logits, count_characters(inputs), self.task)

    def compute_predictions(
        self,
        inputs: InputBatch,
        progress: ProgressCallback = ignore_progress,
        *,
        detect_out_of_scope: bool = True,
    ) -> Predictions:
        """Return the result of compute_probabilities with out-of-scope scores. inputs may be empty.

        The detector reads every member's output, so a cascade saves time only if
        detect_out_of_scope is false. No row is then flagged.
        """
        if not detect_out_of_scope:
            probabilities = self.compute_probabilities(inputs, progress)
            return Predictions(probabilities, None, np.zeros(len(inputs), bool))
        if self.out_of_scope_detector is None:
            probabilities = self.compute_probabilities(inputs, progress)
            return Predictions(probabilities, None, find_blank_rows(inputs))
        if not len(inputs):
            return Predictions(self.compute_probabilities(inputs), np.empty(0), np.empty(0, bool))
        chunks = self.iterate_predictions(inputs, progress)
        return Predictions.concatenate([chunk.predictions for chunk in chunks])

    def iterate_predictions(
        self, inputs: InputBatch, progress: ProgressCallback
    ) -> Iterator[PredictionChunk]:
        """Run every member once on consecutive chunks of inputs. The model must have a detector."""
        detector = self.out_of_scope_detector
        assert detector is not None
        for chunk in _iterate_chunks(inputs, progress):
            yield self._predict_chunk(chunk, detector)

    def _predict_chunk(self, inputs: InputBatch, detector: OutOfScopeDetector) -> PredictionChunk:
        member_logits = {}
        member_distances = {}
        for name, scorer in self.members.items():
            if name in detector.distance_members:
                outputs = cast(DistanceScorer, scorer).compute_logits_and_distances(inputs)
                member_logits[name], member_distances[name] = outputs
            else:
                member_logits[name] = scorer.scores(inputs)
        ensemble_logits = self.stacker.combine(list(member_logits.values()))
        scores = detector.compute_scores(inputs, ensemble_logits, member_distances, self.task)
        # Each row keeps the logits of its exit stage, for which the confidence thresholds hold.
        logits, _ = run_cascade(
            self.stages,
            lambda name, row_indices: member_logits[name][row_indices],
            count_characters(inputs),
            self.task,
        )
        probabilities = self.task.compute_probabilities(logits)
        predictions = Predictions(probabilities, scores, scores >= detector.threshold)
        return PredictionChunk(predictions, member_logits)

    def find_unsure(self, predictions: Predictions, min_accuracy: float) -> BoolArray:
        """Return whether each row is out of scope or below the threshold for min_accuracy."""
        min_confidence = self.risk_coverage.require_threshold(min_accuracy).confidence
        confidence = self.task.compute_confidence(predictions.probabilities)
        return (confidence < min_confidence) | predictions.is_out_of_scope

    def combine_logits(self, member_logits: Sequence[FloatArray] | FloatArray) -> FloatArray:
        """Return probabilities [rows, labels] for member_logits [members, rows, labels]."""
        logits = self.stacker.combine(member_logits)
        return self.task.compute_probabilities(logits.astype(np.float64))

    def warm_up(self) -> None:
        """Run every member once, so that the first request does not pay for lazy initialization."""
        for scorer in self.members.values():
            scorer.scores(self.create_placeholder_inputs(1))

    def find_truncated_inputs(self, inputs: InputBatch) -> BoolArray:
        """Return whether the tokenizer of any member truncates each row."""
        is_truncated = np.zeros(len(inputs), bool)
        if len(inputs):
            for scorer in select_neural_scorers(self.members).values():
                is_truncated |= scorer.find_truncated_inputs(inputs)
        return is_truncated

    def explain_inputs(self, inputs: InputBatch, targets: IntArray) -> list[list[WordAttribution]]:
        """Return the attributions for each row's encoded target, from the stage that it exits."""
        stages = self.stages
        stage_indices = np.zeros(len(inputs), int)
        if self.cascade and len(inputs):
            stage_indices = self.run_cascade(inputs)[1]
        return [
            compute_occlusion_attributions(
                inputs.take([row_index]),
                partial(self._compute_log_odds, stages[stage_index], target),
            )
            for row_index, (stage_index, target) in enumerate(
                zip(stage_indices, targets, strict=True)
            )
        ]

    def _compute_log_odds(self, stage: CascadeStage, target: Any, inputs: InputBatch) -> FloatArray:
        member_logits = [self.members[name].scores(inputs) for name in stage.members]
        return self.task.compute_log_odds(stage.stacker.combine(member_logits), target)

    # Evaluation

    def evaluate_dataset(
        self,
        dataset: LabeledDataset,
        min_accuracy: float | None,
        warn: Callable[[str], None],
        progress: ProgressCallback = ignore_progress,
    ) -> EvaluationResult:
        """Return the metrics on dataset, and call warn about unknown labels and overlap."""
        from textlathe.data.row_groups import group_rows  # Prediction does not need SciPy.

        thresholds = {}
        if min_accuracy is not None:
            thresholds[min_accuracy] = self.risk_coverage.require_threshold(min_accuracy)
        self.task.warn_unknown_labels(dataset.targets, warn)
        scored_rows = self.score_dataset(dataset, progress, detect_out_of_scope=bool(thresholds))
        group_ids = group_rows(dataset.inputs).group_ids
        evaluation = replace(scored_rows, group_ids=group_ids).evaluate(thresholds)
        if self.operating_point is not None:
            evaluation["operating_point"] = self.operating_point
        for message in describe_overlap(evaluation):
            warn(message)
        return evaluation

    def score_dataset(
        self,
        dataset: LabeledDataset,
        progress: ProgressCallback = ignore_progress,
        *,
        detect_out_of_scope: bool = False,
    ) -> ScoredRows:
        """Return the probabilities for dataset, with its targets and its overlap."""
        predictions = self.compute_predictions(
            dataset.inputs, progress, detect_out_of_scope=detect_out_of_scope
        )
        return ScoredRows(
            task=self.task,
            probabilities=predictions.probabilities,
            is_out_of_scope=predictions.is_out_of_scope,
            targets=dataset.targets,
            is_overlap=self.find_overlap(dataset.inputs),
        )

    def find_overlap(self, inputs: InputBatch) -> BoolArray | None:
        """Return whether the model trained or validated on each row, or None without row hashes."""
        return None if self.row_hashes is None else self.row_hashes.match_rows(inputs)


def _iterate_chunks(inputs: InputBatch, progress: ProgressCallback) -> Iterator[InputBatch]:
    for index, chunk in enumerate(inputs.iterate_chunks(_CHUNK_SIZE)):
        progress(index * _CHUNK_SIZE, len(inputs))
        yield chunk
