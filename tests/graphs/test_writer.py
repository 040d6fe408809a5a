"""A graph that is written from safetensors files reproduces the outputs of transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

from textlathe.data.inputs import InputBatch
from textlathe.encoders.pooling import ACTIVATIONS, MEAN_POOLING, POOLING_MODES, DenseLayer, Pooling
from textlathe.graphs.bert import _compute_buckets
from textlathe.graphs.checkpoint import Checkpoint, can_write_graph
from textlathe.graphs.checkpoint_network import CheckpointNetwork
from textlathe.graphs.onnx_network import OUTPUT_NAME
from textlathe.inference.networks import convert_torch_network
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder, TransformersClassifier

ARCHITECTURES = ["bert", "roberta", "xlm-roberta", "camembert", "distilbert", "mpnet"]
TEXTS = ["", "my parcel", "please help with this refund today", "still error " * 30]


def tokenize_texts(directory):
    return open_encoder(str(directory)).tokenizer(InputBatch(TEXTS))


def build_network(directory, pooling=MEAN_POOLING, layer_count=None):
    checkpoint = Checkpoint.load_pretrained(Path(directory), pooling, layer_count)
    return CheckpointNetwork.from_checkpoint(checkpoint)


def load_reference(directory, pooling=MEAN_POOLING, **options):
    body = transformers.AutoModel.from_pretrained(directory, dtype=torch.float32, **options)
    return PoolingEncoder(body, None, pooling)


def assert_same_outputs(network, reference, tokens):
    """Compare batches of equal lengths, and a padded batch as a user of an export may pass it."""
    expected = reference.run(tokens)
    np.testing.assert_allclose(network.run(tokens), expected, atol=1e-4)
    np.testing.assert_allclose(network.run_session([OUTPUT_NAME], tokens)[0], expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_classifier_and_its_truncated_backbone_match(architecture, create_encoder, tmp_path):
    directory = create_encoder(tmp_path, architecture)
    config = transformers.AutoConfig.from_pretrained(directory, initializer_range=0.2)
    classifier = transformers.AutoModelForSequenceClassification.from_config(config)
    tokens = tokenize_texts(directory)
    reference = TransformersClassifier(classifier, None)
    assert_same_outputs(convert_torch_network(reference), reference, tokens)

    classifier.save_pretrained(directory)  # Its keys start with the name of the backbone.
    network = build_network(directory, layer_count=1)
    assert_same_outputs(network, load_reference(directory, num_hidden_layers=1), tokens)
    assert not [key for key in network.checkpoint.weights if ".1." in key or "classifier" in key]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_file_with_legacy_keys_matches(dtype, create_encoder, tmp_path):
    directory = create_encoder(tmp_path / "encoder")
    path = Path(directory) / "model.safetensors"
    weights = {
        key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value.to(dtype)
        for key, value in load_file(path).items()
    }
    save_file(weights, path)
    tokens = tokenize_texts(directory)
    network = build_network(directory)
    assert_same_outputs(network, load_reference(directory), tokens)
    network.save(tmp_path)
    assert_same_outputs(network, PoolingEncoder.load(tmp_path, has_head=False), tokens)


@pytest.mark.parametrize("skipped_token_count", [0, 3])
@pytest.mark.parametrize("modes", [POOLING_MODES, ("cls",)], ids=["all", "cls"])
def test_pooling_and_dense_layers_match(modes, skipped_token_count, encoder_directory):
    rng = np.random.default_rng(0)
    size = 32 * len(modes)
    dense_layers = tuple(
        DenseLayer(
            rng.standard_normal((size, size), np.float32) / size**0.5,
            rng.standard_normal(size, np.float32),
            activation,
        )
        for activation in ACTIVATIONS
    )
    pooling = Pooling(modes, skipped_token_count, dense_layers)
    assert_same_outputs(
        build_network(encoder_directory, pooling),
        load_reference(encoder_directory, pooling),
        tokenize_texts(encoder_directory),
    )


def test_embed_returns_the_input_of_the_head(encoder_directory):
    reference = PoolingEncoder(load_reference(encoder_directory).body, torch.nn.Linear(32, 3))
    tokens = tokenize_texts(encoder_directory)
    network = convert_torch_network(reference)
    assert_same_outputs(network, reference, tokens)
    np.testing.assert_allclose(network.embed(tokens), reference.embed(tokens), atol=1e-4)


def test_mpnet_buckets_match_at_every_distance():
    distances = np.arange(-514, 514)
    expected = MPNetEncoder.relative_position_bucket(torch.as_tensor(distances))
    assert _compute_buckets(distances).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "option",
    [
        {"model_type": "electra"},
        {"hidden_act": "relu"},
        {"position_embedding_type": "relative_key"},
        {"is_decoder": True},
    ],
)
def test_unimplemented_option_is_left_to_torch(option, create_encoder, tmp_path):
    create_encoder(tmp_path)
    assert can_write_graph(tmp_path, "mean_pooling_encoder")
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | option))
    assert not can_write_graph(tmp_path, "mean_pooling_encoder")


def test_missing_layer_is_named(encoder_directory):
    with pytest.raises(ValueError, match=r"its weights lack encoder\.layer\.2\."):
        build_network(encoder_directory, layer_count=3)
