"""Text generation: the key-value cache, seeding, streaming and prepacked weights."""

import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional

from textlathe import InputError, load
from textlathe.data.corpus.sequence_packing import ContiguousPacking
from textlathe.generation.model import TrainedLanguageModel
from textlathe.nn.decoders.serialization import load_pretrained_decoder
from textlathe.nn.decoders.weight_prepacking import prepare_for_generation

PROMPTS = ["Please", "", "help with my invoice, please, today", "my " * 100]
CONTEXT_LENGTH = 32
RETAINED_LENGTH = 24  # of a sequence that exceeds CONTEXT_LENGTH


@pytest.fixture(scope="module", params=["textlathe", "gpt2", "openai-gpt", "llama"])
def random_model(request, language_model_directory, create_decoder, tmp_path_factory):
    """A model with large random weights in float32, so each token depends on the whole context."""
    if request.param == "textlathe":
        directory = str(language_model_directory)
    else:
        directory = create_decoder(tmp_path_factory.mktemp(request.param), request.param)
    network, packing = load_pretrained_decoder(directory)
    torch.manual_seed(0)
    for parameter in network.parameters():
        nn.init.normal_(parameter, mean=1.0 if parameter.ndim == 1 else 0.0, std=0.3)
    packing = ContiguousPacking(packing.tokenizer, CONTEXT_LENGTH)
    return TrainedLanguageModel(network.eval(), packing)


@torch.no_grad()
def generate_without_cache(model, prompt, max_tokens):
    """Decode greedily, with a full forward pass for each token."""
    tokenizer = model.packing.tokenizer
    eos_id = tokenizer.get_special_id("eos")
    forbidden_ids = [token_id for token_id in tokenizer.special_ids if token_id != eos_id]
    context_ids = tokenizer.encode([prompt])[0] or [eos_id]
    generated_ids = []
    for _ in range(max_tokens):
        if len(context_ids) > CONTEXT_LENGTH:
            context_ids = context_ids[-RETAINED_LENGTH:]
        hidden_state = model.network(torch.tensor([context_ids]))[0, -1]
        logits = functional.linear(hidden_state, *model.network.output_parameters)
        logits[forbidden_ids] = -torch.inf
        next_id = int(logits.argmax())
        if next_id == eos_id:
            break
        context_ids.append(next_id)
        generated_ids.append(next_id)
    return prompt + tokenizer.decode(generated_ids)


def test_cached_generation_matches_uncached(random_model):
    # generate omits an incomplete last character, which decode shows as U+FFFD.
    expected = [
        generate_without_cache(random_model, prompt, 45).rstrip("\ufffd") for prompt in PROMPTS
    ]
    options = {"temperature": 0, "max_tokens": 45}
    assert random_model.generate(PROMPTS, **options) == expected
    assert [random_model.generate(prompt, **options) for prompt in PROMPTS] == expected


def test_seeded_text_is_independent_of_other_prompts(random_model):
    *texts, repeated_text = random_model.generate([*PROMPTS, "Please"], seed=3, temperature=3)
    assert texts == [random_model.generate(prompt, seed=3, temperature=3) for prompt in PROMPTS]
    assert repeated_text != texts[0]
    assert random_model.generate("Please", seed=4, temperature=3) != texts[0]


def test_stream_matches_generate_and_stops_at_end_of_document(language_model_directory):
    model = load(language_model_directory)
    prompt = "Please help with billing"
    chunks = list(model.stream(prompt, seed=0, top_k=5))
    assert len(chunks) > 3
    assert "".join(chunks).endswith(" is late.\n")
    assert model.generate(prompt, seed=0, top_k=5) == prompt + "".join(chunks)


@pytest.mark.parametrize("max_unpacked_width", [0, 256])
def test_prepacked_model_has_same_probabilities_and_can_be_pickled(
    language_model_directory, make_corpus, monkeypatch, max_unpacked_width
):
    monkeypatch.setattr(
        "textlathe.nn.decoders.weight_prepacking._MAX_UNPACKED_WIDTH", max_unpacked_width
    )
    model = load(language_model_directory, device="cpu")
    input_ids = torch.tensor(model.packing.tokenizer.encode(make_corpus(2)))
    prepacked_network, output_projection = prepare_for_generation(model.network)
    with torch.no_grad():
        logits = output_projection(prepacked_network(input_ids))
        expected = functional.linear(model.network(input_ids), *model.network.output_parameters)
    torch.testing.assert_close(  # the tolerance allows for bfloat16
        logits.float().softmax(dim=-1), expected.float().softmax(dim=-1), atol=0.06, rtol=0
    )
    text = model.generate("Please", seed=0)
    assert pickle.loads(pickle.dumps(model)).generate("Please", seed=0) == text


def test_special_tokens_are_never_generated(language_model_directory):
    model = load(language_model_directory)
    special_ids_except_eos = [0, 1, 2, 4, 5]
    model.network.word_bias.data[special_ids_except_eos] = 100
    assert model.generate("Please help", temperature=0, max_tokens=1) == "Please help with"


@pytest.mark.parametrize(("name", "value"), [("top_p", 0), ("temperature", -1), ("tokens", 5)])
def test_invalid_option_is_named_in_error(language_model_directory, name, value):
    with pytest.raises(InputError, match=name):
        load(language_model_directory).generate("Please", **{name: value})
