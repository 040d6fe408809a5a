"""The interface through which the training loop sees a network, its data and its loss."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from torch import Tensor, nn


class Objective[Batch](Protocol):
    """What to train. Batch is any description of a micro-batch, such as an array of row indices.

    The loss is a sum of named terms, each a mean over its own rows or tokens. An objective reports
    sums and counts separately, so the gradient does not depend on how a step's rows are divided
    into micro-batches or among processes.
    """

    @property
    def network(self) -> nn.Module: ...

    @property
    def steps_per_epoch(self) -> int: ...

    def iterate_epoch(self, epoch: int, /) -> Iterable[Sequence[Batch]]:
        """Yield the micro-batches of each optimizer step. Resuming needs a repeatable order."""

    def split_batch(self, batch: Batch, part_count: int, /) -> Sequence[Batch]:
        """Split batch into part_count parts, or into fewer if it has fewer rows."""

    def count_loss_terms(self, batch: Batch, /) -> Mapping[str, int]:
        """Return for each loss term the number of rows or tokens over which it is summed."""

    def compute_loss_sums(self, batch: Batch, /) -> Mapping[str, Tensor]:
        """Run the forward pass, and return each loss term summed over batch."""

    def pop_metrics(self) -> dict[str, float]:
        """Return the metrics to log beside the loss, for the batches since the previous call."""

    def validate(self, step: int, /) -> tuple[float, dict[str, float]]:
        """Return the validation score, for which greater is better, and the metrics to log."""
