"""Periodic checkpoints, from which an interrupted training run resumes exactly."""

from pathlib import Path
from time import monotonic
from typing import Any, Protocol

import torch

from textlathe.errors import RESTART_HINT, InputError
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.atomic_file import open_atomic

_LAYOUT_VERSION = 2  # increment it when the state_dict of any training component changes

# Slow saves lengthen the interval until saving takes this fraction of the run's time, but by no
# more than the factor below, so that one stalled write does not end checkpointing.
_MAX_SAVE_TIME_FRACTION = 0.02
_MAX_INTERVAL_FACTOR = 30


class Stateful(Protocol):
    """A part of the training state that a checkpoint saves."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class RNGState:
    """The state of torch's global generators, from which dropout and sampling draw."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._device_module = None if device.type == "cpu" else torch.get_device_module(device)

    def state_dict(self) -> dict[str, Any]:
        state = {"cpu": torch.get_rng_state()}
        if self._device_module is not None:
            state["device"] = self._device_module.get_rng_state(self._device)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        torch.set_rng_state(state["cpu"])
        if self._device_module is not None and "device" in state:
            self._device_module.set_rng_state(state["device"], self._device)


class Checkpointer:
    """Saves and restores one checkpoint file, together with the elapsed time of the budget."""

    def __init__(self, path: Path, budget: TimeBudget) -> None:
        self._path = path
        self._budget = budget
        self._last_save_time = monotonic()
        self._last_save_seconds = 0.0

    def is_due(self, interval_seconds: float) -> bool:
        """Return whether enough time has passed since the previous save."""
        affordable_interval = min(
            self._last_save_seconds / _MAX_SAVE_TIME_FRACTION,
            _MAX_INTERVAL_FACTOR * interval_seconds,
        )
        return monotonic() - self._last_save_time >= max(interval_seconds, affordable_interval)

    def save(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint atomically."""
        start_time = monotonic()
        metadata = {"layout_version": _LAYOUT_VERSION, "seconds": self._budget.elapsed_seconds}
        with open_atomic(self._path) as file:
            torch.save(state | metadata, file)
        self._last_save_time = monotonic()
        self._last_save_seconds = self._last_save_time - start_time

    def restore(self) -> dict[str, Any] | None:
        """Return the saved state, or None without a checkpoint, and restore the elapsed time."""
        if not self._path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
            self._budget.set_elapsed_seconds(state["seconds"])
        except Exception as error:  # the errors of pickle, zipfile and torch share no base class
            raise InputError(f"The checkpoint {self._path} is corrupt. {RESTART_HINT}") from error
        if state.get("layout_version") != _LAYOUT_VERSION:
            raise InputError(
                f"The checkpoint {self._path} is from another release of textlathe. {RESTART_HINT}"
            )
        return state
