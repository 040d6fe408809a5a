"""The torch implementation of `encoders.pooling.Pooling`."""

import math

import torch
from torch import Tensor, nn

from textlathe.encoders.pooling import Activation, DenseLayer, Pooling, PoolingMode

_ACTIVATION_CLASSES: dict[Activation, type[nn.Module]] = {
    "identity": nn.Identity,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
}


class Pooler(nn.Module):
    """Pools token states and applies the dense layers, which fine-tuning trains, in float32."""

    def __init__(self, pooling: Pooling) -> None:
        super().__init__()
        self.modes = pooling.modes
        self.skipped_token_count = pooling.skipped_token_count
        self._dense_modules = list(map(_DenseModule, pooling.dense_layers))  # keeps their type
        self.dense_layers = nn.Sequential(*self._dense_modules)

    @property
    def reads_only_first_token(self) -> bool:
        return self.modes == ("cls",) and not self.skipped_token_count

    def forward(self, hidden_states: Tensor, mask: Tensor) -> Tensor:
        """Pool [rows, length, hidden_size]. mask [rows, length] is 0 on the trailing padding."""
        if self.skipped_token_count:
            first_positions = (mask.sum(dim=1, keepdim=True) - 1).clamp(
                max=self.skipped_token_count
            )
            mask = mask * (torch.arange(mask.shape[1], device=mask.device) >= first_positions)
        hidden_states = hidden_states.float()
        vectors = [_pool_states(mode, hidden_states, mask.float()) for mode in self.modes]
        outputs: Tensor = self.dense_layers(torch.cat(vectors, dim=1))
        return outputs

    def to_pooling(self) -> Pooling:
        """Return the description of this module, with its current weights."""
        dense_layers = tuple(module.to_dense_layer() for module in self._dense_modules)
        return Pooling(self.modes, self.skipped_token_count, dense_layers)


class _DenseModule(nn.Module):
    def __init__(self, layer: DenseLayer) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(layer.weight))
        self.bias = nn.Parameter(torch.tensor(layer.bias))
        self.activation = _ACTIVATION_CLASSES[layer.activation]()
        self._activation_name = layer.activation

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.activation(nn.functional.linear(inputs, self.weight, self.bias))
        return outputs

    def to_dense_layer(self) -> DenseLayer:
        weight, bias = self.weight.numpy(force=True), self.bias.numpy(force=True)
        return DenseLayer(weight, bias, self._activation_name)


def _pool_states(mode: PoolingMode, hidden_states: Tensor, mask: Tensor) -> Tensor:
    """Return [rows, hidden_size]. mask [rows, length] is 1 on one contiguous span of each row."""
    if mode == "max":
        return hidden_states.masked_fill(mask[:, :, None] == 0, -math.inf).amax(dim=1)
    token_counts = mask.sum(dim=1, keepdim=True)  # [rows, 1]
    match mode:
        case "mean":
            weights = mask / token_counts  # [rows, length]
        case "mean_sqrt_len_tokens":
            weights = mask / token_counts.sqrt()
        case "weightedmean":
            weights = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
            weights = weights / weights.sum(dim=1, keepdim=True)
        case "cls":
            weights = mask * (mask.cumsum(dim=1) == 1)
        case "lasttoken":
            weights = mask * (mask.cumsum(dim=1) == token_counts)
    return (weights[:, None] @ hidden_states)[:, 0]
