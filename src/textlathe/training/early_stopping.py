"""Early stopping on the validation score, with a copy of the best weights."""

import math
from typing import Any

from torch import Tensor, nn


class EarlyStopping:
    """Tracks the best validation score, and the weights of network that reached it."""

    def __init__(self, network: nn.Module, patience: int) -> None:
        self._network = network
        self._patience = patience
        self._best_score = -math.inf
        self._best_weights: dict[str, Tensor] = {}
        self._validations_without_improvement = 0

    @property
    def should_stop(self) -> bool:
        return self._validations_without_improvement >= self._patience

    @property
    def has_best_weights(self) -> bool:
        return bool(self._best_weights)

    def record_score(self, score: float) -> bool:
        """Return whether the network's current weights, which reached score, are now the best.

        A tie keeps the newer weights, but does not count as an improvement.
        """
        if score > self._best_score:
            self._validations_without_improvement = 0
        else:
            self._validations_without_improvement += 1
        is_best = score >= self._best_score
        if is_best:
            self._best_score = score
            self._best_weights = _copy_trainable_state(self._network)
        return is_best

    def restore_best_weights(self) -> None:
        self._network.load_state_dict(self._best_weights, strict=False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "best_score": self._best_score,
            "best_weights": self._best_weights,
            "validations_without_improvement": self._validations_without_improvement,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best_score = state["best_score"]
        self._best_weights = state["best_weights"]
        self._validations_without_improvement = state["validations_without_improvement"]


def _copy_trainable_state(network: nn.Module) -> dict[str, Tensor]:
    """Copy the state dict without the frozen parameters, which can be most of a network."""
    frozen_names = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    state = network.state_dict()
    return {name: tensor.clone() for name, tensor in state.items() if name not in frozen_names}
