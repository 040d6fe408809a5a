"""Record a run's inputs and decisions, so that an interrupted run can resume."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from textlathe.errors import RESTART_HINT, InputError
from textlathe.recipes import read_recipe
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.atomic_directory import stage_directory
from textlathe.storage.atomic_file import write_text_atomic
from textlathe.storage.layout import RUN_STATE_FILE
from textlathe.storage.serialization import read_json

# The SHA-256 hash of each input of a run, by the name that error messages use for that input.
type RunFingerprint = dict[str, str]

# Increment this if a release splits the same data differently or changes its checkpoints. A run
# that resumed across such a change would be evaluated on rows that it had trained on.
_STATE_VERSION = 1


def compute_fingerprint(
    inputs: Mapping[str, object], recipe: str | None, overrides: Mapping[str, Any]
) -> RunFingerprint:
    """Hash the repr of each input, of the recipe's contents, and of each recipe override.

    metrics.json saves the result as "identity". Changing a name or the repr of a value makes
    --resume reject the runs of earlier releases.
    """
    values = {**inputs, "the recipe": recipe and read_recipe(recipe)}
    values |= {f"the setting {key}": value for key, value in overrides.items()}
    return {
        name: hashlib.sha256(repr(value).encode()).hexdigest() for name, value in values.items()
    }


def validate_fingerprint(
    saved: RunFingerprint, current: RunFingerprint, output_directory: Path
) -> None:
    """Raise InputError that names each input in which two fingerprints differ."""
    changed_names = [name for name in saved | current if saved.get(name) != current.get(name)]
    if changed_names:
        raise InputError(
            f"This is not the run in {output_directory}, which differs in "
            f"{', '.join(changed_names)}. {RESTART_HINT}"
        )


def has_run_state(directory: Path) -> bool:
    """Return whether directory holds a run state file, which shows that a run created it."""
    try:
        saved_keys = set(read_json(directory / RUN_STATE_FILE).keys())
    except OSError, ValueError, AttributeError:
        return False
    return {"identity", "seconds", "entries"} <= saved_keys


class RunState:
    """A JSON key-value store that is written to its directory on every change.

    Opening an existing store validates its fingerprint and restores the budget's elapsed time.
    Without a directory, the entries stay in memory.
    """

    def __init__(
        self,
        directory: Path | None = None,
        fingerprint: RunFingerprint | None = None,
        budget: TimeBudget | None = None,
    ) -> None:
        self.directory = directory
        self.fingerprint = fingerprint
        self._budget = budget or TimeBudget()
        self._entries: dict[str, Any] = {}
        if directory is not None and (directory / RUN_STATE_FILE).exists():
            self._restore(directory)
        self._write()

    def get(self, key: str) -> Any:
        """Return the value of key, or None if it has none."""
        return self._entries.get(key)

    def put(self, key: str, value: Any) -> None:
        self._entries[key] = value
        self._write()

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the stored value of key, which is computed on first use.

        A decision that depends on the remaining time would differ in a resumed run.
        """
        if key not in self._entries:
            self.put(key, compute())
        return self._entries[key]

    def _restore(self, directory: Path) -> None:
        path = directory / RUN_STATE_FILE
        try:
            saved = read_json(path)
            saved_fingerprint = dict(saved["identity"])
            self._entries = dict(saved["entries"])
            self._budget.set_elapsed_seconds(float(saved["seconds"]))
        except ValueError, LookupError, TypeError:
            raise InputError(f"{path} is corrupt. {RESTART_HINT}") from None
        if saved.get("version") != _STATE_VERSION:
            raise InputError(
                f"Another release of textlathe started the run in {directory.parent}, so only "
                f"that release can resume it. {RESTART_HINT}"
            )
        validate_fingerprint(saved_fingerprint, self.fingerprint or {}, directory.parent)

    def _write(self) -> None:
        if self.directory is None:
            return
        content = json.dumps(
            {
                "version": _STATE_VERSION,
                "identity": self.fingerprint or {},
                "seconds": self._budget.elapsed_seconds,
                "entries": self._entries,
            }
        )
        if self.directory.exists():
            write_text_atomic(self.directory / RUN_STATE_FILE, content)
            return
        # The directory and its file appear atomically: has_run_state rejects an empty directory.
        with stage_directory(self.directory.parent) as staging_directory:
            staged_directory = staging_directory / self.directory.name
            staged_directory.mkdir()
            (staged_directory / RUN_STATE_FILE).write_text(content, encoding="utf-8")
