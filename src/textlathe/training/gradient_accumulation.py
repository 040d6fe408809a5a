"""The gradient of one optimizer step, summed over micro-batches and over processes."""

from collections import Counter
from collections.abc import Sequence

import torch

from textlathe.errors import InputError
from textlathe.runtime.device import is_out_of_memory
from textlathe.runtime.distributed import DistributedContext
from textlathe.training.objective import Objective
from textlathe.training.optim.optimizer import Optimizer


class GradientAccumulator[Batch]:
    """Runs the forward and backward passes of a step, in smaller parts if memory runs out."""

    def __init__(
        self, objective: Objective[Batch], optimizer: Optimizer, distributed: DistributedContext
    ) -> None:
        self._objective = objective
        self._optimizer = optimizer
        self._distributed = distributed
        self._part_count = 1  # per micro-batch; doubles after each out-of-memory error

    def accumulate_gradients(self, batches: Sequence[Batch]) -> tuple[float, dict[str, int]]:
        """Leave the gradient of the mean loss over batches in the optimizer's parameters.

        Every process passes the same batches. Return the loss, and the count of each loss term.
        """
        # Each partial sum is divided by the count of the whole step. Averaging the means of
        # micro-batches instead would overweight the rows of small ones.
        term_counts: Counter[str] = Counter()
        for batch in batches:
            term_counts.update(self._objective.count_loss_terms(batch))

        loss = self._run_within_memory(self._select_local_batches(batches), term_counts)

        if self._distributed.world_size > 1:
            self._optimizer.all_reduce_gradients(self._distributed)
            total_loss = torch.tensor(loss, dtype=torch.float64)
            self._distributed.all_reduce_sum([total_loss])
            loss = total_loss.item()
        return loss, dict(term_counts)

    def _select_local_batches(self, batches: Sequence[Batch]) -> list[Batch]:
        """Return this process's shard of each batch. A small batch leaves high ranks without."""
        local_batches = []
        for batch in batches:
            shards = self._split_batches([batch], self._distributed.world_size)
            if self._distributed.rank < len(shards):
                local_batches.append(shards[self._distributed.rank])
        return local_batches

    def _split_batches(self, batches: Sequence[Batch], part_count: int) -> list[Batch]:
        if part_count == 1:
            return list(batches)
        split_batch = self._objective.split_batch
        return [part for batch in batches for part in split_batch(batch, part_count)]

    def _run_within_memory(self, batches: Sequence[Batch], term_counts: Counter[str]) -> float:
        """Return the loss of batches, restarting with parts of half the size after each OOM."""
        while True:
            parts = self._split_batches(batches, self._part_count)
            try:
                return self._run_forward_backward(parts, term_counts)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            # This is outside the handler, whose traceback keeps the activations allocated.
            self._optimizer.clear_gradients()
            self._part_count *= 2
            if len(self._split_batches(batches, self._part_count)) == len(parts):
                raise InputError(
                    "The device runs out of memory on a single row. Choose a smaller model or "
                    "fewer tokens in a row, or pass --device cpu."
                )

    def _run_forward_backward(self, batches: Sequence[Batch], term_counts: Counter[str]) -> float:
        step_loss = 0.0
        for batch in batches:
            loss_sums = self._objective.compute_loss_sums(batch)
            terms = [loss_sum / term_counts[name] for name, loss_sum in loss_sums.items()]
            loss = sum(terms[1:], start=terms[0])
            self._optimizer.accumulate_gradients(loss)
            step_loss += loss.item()
        return step_loss
