"""The built-in window models, against their formulas."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from textlathe.lm.recipe import LMRecipe
from textlathe.nn.linear_cross_entropy import compute_next_token_loss
from textlathe.nn.window import WindowModelConfig
from textlathe.nn.window_models import get_window_model_class

PARAMETER_AND_STEP_COUNTS = {
    "mean": (6_553_700, 3000),
    "positional": (6_554_700, 3000),
    "attention": (6_554_700, 3000),
    "mlp": (7_685_628, 10_000),
    "deep": (7_480_712, 15_000),
    "residual": (7_480_712, 15_000),
    "gated": (7_521_112, 15_000),
}
KINDS = list(PARAMETER_AND_STEP_COUNTS)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_reference_logits(config, weights, window):
    """Return the logits of one window in NumPy. This also pins the state-dict keys."""

    def apply_linear(key, x):
        return weights[f"{key}.weight"] @ x + weights[f"{key}.bias"]

    def apply_feed_forward(key, x):
        return apply_linear(f"{key}.2", np.maximum(apply_linear(f"{key}.0", x), 0))

    def apply_layer_norm(key, x):
        standardized = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        return standardized * weights[f"{key}.weight"] + weights[f"{key}.bias"]

    def apply_block(key, h):
        if config.kind == "deep":
            return apply_feed_forward(key, h)
        inputs = apply_layer_norm(f"{key}.norm", h) if config.norm else h
        gate = sigmoid(apply_linear(f"{key}.g", inputs)) if config.kind == "gated" else 1
        return h + gate * apply_feed_forward(f"{key}.f", inputs)

    x = weights["words"][window]
    if config.kind == "mean":
        h = x.mean(axis=0)
    elif config.kind == "positional":
        h = sigmoid(sigmoid(x + weights["places"]).mean(axis=0))
    elif config.kind == "attention":
        z = sigmoid(x + weights["places"])
        exponentials = np.exp(z @ z.T / math.sqrt(z.shape[1]))
        h = sigmoid((exponentials / exponentials.sum(axis=1, keepdims=True) @ z)[-1])
    elif config.kind == "mlp":
        h = apply_feed_forward("mlp", np.concatenate(x))
    else:
        h = np.maximum(apply_linear("stem.0", np.concatenate(x)), 0)
        for block_index in range(4):
            h = apply_block(f"blocks.{block_index}", h)
    return weights["words"] @ h


@pytest.mark.parametrize("kind", KINDS)
def test_recipe_has_expected_size_and_uniform_initial_loss(kind):
    recipe = LMRecipe.read(f"window-{kind}")
    network = get_window_model_class(recipe.model.kind)(recipe.model, recipe.tokenizer.size + 1)
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert (parameter_count, recipe.training.steps) == PARAMETER_AND_STEP_COUNTS[kind]
    token_ids = torch.randint(65_537, (64, 11))
    summaries = network(token_ids[:, :-1])[:, 0]
    loss_sum = compute_next_token_loss(summaries, *network.output_parameters, token_ids[:, -1])
    assert loss_sum.item() / 64 == pytest.approx(math.log(65_537), abs=0.003)


@pytest.mark.parametrize(("kind", "norm"), [*((kind, False) for kind in KINDS), ("gated", True)])
def test_logits_match_formula(kind, norm):
    torch.manual_seed(0)
    config = WindowModelConfig(kind=kind, width=6, feed_forward=9, norm=norm)
    network = get_window_model_class(kind)(config, vocabulary_size=20)
    for parameter in network.parameters():
        parameter.data.normal_(std=0.5)
    weights = {key: weight.double().numpy() for key, weight in network.state_dict().items()}
    windows = torch.randint(20, (70, 10))
    logits = functional.linear(network(windows)[:, 0], *network.output_parameters)
    expected = [compute_reference_logits(config, weights, window) for window in windows.numpy()]
    assert logits.detach().numpy() == pytest.approx(np.array(expected), rel=1e-4, abs=1e-4)
