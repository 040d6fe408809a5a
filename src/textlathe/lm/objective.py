"""Next-token prediction, as an objective for the training loop."""

import math
from collections.abc import Iterator
from time import monotonic
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from textlathe.data.batching import split_indices
from textlathe.generation.perplexity import evaluate_perplexity
from textlathe.lm.preparation import TrainingSetup
from textlathe.nn.decoders.base import TiedDecoder
from textlathe.nn.linear_cross_entropy import compute_next_token_loss
from textlathe.nn.sampled_softmax import SampledSoftmax
from textlathe.runtime.array_types import IntArray


class MicroBatch(NamedTuple):
    sequence_indices: IntArray
    offset: int  # in tokens; it moves the sequence boundaries, and is constant within an epoch


class CausalLMObjective:
    """The cross-entropy of each token given those before it, over a packed token stream."""

    def __init__(self, setup: TrainingSetup) -> None:
        self.network = setup.network
        self._setup = setup
        self._config = setup.recipe.training
        self._packing = setup.packing
        self._sequence_count = setup.packing.count_sequences(len(setup.training.ids))
        self.steps_per_epoch = math.ceil(self._sequence_count / self._config.step_rows)
        # An estimate, until validate has measured it.
        self.validation_seconds = setup.cost_model.estimate_evaluation_seconds(
            len(setup.validation.ids)
        )
        self._sampled_softmax = None
        if setup.uses_sampled_softmax:
            vocabulary_size = len(self.network.output_parameters[0])
            token_counts = torch.as_tensor(setup.training.count_tokens(vocabulary_size))
            self._sampled_softmax = SampledSoftmax(
                token_counts.to(setup.device.torch_device), setup.recipe.softmax_samples
            )
        self._step_start_time = monotonic()

    def iterate_epoch(self, epoch: int) -> Iterator[list[MicroBatch]]:
        """Yield the micro-batches of each step, in an order that the seed and epoch determine."""
        recipe = self._setup.recipe
        rng = np.random.default_rng([recipe.seed, epoch])
        offset = int(rng.integers(self._packing.stride)) if recipe.data.shift else 0
        micro_batch_size = max(1, self._config.batch_tokens // self._packing.target_length)
        steps = self._packing.shuffle_into_steps(self._sequence_count, self._config.step_rows, rng)
        for sequence_indices in steps:
            yield [
                MicroBatch(sequence_indices[start : start + micro_batch_size], offset)
                for start in range(0, len(sequence_indices), micro_batch_size)
            ]

    def split_batch(self, batch: MicroBatch, part_count: int) -> list[MicroBatch]:
        parts = split_indices(batch.sequence_indices, part_count)
        return [MicroBatch(sequence_indices, batch.offset) for sequence_indices in parts]

    def count_loss_terms(self, batch: MicroBatch) -> dict[str, int]:
        return {"tokens": len(batch.sequence_indices) * self._packing.target_length}

    def compute_loss_sums(self, batch: MicroBatch) -> dict[str, Tensor]:
        network = self.network
        device = self._setup.device.with_precision(self._config.precision)
        input_ids, target_ids = self._packing.build_sequences(
            self._setup.training.ids, batch.sequence_indices, batch.offset
        )
        inputs = torch.as_tensor(input_ids, device=device.torch_device)  # [batch, input length]
        targets = torch.as_tensor(target_ids, device=device.torch_device)  # [batch, target length]
        if replacement_rate := self._setup.recipe.data.noise:
            inputs = _replace_random_tokens(inputs, replacement_rate)

        if self._sampled_softmax and isinstance(network, TiedDecoder):
            loss = self._sampled_softmax.compute_loss(network, inputs, targets, device.dtype)
        else:
            hidden_states = network(inputs).flatten(0, 1)  # [batch * target length, hidden]
            weight, bias = network.output_parameters
            loss = compute_next_token_loss(hidden_states, weight, bias, targets.flatten())
        return {"tokens": loss}

    def pop_metrics(self) -> dict[str, float]:
        """Return the duration of the step that just ended, excluding validation."""
        now = monotonic()
        step_seconds = now - self._step_start_time
        self._step_start_time = now
        return {"seconds": step_seconds}

    def validate(self, step: int) -> tuple[float, dict[str, float]]:
        """Return the negative validation loss, for which greater is better, and all metrics."""
        start_time = monotonic()
        metrics = evaluate_perplexity(self.network, self._packing, self._setup.validation)
        self._step_start_time = monotonic()
        self.validation_seconds = self._step_start_time - start_time
        return -metrics["loss"], cast(dict[str, float], metrics)


def _replace_random_tokens(inputs: Tensor, rate: float) -> Tensor:
    """Replace each token, with probability rate, by a token from elsewhere in the batch."""
    replacements = inputs.flatten()[torch.randint_like(inputs, inputs.numel())]
    is_replaced = torch.rand_like(inputs, dtype=torch.float) < rate
    return torch.where(is_replaced, replacements, inputs)
