"""The learning rate schedule."""

import pytest

from textlathe.lm.recipe import LMRecipe
from textlathe.training.config import TrainingConfig
from textlathe.training.optim.schedule import Schedule


@pytest.mark.parametrize(("decay", "expected_at_step_80"), [("linear", 0.25), ("cosine", 0.1464)])
def test_schedule_warms_up_and_decays_over_optimizer_steps(decay, expected_at_step_80):
    config = TrainingConfig(epochs=2.5, warmup=0.2, decay=decay)
    schedule = Schedule(config, steps_per_epoch=40, get_remaining_seconds=None)
    multipliers = [schedule.get_lr_multiplier(step_index) for step_index in (0, 19, 20, 80)]
    assert schedule.total_steps == 100
    assert multipliers == pytest.approx([0.05, 1, 1, expected_at_step_80], abs=1e-4)


def test_window_recipe_decays_linearly_to_final_rate():
    config = LMRecipe.read("window-mean").training
    schedule = Schedule(config, steps_per_epoch=1, get_remaining_seconds=None)
    multipliers = [schedule.get_lr_multiplier(step_index) for step_index in (0, 1500, 3000)]
    assert multipliers == pytest.approx([1, 0.5005, 0.001])
