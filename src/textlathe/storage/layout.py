"""File and directory names of a model directory, and lookups that need only those names."""

import os
from contextlib import suppress
from pathlib import Path

from textlathe.errors import InputError
from textlathe.storage.atomic_directory import get_committed_path

type StrPath = str | os.PathLike[str]

MANIFEST_FILE = "model.json"
MEMBERS_DIRECTORY = "members"
LOGS_DIRECTORY = "logs"
CHECKPOINT_DIRECTORY = "unfinished-run"

# The artifacts: text files that a model loads without, and that users may edit or delete.
RECIPE_FILE = "recipe.toml"
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
LABEL_ERRORS_FILE = "label-errors.json"
TEST_PREDICTIONS_FILE = "test-predictions.json"
ARTIFACT_FILES = (RECIPE_FILE, METRICS_FILE, REPORT_FILE, LABEL_ERRORS_FILE, TEST_PREDICTIONS_FILE)

MODEL_ENTRIES = (MANIFEST_FILE, MEMBERS_DIRECTORY, *ARTIFACT_FILES)  # what saving replaces

# In MEMBERS_DIRECTORY.
MLP_STACKER_FILE = "meta-network.safetensors"
OUT_OF_FOLD_FILE = "unseen.safetensors"
ROW_HASHES_FILE = "row-hashes.safetensors"
DRIFT_PROFILE_FILE = "drift-profile.safetensors"

# In a member's subdirectory, depending on the type of its network.
DECODER_CONFIG_FILE = "decoder.json"
BILSTM_CONFIG_FILE = "bilstm.json"
ONNX_FILE = "network.onnx"

RUN_STATE_FILE = "run.json"  # in CHECKPOINT_DIRECTORY
COMPARISON_FILE = "comparison.html"  # in a sweep's directory
EXAMPLES_SUFFIX = ".examples.html"  # appended to the name of a classifier's directory

_PAGE_SIGNATURE = b'<p class="masthead"><span><b>textlathe</b>'  # from the template base.html
_PAGE_HEADER_BYTES = 100_000  # how much of a page is searched for the signature


def has_manifest(directory: Path) -> bool:
    return get_committed_path(directory, MANIFEST_FILE).is_file()


def get_members_directory(directory: Path) -> Path:
    return get_committed_path(directory, MEMBERS_DIRECTORY)


def get_examples_path(directory: Path) -> Path:
    """Return the path of the page, outside directory, that quotes a classifier's examples."""
    directory = directory.resolve()
    return directory.parent / f"{directory.name}{EXAMPLES_SUFFIX}"


def is_generated_page(path: Path) -> bool:
    """Return whether path is a readable page that textlathe generated."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return _PAGE_SIGNATURE in file.read(_PAGE_HEADER_BYTES)
    return False


def validate_page_path(path: Path) -> None:
    """Raise InputError if path exists and is not a page that textlathe generated."""
    if not path.exists() or is_generated_page(path):
        return
    raise InputError(
        f"{path} was not written by textlathe, and this run would replace it. Move it, or choose "
        "another output directory."
    )


def find_owning_run(path: Path) -> Path | None:
    """Return the directory of the run or sweep that path is a generated file of, if any."""
    path = path.resolve()
    # Lowercase, because the default file systems of macOS and Windows ignore case.
    if path.name.lower() == COMPARISON_FILE and list_sweep_runs(path.parent):
        return path.parent
    if path.name.lower().endswith(EXAMPLES_SUFFIX):
        directory = path.parent / path.name[: -len(EXAMPLES_SUFFIX)]
        if has_manifest(directory):
            return directory
    for entry in (path, *path.parents):
        is_run_entry = entry.name.lower() in (*MODEL_ENTRIES, CHECKPOINT_DIRECTORY)
        if is_run_entry and (has_manifest(entry.parent) or has_unfinished_run(entry.parent)):
            return entry.parent
    return None


def has_unfinished_run(directory: Path) -> bool:
    return (directory / CHECKPOINT_DIRECTORY / RUN_STATE_FILE).is_file()


def list_sweep_runs(directory: Path) -> list[Path]:
    """Return the model directories of a sweep in training order, or [] if it is not a sweep."""
    if not (directory / COMPARISON_FILE).exists():
        return []
    manifest_paths = directory.glob(f"*/{MANIFEST_FILE}")
    return [path.parent for path in sorted(manifest_paths, key=lambda path: path.stat().st_mtime)]
