"""The GPT: its initialization, its attention, and its conversion to and from transformers."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from textlathe import InputError
from textlathe.lm.recipe import LMRecipe
from textlathe.nn import pretrained
from textlathe.nn.decoders.classifier import DecoderClassifier
from textlathe.nn.decoders.gpt import GPT, GPTConfig
from textlathe.nn.decoders.gpt_conversion import to_transformers
from textlathe.nn.decoders.gpt_initialization import initialize_gpt
from textlathe.nn.decoders.serialization import load_pretrained_decoder
from textlathe.nn.parameters import count_parameters_by_component

VOCABULARY_SIZE = 50
SMALL_SIZES = {"layers": 2, "width": 32, "heads": 2, "feed_forward": 128, "context": 24}
GPT1_CONFIG = LMRecipe.read("gpt1").model
CONFIGS_BY_NORM = {
    "parallel": GPTConfig(**SMALL_SIZES),
    "pre": GPT1_CONFIG.replace(**SMALL_SIZES),
    "post": GPT1_CONFIG.replace(**SMALL_SIZES, norm="post"),
    "branch": GPT1_CONFIG.replace(**SMALL_SIZES, norm="branch"),
}


def create_random_gpt(config):
    torch.manual_seed(0)
    network = GPT(config, VOCABULARY_SIZE).eval()
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.3)
    return network


def compute_logits(network, input_ids):
    return functional.linear(network(input_ids), *network.output_parameters)


@pytest.mark.parametrize("recipe_name", ["gpt1", "gpt1-reference"])
def test_gpt1_recipes_have_expected_parameter_counts(recipe_name):
    recipe = LMRecipe.read(recipe_name)
    with torch.device("meta"):
        network = GPT(recipe.model, recipe.tokenizer.size)
        classifier = DecoderClassifier(network, None, nn.Linear(768, 3))
    assert sum(count_parameters_by_component(network).values()) == 108_194_304
    assert sum(count_parameters_by_component(classifier).values()) == 108_196_611
    assert count_parameters_by_component(network)["Attention"] == 12 * 4 * 768 * 769


def test_normal_initialization_has_gpt1_standard_deviations():
    network = initialize_gpt(GPT1_CONFIG.replace(layers=2), torch.ones(500), pad_id=0)
    block = network.blocks[1]
    stds = [weight.std().item() for weight in (network.words, block.up.weight, block.down.weight)]
    assert stds == pytest.approx([0.02, 0.02, 0.02 / math.sqrt(4)], rel=0.02)
    assert not network.words[0].any()
    assert not block.up.bias.any()


def test_induction_initialization_predicts_repeated_sequences():
    torch.manual_seed(0)
    network = initialize_gpt(GPTConfig(), torch.ones(1000)).eval()
    input_ids = torch.randint(1000, (8, 40)).repeat(1, 2)
    logits = compute_logits(network, input_ids)[:, :-1]
    losses = functional.cross_entropy(logits.mT, input_ids[:, 1:], reduction="none")
    assert losses[:, 41:].mean() < losses[:, :39].mean() - 1


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("norm", CONFIGS_BY_NORM)
def test_attention_is_causal(norm, is_training):
    network = create_random_gpt(CONFIGS_BY_NORM[norm]).train(is_training)
    embeddings = torch.randn(2, 24, 32, requires_grad=True)
    network.forward_embeddings(embeddings)[0, 10].square().sum().backward()
    has_gradient = embeddings.grad.abs().sum(dim=2) > 0
    assert has_gradient[0].tolist() == [position <= 10 for position in range(24)]
    assert not has_gradient[1].any()


def test_training_attention_matches_fused_attention():
    network = create_random_gpt(CONFIGS_BY_NORM["parallel"])
    input_ids = torch.randint(VOCABULARY_SIZE, (3, 24))
    torch.testing.assert_close(network.train()(input_ids), network.eval()(input_ids))


@pytest.mark.parametrize(
    ("norm", "overrides", "expected_class_name"),
    [
        ("parallel", {}, "PhiForCausalLM"),
        ("parallel", {"scale_embeddings": True, "query_key_norm": False}, "PhiForCausalLM"),
        ("pre", {}, "GPT2LMHeadModel"),
        (
            "post",
            {"final_norm": False, "scale_embeddings": False, "activation": "gelu_tanh"},
            "OpenAIGPTLMHeadModel",
        ),
    ],
)
def test_conversion_to_transformers_preserves_logits(norm, overrides, expected_class_name):
    network = create_random_gpt(CONFIGS_BY_NORM[norm].replace(**overrides))
    input_ids = torch.randint(VOCABULARY_SIZE, (3, 24))
    config, state_dict = to_transformers(network)
    converted = pretrained.build_causal_lm(config, state_dict)
    assert type(converted).__name__ == expected_class_name
    expected_logits = compute_logits(network, input_ids)
    torch.testing.assert_close(converted(input_ids).logits, expected_logits, atol=1e-4, rtol=1e-4)


def test_conversion_error_names_unsupported_setting():
    with pytest.raises(InputError, match=r"model\.norm=branch"):
        to_transformers(create_random_gpt(CONFIGS_BY_NORM["branch"]))


@pytest.mark.parametrize(
    ("architecture", "converts_to_gpt"), [("gpt2", True), ("openai-gpt", True), ("llama", False)]
)
def test_loading_pretrained_decoder_preserves_logits(
    create_decoder, tmp_path, architecture, converts_to_gpt
):
    import transformers

    directory = create_decoder(tmp_path, architecture)
    input_ids = torch.randint(200, (2, 20))
    network, _ = load_pretrained_decoder(directory)
    assert isinstance(network, GPT) == converts_to_gpt
    expected = transformers.AutoModelForCausalLM.from_pretrained(directory)(input_ids).logits
    actual = compute_logits(network.eval(), input_ids)[..., : expected.shape[2]]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_loading_encoder_as_decoder_raises_input_error(encoder_directory):
    with pytest.raises(InputError, match="not a decoder"):
        load_pretrained_decoder(encoder_directory)
