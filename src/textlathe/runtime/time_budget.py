"""Track the elapsed and remaining time of a run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from textlathe.errors import InputError

_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
# One term of a duration, such as "1.5 hours" or "30m". It captures the number and the unit.
_TERM_PATTERN = r"(\d+(?:\.\d+)?) *(h|m|s)(?:ours?|rs?|inutes?|ins?|econds?|ecs?)? *"


class TimeBudget:
    """A stopwatch that starts on construction, with an optional limit."""

    def __init__(self, duration: str | float | None = None) -> None:
        """Take duration in seconds, or as a string such as "90s", "10m" or "1h30m"."""
        self.total_seconds = None if duration is None else _parse_duration(duration)
        self._start_time = monotonic()

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        """Infinite without a limit, and negative once the limit has passed."""
        return inf if self.total_seconds is None else self.total_seconds - self.elapsed_seconds

    def set_elapsed_seconds(self, elapsed_seconds: float) -> None:
        self._start_time = monotonic() - elapsed_seconds

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Exclude the time of the block from elapsed_seconds."""
        pause_time = monotonic()
        try:
            yield
        finally:
            self._start_time += monotonic() - pause_time


def _parse_duration(duration: str | float) -> float:
    seconds = 0.0
    if isinstance(duration, str):
        text = duration.strip().lower()
        if re.fullmatch(f"(?:{_TERM_PATTERN})+", text):
            terms = re.findall(_TERM_PATTERN, text)
            seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in terms)
    else:
        seconds = float(duration)
    if not 0 < seconds < inf:
        raise InputError(f"The time {duration!r} is not a duration such as 90s, 10m or 2h.")
    return seconds
