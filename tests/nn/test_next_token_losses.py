"""The chunked and the sampled next-token loss, against the plain cross-entropy."""

import pytest
import torch
from torch.nn import functional

from textlathe.nn.decoders.gpt import GPTConfig
from textlathe.nn.decoders.gpt_initialization import initialize_gpt
from textlathe.nn.linear_cross_entropy import compute_next_token_loss
from textlathe.nn.sampled_softmax import SampledSoftmax
from textlathe.nn.window import WindowModelConfig
from textlathe.nn.window_models import MLPModel


def test_chunked_loss_and_gradients_match_cross_entropy(monkeypatch):
    monkeypatch.setattr("textlathe.nn.linear_cross_entropy._CPU_LOGITS_PER_CHUNK", 1)
    torch.manual_seed(0)
    token_count = 700
    hidden_states = torch.randn(token_count, 8, requires_grad=True)
    weight = torch.randn(40, 8, requires_grad=True)
    bias = torch.randn(40, requires_grad=True)
    targets = torch.randint(40, (token_count,))
    actual = compute_next_token_loss(hidden_states, weight, bias, targets)
    logits = functional.linear(hidden_states, weight, bias)
    expected = functional.cross_entropy(logits, targets, reduction="sum")
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual / token_count, [hidden_states, weight, bias]),
        torch.autograd.grad(expected / token_count, [hidden_states, weight, bias]),
    )
    with torch.no_grad():
        inference_loss = compute_next_token_loss(hidden_states, weight, bias, targets)
    torch.testing.assert_close(inference_loss, expected)


@pytest.mark.parametrize("vocabulary_size", [50, 20_000])
def test_loss_with_tied_embeddings_matches_log_softmax(vocabulary_size):
    torch.manual_seed(0)
    row_count = 300
    network = MLPModel(WindowModelConfig(kind="mlp", width=8, feed_forward=8), vocabulary_size)
    network.words.data.normal_()
    windows = torch.randint(vocabulary_size, (row_count, 10))
    targets = torch.randint(vocabulary_size, (row_count,))
    weight, bias = network.output_parameters
    actual = compute_next_token_loss(network(windows)[:, 0], weight, bias, targets) / row_count
    logits = network.summary(network.words[windows]) @ network.words.T
    expected = -logits.log_softmax(dim=1).gather(1, targets[:, None]).mean()
    torch.testing.assert_close(actual, expected)
    parameters = list(network.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(actual, parameters), torch.autograd.grad(expected, parameters)
    )


def test_sampled_loss_approximates_full_loss_with_sparse_gradient():
    torch.manual_seed(0)
    token_counts = 1e5 / torch.arange(1, 5001)
    config = GPTConfig(layers=1, width=32, heads=2, feed_forward=128, context=24)
    network = initialize_gpt(config, token_counts)
    token_ids = torch.multinomial(token_counts, 2 * 16 * 24, replacement=True)
    inputs, targets = token_ids.view(2, 16, 24)
    logits = functional.linear(network(inputs), *network.output_parameters)
    full_loss = functional.cross_entropy(logits.mT, targets, reduction="sum")
    sampled_softmax = SampledSoftmax(token_counts, sample_count=300)
    sampled_loss = sampled_softmax.compute_loss(network, inputs, targets, torch.float32)
    sampled_loss.backward()
    assert len(network.words.grad.coalesce().values()) < 700
    # A target's logit is corrected like any other candidate's, so the estimate is biased low.
    assert 0.85 * full_loss < sampled_loss < full_loss
