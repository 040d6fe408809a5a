from itertools import product

import numpy as np
import pytest
import torch
import transformers

from textlathe import TextClassifier, load
from textlathe.classify.recipe import ClassifierRecipe
from textlathe.data.inputs import InputBatch


def test_bert_recipe_has_the_documented_parameter_count():
    assert ClassifierRecipe.read("bert").members[0].head == "stock"
    with torch.device("meta"):
        bert = transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=20))
    assert bert.num_parameters() == 109_497_620


@pytest.mark.parametrize(
    ("architecture", "head"),
    [*product(["bert", "roberta", "distilbert"], ["mean", "stock"]), ("mpnet", "stock")],
)
def test_transformers_pipeline_reproduces_an_exported_encoder(
    run_cli, create_encoder, make_dataset, tmp_path, force_float32, architecture, head
):
    texts, labels = make_dataset(90)
    model_directory = tmp_path / "model"
    export_directory = tmp_path / "export"
    classifier = TextClassifier(
        model="encoder",
        encoder=create_encoder(tmp_path / "tiny", architecture),
        settings={"encoder.head": head, "encoder.training.learning_rate": 0.003},
        verbose=False,
    )
    classifier.fit(texts, labels).save(model_directory)
    result = run_cli(
        "export", model_directory, "--out", export_directory, "--format", "transformers"
    )
    assert result.code == 0

    pipeline = transformers.pipeline("text-classification", str(export_directory), device="cpu")
    outputs = pipeline(texts[:6], top_k=None, function_to_apply="none", batch_size=3)
    pipeline_logits = [
        [entry["score"] for entry in sorted(row, key=lambda entry: entry["label"])]
        for row in outputs
    ]
    expected_logits = (
        load(model_directory).classifier_.members["encoder-tiny"].scores(InputBatch(texts[:6]))
    )
    assert {entry["label"] for entry in outputs[0]} == set(labels)
    assert np.array(pipeline_logits) == pytest.approx(expected_logits, abs=1e-3)


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "mpnet"])
def test_attention_only_leaves_the_other_matrices_unchanged(
    create_encoder, make_dataset, tmp_path, force_float32, architecture
):
    encoder = create_encoder(tmp_path / "tiny", architecture)
    settings = {"encoder.attention_only": True, "encoder.engine": "torch"}
    classifier = TextClassifier(model="encoder", encoder=encoder, settings=settings, verbose=False)
    classifier.fit(*make_dataset(60))
    trained = classifier.classifier_.members["encoder-tiny"].network.backbone.cpu().state_dict()
    is_changed = {
        name: not torch.equal(weight, trained[name])
        for name, weight in transformers.AutoModel.from_pretrained(encoder).named_parameters()
        if ".layer." in name and weight.ndim == 2
    }
    assert set(is_changed.values()) == {True, False}
    assert is_changed == {name: "attention" in name for name in is_changed}


def test_unexportable_mean_head_error_names_the_setting(
    run_cli, create_encoder, make_dataset, tmp_path
):
    encoder = create_encoder(tmp_path / "tiny", "mpnet")
    classifier = TextClassifier(model="encoder", encoder=encoder, verbose=False)
    classifier.fit(*make_dataset(30)).save(tmp_path / "model")
    result = run_cli(
        "export", tmp_path / "model", "--out", tmp_path / "export", "--format", "transformers"
    )
    assert "encoder.head=stock" in result.err
