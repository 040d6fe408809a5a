"""Read from a directory of format 1 to 4 what the pure functions of storage/migrations.py need."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from textlathe.storage import migrations
from textlathe.storage.atomic_directory import get_committed_path
from textlathe.storage.layout import METRICS_FILE, OUT_OF_FOLD_FILE, get_members_directory
from textlathe.storage.manifest import NetworkRecord
from textlathe.storage.serialization import read_json

_READ_ERRORS = (OSError, ValueError, LookupError, TypeError)


def read_legacy_manifest(directory: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Return content, which is the model.json of directory, in format 5. Nothing is written."""
    members_directory = get_members_directory(directory)
    networks = {
        name: detect_network(members_directory / name)
        for name in migrations.list_network_members(content)
    }
    label_counts = None
    if migrations.lacks_positive_label(content):
        label_counts = _read_label_counts(directory, content["labels"])
    return migrations.migrate_manifest(content, networks, label_counts)


def detect_network(member_directory: Path) -> NetworkRecord:
    """Return the record of a saved network that no manifest describes."""
    file_names = [path.name for path in member_directory.glob("*")]
    architectures = []
    with suppress(*_READ_ERRORS):  # If the network needs this file, loading reports the error.
        architectures = list(read_json(member_directory / "config.json")["architectures"])
    return migrations.infer_network(file_names, architectures)


def _read_label_counts(directory: Path, labels: list[object]) -> list[int] | None:
    """Return the row count of each label, or None if directory has none, as in an export."""
    # A missing or corrupt metrics.json must not keep the model from loading.
    with suppress(*_READ_ERRORS):
        results = read_json(get_committed_path(directory, METRICS_FILE))
        return migrations.get_label_counts(results, labels)
    out_of_fold_path = get_members_directory(directory) / OUT_OF_FOLD_FILE
    if not out_of_fold_path.exists():
        return None
    targets = load_file(out_of_fold_path)["targets"]
    return [int((targets == index).sum()) for index in range(len(labels))]
