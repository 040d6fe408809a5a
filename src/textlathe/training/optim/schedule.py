"""The learning rate schedule (warmup, hold, decay), whose length adapts to a time budget."""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any

from textlathe.training.config import TrainingConfig

_MIN_TIMED_STEPS = 4  # before the measured speed can change the total
_REVISION_TOLERANCE = 0.1  # the total changes only by more than this fraction of the steps left


class Schedule:
    """The total step count of a run, and the learning rate at each step.

    Stopping at a deadline would leave the learning rate high. Instead, the total is revised while
    the run goes on, so that the decay ends when the time does.

    Attributes:
        total_steps: The step after which training ends.
        revisions: The new value of total_steps, by the step after which it was set.
    """

    def __init__(
        self,
        config: TrainingConfig,
        steps_per_epoch: int,
        get_remaining_seconds: Callable[[], float] | None,
    ) -> None:
        """Without get_remaining_seconds, replay config.revisions instead of measuring time."""
        self._config = config
        self._get_remaining_seconds = get_remaining_seconds
        self._max_steps = config.steps or math.ceil(config.epochs * steps_per_epoch)
        self.total_steps = self._max_steps
        self.revisions = {} if get_remaining_seconds else dict(config.revisions)
        self._timing_start: tuple[int, float] | None = None  # a step, and the time of its end

    def get_lr_multiplier(self, step_index: int) -> float:
        """Return the fraction of the peak learning rate for step_index, which counts from 0."""
        config = self._config
        warmup_steps = config.warmup * self.total_steps
        if step_index < warmup_steps:
            return min(1, (step_index + 1) / warmup_steps)
        remaining_fraction = (self.total_steps - step_index) / (self.total_steps - warmup_steps)
        decay = min(1, remaining_fraction / (1 - config.hold))  # 1 during the hold, 0 at the end
        if config.decay == "cosine":
            decay = (1 - math.cos(math.pi * decay)) / 2
        return decay + (1 - decay) * config.final_rate

    def update_total_steps(self, completed_steps: int) -> None:
        """Revise total_steps if the measured speed or a replayed revision requires it."""
        if self._timing_start is None:  # the first step is slow, so timing starts after it
            self._timing_start = (completed_steps, monotonic())
        elif self._get_remaining_seconds and completed_steps < self.total_steps:
            start_step, start_time = self._timing_start
            timed_steps = completed_steps - start_step
            remaining_seconds = self._get_remaining_seconds()
            seconds_per_step = max(monotonic() - start_time, 1e-6) / timed_steps
            affordable_steps = int(max(0, remaining_seconds) / seconds_per_step)
            new_total = min(self._max_steps, completed_steps + affordable_steps)

            tolerance = _REVISION_TOLERANCE * (self.total_steps - completed_steps)
            is_reliable = timed_steps >= _MIN_TIMED_STEPS or remaining_seconds < 0
            if is_reliable and abs(new_total - self.total_steps) > tolerance:
                self.revisions[completed_steps] = new_total
        self.total_steps = self.revisions.get(completed_steps, self.total_steps)

    def state_dict(self) -> dict[str, Any]:
        return {"total_steps": self.total_steps, "revisions": self.revisions}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.total_steps = state["total_steps"]
        self.revisions = state["revisions"]
