"""Write a classifier to a model directory, and its examples page beside that directory."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from textlathe.inference.scorers.registry import describe_scorer
from textlathe.inference.text_redaction import has_own_examples_page, redact_artifacts
from textlathe.storage.artifacts import replace_artifacts, write_artifacts
from textlathe.storage.atomic_file import write_text_atomic
from textlathe.storage.checksums import build_file_records
from textlathe.storage.layout import (
    DRIFT_PROFILE_FILE,
    MEMBERS_DIRECTORY,
    ROW_HASHES_FILE,
    get_examples_path,
    validate_page_path,
)
from textlathe.storage.manifest import FORMAT_VERSION, ClassifierManifest, FileRecord
from textlathe.storage.model_directory import stage_model_directory, write_manifest

if TYPE_CHECKING:
    from textlathe.inference.classifier import Classifier

# Users delete these files before they share a model whose training rows are sensitive.
_OPTIONAL_FILES = (ROW_HASHES_FILE, DRIFT_PROFILE_FILE)


def save_classifier(classifier: Classifier, directory: Path, *, overwrite: bool) -> None:
    """Atomically write classifier to directory, in the current format."""
    keep_examples_page = has_own_examples_page(classifier.artifacts, directory)
    with stage_model_directory(
        directory, overwrite=overwrite, keep_examples_page=keep_examples_page
    ) as staging_directory:
        write_artifacts(staging_directory, _prepare_artifacts(classifier, directory))
        members_directory = staging_directory / MEMBERS_DIRECTORY
        _write_member_files(classifier, members_directory)
        files = build_file_records(members_directory, optional_paths=_OPTIONAL_FILES)
        write_manifest(staging_directory, _build_manifest(classifier, files))
    _write_examples_page(classifier, directory)


def save_classifier_artifacts(classifier: Classifier, directory: Path) -> None:
    """Rewrite only the artifacts and the examples page of classifier, saved in directory."""
    replace_artifacts(directory, _prepare_artifacts(classifier, directory))
    _write_examples_page(classifier, directory)


def _write_member_files(classifier: Classifier, members_directory: Path) -> None:
    for name, scorer in classifier.members.items():
        (members_directory / name).mkdir()
        scorer.save(members_directory / name)
    classifier.stacker.save(members_directory)
    if classifier.operating_curves is not None:
        classifier.operating_curves.save(members_directory)
    if classifier.out_of_scope_detector is not None:
        classifier.out_of_scope_detector.save(members_directory)
    if classifier.drift_profile is not None:
        classifier.drift_profile.save(members_directory)
    if classifier.out_of_fold is not None:
        classifier.out_of_fold.save(members_directory)
    if classifier.row_hashes is not None:
        classifier.row_hashes.save(members_directory)


def _build_manifest(classifier: Classifier, files: dict[str, FileRecord]) -> ClassifierManifest:
    manifest: ClassifierManifest = {
        "format_version": FORMAT_VERSION,
        "type": "classifier",
        "is_exported": classifier.is_exported,
        "task": classifier.task.to_dict(),
        "columns": classifier.columns.to_dict(),
        "members": [describe_scorer(name, scorer) for name, scorer in classifier.members.items()],
        "stacker": classifier.stacker.to_dict(),
        "files": files,
        "risk_coverage": [
            {
                "threshold": point.confidence,
                "coverage": point.answered,
                "accuracy_lower_bound": point.accuracy,
            }
            for point in classifier.risk_coverage
        ],
    }
    if classifier.cascade:
        manifest["cascade"] = [stage.to_dict() for stage in classifier.cascade]
    if classifier.out_of_scope_detector is not None:
        manifest["out_of_scope"] = classifier.out_of_scope_detector.to_dict()
    return manifest


def _prepare_artifacts(classifier: Classifier, directory: Path) -> dict[str, str]:
    """Return the artifacts to save. Raise InputError if a user's file is where the page goes."""
    if _can_write_examples_page(classifier, directory):
        validate_page_path(get_examples_path(directory))
        has_examples_page = True
    else:
        has_examples_page = has_own_examples_page(classifier.artifacts, directory)
    return redact_artifacts(classifier.artifacts, directory, has_examples_page=has_examples_page)


def _write_examples_page(classifier: Classifier, directory: Path) -> None:
    render_page = classifier.render_examples_page
    if render_page is not None and _can_write_examples_page(classifier, directory):
        write_text_atomic(get_examples_path(directory), render_page(classifier), private=True)


def _can_write_examples_page(classifier: Classifier, directory: Path) -> bool:
    # The parent is often read-only when directory is a container's mounted volume.
    parent = get_examples_path(directory).parent
    return classifier.render_examples_page is not None and os.access(parent, os.W_OK)
