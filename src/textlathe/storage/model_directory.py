"""Open a model directory for reading, and replace the model in one atomically."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from textlathe.errors import InputError
from textlathe.storage.atomic_directory import get_committed_path, stage_directory
from textlathe.storage.checksums import verify_file_records
from textlathe.storage.layout import (
    ARTIFACT_FILES,
    MANIFEST_FILE,
    MEMBERS_DIRECTORY,
    MODEL_ENTRIES,
    get_examples_path,
    get_members_directory,
    has_manifest,
    has_unfinished_run,
    is_generated_page,
    list_sweep_runs,
)
from textlathe.storage.legacy_reader import read_legacy_manifest
from textlathe.storage.manifest import (
    FORMAT_VERSION,
    ClassifierManifest,
    Manifest,
    UnsupportedFeatureError,
    parse_manifest,
)
from textlathe.storage.serialization import copy_weight_permissions, read_json, write_json

# Reading


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest of directory, migrated to the current format. No checksum is verified."""
    content = _read_manifest_file(directory)
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{directory} was written by a newer textlathe, in format {content['format_version']}; "
            f"this version reads formats up to {FORMAT_VERSION}. Upgrade textlathe to open it."
        )
    with translate_load_errors(directory):
        if content["format_version"] < FORMAT_VERSION:
            content = read_legacy_manifest(directory, content)
        return parse_manifest(content)


def read_classifier_manifest(directory: Path) -> ClassifierManifest:
    """Return the result of read_manifest, or raise InputError if it is a language model's."""
    return require_classifier(read_manifest(directory), directory)


def require_classifier(manifest: Manifest, directory: Path) -> ClassifierManifest:
    """Return manifest, which was read from directory, unless it is a language model's."""
    if manifest["type"] == "language_model":
        raise InputError(
            f"{directory} holds a language model, not a classifier. See `textlathe lm --help`."
        )
    return manifest


@contextmanager
def open_model_directory(directory: Path, *, verify_files: bool = True) -> Iterator[Manifest]:
    """Yield the manifest of directory, for a block that reads its other files.

    Errors in the block are translated as by translate_load_errors. A block that reads nothing
    under members/ can pass verify_files=False to skip the checksums.
    """
    with _detect_replacement(directory):
        manifest = read_manifest(directory)
        with translate_load_errors(directory):
            if verify_files:
                verify_file_records(get_members_directory(directory), manifest["files"])
            yield manifest


@contextmanager
def translate_load_errors(directory: Path) -> Iterator[None]:
    """Raise any error from reading the files of directory as an InputError that names it."""
    try:
        yield
    except UnsupportedFeatureError as error:
        raise InputError(
            f"The model in {directory} needs a newer textlathe: {error}. Upgrade textlathe to "
            "open it."
        ) from None
    except InputError, ImportError:
        raise
    except Exception as error:  # tokenizers and safetensors raise plain Exceptions.
        reason = f"the key {error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"The model in {directory} is corrupt: {reason.rstrip('.')}.") from error


@contextmanager
def _detect_replacement(directory: Path) -> Iterator[None]:
    """Raise InputError if another process saves a model in directory during the block.

    The block may then have combined the files of two models, whether or not it raised an error.
    """
    identity = _get_manifest_identity(directory)
    message = f"The model in {directory} was replaced while it was loading. Try again."
    try:
        yield
    except InputError as error:
        if _get_manifest_identity(directory) != identity:
            raise InputError(message) from error
        raise
    if _get_manifest_identity(directory) != identity:
        raise InputError(message)


def _get_manifest_identity(directory: Path) -> tuple[int, int] | None:
    try:
        status = get_committed_path(directory, MANIFEST_FILE).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _read_manifest_file(directory: Path) -> dict[str, Any]:
    """Return the content of model.json in any format, or raise InputError if it is not one."""
    if not has_manifest(directory):
        raise InputError(_describe_missing_manifest(directory))
    try:
        content: dict[str, Any] = read_json(get_committed_path(directory, MANIFEST_FILE))
        content["format_version"] = int(content["format_version"])
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{directory / MANIFEST_FILE} is corrupt, or was not written by textlathe."
        ) from None
    return content


def _describe_missing_manifest(directory: Path) -> str:
    if has_unfinished_run(directory):
        return f"{directory} holds an unfinished run. Repeat its command with --resume."
    if runs := list_sweep_runs(directory):
        return f"{directory} holds a sweep. Name one of its runs, such as {runs[0]}."
    if not directory.exists():
        return f"{directory} is not a model directory: it does not exist."
    message = f"{directory} is not a model directory: it has no {MANIFEST_FILE}."
    if (directory / "config.json").exists():
        message += " It holds a transformers model; name the directory that training wrote."
    return message


# Writing


def validate_model_destination(directory: Path, overwrite: bool) -> None:
    """Raise InputError if saving a model in directory would replace files without permission."""
    if has_manifest(directory):
        _read_manifest_file(directory)  # Another program's model.json is never overwritten.
        if not overwrite:
            raise InputError(
                f"{directory} already holds a model. Choose another directory, or pass "
                "--overwrite (overwrite=True in Python) to replace it."
            )
        return
    for name in (MEMBERS_DIRECTORY, *ARTIFACT_FILES):
        if (directory / name).exists():
            raise InputError(
                f"{directory} is not a model directory, and saving would replace its {name}. "
                "Choose another directory."
            )


@contextmanager
def stage_model_directory(
    directory: Path, *, overwrite: bool, keep_examples_page: bool = False
) -> Iterator[Path]:
    """Yield a staging directory, which replaces the model in directory if the block succeeds.

    The block fills members/, which exists, and then calls write_manifest. The examples page of
    the replaced model is deleted, unless keep_examples_page is true.
    """
    # Imported here because importing filelock would slow down loading a model.
    from textlathe.storage.directory_lock import lock_directory

    def remove_examples_page() -> None:
        page_path = get_examples_path(directory)
        if not keep_examples_page and is_generated_page(page_path):
            with suppress(OSError):  # The parent directory may be read-only.
                page_path.unlink()

    with lock_directory(directory, reentrant=True):
        validate_model_destination(directory, overwrite)
        # Removed before the commit, so that a kill cannot leave the page beside another model.
        with stage_directory(
            directory, replaced_names=MODEL_ENTRIES, before_commit=remove_examples_page
        ) as staging_directory:
            (staging_directory / MEMBERS_DIRECTORY).mkdir()
            yield staging_directory
            copy_weight_permissions(
                staging_directory, reference_file=staging_directory / MANIFEST_FILE
            )


def write_manifest(staging_directory: Path, manifest: Manifest) -> None:
    """Write model.json into a directory from stage_model_directory."""
    write_json(staging_directory / MANIFEST_FILE, manifest)
