"""`textlathe lm inspect` and `LanguageModel.inspect`."""

import json
import re
from pathlib import Path

import pytest
import torch

from textlathe import LanguageModel
from textlathe.inference.loading import load_language_model
from textlathe.nn.decoders.serialization import load_pretrained_decoder

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"


def test_inspect_shows_attention_and_escapes_its_input(run_cli, language_model_directory, tmp_path):
    command = ["lm", "inspect", language_model_directory, "<script>\x1b my refund"]
    command += ["--word", "refund", "--word", "<i>"]
    output = run_cli(*command, "--out", tmp_path / "page.html").out
    assert "layer 2" in output
    assert "\x1b" not in output
    assert not re.search("<script|<i>", (tmp_path / "page.html").read_text(encoding="utf-8"))

    inspection = json.loads(run_cli(*command, "--json").out)
    attention = inspection["attention"]
    assert "".join(attention["tokens"]) == "<script>\x1b my"
    assert attention["next"]["token"] == " refund"
    assert [sum(layer) for layer in attention["layers"]] == pytest.approx([1, 1])
    billing_tokens = (" invoice", " charge", " price", " receipt")
    assert inspection["nearest"][0]["neighbours"][0]["token"] in billing_tokens


def test_inspect_rejects_a_single_token(run_cli, language_model_directory):
    assert run_cli("lm", "inspect", language_model_directory, "a").code == 2


def test_gradient_norms_are_those_of_the_mean_loss(make_corpus):
    text = "Please help with billing"
    model = LanguageModel(recipe="window-mlp", settings={"training.steps": 20}, verbose=False)
    gradient_norms = model.fit(make_corpus(200)).inspect(text)["gradients"]

    network = model.model_.network.float().cpu()
    tokenizer = model.model_.packing.tokenizer
    padding = [tokenizer.get_special_id("eos")] * 10  # the recipe's context length
    token_ids = torch.tensor(padding + tokenizer.encode([text])[0])
    windows = token_ids.unfold(0, len(padding), 1)[:-1]  # [tokens, context]
    logits = network.summary(network.words[windows]) @ network.words.T
    torch.nn.functional.cross_entropy(logits, token_ids[len(padding) :]).backward()
    mlp_gradients = [parameter.grad for parameter in network.mlp.parameters()]
    expected = {
        "embeddings": network.words.grad.norm().item(),
        "mlp": torch.nn.utils.get_total_norm(mlp_gradients).item(),
    }
    assert gradient_norms == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_attention_weights_match_transformers(create_decoder, tmp_path, architecture):
    import transformers

    directory = create_decoder(tmp_path, architecture)
    token_ids = torch.tensor([5, 9, 2, 7])
    reference = transformers.AutoModel.from_pretrained(directory, attn_implementation="eager")
    attentions = reference(token_ids[None], output_attentions=True).attentions
    expected = [layer[0, :, -1] for layer in attentions]  # [heads, keys] of the last query
    network, _ = load_pretrained_decoder(directory)
    torch.testing.assert_close(network.eval().compute_attention_weights(token_ids), expected)


@pytest.mark.parametrize("name", ["format-1-language-model", "format-1-gpt"])
def test_released_language_model_can_be_inspected(name):
    inspection = load_language_model(RELEASED_DIRECTORY / name, None).inspect()
    assert all(norm >= 0 for norm in inspection["gradients"].values())
    assert len(inspection["nearest"]) == 5
