"""The training loop: gradient accumulation, precision, early stopping and error recovery."""

import numpy as np
import pytest
import torch
from torch import nn

from textlathe import InputError
from textlathe.data.batching import split_indices
from textlathe.runtime.device import DeviceContext
from textlathe.training.config import TrainingConfig
from textlathe.training.loop import train
from textlathe.training.optim.optimizer import Optimizer

STEPS_PER_EPOCH = 4
STEP_ROW_COUNT = 12


class RegressionObjective:
    """Learn the sum of three inputs, with two loss terms that have different counts.

    Each step's rows are divided into micro-batches at split_offsets. Validation returns the given
    validation_scores in order, or else the step number.
    """

    steps_per_epoch = STEPS_PER_EPOCH

    def __init__(self, split_offsets=(), validation_scores=None):
        torch.manual_seed(0)
        self.network = nn.Linear(3, 1)
        self.inputs = torch.randn(STEPS_PER_EPOCH * STEP_ROW_COUNT, 3)
        self.split_offsets = split_offsets
        self.validation_scores = validation_scores
        self.validated_weights = {}

    def iterate_epoch(self, epoch):
        steps = np.arange(len(self.inputs)).reshape(STEPS_PER_EPOCH, STEP_ROW_COUNT)
        return [np.split(row_indices, self.split_offsets) for row_indices in steps]

    def split_batch(self, row_indices, part_count):
        return split_indices(row_indices, part_count)

    def count_loss_terms(self, row_indices):
        return {"error": len(row_indices), "penalty": int((row_indices % 3 == 0).sum())}

    def compute_loss_sums(self, row_indices):
        inputs = self.inputs[row_indices]
        outputs = self.network(inputs.to(self.network.weight.dtype))[:, 0].float()
        return {
            "error": (outputs - inputs.sum(dim=1)).square().sum(),
            "penalty": 0.01 * outputs[row_indices % 3 == 0].abs().sum(),
        }

    def pop_metrics(self):
        return {}

    def validate(self, step):
        self.validated_weights[step] = self.network.weight.detach().clone()
        score = self.validation_scores.pop(0) if self.validation_scores else step
        return score, {}


class MemoryLimitedObjective(RegressionObjective):
    """Raises error for more than max_row_count rows, in the last micro-batch of a step."""

    def __init__(self, error, max_row_count, split_offsets):
        super().__init__(split_offsets)
        self.error = error
        self.max_row_count = max_row_count

    def compute_loss_sums(self, row_indices):
        is_last_batch = (row_indices[-1] + 1) % STEP_ROW_COUNT == 0
        if is_last_batch and len(row_indices) > self.max_row_count:
            raise self.error
        return super().compute_loss_sums(row_indices)


def train_objective(objective, dtype=torch.float32, learning_rate=0.1, **overrides):
    config = TrainingConfig(learning_rate=learning_rate, **overrides)
    parameters = [(parameter, 1.0) for parameter in objective.network.parameters()]
    optimizer = Optimizer(parameters, config, DeviceContext(torch.device("cpu"), dtype))
    objective.network.to(dtype)
    return train(objective, optimizer, config)


def get_training_losses(history):
    return [point["loss"] for point in history.curves["train"]]


def test_gradient_accumulation_is_exact_for_uneven_micro_batches():
    unsplit = RegressionObjective()
    split = RegressionObjective(split_offsets=[1, 2, 9])
    expected_losses = get_training_losses(train_objective(unsplit))
    assert get_training_losses(train_objective(split)) == pytest.approx(expected_losses, rel=1e-5)
    torch.testing.assert_close(split.network.weight, unsplit.network.weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_training_converges_in_every_dtype(dtype):
    objective = RegressionObjective(split_offsets=[5])
    train_objective(objective, dtype, epochs=30)
    assert objective.network.weight.dtype == dtype
    assert objective.network.weight[0].tolist() == pytest.approx([1, 1, 1], abs=0.03)


def test_updates_below_bfloat16_resolution_accumulate_in_master_weights():
    objective = RegressionObjective()
    nn.init.constant_(objective.network.weight, 4.0)  # the next bfloat16 below is 1/64 away
    train_objective(objective, torch.bfloat16, epochs=50, learning_rate=2e-3)
    assert objective.network.weight.max() < 3.9


def test_early_stopping_restores_best_weights():
    objective = RegressionObjective(validation_scores=[1, 3, 2, 2, 9])
    history = train_objective(objective, epochs=10, patience=2)
    assert history.best_step == 8
    assert len(history.curves["train"]) == 16
    assert torch.equal(objective.network.weight, objective.validated_weights[8])
    assert not torch.equal(objective.validated_weights[8], objective.validated_weights[16])


def test_nan_loss_restores_last_validated_weights():
    objective = RegressionObjective()
    objective.inputs[30] = torch.nan
    history = train_objective(objective, validate_every=2)
    assert history.divergence_step == 3
    assert history.best_step == 2
    assert torch.equal(objective.network.weight, objective.validated_weights[2])


def test_nan_loss_before_first_validation_raises_input_error():
    objective = RegressionObjective()
    objective.inputs[13] = torch.nan
    with pytest.raises(InputError, match=r"not finite at step 2 \(training.learning_rate=0.1\)"):
        train_objective(objective)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")]
)
def test_out_of_memory_retries_step_with_smaller_micro_batches(error):
    unlimited = RegressionObjective()
    limited = MemoryLimitedObjective(error, max_row_count=3, split_offsets=[2])
    train_objective(unlimited)
    train_objective(limited)
    torch.testing.assert_close(limited.network.weight, unlimited.network.weight)

    limited.max_row_count = 0
    with pytest.raises(InputError, match="on a single row"):
        train_objective(limited)
