"""The packed forward pass of the encoders, against transformers' own."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.encoders.specification import read_specification
from textlathe.nn import pretrained
from textlathe.nn.encoders import bert_forward
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder, TransformersClassifier

FAST_ARCHITECTURES = ["bert", "roberta", "xlm-roberta", "distilbert"]


@pytest.fixture(scope="module")
def create_network(create_encoder, tmp_path_factory):
    """Return a function that creates a classifier of 3 classes on a tiny random encoder."""

    @cache
    def get_encoder_directory(architecture):
        return create_encoder(tmp_path_factory.mktemp(architecture), architecture)

    def create_network(architecture, head="mean_pooling", dropout_probability=0.0):
        directory = get_encoder_directory(architecture)
        torch.manual_seed(0)
        if head == "transformers":
            body = pretrained.load_backbone(read_specification(directory), class_count=3)
            network = TransformersClassifier(body, None)
        else:
            body = pretrained.load_backbone(read_specification(directory))
            network = PoolingEncoder(body, nn.Linear(32, 3))
        # A new model's attention is too uniform to reveal an error.
        for parameter in network.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout_probability
        return network

    return create_network


def make_tokens(lengths):
    rng = np.random.default_rng(0)
    lengths = np.array(lengths)
    ids = rng.integers(2, 30, lengths.sum())
    token_type_ids = rng.integers(2, size=lengths.sum())
    starts = np.cumsum(lengths) - lengths
    return TokenizedBatch(ids, token_type_ids, lengths, starts, np.zeros(len(lengths), bool))


def compute_reference_logits(network, tokens):
    """Run transformers' forward pass on each row alone, so that there is no padding."""
    row_logits = []
    for row_index, start in enumerate(tokens.starts):
        inputs = {"input_ids": torch.tensor(tokens.get_row(row_index))[None]}
        if getattr(network.body.config, "type_vocab_size", 0) > 1:
            token_type_ids = tokens.token_type_ids[start : start + tokens.lengths[row_index]]
            inputs["token_type_ids"] = torch.tensor(token_type_ids)[None]
        output = network.body(**inputs)[0]
        row_logits.append(output if network.head is None else network.head(output.mean(dim=1)))
    return torch.cat(row_logits)


@pytest.mark.parametrize("lengths", [[37, 2, 17, 30], [9, 9]])
@pytest.mark.parametrize("head", ["mean_pooling", "transformers"])
@pytest.mark.parametrize("architecture", [*FAST_ARCHITECTURES, "mpnet", "modernbert"])
def test_logits_and_gradients_match_transformers(create_network, architecture, head, lengths):
    network = create_network(architecture, head)
    tokens = make_tokens(lengths)
    assert bert_forward.supports_fast_forward(network.body) == (architecture in FAST_ARCHITECTURES)
    reference = copy.deepcopy(network).eval()
    grad_logits = torch.randn(len(lengths), 3)
    expected_logits = compute_reference_logits(reference, tokens)
    logits = network.train()(tokens)
    torch.testing.assert_close(logits, expected_logits, atol=2e-5, rtol=1e-4)
    assert network.run(tokens) == pytest.approx(expected_logits.detach().numpy(), abs=2e-5)

    logits.backward(grad_logits)
    expected_logits.backward(grad_logits)
    for actual, expected in zip(network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("architecture", FAST_ARCHITECTURES)
def test_logit_distribution_under_dropout_matches_transformers(create_network, architecture):
    sample_count = 4000
    network = create_network(architecture, dropout_probability=0.3).train()
    row = make_tokens([6])
    inputs = {"input_ids": torch.tensor(row.ids).expand(sample_count, -1)}
    if architecture != "distilbert":
        inputs["token_type_ids"] = torch.tensor(row.token_type_ids).expand(sample_count, -1)
    with torch.no_grad():
        actual = network(row.take(np.zeros(sample_count, int)))
        hidden_states = network.body(**inputs).last_hidden_state
        expected = network.head(network.dropout(hidden_states.mean(dim=1)))
    torch.testing.assert_close(actual.mean(dim=0), expected.mean(dim=0), atol=0.06, rtol=0)
    torch.testing.assert_close(actual.std(dim=0), expected.std(dim=0), atol=0, rtol=0.06)


def test_varlen_attention_receives_row_offsets(create_network, monkeypatch):
    """The kernel needs a GPU, so a fake implements its documented arguments."""
    query_token_counts = []

    def compute_attention(query, key, value, offsets, key_offsets, max_length, max_key_length):
        assert offsets.dtype == key_offsets.dtype == torch.int32
        assert max_length == max_key_length == offsets.diff().max()
        query_token_counts.append(len(query))
        lengths = offsets.diff().tolist()
        queries, keys, values = (
            tensor.transpose(0, 1).split(lengths, dim=1) for tensor in (query, key, value)
        )
        outputs = map(functional.scaled_dot_product_attention, queries, keys, values, strict=True)
        return torch.cat(list(outputs), dim=1).transpose(0, 1)

    network = create_network("bert")
    tokens = make_tokens([12, 3, 7])
    expected = network.run(tokens)
    monkeypatch.setattr("textlathe.nn.encoders.packed_batch._has_varlen_kernel", lambda query: True)
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", compute_attention)
    assert network.run(tokens) == pytest.approx(expected, abs=1e-5)
    assert query_token_counts == [22, 22]


@pytest.mark.parametrize("head", ["mean_pooling", "transformers"])
def test_sparse_updates_apply_to_token_embeddings(create_network, head):
    network = create_network("bert", head)
    (table,) = network.get_sparse_update_tables()
    assert table is network.backbone.embeddings.word_embeddings.weight
