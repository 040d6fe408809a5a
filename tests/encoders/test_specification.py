import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from torch import nn

from textlathe import InputError
from textlathe.classify.planning.pretrained_models import read_model_description
from textlathe.encoders.specification import read_specification
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.time_budget import TimeBudget


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("architecture", "max_length"),
    [("bert", 40), ("distilbert", 40), ("roberta", 38), ("mpnet", 38)],
)
def test_plain_backbone_is_mean_pooled(backbone_directories, architecture, max_length):
    encoder = open_encoder(backbone_directories[architecture], max_tokens=256)
    assert encoder.specification.size == (2, 32)
    assert encoder.specification.revision is None
    assert encoder.pooling.is_plain_mean
    assert (encoder.tokenizer.max_tokens, encoder.tokenizer.prefix) == (max_length, "")


def test_older_configuration_format(create_sentence_transformer):
    directory = create_sentence_transformer()
    flags = {"mean_tokens": True, "cls_token": True, "max_tokens": False}
    pooling_config = {f"pooling_mode_{name}": value for name, value in flags.items()}
    (directory / "1_Pooling/config.json").write_text(json.dumps(pooling_config))
    (directory / "sentence_bert_config.json").write_text('{"max_seq_length": 12}')
    specification = read_specification(str(directory))
    assert specification.modules.pooling_modes == ("cls", "mean")
    assert specification.max_length == 12


@pytest.mark.parametrize(
    ("file_name", "changes", "expected"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "attention"}, "pooling mode 'attention'"),
        (
            "1_Pooling/config.json",
            {"pooling_mode": None, "pooling_mode_latent": True},
            "pooling_mode_latent",
        ),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "torch.nn.Mish"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual=True"),
        ("config_sentence_transformers.json", {"truncate_dim": 8}, "truncate_dim"),
        ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "chat template"),
    ],
)
def test_unsupported_option_is_rejected_by_name(
    create_sentence_transformer, file_name, changes, expected
):
    directory = create_sentence_transformer(dense_activations=[nn.Tanh()])
    update_json(directory / file_name, **changes)
    with pytest.raises(InputError, match=expected):
        read_specification(str(directory))


@pytest.mark.parametrize(
    ("index", "changes", "expected"),
    [
        (0, {"type": "sentence_transformers.models.Router"}, "module Router"),
        (1, {"type": "custom_code.Pooling"}, "module custom_code.Pooling"),
        (2, {"type": "sentence_transformers.models.LayerNorm"}, "module LayerNorm"),
        (1, {"path": "../other"}, "outside the model"),
    ],
)
def test_unsupported_module_is_rejected_by_name(
    create_sentence_transformer, index, changes, expected
):
    modules_path = create_sentence_transformer(normalize=True) / "modules.json"
    modules = json.loads(modules_path.read_text())
    modules[index] |= changes
    modules_path.write_text(json.dumps(modules))
    with pytest.raises(InputError, match=expected):
        read_specification(str(modules_path.parent))


def test_classification_prompt_precedes_the_default_prompt(create_sentence_transformer):
    directory = create_sentence_transformer(prompt="search: ")
    assert read_specification(str(directory)).prompt == "search: "
    prompts = {"query": "search: ", "Classification": "classify: "}
    update_json(directory / "config_sentence_transformers.json", prompts=prompts)
    assert read_specification(str(directory)).prompt == "classify: "
    assert open_encoder(str(directory), prefix="").tokenizer.prefix == ""


@pytest.mark.parametrize(
    ("path", "model_card", "expected"),
    [
        ("e5-large", "", "query: "),
        ("intfloat_multilingual-e5-small", "", "query: "),
        ("models--intfloat--e5-base-v2/snapshots/f52bf8", "", "query: "),
        ("copy", "---\nmodel-index:\n- name: e5-small-v2\n---\n", "query: "),
        ("tuned", "---\nbase_model:\n- intfloat/e5-base\n---\n", "query: "),
        ("multilingual-e5-large-instruct", "", "Instruct: Classify the given text\nQuery: "),
        ("e5-small-comparison/minilm", "---\ntags: []\n---\nbase_model: e5-base\n", ""),
        ("bert-lr2e5-small", "", ""),
    ],
)
def test_e5_family_gets_its_prompt(encoder_directory, tmp_path, path, model_card, expected):
    directory = shutil.copytree(encoder_directory, tmp_path / path)
    (directory / "README.md").write_text(model_card)
    assert read_specification(str(directory)).prompt == expected


def test_decoder_with_modules_is_an_encoder(create_sentence_transformer, backbone_directories):
    directory = create_sentence_transformer("qwen3", "lasttoken")
    update_json(directory / "config.json", architectures=["Qwen3ForCausalLM"])
    assert not read_model_description(str(directory), TimeBudget()).is_decoder
    assert read_model_description(backbone_directories["qwen3"], TimeBudget()).is_decoder


def test_encoders_are_described_and_opened_without_torch(
    create_sentence_transformer, create_static_table, encoder_directory
):
    program = """
import sys
from textlathe.classify.planning.pretrained_models import read_model_description
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.time_budget import TimeBudget
for name in sys.argv[1:]:
    read_model_description(name, TimeBudget())
    open_encoder(name)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    embedding_decoder = create_sentence_transformer("qwen3", dense_activations=[nn.Tanh()])
    names = [encoder_directory, embedding_decoder, create_static_table()]
    subprocess.run([sys.executable, "-c", program, *names], check=True)


def test_vocabulary_without_tokenizer_json_needs_the_torch_extra(
    encoder_directory, tmp_path, monkeypatch
):
    directory = shutil.copytree(encoder_directory, tmp_path / "old")
    for path in directory.glob("tokenizer*.json"):
        path.unlink()
    Path(directory, "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nrefund\n")
    assert open_encoder(str(directory)).tokenizer.backend.encode("Refund").ids == [2, 5, 3]
    monkeypatch.setattr("textlathe.runtime.extras.is_torch_installed", lambda: False)
    with pytest.raises(InputError, match=r"has no tokenizer\.json, needs the torch extra"):
        open_encoder(str(directory))
