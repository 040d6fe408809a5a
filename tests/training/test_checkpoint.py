"""Saving and restoring a checkpoint file."""

import pytest
import torch

from textlathe import InputError
from textlathe.runtime.time_budget import TimeBudget
from textlathe.training.checkpoint import Checkpointer


def test_restore_returns_saved_state_and_elapsed_time(tmp_path):
    path = tmp_path / "checkpoint.pt"
    budget = TimeBudget()
    budget.set_elapsed_seconds(1000)
    Checkpointer(path, budget).save({"step": 7})
    resumed_budget = TimeBudget()
    assert Checkpointer(path, resumed_budget).restore()["step"] == 7
    assert resumed_budget.elapsed_seconds >= 1000


def test_checkpoint_of_earlier_release_raises_input_error(tmp_path):
    path = tmp_path / "checkpoint.pt"
    torch.save({"step": 7, "seconds": 1.0, "best": {}, "parts": []}, path)
    with pytest.raises(InputError, match="another release"):
        Checkpointer(path, TimeBudget()).restore()
