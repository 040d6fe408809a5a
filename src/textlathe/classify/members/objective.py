"""The objective with which the training loop fine-tunes a member's network on labeled rows."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from textlathe.classify.members.base import FitContext
from textlathe.data.batching import batch_by_token_budget, shuffle_into_steps, split_indices
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.losses import LOSS_FUNCTIONS
from textlathe.nn.sequence_model import SequenceModel
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.tasks.objective_metrics import METRICS
from textlathe.training.config import TrainingConfig


class SupervisedObjective:
    """Minimizes the task's loss, and records the holdout logits at each validation.

    tokens holds the rows row_indices of the context, which start with the holdout. A batch is an
    array of indices into tokens.
    """

    def __init__(
        self,
        network: SequenceModel,
        tokens: TokenizedBatch,
        row_indices: IntArray,
        config: TrainingConfig,
        label_smoothing: float,
        context: FitContext,
    ) -> None:
        self.network = network
        self.tokens = tokens
        self._targets = context.targets[row_indices]
        self._row_weights = context.select_weights(row_indices)
        self._config = config
        self._label_smoothing = label_smoothing
        self._context = context
        holdout = context.splits.holdout
        self.holdout_indices = np.arange(len(holdout))
        self.train_indices = np.flatnonzero(context.splits.mark_trainable(holdout)[row_indices])
        self.steps_per_epoch = math.ceil(len(self.train_indices) / config.step_rows)
        self.holdout_logits: dict[int, FloatArray] = {}  # by step
        self._step_logits: list[Tensor] = []
        self._step_targets: list[IntArray] = []

        train_weights = context.select_weights(row_indices[self.train_indices])
        initial_bias = torch.as_tensor(
            context.task.compute_initial_bias(self._targets[self.train_indices], train_weights)
        )
        output_layer = _find_output_layer(network)
        if output_layer.bias is not None:
            output_layer.bias.data += initial_bias
        # For macro F1, a label is weighted by the inverse square root of its prior odds.
        self._log_class_weights = torch.zeros_like(initial_bias)
        if context.metric == "macro_f1":
            self._log_class_weights = -initial_bias / 2

    def iterate_epoch(self, epoch_index: int) -> Iterator[list[IntArray]]:
        rng = np.random.default_rng([self._context.seed, epoch_index])
        lengths = self.tokens.lengths
        for positions in shuffle_into_steps(
            lengths[self.train_indices], self._config.step_rows, rng
        ):
            row_indices = self.train_indices[positions]
            micro_batches = batch_by_token_budget(lengths[row_indices], self._config.batch_tokens)
            yield [row_indices[micro_batch] for micro_batch in micro_batches]

    def split_batch(self, batch: IntArray, part_count: int) -> list[IntArray]:
        return split_indices(batch, part_count)

    def count_loss_terms(self, batch: IntArray) -> dict[str, int]:
        # Not the sum of the weights: that would cancel them in a step whose rows are all heavy.
        return {"labels": len(batch)}

    def compute_loss_sums(self, batch: IntArray) -> dict[str, Tensor]:
        logits = self.network.forward_chunks(self.tokens.take(batch))  # [rows, outputs]
        return {"labels": self.compute_task_loss(logits, batch)}

    def compute_task_loss(self, logits: Tensor, batch: IntArray) -> Tensor:
        """Return the task's loss summed over batch, and keep logits for pop_metrics."""
        self._step_logits.append(logits.detach())
        self._step_targets.append(self._targets[batch])
        targets = torch.as_tensor(self._targets[batch], device=logits.device)
        log_class_weights = self._log_class_weights.to(logits.device)
        row_weights = None
        if self._row_weights is not None:
            row_weights = torch.tensor(
                self._row_weights[batch], dtype=torch.float32, device=logits.device
            )
        compute_loss = LOSS_FUNCTIONS[self._context.task.loss_name]
        return compute_loss(logits, targets, self._label_smoothing, log_class_weights, row_weights)

    def pop_metrics(self) -> dict[str, float]:
        if not self._step_logits:  # The step had fewer rows than there are processes.
            return {}
        logits = torch.cat(self._step_logits).cpu().numpy()
        targets = np.concatenate(self._step_targets)
        self._step_logits.clear()
        self._step_targets.clear()
        metrics = self._context.task.compute_summary_metrics(logits, targets)
        return {"accuracy": metrics["accuracy"]}  # F1 is too noisy on the rows of one step.

    def validate(self, step: int) -> tuple[float, dict[str, float]]:
        logits = self.network.run(self.tokens.take(self.holdout_indices))
        return self.record_validation_logits(step, logits)

    def record_validation_logits(
        self, step: int, logits: FloatArray
    ) -> tuple[float, dict[str, float]]:
        """Keep the holdout logits of step, and return their score and metrics."""
        self.holdout_logits[step] = logits
        weights = self._context.select_weights(self._context.splits.holdout)
        metrics = self._context.task.compute_validation_metrics(
            logits, self._targets[self.holdout_indices], weights
        )
        metric_name = self._context.metric
        return METRICS[metric_name].to_score(metrics[metric_name]), metrics


def _find_output_layer(network: SequenceModel) -> nn.Linear:
    """Return the last linear layer outside the backbone."""
    backbone_modules = set(network.backbone.modules())
    head_layers = [
        module
        for module in network.modules()
        if isinstance(module, nn.Linear) and module not in backbone_modules
    ]
    return head_layers[-1]
