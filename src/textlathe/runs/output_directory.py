"""Validate, lock and clean up the directory that a training run writes to."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from textlathe.errors import InputError
from textlathe.runs.run_state import RunFingerprint, RunState, has_run_state, validate_fingerprint
from textlathe.runtime.metrics_logger import MetricsLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.atomic_directory import remove_atomic
from textlathe.storage.atomic_file import TEMPORARY_PREFIX
from textlathe.storage.directory_lock import lock_directory
from textlathe.storage.layout import (
    CHECKPOINT_DIRECTORY,
    LOGS_DIRECTORY,
    METRICS_FILE,
    RUN_STATE_FILE,
)
from textlathe.storage.model_directory import open_model_directory, validate_model_destination
from textlathe.storage.serialization import read_json


@dataclass(frozen=True)
class OutputDirectory:
    """The value of --out, with the flags that govern what a run may do there."""

    path: Path
    overwrite: bool
    resume: bool
    wandb_project: str | None = None

    @property
    def can_replace_model(self) -> bool:
        """Whether the run may replace a model in this directory.

        An unfinished run beside a model either saved that model or was started with --overwrite.
        """
        return self.overwrite or self._has_unfinished_run

    @property
    def _checkpoint_directory(self) -> Path:
        return self.path / CHECKPOINT_DIRECTORY

    @property
    def _has_unfinished_run(self) -> bool:
        return has_run_state(self._checkpoint_directory)

    def create_metrics_logger(self) -> MetricsLogger:
        """Return a logger that writes to a subdirectory named after the current time."""
        log_directory = self.path / LOGS_DIRECTORY / f"{datetime.now():%Y%m%d-%H%M%S}"
        return MetricsLogger(log_directory, self.wandb_project)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the directory's lock for the block, after checking that the run may use it."""
        with lock_directory(self.path):
            self._validate()
            yield

    def load_finished_results(self, fingerprint: RunFingerprint) -> Any:
        """Return the parsed metrics.json if --resume finds a finished run, and otherwise None.

        Raises:
            InputError: The finished run has another fingerprint.
        """
        results = self._read_finished_results()
        if results is not None:
            validate_fingerprint(results["identity"], fingerprint, self.path)
        return results

    @contextmanager
    def open_run_state(
        self, fingerprint: RunFingerprint, budget: TimeBudget, log: Callable[[str], None]
    ) -> Iterator[RunState]:
        """Yield the state of a new or resumed run. The caller holds the lock.

        The checkpoints are deleted if the block succeeds, and kept for --resume if it raises.
        """
        is_resuming = self.resume and self._has_unfinished_run
        if is_resuming:
            log("Resuming.")
        else:
            if self.resume:
                log("There is no checkpoint to resume from. Starting a new run.")
            self._remove_checkpoints()
        for partial_checkpoint in self._checkpoint_directory.glob(f"{TEMPORARY_PREFIX}*"):
            remove_atomic(partial_checkpoint)

        try:
            yield RunState(self._checkpoint_directory, fingerprint, budget)
        except BaseException as error:
            if not is_resuming and not self._has_checkpoint_files():
                self._remove_checkpoints()
            hint = " To continue from its checkpoint, repeat the training command with --resume."
            if not self._has_unfinished_run:
                hint = ""
            causes = list(_iterate_causes(error))
            if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
                log(f"Stopped before the run was finished.{hint}")
                raise KeyboardInterrupt from None
            if any(map(_is_disk_full_error, causes)):
                message = f"The disk is full, so the run stopped. Free some space.{hint}"
                raise OSError(message) from error
            raise
        self._remove_checkpoints()

    def _validate(self) -> None:
        if self._has_unfinished_run:
            if not (self.resume or self.overwrite):
                raise InputError(
                    f"{self.path} holds an unfinished run. Pass --resume to continue it, or "
                    "--overwrite to restart it."
                )
        elif os.path.lexists(self._checkpoint_directory):
            raise InputError(
                f"{self._checkpoint_directory} has no valid {RUN_STATE_FILE}, so it is not a "
                "textlathe checkpoint directory. Move or delete it, or choose another output "
                "directory."
            )
        if self._read_finished_results() is None:
            validate_model_destination(self.path, self.can_replace_model)

    def _read_finished_results(self) -> Any:
        metrics_path = self.path / METRICS_FILE
        if not self.resume or self.can_replace_model or not metrics_path.exists():
            return None
        with open_model_directory(self.path):
            results = read_json(metrics_path)
            # A model that was saved from Python has no fingerprint, so it cannot be resumed.
            return results if isinstance(results.get("identity"), dict) else None

    def _has_checkpoint_files(self) -> bool:
        """Return whether there is more to resume from than the run state file."""
        return any(path.name != RUN_STATE_FILE for path in self._checkpoint_directory.glob("*"))

    def _remove_checkpoints(self) -> None:
        if self._has_unfinished_run:
            remove_atomic(self._checkpoint_directory)


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and its chain of causes. torch.save wraps them in a RuntimeError."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_disk_full_error(error: BaseException) -> bool:
    # Libraries written in Rust give the error number only in the message.
    rust_message = f"os error {errno.ENOSPC})"
    return getattr(error, "errno", None) == errno.ENOSPC or rust_message in str(error)
