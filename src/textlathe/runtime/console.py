"""Log messages and progress bars to standard error."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING

from textlathe.runtime.formatting import format_seconds

if TYPE_CHECKING:
    from rich.console import Console

ProgressCallback = Callable[[int, int | None], None]  # (completed, total or None if unknown)


def ignore_progress(completed: int, total: int | None) -> None:
    """Do nothing. This is the default ProgressCallback."""


class ProgressLogger:
    """Prints the messages of one run, and collects its warnings for the report."""

    def __init__(self, verbose: bool = True) -> None:
        self._verbose = verbose
        self.warnings: list[str] = []

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console  # deferred, because a short command may log nothing

        # Markup is off, because messages quote users' labels and paths.
        return Console(stderr=True, markup=False, highlight=False)

    def create_child(self) -> ProgressLogger:
        """Return a logger with the same verbosity and an empty list of warnings."""
        return ProgressLogger(verbose=self._verbose)

    def log_info(self, message: str) -> None:
        if self._verbose:
            self._console.print(message, soft_wrap=True, emoji=False)

    def log_warning(self, message: str) -> None:
        """Print message and add it to warnings."""
        self.warnings.append(message)
        self.log_info(message)

    def record_warnings(self, messages: Iterable[str]) -> None:
        """Add messages that were already printed to warnings, without duplicates."""
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)

    @contextmanager
    def open_progress_bar(self, description: str, unit: str) -> Iterator[ProgressCallback]:
        """Yield the callback of a bar that shows units per second and the remaining time."""
        if not (self._verbose and (self._console.is_terminal or self._console.is_jupyter)):
            yield ignore_progress
            return

        from rich import progress

        with progress.Progress(
            progress.TextColumn("  {task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[speed]}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
        ) as progress_bar:
            task_id = progress_bar.add_task(description, total=None, speed="")
            start_time = monotonic()

            def update_progress(completed: int, total: int | None) -> None:
                speed = _format_speed(completed, total, monotonic() - start_time, unit)
                progress_bar.update(task_id, completed=completed, total=total, speed=speed)

            yield update_progress


def _format_speed(completed: int, total: int | None, elapsed_seconds: float, unit: str) -> str:
    """Use the average rate so far, because rich's own estimate jumps when total is revised."""
    if not completed:
        return ""
    rate = completed / max(elapsed_seconds, 1e-3)
    remaining = f", {format_seconds((total - completed) / rate)} left" if total else ""
    return f"{rate:,.1f} {unit}/s{remaining}"
