"""The seven built-in window models: an ablation series in which each adds one idea.

In the formulas, x [context, width] holds a window's token embeddings, h [width] is its summary, and
f is a feed-forward network with one hidden layer. The attributes that hold parameters are keys in
saved models, so their names must not change.
"""

import math

import torch
from torch import Tensor, nn

from textlathe.errors import InputError
from textlathe.nn.cpu_kernels import Linear
from textlathe.nn.window import (
    WINDOW_MODEL_CLASSES,
    WindowModel,
    WindowModelConfig,
    create_near_zero_parameter,
    register,
)

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


@register("mean")
class MeanModel(WindowModel):
    """A bag of embeddings, which ignores their order: h = mean(x)."""

    precision = "mixed"

    def summary(self, x: Tensor) -> Tensor:
        return x.mean(dim=1)


@register("positional")
class PositionalModel(WindowModel):
    """Adds position embeddings p: z = sigmoid(x + p), h = sigmoid(mean(z)).

    It computes in float32, because the sigmoids leave differences of 0.001 on values near 0.5.
    """

    def build(self, shape: WindowModelConfig) -> None:
        # Saved key: the position embeddings p.
        self.places = create_near_zero_parameter(shape.context, shape.width)

    def summary(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self._add_positions(x).mean(dim=1))

    def _add_positions(self, x: Tensor) -> Tensor:
        return torch.sigmoid(x + self.places)


@register("attention")
class AttentionModel(PositionalModel):
    """Replaces the mean with attention: h = sigmoid(softmax(z[-1] z^T / sqrt(width)) z)."""

    def summary(self, x: Tensor) -> Tensor:
        z = self._add_positions(x)
        return torch.sigmoid((self._compute_pooling_weights(z) * z).sum(dim=1))

    def compute_attention_weights(self, input_ids: Tensor) -> list[Tensor]:
        z = self._add_positions(self.words[input_ids][None])
        return [self._compute_pooling_weights(z)[0].T]  # one layer with one head

    def _compute_pooling_weights(self, z: Tensor) -> Tensor:
        """Return weights [rows, context, 1], with the last token of z as the only query."""
        logits = (z * z[:, -1:]).sum(dim=2, keepdim=True) / math.sqrt(z.shape[2])
        return logits.softmax(dim=1)


@register("mlp")
class MLPModel(WindowModel):
    """Concatenates the embeddings instead of pooling them: h = f(concatenate(x))."""

    precision = "mixed"

    def build(self, shape: WindowModelConfig) -> None:
        self.mlp = _build_feed_forward(shape.context * shape.width, shape)  # saved key: f

    def summary(self, x: Tensor) -> Tensor:
        h: Tensor = self.mlp(x.flatten(1))
        return h


@register("deep")
class DeepModel(WindowModel):
    """Stacks blocks: h = stem(concatenate(x)), and then for each block h = f(h)."""

    precision = "mixed"

    def build(self, shape: WindowModelConfig) -> None:
        projection = _build_linear(shape.context * shape.width, shape.width)
        # Saved keys: the input projection with its activation, and the layers.
        self.stem = nn.Sequential(projection, _ACTIVATIONS[shape.activation]())
        self.blocks = nn.Sequential(*(self._build_block(shape) for _ in range(shape.depth)))

    def summary(self, x: Tensor) -> Tensor:
        h: Tensor = self.blocks(self.stem(x.flatten(1)))
        return h

    def _build_block(self, config: WindowModelConfig) -> nn.Module:
        return _build_feed_forward(config.width, config)


@register("residual")
class ResidualModel(DeepModel):
    """Adds residual connections: for each block, h = h + f(h)."""

    def _build_block(self, config: WindowModelConfig) -> nn.Module:
        return _ResidualBlock(config)


@register("gated")
class GatedModel(DeepModel):
    """Adds a gate g to each residual branch: for each block, h = h + sigmoid(g(h)) * f(h)."""

    def _build_block(self, config: WindowModelConfig) -> nn.Module:
        return _GatedBlock(config)


class _ResidualBlock(nn.Module):
    def __init__(self, config: WindowModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width) if config.norm else nn.Identity()  # saved key
        self.f = _build_feed_forward(config.width, config)  # saved key: the feed-forward network

    def forward(self, h: Tensor) -> Tensor:
        return h + self._compute_branch(self.norm(h))

    def _compute_branch(self, h: Tensor) -> Tensor:
        output: Tensor = self.f(h)
        return output


class _GatedBlock(_ResidualBlock):
    def __init__(self, config: WindowModelConfig) -> None:
        super().__init__(config)
        # Saved key: the linear layer of the gate.
        self.g = _build_linear(config.width, config.width, initial_bias=config.gate_bias)

    def _compute_branch(self, h: Tensor) -> Tensor:
        return torch.sigmoid(self.g(h)) * super()._compute_branch(h)


def _build_feed_forward(in_features: int, config: WindowModelConfig) -> nn.Sequential:
    """Return an f of the formulas, from in_features to config.width."""
    return nn.Sequential(
        _build_linear(in_features, config.feed_forward),
        _ACTIVATIONS[config.activation](),
        _build_linear(config.feed_forward, config.width),
    )


def _build_linear(in_features: int, out_features: int, initial_bias: float = 0.0) -> nn.Linear:
    layer = Linear(in_features, out_features)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.constant_(layer.bias, initial_bias)
    return layer


def get_window_model_class(kind: str) -> type[WindowModel]:
    """Return the built-in or user-registered class for the recipe key model.kind."""
    if kind not in WINDOW_MODEL_CLASSES:
        raise InputError(
            f"There is no window model {kind!r}. Choose from {', '.join(WINDOW_MODEL_CLASSES)}, "
            "or first import the module that registers it."
        )
    return WINDOW_MODEL_CLASSES[kind]
