"""Load a model directory. torch is imported only for a model that needs it."""

from pathlib import Path
from typing import TYPE_CHECKING

from textlathe.data.schema.columns import Columns
from textlathe.inference.cascade import CascadeStage
from textlathe.inference.classifier import Classifier
from textlathe.inference.drift.profile import DriftProfile
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.inference.out_of_scope.detector import OutOfScopeDetector
from textlathe.inference.row_hashes import RowHashes
from textlathe.inference.scorers.registry import load_scorer
from textlathe.inference.stacker import load_stacker
from textlathe.runtime.extras import require_torch
from textlathe.storage.artifacts import read_artifacts
from textlathe.storage.layout import get_members_directory
from textlathe.storage.model_directory import (
    open_model_directory,
    read_manifest,
    require_classifier,
)
from textlathe.tasks.calibration import ConfidenceThreshold, RiskCoverageCurve
from textlathe.tasks.operating_points import OperatingCurves
from textlathe.tasks.registry import load_task

if TYPE_CHECKING:
    from textlathe.generation.model import TrainedLanguageModel


def load_model(directory: Path, device: str | None) -> Classifier | TrainedLanguageModel:
    """Return the model in directory, of either kind."""
    if read_manifest(directory)["type"] == "language_model":
        return load_language_model(directory, device)
    return load_classifier(directory, device)


def load_classifier(directory: Path, device: str | None) -> Classifier:
    """Return the classifier in directory, or raise InputError if it holds a language model."""
    with open_model_directory(directory) as any_manifest:
        manifest = require_classifier(any_manifest, directory)
        members_directory = get_members_directory(directory)
        detector = None
        if "out_of_scope" in manifest:
            detector = OutOfScopeDetector.load(manifest["out_of_scope"], members_directory)
        task = load_task(manifest["task"])
        return Classifier(
            task=task,
            columns=Columns.from_dict(manifest["columns"]),
            members={
                member["name"]: load_scorer(member, members_directory / member["name"], device)
                for member in manifest["members"]
            },
            stacker=load_stacker(manifest["stacker"], members_directory),
            risk_coverage=RiskCoverageCurve(
                ConfidenceThreshold(
                    confidence=point["threshold"],
                    answered=point["coverage"],
                    accuracy=point["accuracy_lower_bound"],
                )
                for point in manifest["risk_coverage"]
            ),
            operating_curves=OperatingCurves.load(members_directory),
            out_of_scope_detector=detector,
            drift_profile=DriftProfile.load(members_directory, task.output_size),
            artifacts=read_artifacts(directory),
            out_of_fold=OutOfFoldPredictions.load(members_directory),
            cascade=tuple(
                CascadeStage.load(stage, members_directory) for stage in manifest.get("cascade", [])
            ),
            is_exported=manifest["is_exported"],
            row_hashes=RowHashes.load(members_directory),
        )


def load_language_model(directory: Path, device: str | None) -> TrainedLanguageModel:
    """Return the language model in directory, or the decoder of a classifier's gpt member."""
    read_manifest(directory)  # Rejects a wrong directory before the slow import of torch.
    require_torch("A language model")
    from textlathe.generation.model import TrainedLanguageModel
    from textlathe.runtime.device import choose_device

    return TrainedLanguageModel.load(directory, choose_device(device))
