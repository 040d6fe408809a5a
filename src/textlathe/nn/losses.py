"""The supervised losses. Each returns a sum over rows, which the training loop normalizes.

log_class_weights [classes] weights the loss of each class, and is also added to the logits. That
cancels the weights' effect on the optimal logits, so a rare class is learned sooner while its
probability stays calibrated. row_weights [rows], if given, multiply the loss of each row.
"""

from typing import Protocol

from torch import Tensor
from torch.nn import functional


class LossFunction(Protocol):
    def __call__(
        self,
        logits: Tensor,
        targets: Tensor,
        label_smoothing: float,
        log_class_weights: Tensor,
        row_weights: Tensor | None = None,
    ) -> Tensor: ...


def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    label_smoothing: float,
    log_class_weights: Tensor,
    row_weights: Tensor | None = None,
) -> Tensor:
    """Return the softmax loss of logits [rows, classes] for class indices targets [rows]."""
    loss = functional.cross_entropy(
        logits + log_class_weights,
        targets,
        weight=log_class_weights.exp(),
        reduction="sum" if row_weights is None else "none",
        label_smoothing=label_smoothing,
    )
    return loss if row_weights is None else (row_weights * loss).sum()


def binary_cross_entropy(
    logits: Tensor,
    targets: Tensor,
    label_smoothing: float,
    log_class_weights: Tensor,
    row_weights: Tensor | None = None,
) -> Tensor:
    """Return the sigmoid loss of logits for 0/1 targets, both [rows, classes]."""
    smoothed_targets = targets.to(logits.dtype) * (1 - label_smoothing) + label_smoothing / 2
    return functional.binary_cross_entropy_with_logits(
        logits + log_class_weights,
        smoothed_targets,
        weight=None if row_weights is None else row_weights[:, None],
        reduction="sum",
        pos_weight=log_class_weights.exp(),
    )


# The keys are the values of Task.loss_name.
LOSS_FUNCTIONS: dict[str, LossFunction] = {
    "cross_entropy": cross_entropy,
    "binary_cross_entropy": binary_cross_entropy,
}
