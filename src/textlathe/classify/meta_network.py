"""Fit the meta-network: an MLP on the members' concatenated logits, as an alternative stacker."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from textlathe.classify.stacking_config import StackingConfig
from textlathe.inference.stacker import LinearStacker, MLPStacker, concatenate_logits
from textlathe.nn.losses import LOSS_FUNCTIONS
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.device import DeviceContext
from textlathe.tasks.base import Task
from textlathe.training.history import TrainingCurves
from textlathe.training.loop import train
from textlathe.training.optim.optimizer import Optimizer

_CPU = DeviceContext(torch.device("cpu"), torch.float32)


def fit_meta_network(
    member_logits: FloatArray,
    targets: IntArray,
    initial_stacker: LinearStacker,
    config: StackingConfig,
    task: Task,
    seed: int,
    validation_data: tuple[FloatArray, IntArray] | None = None,
    *,
    weights: FloatArray | None = None,
) -> tuple[MLPStacker, TrainingCurves]:
    """Return the network for member_logits [members, rows, outputs], and its learning curves.

    validation_data holds other logits and their targets. It affects only the curves. weights
    [rows] weights the loss of each row.
    """
    with _CPU.fork_rng(seed):
        network = _build_equivalent_mlp(initial_stacker, config.dropout)
        objective = _StackingObjective(
            network,
            train_data=(member_logits, targets),
            validation_data=validation_data or (member_logits, targets),
            weights=np.ones(len(targets)) if weights is None else weights / weights.mean(),
            config=config,
            task=task,
            seed=seed,
        )
        learning_rate_scales = ((parameter, 1.0) for parameter in network.parameters())
        optimizer = Optimizer(learning_rate_scales, config.training, _CPU)
        history = train(objective, optimizer, config.training)
    layers = [
        (layer.weight.detach().numpy(), layer.bias.detach().numpy())
        for layer in network
        if isinstance(layer, nn.Linear)
    ]
    return MLPStacker(layers, task.has_shift_invariant_logits), history.summarize()


@torch.no_grad()
def _build_equivalent_mlp(stacker: LinearStacker, dropout: float) -> nn.Sequential:
    """Return an MLP that computes stacker's function: there are too few rows for a random start.

    Since x = relu(x) - relu(-x), two hidden units carry one value through a ReLU unchanged.
    """
    output_size = len(stacker.bias)
    input_size = len(stacker.weights) * output_size
    input_layer = nn.Linear(input_size, 2 * input_size)
    hidden_layer = nn.Linear(2 * input_size, 2 * output_size)
    output_layer = nn.Linear(2 * output_size, output_size)

    signs = torch.tensor([[1.0], [-1.0]])  # [2, 1]
    member_weights = torch.tensor(stacker.weights).float()[None]  # [1, members]
    weighted_sum = torch.kron(member_weights, torch.eye(output_size))  # [outputs, inputs]
    input_layer.weight.copy_(torch.kron(signs, torch.eye(input_size)))
    hidden_layer.weight.copy_(torch.kron(signs @ signs.T, weighted_sum))
    output_layer.weight.copy_(torch.kron(signs.view(1, 2), torch.eye(output_size)))
    input_layer.bias.zero_()
    hidden_layer.bias.zero_()
    output_layer.bias.copy_(torch.tensor(stacker.bias))

    activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
    return nn.Sequential(input_layer, activation, hidden_layer, activation, output_layer)


class _StackingObjective:
    """The meta-network's Objective for the training loop. A batch is a tensor of row indices."""

    def __init__(
        self,
        network: nn.Sequential,
        *,
        train_data: tuple[FloatArray, IntArray],
        validation_data: tuple[FloatArray, IntArray],
        weights: FloatArray,
        config: StackingConfig,
        task: Task,
        seed: int,
    ) -> None:
        self.network = network
        self._config = config
        self._task = task
        self._seed = seed
        member_logits, targets = train_data
        self._features = self._build_features(member_logits)
        self._targets = torch.tensor(targets)
        self._weights = torch.tensor(weights, dtype=torch.float32)
        self._validation_data = validation_data
        self._batch_accuracy = 0.0
        self.steps_per_epoch = math.ceil(len(targets) / config.training.step_rows)

    def _build_features(self, member_logits: FloatArray) -> Tensor:
        features = concatenate_logits(member_logits, self._task.has_shift_invariant_logits)
        return torch.tensor(features)  # [rows, members x outputs]

    def iterate_epoch(self, epoch_index: int) -> Iterator[list[Tensor]]:
        rng = np.random.default_rng([self._seed, epoch_index])
        row_indices = torch.tensor(rng.permutation(len(self._targets)))
        return ([batch] for batch in row_indices.split(self._config.training.step_rows))

    def split_batch(self, batch: Tensor, part_count: int) -> tuple[Tensor, ...]:
        return batch.chunk(part_count)

    def count_loss_terms(self, batch: Tensor) -> dict[str, int]:
        return {"labels": len(batch)}

    def compute_loss_sums(self, batch: Tensor) -> dict[str, Tensor]:
        logits = self.network(self._features[batch])
        targets = self._targets[batch]
        metrics = self._task.compute_summary_metrics(logits.detach().numpy(), targets.numpy())
        self._batch_accuracy = metrics["accuracy"]
        compute_loss = LOSS_FUNCTIONS[self._task.loss_name]
        log_class_weights = logits.new_zeros(logits.shape[1])
        loss = compute_loss(
            logits, targets, self._config.label_smoothing, log_class_weights, self._weights[batch]
        )
        return {"labels": loss}

    def pop_metrics(self) -> dict[str, float]:
        return {"accuracy": self._batch_accuracy}

    @torch.no_grad()
    def validate(self, step: int) -> tuple[float, dict[str, float]]:
        member_logits, targets = self._validation_data
        self.network.eval()
        logits = self.network(self._build_features(member_logits)).numpy()
        # With the step as the score, the loop keeps the last weights, so these rows select nothing.
        return step, self._task.compute_validation_metrics(logits, targets)
