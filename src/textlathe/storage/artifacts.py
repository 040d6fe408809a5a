"""The optional text files of a model directory: recipe, metrics, report and label errors."""

from collections.abc import Mapping
from pathlib import Path

from textlathe.storage.atomic_directory import get_committed_path, stage_directory
from textlathe.storage.layout import ARTIFACT_FILES


def read_artifacts(directory: Path) -> dict[str, str]:
    """Return the text of each artifact that exists in directory, by file name."""
    paths = (get_committed_path(directory, name) for name in ARTIFACT_FILES)
    return {path.name: path.read_text(encoding="utf-8") for path in paths if path.exists()}


def write_artifacts(staging_directory: Path, artifacts: Mapping[str, str]) -> None:
    """Write each text in UTF-8 under its file name. Lone surrogates become question marks."""
    for name, text in artifacts.items():
        (staging_directory / name).write_bytes(text.encode(errors="replace"))


def replace_artifacts(directory: Path, artifacts: Mapping[str, str]) -> None:
    """Atomically replace these artifacts in directory, whose lock the caller holds."""
    with stage_directory(directory) as staging_directory:
        write_artifacts(staging_directory, artifacts)
